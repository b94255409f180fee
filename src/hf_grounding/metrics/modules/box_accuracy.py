"""Accuracy and mean IoU of boxes, as an `evaluate` module."""

from collections.abc import Sequence
from typing import Any

import evaluate
from datasets import Features, List, Value

from hf_grounding.metrics.intervals import estimate
from hf_grounding.metrics.overlap import THRESHOLD, box_iou


class BoxAccuracy(evaluate.Metric):
    """The share of boxes whose IoU with the true box is above a threshold, and the mean IoU."""

    def _info(self) -> evaluate.MetricInfo:
        box = List(Value("float64"))
        return evaluate.MetricInfo(
            description="Accuracy above an IoU threshold, and mean IoU, for visual grounding.",
            citation="",
            inputs_description="predictions, references: [x0, y0, x1, y1] boxes; an empty prediction is a miss. "
            "threshold: 0.5 by default. photos: an id for each row's photo, for the intervals.",
            features=Features(predictions=box, references=box),
        )

    def _compute(
        self, predictions: Any, references: Any, threshold: float = THRESHOLD, photos: Sequence[str] | None = None
    ) -> dict[str, Any]:
        ious = [box_iou(predicted or None, true) for predicted, true in zip(predictions, references, strict=True)]
        return estimate({"accuracy": [iou > threshold for iou in ious], "mean_iou": ious}, photos)
