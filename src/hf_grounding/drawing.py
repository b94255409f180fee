"""Pictures of boxes, masks and heat maps over a photo.

Lines and letters scale with the photo, and the font is the one inside Pillow, so a picture looks the same on every
machine. Each function returns a new RGB image and leaves its inputs alone.
"""

import functools
import math
import textwrap
import unicodedata
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image, ImageChops, ImageDraw, ImageFont, ImageOps

from .files import PathLike, atomic_path, refuse_overwrite
from .pipelines import ABSENT_BELOW

Box = Sequence[float]
Font = ImageFont.FreeTypeFont | ImageFont.ImageFont

# All are light enough for black letters, and the first five differ for colour-blind readers too.
COLORS = ("#ffb000", "#3ec1ff", "#ff7eb6", "#42d9a0", "#f5f06a", "#b79cff", "#ff7a52", "#a6e22e", "#e6e6e6", "#d2a679")
_ABSENT = "probably absent"


def color(index: int) -> str:
    """The colour of the `index`-th result, as `#rrggbb`."""
    return COLORS[index % len(COLORS)]


def is_absent(prediction: Mapping[str, Any]) -> bool:
    """Whether a phrase's prediction reads "probably not in this photo". Never true of a mask's."""
    return "mask" not in prediction and prediction["score"] < ABSENT_BELOW


def draw_boxes(photo: Image.Image, boxes: Sequence[Box | None], labels: Sequence[str] | None = None) -> Image.Image:
    """Outline each `[x0, y0, x1, y1]` box in its own colour. A box that is None shows as its label alone."""
    canvas = _Canvas(photo)
    for index, box in enumerate(boxes):
        canvas.outline(box, color(index))
    for index, (box, label) in enumerate(zip(boxes, labels, strict=True) if labels is not None else ()):
        canvas.label(box, label, color(index))
    return canvas.image


def draw_mask(photo: Image.Image, mask: Image.Image, fill: str = COLORS[0]) -> Image.Image:
    """Tint and outline the pixels where `mask`, an image of the photo's size, is not zero."""
    canvas = _Canvas(photo)
    canvas.tint(mask, fill)
    return canvas.image


def draw_predictions(
    photo: Image.Image, texts: Sequence[str], predictions: Sequence[Mapping[str, Any]], side: int | None = None
) -> Image.Image:
    """Draw what `pipe.predict(photo, texts)` returned, for either task.

    A phrase gets a box, dashed if the thing is probably absent. A question gets its mask, labelled with the answer,
    and the rest is dimmed. The picture has the photo's size, unless `side` gives the length of its longer side.
    """
    canvas = _Canvas(photo, side)
    canvas.dim_around([prediction["mask"] for prediction in predictions if "mask" in prediction])
    for index, prediction in enumerate(predictions):
        if "mask" in prediction:
            canvas.tint(prediction["mask"], color(index))
        else:
            canvas.outline(prediction["box"], color(index), dashed=is_absent(prediction))
    for index, (text, prediction) in enumerate(zip(texts, predictions, strict=True)):
        note = f": {_ABSENT}" if is_absent(prediction) else f"  {prediction['score']:.0%}"
        canvas.label(prediction["box"], prediction.get("answer") or text, color(index), note)
    return canvas.image


def draw_heat(photo: Image.Image, heat: np.ndarray) -> Image.Image:
    """Lay `heat`, a `[height, width]` grid of values from 0 to 1 that covers the whole photo, over it in grey."""
    levels = Image.fromarray((np.clip(heat, 0, 1) * 255).round().astype(np.uint8))
    levels = levels.resize(photo.size, Image.Resampling.BICUBIC)
    colors = ImageOps.colorize(levels, black="#140b54", mid="#e8453c", white="#fcf75e")
    return Image.blend(photo.convert("L").convert("RGB"), colors, 0.62)


