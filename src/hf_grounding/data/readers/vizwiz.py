"""VizWiz answer grounding and VQA-AnswerTherapy. Their labels go with the photo after its EXIF rotation."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

from ..parsing import numbered
from ..record import Record
from ..source import Source
from .benchmark import counted, parse_layout

SUFFIX = "_grounding.json"


def split_file(source: Source) -> Source:
    """From the dataset's folder to the file of the split that was asked for."""
    split = source.choose_split([path.name.removesuffix(SUFFIX) for path in source.location.glob(f"*{SUFFIX}")])
    return replace(source, path=str(source.location / f"{split}{SUFFIX}"), split=None, format="vizwiz")


def read_vizwiz(source: Source, document: Any) -> Iterator[Record]:
    """One question for each photo. The challenge's own PNG masks are preferred to the polygons where they are there."""
    folder = source.location.absolute().parent
    split = source.location.name.removesuffix(SUFFIX).rpartition("_")[2]
    masks = folder / "binary_masks_png" / split

    def rows() -> Iterator[tuple[str, Any]]:
        for name, entry in document.items():
            mask = masks / f"{Path(name).stem}.png"
            row = _row(entry, name, entry.get("answer_grounding"))
            yield f"{source.location}, {name}", row | {"mask": mask if mask.exists() else None}

    records = parse_layout(source, rows(), source.photo_folder(folder / split, folder))
    return counted(records, "VizWiz grounding", split)


def read_answertherapy(source: Source, document: Any) -> Iterator[Record]:
    """One record for each question, with its distinct answers and the region of the first."""
    folder = source.photo_folder(source.location.absolute().parent)

    def rows() -> Iterator[tuple[str, Any]]:
        for origin, entry in numbered(source.location, document):
            region = (entry.get("grounding_labels") or [None])[0]
            yield origin, _row(entry, _find_photo(folder, str(entry["image_id"])), region)

    return parse_layout(source, rows(), folder)


def _row(entry: dict[str, Any], image: str, polygon: Any) -> dict[str, Any]:
    fields = {name: entry.get(name) for name in ("question", "answers", "width", "height")}
    return fields | {"image": image, "polygons": polygon}


def _find_photo(folder: Path, image_id: str) -> str:
    """An id is a VizWiz file name or a COCO number. The photo is in the folder, or in its dataset's own subfolder."""
    if image_id.isdecimal():
        names = [f"{int(image_id):012}.jpg"]
        for split in ("train2014", "val2014"):
            names += [f"{place}COCO_{split}_{names[0]}" for place in ("", f"{split}/")]
    else:
        names = [image_id, *(f"{split}/{image_id}" for split in ("train", "val", "test"))]
    return next((name for name in names if (folder / name).exists()), names[0])
