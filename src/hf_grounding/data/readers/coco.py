"""COCO-shaped JSON: instances, whose class names become phrases, and MDETR's referring expressions."""

import logging
from collections import defaultdict
from collections.abc import Iterator
from typing import Any

from ..record import Record
from ..source import Source
from .benchmark import parse_layout

logger = logging.getLogger(__name__)


def read_coco(source: Source, document: Any) -> Iterator[Record]:
    """One record for each object that is the only one of its class in its photo: a name cannot pick among several."""
    folder = source.location.absolute().parent
    year = source.location.stem.rpartition("_")[2]  # annotations/instances_val2017.json goes with val2017/
    beside = [folder.parent / year, folder.parent / "images" / year] if folder.name == "annotations" else []
    return parse_layout(source, _rows(source, document), source.photo_folder(*beside, folder), "xywh")


def photo_fields(photo: dict[str, Any]) -> dict[str, Any]:
    """A row's fields from an entry of `images`."""
    return {"image": photo["file_name"], "width": photo.get("width"), "height": photo.get("height")}


def _rows(source: Source, document: Any) -> Iterator[tuple[str, Any]]:
    photos = {photo["id"]: photo for photo in document["images"]}
    names = {category["id"]: category["name"] for category in document.get("categories", [])}
    objects = defaultdict(list)
    for annotation in document["annotations"]:
        photo = photos[annotation["image_id"]]
        objects[photo["id"], photo.get("caption") or names[annotation["category_id"]]].append(annotation)
    left_out = 0
    for (photo_id, text), [annotation, *others] in objects.items():
        if others or annotation.get("iscrowd") in (1, "1"):
            left_out += 1 + len(others)
        else:
            row = photo_fields(photos[photo_id]) | {"text": text, "box": annotation["bbox"]}
            yield f"{source.location}, annotation {annotation['id']}", row
    if left_out:
        logger.warning(
            f"{source.path}: left out {left_out:,} of {len(document['annotations']):,} objects, which are crowds or "
            "share their name with another in the photo"
        )
