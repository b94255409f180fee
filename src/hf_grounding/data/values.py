"""The values in a row, from the ways in which people and programs write them. A bad value is a ValueError."""

import json
import os
import re
import reprlib
from collections.abc import Mapping
from typing import Any

CORNER_KEYS = ("xmin", "ymin", "xmax", "ymax")
_GROUPED = re.compile(r"-?\d{1,3}([.,])\d{3}(?!\1)[.,]\d+")  # 1,234.5 or 1.234,5
_AMBIGUOUS = re.compile(r"-?[1-9]([.,])\d{3}")  # no photo is 10,000 pixels wide in a sheet that groups digits


def is_blank(value: Any) -> bool:
    """Whether this is an empty cell."""
    return isinstance(value, str) and not value.strip()


def parse_number(value: Any, decimal: str = ".") -> float:
    """A coordinate. Either decimal mark is read; only `1,234` needs to know the file's own, `decimal`."""
    text = value
    if isinstance(value, str):
        text = re.sub(r"(?<=\d)[\s'\u2019](?=\d{3}\b)", "", value.strip()).replace("\u2212", "-")
        if (match := _AMBIGUOUS.fullmatch(text)) and match[1] != decimal:
            raise ValueError(f"{value!r} may be a thousand or more, or a decimal: write it without a thousands mark")
        if match := _GROUPED.fullmatch(text):
            text = text.replace(match[1], "")
        text = text.replace(",", ".")
    try:
        if not isinstance(text, bool):
            return float(text)
    except (TypeError, ValueError, OverflowError):
        pass
    raise ValueError(f"{reprlib.repr(value)} is not a number")


def parse_box(value: Any, decimal: str = ".") -> list[float]:
    """Four numbers from a list, a pipeline's dict, or one cell such as `[1, 2, 3, 4]` or `1,5; 2; 3; 4`."""
    parts = value.tolist() if hasattr(value, "tolist") else value
    if isinstance(value, str):
        inner = value.strip().strip("[]()").strip()
        splits = (re.split(separator, inner) for separator in (";", r",\s+", r"\s+", ","))
        parts = next((split for split in splits if len(split) == 4), None)
        decimal = "," if ";" in inner else "."
    elif isinstance(value, Mapping):
        parts = [value[key] for key in CORNER_KEYS if key in value]
    if not isinstance(parts, list | tuple) or len(parts) != 4:
        raise ValueError(f"a box is four numbers, not {reprlib.repr(value)}")
    try:
        return [part if type(part) is float else parse_number(part, decimal) for part in parts]
    except ValueError as error:
        raise ValueError(f"in the box, {error}") from None


def to_corners(box: list[float], box_format: str) -> list[float]:
    """`[x0, y0, x1, y1]` from any of the box formats."""
    x, y, width, height = box
    if box_format == "xywh":
        return [x, y, x + width, y + height]
    if box_format == "cxcywh":
        return [x - width / 2, y - height / 2, x + width / 2, y + height / 2]
    return box


def parse_text(value: Any, name: str) -> str:
    """Words with one plain space between them. A bare number is text too."""
    if isinstance(value, bool) or not isinstance(value, str | int | float) or value != value:
        raise ValueError(f"the {name} must be text, not {reprlib.repr(value)}")
    text = " ".join(str(value).split())
    if not text:
        raise ValueError(f"the {name} is blank")
    text.encode()  # half of a surrogate pair, which JSON can spell, raises here
    return text


def parse_path(value: Any, name: str) -> str:
    """A path with forward slashes, however it was written."""
    if not isinstance(value, str | os.PathLike) or "\0" in os.fspath(value):
        raise ValueError(f"the {name} must be the path of a file, not {reprlib.repr(value)}")
    return os.fspath(value).strip().replace("\\", "/")


def parse_answers(value: Any) -> list[str] | None:
    """One answer or a list of them: plain, as VQA's `{"answer": ...}`, or as a JSON list in a cell."""
    if isinstance(value, str) and re.fullmatch(r"\[\s*([\"'].*)?\]", value.strip(), re.DOTALL):
        value = _from_json(value, "answers")
    answers = value if isinstance(value, list | tuple) else [value]
    answers = [answer.get("answer") if isinstance(answer, Mapping) else answer for answer in answers]
    return [parse_text(answer, "answer") for answer in answers if not is_blank(answer)] or None


def parse_polygons(value: Any) -> list[list[float]] | None:
    """A list of flat `[x, y, x, y, ...]` outlines, from one outline or several, of numbers, pairs or `{"x", "y"}`."""
    if isinstance(value, str):
        value = _from_json(value, "polygons")
    if not isinstance(value, list | tuple):
        raise ValueError(f"polygons are lists of points, not {reprlib.repr(value)}")
    if not value:
        return None
    several = isinstance(value[0], list | tuple) and len(value[0]) != 2
    return [_outline(points) for points in (value if several else [value])]


def _outline(points: Any) -> list[float]:
    flat: list[Any] = []
    for point in points if isinstance(points, list | tuple) else []:
        if isinstance(point, Mapping):
            point = [point.get("x"), point.get("y")]
        flat.extend(point if isinstance(point, list | tuple) and len(point) == 2 else [point])
    if len(flat) < 6 or len(flat) % 2:
        raise ValueError(f"a polygon needs three or more x, y points, not {reprlib.repr(points)}")
    return [parse_number(number) for number in flat]


def _from_json(cell: str, name: str) -> Any:
    try:
        return json.loads(cell)
    except (ValueError, RecursionError):
        raise ValueError(f"the {name} {reprlib.repr(cell)} are not a JSON list (which uses double quotes)") from None
