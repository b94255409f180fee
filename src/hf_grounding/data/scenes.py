"""Generated scenes of coloured shapes, whose phrases cannot be grounded without reading them."""

import io
import random
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from datasets import Dataset
from PIL import Image, ImageDraw

from .parsing import records_from

COLOURS = {"red": (220, 40, 40), "green": (40, 180, 60), "blue": (50, 90, 230), "yellow": (240, 220, 50)}
SHAPES = ("square", "circle", "triangle")
_CORNERS = (("top", "left"), ("top", "right"), ("bottom", "left"), ("bottom", "right"))


@dataclass(frozen=True)
class Thing:
    """A shape, somewhere in one quarter of the scene."""

    colour: str
    shape: str
    corner: tuple[str, str]
    box: tuple[int, int, int, int]

    def phrases(self) -> list[str]:
        """Every phrase that is true of it; some may be true of its neighbours too."""
        row, column = self.corner
        names = (self.shape, f"{self.colour} shape", f"{self.colour} {self.shape}")
        places = ("", f" at the {row}", f" on the {column}")
        return [f"the {name}{place}" for name in names for place in places] + [f"the {row} {column} shape"]

    def draw(self, canvas: ImageDraw.ImageDraw) -> None:
        """Paint it so that it touches all four sides of its box."""
        x0, y0, x1, y1 = self.box
        x1, y1 = x1 - 1, y1 - 1  # Pillow includes the far corner
        fill = COLOURS[self.colour]
        if self.shape == "triangle":
            canvas.polygon([(x0, y1), (x1, y1), ((x0 + x1) // 2, y0)], fill)
        else:
            (canvas.rectangle if self.shape == "square" else canvas.ellipse)((x0, y0, x1, y1), fill)


def _things(rng: random.Random, size: int) -> list[Thing]:
    half = size // 2
    things = []
    for row, column in rng.sample(_CORNERS, rng.randint(3, 4)):
        side = rng.randint(round(0.55 * half), round(0.85 * half))
        x = rng.randint(0, half - side) + half * (column == "right")
        y = rng.randint(0, half - side) + half * (row == "bottom")
        things.append(Thing(rng.choice(list(COLOURS)), rng.choice(SHAPES), (row, column), (x, y, x + side, y + side)))
    return things


def scene_rows(count: int, seed: int | str = 0, size: int = 64) -> Iterator[dict[str, Any]]:
    """Yield a row for each of the three or four shapes of `count` scenes, with a phrase that fits no other shape."""
    for index in range(count):
        rng = random.Random(f"{seed}/{index}")
        things = _things(rng, size)
        photo = Image.new("RGB", (size, size), (rng.randint(10, 70),) * 3)
        for thing in things:
            thing.draw(ImageDraw.Draw(photo))
        file = io.BytesIO()
        photo.save(file, "PNG", compress_level=1)
        for thing in things:
            taken = {phrase for other in things if other is not thing for phrase in other.phrases()}
            text = rng.choice([phrase for phrase in thing.phrases() if phrase not in taken])
            yield {"image": {"bytes": file.getvalue()}, "text": text, "box": list(thing.box)}


def generate_scenes(count: int, seed: int | str = 0, size: int = 64) -> Dataset:
    """The rows of `scene_rows` as records."""
    return records_from(scene_rows(count, seed, size))
