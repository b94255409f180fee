"""The mask loss: cross-entropy plus Dice, for rows labelled by a mask or only by a box."""

from enum import IntEnum

import torch
from torch.nn import functional

__all__ = ["Region", "mask_loss"]


_LEAST_FILL = 0.7  # a little less than an ellipse


class Region(IntEnum):
    """What a row's mask label shows."""

    NONE = 0
    MASK = 1
    BOX = 2


def mask_loss(logits: torch.Tensor, labels: torch.Tensor, regions: torch.Tensor | None = None) -> torch.Tensor:
    """Return the mean loss of the rows that have a region; 0 if none has.

    A box is not a mask. It says that nothing lies outside it, and that the mask reaches across it in x and in y. An
    outline would do both, so the mask must also fill most of it.

    Args:
        logits: `[rows, H, W]`.
        labels: `[rows, H, W]`, how much of each cell the region covers, in 0-255.
        regions: `[rows]` of `Region`; by default all are masks.
    """
    regions = labels.new_full((len(labels),), Region.MASK) if regions is None else regions
    wanted, predicted = labels.float() / 255, logits.sigmoid()
    entropy = functional.binary_cross_entropy_with_logits(logits, wanted, reduction="none")
    by_mask = entropy.mean((1, 2)) + _dice(predicted.flatten(1), wanted.flatten(1))
    extents = sum(_dice(predicted.amax(axis), wanted.amax(axis)) for axis in (1, 2)) / 2
    filled = (predicted * wanted).sum((1, 2)) / wanted.sum((1, 2)).clamp(min=1e-3)
    by_box = (entropy * (labels == 0)).mean((1, 2)) + extents + (_LEAST_FILL - filled).clamp(min=0)
    losses = by_mask * (regions == Region.MASK) + by_box * (regions == Region.BOX)
    return losses.sum() / (regions != Region.NONE).sum().clamp(min=1)


def _dice(predicted: torch.Tensor, wanted: torch.Tensor) -> torch.Tensor:
    return 1 - (2 * (predicted * wanted).sum(1) + 1) / (predicted.sum(1) + wanted.sum(1) + 1)
