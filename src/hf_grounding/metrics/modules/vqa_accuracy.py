"""VQA accuracy, as an `evaluate` module."""

from collections.abc import Sequence
from typing import Any

import evaluate
from datasets import Features, List, Value

from hf_grounding.metrics.answers import vqa_accuracy
from hf_grounding.metrics.intervals import estimate


class VQAAccuracy(evaluate.Metric):
    """How well each answer agrees with people's answers."""

    def _info(self) -> evaluate.MetricInfo:
        return evaluate.MetricInfo(
            description="VQA accuracy (Antol et al., 2015).",
            citation="",
            inputs_description="predictions: answers. references: for each, a list of people's answers. "
            "photos: an id for each row's photo, for the interval.",
            features=Features(predictions=Value("string"), references=List(Value("string"))),
        )

    def _compute(self, predictions: Any, references: Any, photos: Sequence[str] | None = None) -> dict[str, Any]:
        values = [vqa_accuracy(*pair) for pair in zip(predictions, references, strict=True)]
        return estimate({"vqa_accuracy": values}, photos)
