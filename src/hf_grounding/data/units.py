"""Notice boxes in 0-1000 units, which fit inside a large photo and so pass every check of a single row."""

import math
from collections.abc import Sequence

from .record import Record, photo_key


class Thousandths:
    """Such boxes show only together: they near 1000 and never pass it."""

    def __init__(self) -> None:
        self.chances: dict[str, float] = {}  # per photo, that a corner in pixels would stay under 1000
        self.boxes: dict[str, set[tuple[float, ...]]] = {}
        self.first: str | None = None
        self.reach = 0.0

    def see(self, record: Record, size: Sequence[int] | None) -> None:
        """Note a row's box. Without its photo's size, a row can only speak for pixels."""
        self.reach = max(self.reach, *record["box"])
        if size and max(size) > 1200 and self.reach <= 1000:
            key = photo_key(record["image"])
            self.chances[key] = min(1, 1000 / size[0]) * min(1, 1000 / size[1])
            self.boxes.setdefault(key, set()).add(tuple(record["box"]))
            self.first = self.first or record["origin"]

    def conclude(self) -> None:
        """Raise ValueError if pixels are too unlikely. Things in one photo cluster, so n boxes count as sqrt(n)."""
        chance = math.prod(each ** math.sqrt(len(self.boxes[key])) for key, each in self.chances.items())
        if 600 < self.reach <= 1000 and chance < 1e-3:
            raise ValueError(
                f"{self.first} and the rows after it: no box passes 1000 although the photos are much larger, "
                "as if in 0-1000 units. Give --box-units thousandths, or --box-units pixels if they are right"
            )
