"""From a row, as a file or a caller gives it, to a record."""

import logging
import os
import re
import reprlib
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from typing import Any
from urllib.parse import unquote, urlsplit

import datasets
import PIL.Image

from ..photos import photo_size
from .columns import Columns, plain
from .record import Record, new_record, to_dataset
from .source import Source
from .splits import select_split
from .units import Thousandths
from .values import is_blank, parse_answers, parse_box, parse_number, parse_path, parse_polygons, parse_text, to_corners

logger = logging.getLogger(__name__)

WHOLE_SIDE = {"fractions": 1, "percent": 100, "thousandths": 1000}
ABSENT_WORDS = {"null", "none", "absent"}
_ELSEWHERE = re.compile(r"\w{2,}://" if os.name == "nt" else r"\w{2,}://|[A-Za-z]:/")  # a URL, or a Windows drive


class RowParser:
    """Makes records of one source's rows. A bad row gives a record with an `error`; it never stops the others.

    Args:
        source: What the user said about the data.
        folder: Where relative paths start. `source.images` replaces it for photos.
        decimal: The file's decimal mark.
    """

    def __init__(self, source: Source, folder: Path, decimal: str = ".") -> None:
        self.source, self.decimal = source, decimal
        self.folders = {"mask": os.path.realpath(folder), "image": os.path.realpath(source.photo_folder(folder))}
        self.columns = lru_cache(64)(self._columns)
        self._path = lru_cache(1024)(self._resolve)
        self._addresses: dict[str, str] = {}
        self._unseen = dict(source.columns)

    def parse(self, rows: Iterable[tuple[str, Any]]) -> Iterator[Record]:
        """Records for (origin, row) pairs. A reader gives a ValueError in place of a row that it could not read."""
        thousandths = Thousandths()
        for origin, row in rows:
            if isinstance(row, Mapping):
                for record in self._records(origin, row):
                    if record["box"] and not self.source.box_units:
                        thousandths.see(record, record["size"])
                    yield record
            else:
                problem = row if isinstance(row, ValueError) else f"a row has named fields, unlike {reprlib.repr(row)}"
                yield _failed(origin, problem)
        if self._unseen:
            missing = ", ".join(f"{name!r} (for the {field})" for field, name in self._unseen.items())
            raise ValueError(f"{self.source.path} has no column {missing}")
        thousandths.conclude()

    def parse_table(self, rows: Iterable[tuple[str, Any]]) -> Iterator[Record]:
        """As `parse`, for a user's table, whose `split` column is obeyed."""
        return self.parse(select_split(self.source, rows))

    def _columns(self, header: tuple[str, ...]) -> Columns:
        try:
            columns = Columns.find(header, self.source.columns, self.source.labels)
        except ValueError as error:
            raise ValueError(f"{self.source.path}: {error}") from None
        if columns.suspects:
            unread = f"{self.source.path}: no region is read from {', '.join(map(repr, columns.suspects))}"
            advice = "name a region's columns, as in --columns box=l,t,r,b or mask=file, or remove them"
            if len(columns.suspects) >= 4:
                raise ValueError(f"{unread}: {advice}")
            logger.warning(f"{unread}: {advice}")
        columns.box_format = self.source.box_format or columns.box_format
        if columns.box_format is None:
            raise ValueError(
                f"{self.source.path}: boxes in {columns.box_parts or columns.fields['box']!r} may be two corners, or a "
                "corner and a size as in COCO: give the box format (--box-format xyxy or xywh)"
            )
        names = {plain(name) for name in header}
        self._unseen = {
            field: name
            for field, name in self._unseen.items()
            if plain(name) not in names and not names.issuperset(map(plain, name.split(",")))
        }
        return columns

    def _records(self, origin: str, row: Mapping[str, Any]) -> Iterator[Record]:
        columns = self.columns(tuple(row))
        fields = {field: row[name] for field, name in columns.fields.items()}
        if columns.box_parts:
            parts = [row[name] for name in columns.box_parts]
            filled = [part for part in parts if not is_blank(part)]
            if filled:
                fields["box"] = None if all(map(_says_absent, filled)) else parts
        texts = fields.get("text")
        for each in [fields | {"text": text} for text in texts] if isinstance(texts, list) and texts else [fields]:
            try:
                yield self._record(origin, each, columns.box_format or "xyxy")
            except (ValueError, OSError) as error:
                yield _failed(origin, error)

    def _record(self, origin: str, fields: dict[str, Any], box_format: str) -> Record:
        given = {name: value for name, value in fields.items() if value is not None and not is_blank(value)}
        for names in (("image",), ("text", "question")):
            if given.keys().isdisjoint(names):
                present = [name for name in names if name in fields]
                raise ValueError(
                    f"the {present[0]} is blank" if present else f"no {' or '.join(names)} column (see --columns)"
                )
        record = new_record(origin)
        for name, value in given.items():
            if name in ("text", "question"):
                record[name] = parse_text(value, name)
            elif name == "image" or (name == "mask" and self.source.labels):
                record[name] = self._file(value, name)
            elif name == "mask":
                with suppress(ValueError):
                    record[name] = self._file(value, name)
            elif name == "answers":
                record[name] = parse_answers(value)
            elif name == "polygons":
                record[name] = parse_polygons(value)
            elif name == "box" and not _says_absent(value):
                record[name] = to_corners(parse_box(value, self.decimal), box_format)
        if record["text"]:
            record["absent"] = _is_absent(fields, record["box"])
        if "width" in given and "height" in given:
            record["size"] = self._stated_size(given["width"], given["height"], record["box"])
        if self.source.box_units and record["box"]:
            size = record["size"] = record["size"] or list(photo_size(record["image"]))
            if whole := WHOLE_SIDE.get(self.source.box_units):
                record["box"] = [value * side / whole for value, side in zip(record["box"], size * 2, strict=True)]
        return record

    def _stated_size(self, width: Any, height: Any, box: list[float] | None) -> list[int] | None:
        try:
            size = [parse_number(side, self.decimal) for side in (width, height)]
        except ValueError as error:
            raise ValueError(f"in the width or height, {error}") from None
        if box and max(abs(box[2] - box[0] - size[0]), abs(box[3] - box[1] - size[1])) <= 1 and max(box[:2]) > 1:
            return None  # these columns give the box's size, not the photo's
        if not all(0 < side < 2**31 for side in size):
            raise ValueError(f"a photo cannot be {width} x {height}")
        return [round(side) for side in size]

    def _file(self, value: Any, field: str) -> dict[str, Any]:
        if isinstance(value, PIL.Image.Image):
            value = datasets.Image().encode_example(value)
        elif isinstance(value, bytes):
            value = {"bytes": value}
        if isinstance(value, dict):
            if value.get("bytes") and isinstance(value["bytes"], bytes):
                return {"bytes": value["bytes"], "path": value.get("path")}
            value = value.get("path") or value
        return {"bytes": None, "path": self._path(parse_path(value, field), field)}

    def _resolve(self, written: str, field: str) -> str:
        path = written
        if _ELSEWHERE.match(path):
            if self.source.images is None:
                raise ValueError(f"{written} is not on this computer: put the photos in a folder and give --images")
            address, path = path, os.path.basename(unquote(urlsplit(path).path) if "://" in path else path)
            if self._addresses.setdefault(f"{field}/{path}", address) != address:
                raise ValueError(f"{written} and {self._addresses[f'{field}/{path}']} would both be the file {path}")
        path = os.path.normpath(os.path.join(self.folders[field], os.path.expanduser(path)))
        return path.encode().decode()  # raises if Arrow could not store it


