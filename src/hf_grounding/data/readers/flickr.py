"""Flickr30k Entities, by the merged-box protocol: each phrase alone, with the box around all of its boxes."""

import re
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

from ..parsing import numbered
from ..record import Record
from ..source import Source
from ..values import CORNER_KEYS, parse_box
from .benchmark import parse_layout, report_size
from .text import open_text

_PHRASE = re.compile(r"\[/EN#(\d+)\S* ([^\]]+)\]")


def read_flickr(source: Source) -> Iterator[Record]:
    """The source is the folder that has `Sentences`, `Annotations` and the splits' lists."""
    folder = source.location.absolute()
    lists = [name for name in ("train", "val", "test") if (folder / f"{name}.txt").exists()]
    if lists or source.split:
        split = source.choose_split(lists)
        with open_text(folder / f"{split}.txt") as file:
            photos = file.read().split()
        report_size("Flickr30k Entities", split, len(photos), "photos")
    else:
        photos = sorted(path.stem for path in (folder / "Sentences").glob("*.txt"))
    usual = [root / name for root in (folder, folder.parent) for name in ("flickr30k-images", "flickr30k_images")]
    rows = (row for photo in photos for row in _rows(source.location, photo))
    return parse_layout(source, rows, source.photo_folder(*usual, folder / "images"))


def _rows(folder: Path, photo: str) -> Iterator[tuple[str, Any]]:
    size, boxes = _annotations(folder / "Annotations" / f"{photo}.xml")
    path = folder / "Sentences" / f"{photo}.txt"
    with open_text(path) as file:
        for origin, sentence in numbered(path, file):
            for chain, words in _PHRASE.findall(sentence):
                if chain in boxes:  # scenes and things that are not visual have none
                    x0, y0, x1, y1 = zip(*boxes[chain], strict=True)
                    box = [min(x0), min(y0), max(x1), max(y1)]
                    yield origin, {"image": f"{photo}.jpg", "text": words, "box": box, **size}


def _annotations(path: Path) -> tuple[dict[str, Any], dict[str, list[list[float]]]]:
    boxes = defaultdict(list)
    try:
        root = ElementTree.parse(path).getroot()
        for item in root.iterfind("object[bndbox]"):
            box = parse_box([item.findtext(f"bndbox/{key}") for key in CORNER_KEYS])
            for name in item.iterfind("name"):
                boxes[(name.text or "").strip()].append([value - 1 for value in box])  # the files count from 1
    except (ElementTree.ParseError, ValueError) as error:
        raise ValueError(f"cannot read {path}: {error}") from None
    return {side: root.findtext(f"size/{side}") for side in ("width", "height")}, boxes
