"""Augmentation that keeps a row true: the box and mask follow the pixels, and the words follow the flip.

The steps are those of TransVG and VLTVG, which the QMVG paper uses: crop, scale, colour jitter, flip, translate.
"""

import math
import random
import re
from dataclasses import dataclass, replace
from typing import Any

import torch
from PIL import Image
from torchvision.transforms.v2 import functional as F
from torchvision.tv_tensors import BoundingBoxFormat

from ..models.processing import Annotation

Window = tuple[int, int, int, int]

_SIDE = r"\b((?:top|bottom|upper|lower|far)?)(left|right)((?:most|hand(?:ed)?|side|wards?)?)\b"
# Text that a mirror falsifies in a way that no swap of "left" and "right" repairs.
_UNFLIPPABLE = re.compile(
    # "right" as in "right on top", unless it is "on the right"; as in "correct"; and "left" as a verb.
    r"(?<!\bthe )(?<!\bon )(?<!\bto )(?<!\bfar )\bright (?:next|beside|behind|above|below|beneath|under\w*|in|into"
    r"|inside|outside|on|onto|at|by|near|between|over|across|along\w*|against|around|through|up|down|off|out|to|past"
    r"|before|after|opposite|where|there|here|now|away|smack)\b"
    r"|\bright[ -](?:side up|angled?|answer|way|size|time|order|amount)\b|\b(?:all|is (?:this|that|it)) right\b(?! of)"
    r"|\bleft[ -](?:over|behind|open|alone|out|unattended|the|an?|his|her|their|my|it|them|this|that|home|\w+ing)\b"
    r"|\b(?:who|that|he|she|they|i|we|\w+(?:one|body|thing)|is|are|was|were|been|has|have|had|just|already|much|many)"
    r" left\b(?! of)|\b(?:how (?:much|many)|is there|are there)\b.*(?<!\bthe )(?<!\bon )\bleft\b(?! of)"
    r"|\bo'? ?clock\b|clockwise\b|\b(?:north|south)?(?:east|west)\b|\b(?:lft|rt|rght|rigth|lefty|righty)\b",
    re.IGNORECASE,
)
_POSITION = re.compile(
    _SIDE + r"|\b(?:top|bottom|upper|lower|front|back|middle|cent(?:er|re))(?:most)?\b"
    r"|\b(?:corner|edge|side|foreground|background|closest|nearest|farthest|furthest|highest|lowest"
    r"|first|second|third|fourth|last|\d+(?:st|nd|rd|th)|o'? ?clock)\b",
    re.IGNORECASE,
)
_JITTERS = (F.adjust_brightness, F.adjust_contrast, F.adjust_saturation)
_JITTER_CHANCE = 0.8
_CROP_SIDES = (0.64, 1.5)  # of the photo's short side: 384 of 600 pixels, to 600 of 400


def swap_sides(text: str) -> str:
    """Exchange "left" and "right", as whole words and in compounds such as "leftmost", keeping their case."""

    def swap(match: re.Match[str]) -> str:
        before, side, after = match.groups()
        other = "right" if side.lower() == "left" else "left"
        return before + (other.upper() if side.isupper() else other.title() if side.istitle() else other) + after

    return re.sub(_SIDE, swap, text, flags=re.IGNORECASE)


def names_position(text: str) -> bool:
    """Whether the text places its target within the photo, so that a crop could make it false."""
    return _POSITION.search(text) is not None


def can_flip(text: str, annotation: Annotation) -> bool:
    """Whether `swap_sides` is enough to keep the text and its answer true of the mirrored photo."""
    return not any(_UNFLIPPABLE.search(words) for words in (text, annotation.get("answer") or ""))