def contact_sheet(images: Sequence[Image.Image], captions: Sequence[str], columns: int, cell: int = 384) -> Image.Image:
    """Arrange captioned pictures in a grid, each scaled so that its longer side is `cell` pixels."""
    if not images or columns < 1:
        raise ValueError(f"A contact sheet needs pictures and columns, but got {len(images)} and {columns}.")
    tiles = [fit(image.convert("RGB"), cell) for image in images]
    letter = max(11, cell // 24)
    font, gap = ImageFont.load_default(letter), letter // 2
    width = max(cell // 2, *(tile.width for tile in tiles))
    lines = [
        textwrap.wrap(_printable(text), int(width / letter * 1.8), max_lines=3, placeholder="...") for text in captions
    ]
    line_height = letter * 5 // 4
    top = max(tile.height for tile in tiles) + gap // 2
    step_x, step_y = width + gap, top + max(map(len, lines), default=0) * line_height + gap
    columns = min(columns, len(tiles))
    sheet = Image.new("RGB", (columns * step_x + gap, math.ceil(len(tiles) / columns) * step_y + gap), "white")
    draw = ImageDraw.Draw(sheet)
    for index, (tile, caption) in enumerate(zip(tiles, lines, strict=True)):
        x, y = gap + index % columns * step_x, gap + index // columns * step_y
        sheet.paste(tile, (x + (width - tile.width) // 2, y))
        for row, line in enumerate(caption):
            draw.text((x, y + top + row * line_height), _shorten(line, "", font, width), "black", font)
    return sheet


def fit(image: Image.Image, side: int) -> Image.Image:
    """Scale an image, up or down, so that its longer side is `side` pixels."""
    width, height = (max(1, round(length * side / max(image.size))) for length in image.size)
    return image.resize((width, height), Image.Resampling.BICUBIC, reducing_gap=3.0)


class _Canvas:
    """A copy of a photo to draw on, which remembers where its labels are so that none hides another."""

    def __init__(self, photo: Image.Image, side: int | None = None) -> None:
        self.photo_size = photo.size  # the frame of the boxes and masks
        self.image = photo.convert("RGB") if side is None else fit(photo.convert("RGB"), side)
        self.draw = ImageDraw.Draw(self.image)
        scale = math.sqrt(self.image.width * self.image.height)
        self.stroke = max(1, round(scale / 170), round(min(2, scale / 100)))
        self.letter = max(10, min(round(scale / 27), self.image.height // 2))
        self.font = ImageFont.load_default(self.letter)
        self.labels: list[tuple[int, int, int]] = []  # left, top, right

    def outline(self, box: Box | None, fill: str, dashed: bool = False) -> None:
        if box is None:
            return
        x0, y0, x1, y1 = self._pixels(box)
        if not dashed:
            solid = min(x1 - x0, y1 - y0) < 2 * self.stroke  # Pillow's outline would spill out of so thin a box
            self.draw.rectangle((x0, y0, x1, y1), fill if solid else None, fill, 0 if solid else self.stroke)
            return
        dash, thin = 3 * self.stroke, max(1, self.stroke // 2)
        for x in range(x0, x1, 2 * dash):
            for y in (y0, y1):
                self.draw.line((x, y, min(x + dash, x1), y), fill, thin)
        for y in range(y0, y1, 2 * dash):
            for x in (x0, x1):
                self.draw.line((x, y, x, min(y + dash, y1)), fill, thin)

    def dim_around(self, masks: Sequence[Image.Image]) -> None:
        """Darken all that no mask covers, since a tint alone is lost on a photo of its own colour."""
        if any(mask.getbbox() for mask in masks):
            covered = functools.reduce(ImageChops.lighter, map(self._inside, masks))
            self.image.paste("black", mask=covered.point(lambda value: (255 - value) // 2))

    def tint(self, mask: Image.Image, fill: str) -> None:
        inside = self._inside(mask)
        core, step = inside, self.stroke
        for dx, dy in ((step, 0), (-step, 0), (0, step), (0, -step)):  # erosion whose cost ignores the line's width
            core = ImageChops.darker(core, inside.crop((dx, dy, inside.width + dx, inside.height + dy)))
        self.image.paste(fill, mask=ImageChops.subtract(inside, core.point(lambda value: value * 3 // 4)))

    def label(self, box: Box | None, text: str, fill: str, note: str = "") -> None:
        """Write `text`, shortened to fit, then `note`, on the box's top edge or the nearest free line."""
        pad, height = self.letter // 4, self.letter * 4 // 3
        text = _printable(text)
        text = _shorten(text if len(text) <= 60 else text[:57] + "...", note, self.font, self.image.width - 2 * pad)
        if not text or height > self.image.height:
            return
        width = math.ceil(self.font.getlength(text)) + 2 * pad
        x0, y0, _, _ = (0, 0, 0, 0) if box is None else self._pixels(box)
        left = max(0, min(x0, self.image.width - width))
        first = y0 - height if y0 >= height else min(y0, self.image.height - height)
        lines = [*range(first, self.image.height - height + 1, height), *range(first - height, -1, -height)]
        neighbours = [y for x, y, right in self.labels if x < left + width and left < right]
        top = next((line for line in lines if all(abs(line - y) >= height for y in neighbours)), first)
        self.labels.append((left, top, left + width))
        self.draw.rectangle((left, top, left + width - 1, top + height - 1), fill)
        self.draw.text((left + pad, top + height / 2), text, "black", self.font, anchor="lm")

    def _inside(self, mask: Image.Image) -> Image.Image:
        if mask.size != self.photo_size:
            raise ValueError(f"The mask's size is {mask.size}, but the photo's is {self.photo_size}.")
        return mask.convert("L").point(lambda value: 255 if value else 0).resize(self.image.size)

    def _pixels(self, box: Box) -> tuple[int, int, int, int]:
        """The first and last column and row that a box covers, inside the photo."""
        zoom = max(self.image.size) / max(self.photo_size)
        left, top, right, bottom = (round(float(value) * zoom) for value in box)
        x0, y0 = min(max(left, 0), self.image.width - 1), min(max(top, 0), self.image.height - 1)
        return x0, y0, max(x0, min(right, self.image.width) - 1), max(y0, min(bottom, self.image.height) - 1)


def _printable(text: str) -> str:
    """One line of text without accents, which Pillow's font lacks."""
    letters = unicodedata.normalize("NFKD", " ".join(text.split()))
    return "".join(letter for letter in letters if unicodedata.category(letter)[0] not in "MC")


def _shorten(text: str, note: str, font: Font, width: int) -> str:
    """As much of `text` as fits in `width` pixels with `note` after it; nothing if not even the note fits."""
    cuts = [text, *(text[:end].rstrip() + "..." for end in range(len(text) - 1, -1, -1))]
    return next((cut + note for cut in cuts if font.getlength(cut + note) <= width), "")


def check_picture(path: Path | None, *inputs: PathLike) -> None:
    """Refuse a picture's name before any work is done: one of the `inputs`, or of no known format."""
    if path is not None:
        refuse_overwrite(path, *inputs)
        if Image.registered_extensions().get(path.suffix.lower()) not in Image.SAVE:
            raise ValueError(f"Cannot write a picture called {path}: end its name with .png or .jpg.")


def save_picture(picture: Image.Image, path: Path) -> None:
    with atomic_path(path) as temporary:
        picture.save(temporary)
