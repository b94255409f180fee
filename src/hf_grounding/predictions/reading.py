"""Read a file of predictions, ours or another system's."""

import logging
import math
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import datasets

from ..data import Record, iterate
from ..data.readers.text import json_lines
from ..data.values import parse_box, parse_number, parse_path

logger = logging.getLogger(__name__)


def read_predictions(path: Path, records: datasets.Dataset) -> Iterator[tuple[Record, dict[str, Any]]]:
    """Each record with its line of the file, checked, and with the mask's path made usable from here."""
    count = 0
    for origin, line in json_lines(path):
        count += 1
        if isinstance(line, ValueError):
            raise ValueError(f"{origin}: {line}")
    if count != len(records):
        raise ValueError(f"{path} has {count} predictions but the data has {len(records)} rows; each row needs one")
    odd, first = 0, None
    for record, (origin, line) in zip(iterate(records), json_lines(path), strict=True):
        try:
            prediction = _parse(line, record, path.parent)
        except ValueError as error:
            raise ValueError(f"{origin}: {error}") from None
        if (box := prediction.get("box")) and (box[2] < box[0] or box[3] < box[1] or 0 < max(box) <= 1):
            odd, first = odd + 1, first or origin
        yield record, prediction
    if odd:
        logger.warning(
            f"{odd} of {count} predicted boxes are reversed or within one pixel, so misses (the first: {first}). "
            "Boxes are [x0, y0, x1, y1] in pixels"
        )


def _parse(line: Any, record: Record, folder: Path) -> dict[str, Any]:
    if not isinstance(line, dict) or line.keys().isdisjoint({"box", "mask", "answer", "error"}):
        raise ValueError("a prediction is an object with a box, a mask, an answer or an error")
    for field in ("text", "question"):
        if record[field] and isinstance(line.get(field), str) and line[field].split() != record[field].split():
            raise ValueError(f"it is for {line[field]!r}, but {record['origin']} is {record[field]!r}: keep the order")
    if line.get("error"):
        return {"error": str(line["error"])}
    prediction: dict[str, Any] = {}
    if line.get("box") is not None:
        prediction["box"] = parse_box(line["box"])
    if line.get("score") is not None:
        prediction["score"] = parse_number(line["score"])
    if not math.isfinite(sum(prediction.get("box", [])) + prediction.get("score", 0)):
        raise ValueError("the box or the score is not finite")
    if line.get("answer") is not None:
        prediction["answer"] = str(line["answer"])
    if line.get("mask") is not None:
        prediction["mask"] = folder / parse_path(line["mask"], "mask")
    return prediction