@dataclass(frozen=True)
class View:
    """One way of showing a photo. The default shows it as it is.

    Args:
        window: The part that is kept, as whole pixels `(x0, y0, x1, y1)`.
        jitter: Colour changes in order, as (index into brightness, contrast, saturation; factor).
        flip: Whether the photo is mirrored, after the crop.
        placement: The processor's `(scale, x, y)`.
    """

    window: Window | None = None
    jitter: tuple[tuple[int, float], ...] = ()
    flip: bool = False
    placement: tuple[float, float, float] = (1.0, 0.0, 0.0)

    def photo(self, photo: Image.Image) -> Image.Image:
        """The photo in this view."""
        photo = self._move(photo)
        for kind, factor in self.jitter:
            photo = _JITTERS[kind](photo, factor)
        return photo

    def text(self, text: str) -> str:
        """A phrase, question or answer as it reads in this view."""
        return swap_sides(text) if self.flip else text

    def annotation(self, annotation: Annotation, size: tuple[int, int]) -> Annotation:
        """The box, mask and answer in this view, given the `(width, height)` of the original photo."""
        moved = dict(annotation)
        if annotation.get("box") is not None and (self.window or self.flip):
            x0, y0, x1, y1 = self.window or (0, 0, *size)
            box = torch.tensor([annotation["box"]], dtype=torch.float64)
            box, canvas = F.crop_bounding_boxes(box, BoundingBoxFormat.XYXY, y0, x0, y1 - y0, x1 - x0)
            if self.flip:
                box = F.horizontal_flip_bounding_boxes(box, BoundingBoxFormat.XYXY, canvas)
            moved["box"] = box[0].tolist()
        if annotation.get("mask") is not None:
            moved["mask"] = self._move(annotation["mask"])
        if annotation.get("answer") is not None:
            moved["answer"] = self.text(annotation["answer"])
        return moved

    def _move(self, image: Image.Image) -> Image.Image:
        image = image.crop(self.window) if self.window else image
        return F.horizontal_flip(image) if self.flip else image


@dataclass
class Augmentation:
    """How training photos vary.

    A flip falsifies a question about writing, jitter one about colour and a crop one about number. So these three,
    when left unset, take the paper's values for phrases and are off for questions.

    Args:
        flip: Chance of a mirror image, with left and right exchanged in the text and the answer (paper: 0.5).
        jitter: Largest relative change of brightness, contrast and saturation (paper: 0.4).
        crop: Chance of a crop that keeps the whole target, for text that names no position (paper: 0.5).
        min_scale: The photo's long side takes between this share of the canvas and all of it.
        translate: Whether the photo lies anywhere on the canvas, or at its top left.
    """

    flip: float | None = None
    jitter: float | None = None
    crop: float | None = None
    min_scale: float = 0.7
    translate: bool = True

    def __post_init__(self) -> None:
        for name in ("flip", "jitter", "crop"):
            if not 0 <= (getattr(self, name) or 0) <= 1:
                raise ValueError(f"augmentation.{name} must be between 0 and 1, got {getattr(self, name)}.")
        if not 0 < self.min_scale <= 1:
            raise ValueError(f"augmentation.min_scale must be above 0 and at most 1, got {self.min_scale}.")

    def for_field(self, text_field: str) -> "Augmentation":
        """Fill the unset fields with what is safe for phrases ("text") or for questions ("question")."""
        usual: dict[str, Any] = {"flip": 0.5, "jitter": 0.4, "crop": 0.5} if text_field == "text" else {}
        return replace(self, **{name: value for name, value in usual.items() if getattr(self, name) is None})

    def photo_view(self, rng: random.Random) -> View:
        """Draw a view that does not depend on any row, and so has no crop."""
        kinds = rng.sample(range(len(_JITTERS)), len(_JITTERS))
        strength = self.jitter if self.jitter and rng.random() < _JITTER_CHANCE else 0
        offset = (rng.random(), rng.random()) if self.translate else (0.0, 0.0)
        return View(
            jitter=tuple((kind, rng.uniform(1 - strength, 1 + strength)) for kind in kinds if strength),
            flip=rng.random() < (self.flip or 0),
            placement=(rng.uniform(self.min_scale, 1), *offset),
        )

    def row_view(self, rng: random.Random, size: tuple[int, int], text: str, annotation: Annotation) -> View:
        """Draw a view in which this row stays true."""
        view = self.photo_view(rng)
        target = _extent(annotation)
        crop = target and rng.random() < (self.crop or 0) and not names_position(text)
        return replace(
            view,
            flip=view.flip and can_flip(text, annotation),
            window=_window_around(target, size, rng) if target and crop else None,
        )


def _extent(annotation: Annotation) -> Window | None:
    """The whole pixels that hold the box and the mask."""
    mask = annotation.get("mask")
    boxes = [box for box in (annotation.get("box"), mask and mask.getbbox()) if box]
    if not boxes:
        return None
    x0, y0, x1, y1 = zip(*boxes, strict=True)
    return math.floor(min(x0)), math.floor(min(y0)), math.ceil(max(x1)), math.ceil(max(y1))


def _window_around(target: Window, size: tuple[int, int], rng: random.Random) -> Window:
    """A random window that holds all of the target."""
    spans = []
    for low, high, side in zip(target[:2], target[2:], size, strict=True):
        low, high = max(low, 0), min(high, side)
        length = min(side, max(high - low, math.ceil(rng.uniform(*_CROP_SIDES) * min(size))))
        start = rng.randint(max(0, high - length), min(low, side - length))
        spans.append((start, start + length))
    (x0, x1), (y0, y1) = spans
    return x0, y0, x1, y1
