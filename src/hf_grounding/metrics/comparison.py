"""One prediction against one record."""

import os
from collections.abc import Mapping
from typing import Any

import numpy as np

from ..data.labels import Size, binarise, check_mask_size, fill_box, read_mask, true_mask
from ..data.record import photo_key
from ..masks import mask_to_box
from ..photos import photo_size
from .answers import vqa_accuracy
from .overlap import box_iou, mask_iou


def compare(record: Mapping[str, Any], prediction: Mapping[str, Any]) -> dict[str, Any]:
    """The few numbers that `summarise` needs of one row; small enough to gather from other processes.

    The record's labels alone decide which figures the row counts in, so a prediction cannot raise a mean by leaving
    something out. One with an `error` scores 0 in all of them.
    """
    if record["error"]:
        raise ValueError(f"{record['origin']}: {record['error']}")
    failed = bool(prediction.get("error"))
    if failed:
        prediction = {}
    result: dict[str, Any] = {"photo": photo_key(record["image"]), "error": failed}
    try:
        if record["question"] and (record["mask"] or record["polygons"]):
            true = read_mask(record["mask"]) if record["mask"] else true_mask(record, _size(record))
            assert true is not None
            result["mask_iou"] = 0.0 if failed else mask_iou(_mask(prediction, true.shape[::-1]), true)
        elif record["box"]:
            result["box_iou"] = box_iou(_box(prediction), record["box"])
    except (ValueError, OSError) as error:
        raise ValueError(f"{record['origin']}: {error}") from error
    if record["question"] and record["answers"]:
        result["vqa_accuracy"] = vqa_accuracy(prediction.get("answer"), record["answers"])
        result["answered"] = prediction.get("answer") is not None
    if record["text"] and (record["absent"] or record["box"]):
        result["absent"] = bool(record["absent"])
        score = prediction.get("score")
        result["score"] = 0.0 if _box(prediction) is None else 1.0 if score is None else float(score)
    return result


def _size(record: Mapping[str, Any]) -> Size:
    width, height = record.get("size") or photo_size(record["image"])
    return width, height


def _box(prediction: Mapping[str, Any]) -> list[float] | None:
    box = prediction.get("box")
    if box is None and prediction.get("mask") is not None:
        box = mask_to_box(_mask(prediction, None))
    return None if box is None else [float(value) for value in box]


def _mask(prediction: Mapping[str, Any], size: Size | None) -> np.ndarray:
    """The predicted mask, from a picture, an array or a file; failing those, the filled box."""
    mask = prediction.get("mask")
    if isinstance(mask, str | os.PathLike):
        return read_mask({"path": os.fspath(mask), "bytes": None}, size)
    if mask is None:
        assert size is not None
        return fill_box(_box(prediction) or [0, 0, 0, 0], size)
    values = binarise(mask)
    if size is not None:
        check_mask_size(values.shape[::-1], size)
    return values
