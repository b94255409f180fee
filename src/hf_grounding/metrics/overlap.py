"""Intersection over union, in the photo's own pixels."""

from collections.abc import Sequence

import numpy as np

THRESHOLD = 0.5  # a box is right if its IoU is strictly greater


def box_iou(predicted: Sequence[float] | None, true: Sequence[float]) -> float:
    """IoU of two `[x0, y0, x1, y1]` boxes, with no pixel added to their sides. No box, or a reversed one, scores 0."""
    if predicted is None:
        return 0.0
    shared = _area([*map(max, predicted[:2], true[:2]), *map(min, predicted[2:], true[2:])])
    return shared / (_area(predicted) + _area(true) - shared) if shared > 0 else 0.0


def mask_iou(predicted: np.ndarray, true: np.ndarray) -> float:
    """IoU of two boolean masks of one shape. Two empty masks score 1, as in the VizWiz challenge."""
    if predicted.shape != true.shape:
        raise ValueError(f"masks of shapes {predicted.shape} and {true.shape} cannot be compared")
    union = np.count_nonzero(predicted | true)
    return float(np.count_nonzero(predicted & true) / union) if union else 1.0


def _area(box: Sequence[float]) -> float:
    return max(box[2] - box[0], 0) * max(box[3] - box[1], 0)
