"""Scores for predicted boxes, masks and answers. `metrics.modules` offers them as `evaluate` modules."""

from .answers import vqa_accuracy
from .comparison import compare
from .overlap import box_iou, mask_iou
from .summary import score, summarise

__all__ = ["box_iou", "compare", "mask_iou", "score", "summarise", "vqa_accuracy"]
