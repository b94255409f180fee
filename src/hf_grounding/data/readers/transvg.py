"""The `.pth` splits of TransVG, ReSC and their successors: `<name>/<name>_<split>.pth`."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from ..parsing import numbered
from ..record import Record
from ..source import BoxFormat, Source
from .benchmark import coco_folders, counted, parse_layout
from .pickles import load_pickle

# Only a file's name tells its box convention.
DATASETS: dict[str, tuple[str | None, BoxFormat]] = {
    "unc": ("RefCOCO", "xywh"),
    "unc+": ("RefCOCO+", "xywh"),
    "gref": ("RefCOCOg (google)", "xywh"),
    "gref_umd": ("RefCOCOg (umd)", "xywh"),
    "referit": ("ReferItGame", "xyxy"),
    "flickr": (None, "xyxy"),
}
PHOTOS = {"referit": ["referit/images"], "flickr": ["Flickr30k/flickr30k_images", "Flickr30k/flickr30k-images"]}
_NAME = re.compile(r"(.+)_(train|trainval|val|test[AB]?)")


def read_transvg(source: Source) -> Iterator[Record]:
    """One record for each tuple. The source is a split's file, or the dataset's folder."""
    paths = sorted(source.location.glob("*.pth")) if source.location.is_dir() else [source.location]
    files = {match[2]: (match[1], path) for path in paths if (match := _NAME.fullmatch(path.stem))}
    if not files and source.location.is_file():
        files = {"": ("", source.location)}
    split = source.choose_split(list(files))
    name, path = files[split]
    benchmark, box_format = DATASETS.get(name, (None, source.box_format))
    if box_format is None:
        raise ValueError(f"{path} is not named after one of {', '.join(DATASETS)}: give its --box-format")
    data = path.absolute().parent.parent
    roots = (data.parent / "ln_data", data, data.parent)
    usual = [folder for root in roots for folder in _photo_folders(root, name)]
    rows = _rows(path, load_pickle(path))
    return counted(parse_layout(source, rows, source.photo_folder(*usual), box_format), benchmark, split)


def _photo_folders(root: Path, name: str) -> list[Path]:
    return [root / place for place in PHOTOS[name]] if name in PHOTOS else coco_folders(root)


def _rows(path: Path, entries: Any) -> Iterator[tuple[str, Any]]:
    for origin, entry in numbered(path, entries):
        if isinstance(entry, list | tuple) and len(entry) in (3, 5):
            box, text = entry[1:] if len(entry) == 3 else entry[2:4]
            yield origin, {"image": entry[0], "text": text, "box": box}
        else:
            yield origin, ValueError("not a tuple of three or five fields")
