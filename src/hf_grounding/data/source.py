"""Where a dataset lies and how to read it."""

import math
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal, get_args

Format = Literal[
    "jsonl",
    "json",
    "csv",
    "parquet",
    "saved",
    "hub",
    "coco",
    "refer",
    "transvg",
    "flickr30k",
    "vizwiz",
    "answertherapy",
]
BoxFormat = Literal["xyxy", "xywh", "cxcywh"]
BoxUnits = Literal["pixels", "fractions", "percent", "thousandths"]


@dataclass
class Source:
    """One dataset, or one split of it.

    Args:
        path: A file, a folder, or the name of a dataset on the Hub.
        format: The reader to use. By default it follows from the path.
        split: Which split, where the data has several.
        subset: A Hub dataset's configuration, or who split a `refer` dataset (unc, umd, google, berkeley).
        images: The folder that the photos' paths start from. By default that of the file, or the benchmark's usual one.
        columns: The table's own name for a field, such as `{"text": "caption"}`. The box may name four columns,
            with commas between them.
        box_format: What a table's four numbers mean. By default two corners, or what the columns' names say.
        box_units: What a table's boxes are measured in. By default pixels, and boxes that look otherwise are refused.
        labels: If false, boxes, polygons and answers are not read, and no label can make a row fail.
        weight: This source's share when several are mixed for training. By default they are mixed by size.
    """

    path: str
    format: Format | None = None
    split: str | None = None
    subset: str | None = None
    images: str | None = None
    columns: dict[str, str] = field(default_factory=dict)
    box_format: BoxFormat | None = None
    box_units: BoxUnits | None = None
    labels: bool = True
    weight: float | None = None

    def __post_init__(self) -> None:
        self.path = str(self.path)
        for name, kind in (("format", Format), ("box_format", BoxFormat), ("box_units", BoxUnits)):
            if (value := getattr(self, name)) not in (None, *get_args(kind)):
                raise ValueError(f"{name} must be one of {', '.join(get_args(kind))}, not {value!r}")
        if self.weight is not None and not 0 < self.weight < math.inf:
            raise ValueError(f"the weight of {self.path} must be a positive number, not {self.weight!r}")

    @property
    def location(self) -> Path:
        """The path on this computer."""
        return Path(self.path).expanduser()

    @property
    def name(self) -> str:
        """A name to publish: it tells nothing of the folders above the data."""
        parts = (self.location.absolute().name, self.subset, self.split)
        return ":".join(part for part in parts if part)

    def photo_folder(self, *usual: Path) -> Path:
        """`images` if it is given, else the first of the usual folders that exists, else the first of them."""
        if self.images is None:
            return next((folder for folder in usual if folder.is_dir()), usual[0])
        folder = Path(self.images).expanduser()
        if not folder.is_dir():
            raise FileNotFoundError(f"there is no folder of photos at {folder}")
        return folder

    def choose_split(self, available: list[str]) -> str:
        """The split that was asked for, or the only one. Names match whole, so "test" is never testA and testB."""
        if self.split is None and len(available) == 1:
            return available[0]
        if self.split is not None:
            alike = [name for name in available if split_key(name) == split_key(self.split)]
            if self.split in alike or len(alike) == 1:
                return self.split if self.split in alike else alike[0]
        problem = "needs a split (--split)" if self.split is None else f"has no split {self.split!r}"
        raise ValueError(f"{self.path} {problem}; it has: {', '.join(sorted(available)) or 'none'}")


def split_key(split: str) -> str:
    """What the spellings of one split's name share."""
    return "val" if split.casefold() == "validation" else split.casefold()
