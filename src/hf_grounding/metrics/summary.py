"""From compared rows to the figures of a dataset."""

from collections.abc import Iterable, Mapping, Sequence
from statistics import fmean
from typing import Any

import numpy as np

from ..data.record import Record, iterate
from ..pipelines import ABSENT_BELOW
from .comparison import compare
from .intervals import interval
from .overlap import THRESHOLD

THRESHOLDS = (0.25, 0.5, 0.75, 0.9)


def score(
    records: Iterable[Record], predictions: Iterable[Mapping[str, Any]], thresholds: Sequence[float] = THRESHOLDS
) -> dict[str, Any]:
    """Score one prediction for each record, in the same order. See `summarise` for the figures."""
    return summarise((compare(*pair) for pair in zip(iterate(records), predictions, strict=True)), thresholds)


def summarise(comparisons: Iterable[Mapping[str, Any]], thresholds: Sequence[float] = THRESHOLDS) -> dict[str, Any]:
    """The figures, as fractions of 1. A figure is there only if some row has the label for it.

    Returns:
        `rows`, `photos` and `errors` count everything. `count` and `mean_iou` cover the rows with a true region;
        `accuracy` and `accuracy_at` those whose region is a box. Rows whose thing is absent count only in
        `absent_rejected` and `score_auroc`. `counts` and `intervals` give each figure's rows and 95% interval.
    """
    rows = list(comparisons)
    figures = _figures(rows)
    summary: dict[str, Any] = {"count": len(figures.get("mean_iou", [])), "mean_iou": None}
    summary |= {name: fmean(value for value, _ in pairs) for name, pairs in figures.items()}
    if boxes := [row["box_iou"] for row in rows if "box_iou" in row]:
        summary["accuracy_at"] = {f"{limit:g}": fmean(iou > limit for iou in boxes) for limit in thresholds}
    if "absent_rejected" in figures and "present_kept" in figures:
        summary["score_auroc"] = _auroc([row for row in rows if "absent" in row])
    return summary | {
        "rows": len(rows),
        "photos": len({row["photo"] for row in rows}),
        "errors": sum(row["error"] for row in rows),
        "counts": {name: len(pairs) for name, pairs in figures.items()},
        "intervals": {name: interval(*zip(*pairs, strict=True)) for name, pairs in figures.items()},
    }


def region_iou(comparison: Mapping[str, Any]) -> float | None:
    """The row's IoU, of masks or of boxes; None if it has no true region."""
    return comparison.get("mask_iou", comparison.get("box_iou"))


def _figures(rows: list[Mapping[str, Any]]) -> dict[str, list[tuple[float, str]]]:
    """For each figure, the value and photo of every row that counts in it."""
    figures: dict[str, list[tuple[float, str]]] = {}
    with_masks = any("mask_iou" in row for row in rows)
    with_absent = any(row.get("absent") for row in rows)
    with_answers = any(row.get("answered") for row in rows)
    for row in rows:
        values = {"mean_iou": region_iou(row), "mask_iou": row.get("mask_iou")}
        if "box_iou" in row:
            values |= {"accuracy": row["box_iou"] > THRESHOLD, "box_iou": row["box_iou"] if with_masks else None}
        if with_answers:
            values["vqa_accuracy"] = row.get("vqa_accuracy")
        if with_absent and "absent" in row:
            right = not row["error"] and (row["score"] < ABSENT_BELOW) == row["absent"]
            values["absent_rejected" if row["absent"] else "present_kept"] = right
        for name, value in values.items():
            if value is not None:
                figures.setdefault(name, []).append((float(value), row["photo"]))
    return figures


def _auroc(rows: list[Mapping[str, Any]]) -> float:
    """The chance that a present thing outscores an absent one. Ties count half, and a failed row always loses."""
    present = [-np.inf if row["error"] else row["score"] for row in rows if not row["absent"]]
    absent = np.sort([np.inf if row["error"] else row["score"] for row in rows if row["absent"]])
    beaten = np.searchsorted(absent, present, "left") + np.searchsorted(absent, present, "right")
    return float(beaten.mean() / 2 / len(absent))
