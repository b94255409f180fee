"""Photos that are in both the training and the evaluation data."""

import hashlib
import os
import re
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property

from .record import Record, iterate, photo_key

# COCO's 2014 and 2017 releases hold the same photos under two names.
_COCO = re.compile(r"(?:COCO_(?:train|val)2014_|(?:train|val)2017[/\\])(\d{12})(?:_\d+)?\.\w+$")


def shared_photos(train: Iterable[Record], validation: Iterable[Record]) -> list[str]:
    """The `photo_key` of each validation photo that is in `train`: the same file, a copy, or the same COCO id."""
    trained = _photos(train)
    names = {photo.name for photo in trained.values()}
    by_length: dict[int, list[_Photo]] = {}
    for photo in trained.values():
        by_length.setdefault(photo.length, []).append(photo)
    by_length.pop(0, None)
    return [
        key
        for key, photo in _photos(validation).items()
        if photo.name in names or any(photo.digest == other.digest for other in by_length.get(photo.length, []))
    ]


@dataclass
class _Photo:
    key: str
    name: str
    length: int  # in bytes, 0 if the file is missing; only photos of one length are ever read and compared
    embedded: bool

    @cached_property
    def digest(self) -> str:
        if self.embedded:
            return self.key
        with open(self.key, "rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()


def _photos(records: Iterable[Record]) -> dict[str, _Photo]:
    photos: dict[str, _Photo] = {}
    for record in iterate(records):
        if (image := record["image"]) and (key := photo_key(image)) not in photos:
            coco = _COCO.search(image["path"] or "")
            length = len(image["bytes"] or b"") or (os.path.getsize(key) if os.path.isfile(key) else 0)
            photos[key] = _Photo(key, coco[1] if coco else key, length, bool(image["bytes"]))
    return photos
