"""Mean IoU of masks, as an `evaluate` module."""

from collections.abc import Sequence
from typing import Any

import evaluate
from datasets import Features, Value

from hf_grounding.data.labels import binarise
from hf_grounding.metrics.intervals import estimate
from hf_grounding.metrics.overlap import mask_iou


class MaskIoU(evaluate.Metric):
    """IoU of each pair of masks at their own size, then the plain mean, as in the VizWiz challenge.

    `evaluate` writes every input to Arrow, so each pair is compared as it is added and only its IoU is stored.
    """

    def _info(self) -> evaluate.MetricInfo:
        return evaluate.MetricInfo(
            description="Mean over photos of the IoU of a predicted and a true mask.",
            citation="",
            inputs_description="predictions, references: PIL images or [height, width] arrays. "
            "photos: an id for each row's photo, for the interval.",
            features=Features(predictions=Value("float64"), references=Value("float64")),
        )

    def add(self, *, prediction: Any = None, reference: Any = None) -> None:
        """Add one pair of masks."""
        self.add_batch(predictions=[prediction], references=[reference])

    def add_batch(self, *, predictions: Any = None, references: Any = None) -> None:
        """Add several pairs of masks."""
        ious = [mask_iou(*map(binarise, pair)) for pair in zip(predictions, references, strict=True)]
        super().add_batch(predictions=ious, references=[1.0] * len(ious))

    def _compute(self, predictions: Any, references: Any, photos: Sequence[str] | None = None) -> dict[str, Any]:
        return estimate({"mean_iou": list(predictions)}, photos)
