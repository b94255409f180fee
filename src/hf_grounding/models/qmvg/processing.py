"""Between photos and pixel boxes on the user's side, and the canvas and fractions on QMVG's."""

from collections.abc import Sequence
from typing import Any

import torch
from PIL import Image
from torchvision.ops import box_convert
from torchvision.transforms import InterpolationMode

from ..processing import IMAGENET, Annotation, GroundingProcessor, Placement, to_pixels

__all__ = ["QMVGProcessor", "to_pixel_boxes"]


def to_pixel_boxes(boxes: torch.Tensor, width: int, height: int) -> torch.Tensor:
    """Turn the model's boxes `[..., 4]` into `[x0, y0, x1, y1]` in pixels, clipped to the photo."""
    corners = box_convert(boxes.detach().float(), "cxcywh", "xyxy").clamp(0, 1)
    return corners * corners.new_tensor([width, height] * 2)


class QMVGProcessor(GroundingProcessor):
    """Fits a photo's long side to a square canvas. Results are `{"box": [x0, y0, x1, y1], "score"}`, as tensors."""

    task = "visual-grounding"
    text_field = "text"
    photo_keys = ("pixel_values", "pixel_mask")

    def _encode_photo(self, photo: Image.Image, placement: Placement) -> dict[str, torch.Tensor]:
        scale, x, y = placement
        side = self.image_size
        width, height = (max(round(length * scale * side / max(photo.size)), 1) for length in photo.size)
        left, top = round(x * (side - width)), round(y * (side - height))
        place = (..., slice(top, top + height), slice(left, left + width))
        pixels, mask = torch.zeros(3, side, side, dtype=torch.float32), torch.zeros(side, side, dtype=torch.bool)
        pixels[place], mask[place] = to_pixels(photo, (height, width), IMAGENET, InterpolationMode.BILINEAR), True
        return {"pixel_values": pixels, "pixel_mask": mask}

    def _encode_labels(
        self, annotations: Sequence[Annotation], sizes: list[tuple[int, int]]
    ) -> dict[str, torch.Tensor]:
        if any("box" not in each for each in annotations):
            raise ValueError('Each annotation needs a "box": [x0, y0, x1, y1], or None for a thing that is absent.')
        boxes = [[torch.nan] * 4 if each["box"] is None else list(map(float, each["box"])) for each in annotations]
        return {"labels": box_convert(torch.tensor(boxes) / torch.tensor(sizes).repeat(1, 2), "xyxy", "cxcywh")}

    def _decode_row(self, outputs: Any, row: int, height: int, width: int) -> dict[str, Any]:
        return {"box": to_pixel_boxes(outputs.pred_boxes[row], width, height), "score": outputs.scores[row].detach()}
