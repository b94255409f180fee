"""Between photos, masks and answers on the user's side, and squares and tokens on the model's."""

from collections.abc import Sequence
from typing import Any

import torch
from PIL import Image
from torch.nn import functional
from torchvision.transforms import InterpolationMode
from torchvision.transforms.v2.functional import pil_to_tensor
from transformers.image_utils import OPENAI_CLIP_MEAN, OPENAI_CLIP_STD

from ...masks import mask_to_box
from ..processing import IMAGENET, Annotation, GroundingProcessor, Placement, to_pixels
from .loss import Region
from .segmentor import MASK_STRIDE

__all__ = ["DaVIProcessor", "GuidedSegmenterProcessor"]


class GuidedSegmenterProcessor(GroundingProcessor):
    """Stretches a photo to a square. Results are `{"score", "mask", "box"}`; the mask is a PIL image of 0 and 255."""

    task = "answer-grounding"
    text_field = "question"
    photo_keys = ("pixel_values",)
    statistics = IMAGENET

    def _encode_photo(self, photo: Image.Image, placement: Placement) -> dict[str, torch.Tensor]:
        return {"pixel_values": to_pixels(photo, (self.image_size,) * 2, self.statistics, InterpolationMode.BICUBIC)}

    def _encode_labels(
        self, annotations: Sequence[Annotation], sizes: list[tuple[int, int]]
    ) -> dict[str, torch.Tensor]:
        masks, regions = zip(*map(self._encode_region, annotations, sizes), strict=True)
        return {"mask_labels": torch.stack(masks), "regions": torch.tensor(regions)}

    def _encode_region(self, annotation: Annotation, size: tuple[int, int]) -> tuple[torch.Tensor, int]:
        side = self.image_size // MASK_STRIDE
        if (mask := annotation.get("mask")) is not None:
            if mask.size != size:
                raise ValueError(f"The mask's size is {mask.size}, but the upright photo's is {size}.")
            binary = mask.convert("L").point(lambda value: 255 * (value > 0))
            return pil_to_tensor(binary.resize((side, side), Image.Resampling.BOX))[0], Region.MASK
        if (box := annotation.get("box")) is not None:
            low, high = (torch.as_tensor(box).view(2, 2) * side / torch.tensor(size))[..., None]
            x, y = (high.clamp(max=torch.arange(side) + 1) - low.clamp(min=torch.arange(side))).clamp(min=0)
            return (y[:, None] * x * 255).ceil().byte(), Region.BOX
        return torch.zeros(side, side, dtype=torch.uint8), Region.NONE

    def _decode_row(self, outputs: Any, row: int, height: int, width: int) -> dict[str, Any]:
        logits = outputs.mask_logits[row].detach().float().cpu()
        logits = functional.interpolate(logits[None, None], (height, width), mode="bilinear")[0, 0]
        # Every answer rests on something, so where the model is unsure, its likeliest region counts.
        threshold = (logits.max().sigmoid() / 2).logit()
        mask = Image.fromarray((logits > threshold).numpy().view("uint8") * 255)
        box = torch.tensor(mask_to_box(mask), dtype=torch.float32)
        return {"score": outputs.scores[row].detach(), "mask": mask, "box": box}


class DaVIProcessor(GuidedSegmenterProcessor):
    """As the baseline's processor, with BLIP's colours, and an "answer" in labels and results."""

    statistics = (OPENAI_CLIP_MEAN, OPENAI_CLIP_STD)

    def _encode_labels(
        self, annotations: Sequence[Annotation], sizes: list[tuple[int, int]]
    ) -> dict[str, torch.Tensor]:
        labels = torch.full((len(annotations), self.max_text_length), -100)
        for row, annotation in enumerate(annotations):
            if (annotation.get("answer") or "").strip():
                ids = self.tokenize(annotation["answer"])[1 : self.max_text_length + 1]  # [CLS] is no part of it
                labels[row, : len(ids)] = torch.tensor(ids)
        return super()._encode_labels(annotations, sizes) | {"labels": labels}

    def _decode_row(self, outputs: Any, row: int, height: int, width: int) -> dict[str, Any]:
        return {"answer": self.answer(outputs.sequences[row])} | super()._decode_row(outputs, row, height, width)

    def answer(self, sequence: torch.Tensor) -> str:
        """Return the text of one of the model's `sequences`."""
        return self.tokenizer.decode(sequence, skip_special_tokens=True)
