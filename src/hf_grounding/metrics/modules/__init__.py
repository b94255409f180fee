"""The metrics as `evaluate` modules. `evaluate.load` also takes the path of each one's file."""

from .box_accuracy import BoxAccuracy
from .mask_iou import MaskIoU
from .vqa_accuracy import VQAAccuracy

__all__ = ["BoxAccuracy", "MaskIoU", "VQAAccuracy"]