def records_from(
    rows: Iterable[Mapping[str, Any]], folder: str | os.PathLike[str] = ".", name: str = "rows", **options: Any
) -> datasets.Dataset:
    """Records from dicts shaped like the lines of a JSONL file. A photo or mask may also be bytes or a PIL image.

    Args:
        rows: The dicts, read once and not kept.
        folder: Where relative paths start.
        name: What messages call this data.
        options: Fields of `Source`, such as `box_format`.
    """
    return to_dataset(RowParser(Source(name, **options), Path(folder)).parse_table(numbered(name, rows)))


def numbered(name: object, rows: Iterable[Any]) -> Iterator[tuple[str, Any]]:
    """Each row with its origin."""
    return ((f"{name}, row {number}", row) for number, row in enumerate(rows, 1))


def _says_absent(box: Any) -> bool:
    return box is None or (isinstance(box, str) and box.strip().casefold() in ABSENT_WORDS)


def _is_absent(fields: dict[str, Any], box: list[float] | None) -> bool:
    """A column `absent` decides. Without one a null box means absent, and a blank or missing one unlabelled."""
    if fields.get("absent") is None or is_blank(fields["absent"]):
        return "box" in fields and _says_absent(fields["box"])
    word = str(fields["absent"]).strip().casefold()
    if word not in ("true", "yes", "1", "false", "no", "0"):
        raise ValueError(f"absent is true or false, not {reprlib.repr(fields['absent'])}")
    absent = word in ("true", "yes", "1")
    if absent and box:
        raise ValueError("the row is marked absent but has a box")
    return absent


def _failed(origin: str, problem: object) -> Record:
    return new_record(origin, error=str(problem).encode(errors="replace").decode())
