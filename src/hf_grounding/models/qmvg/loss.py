"""QMVG's loss: L1 and GIoU summed over the stages (eq. 10), and the score's cross-entropy."""

from typing import Any

import torch
from torch.nn import functional
from torchvision.ops import box_convert, box_iou, generalized_box_iou

__all__ = ["grounding_loss"]


def grounding_loss(stage_boxes: torch.Tensor, logits: torch.Tensor, labels: torch.Tensor, config: Any) -> torch.Tensor:
    """Return the mean loss of a batch.

    Args:
        stage_boxes: `[rows, stages, 4]`, centre and size as fractions of the photo.
        logits: `[rows]`, the log-odds that the last box has an IoU over 0.5.
        labels: `[rows, 4]`, as the boxes. NaN marks a thing that is not in the photo: it trains only the score.
    """
    present = ~labels.isnan().any(-1)
    centres, sizes = labels.float().nan_to_num(0.5).chunk(2, -1)
    labels = torch.cat([centres, sizes.clamp(min=1e-6)], -1)[:, None].expand_as(stage_boxes)  # so that no union is 0
    predicted, wanted = (box_convert(boxes, "cxcywh", "xyxy") for boxes in (stage_boxes, labels))
    l1 = (stage_boxes - labels).abs().sum(-1)
    giou = 1 - generalized_box_iou(predicted, wanted[:, :1])[..., 0]  # torchvision's loss would wait for the GPU
    box_loss = (config.l1_weight * l1 + config.giou_weight * giou).sum(1) * present

    right = present & (box_iou(predicted[:, -1].detach().clamp(0, 1), wanted[:, -1]).diagonal() > 0.5)
    return box_loss.mean() + config.score_weight * functional.binary_cross_entropy_with_logits(logits, right.float())
