"""How far a mean might move on other photos."""

from collections.abc import Mapping, Sequence
from statistics import fmean
from typing import Any

import numpy as np

RESAMPLES = 1000
MIN_PHOTOS = 10  # with fewer, resampling gives intervals that are far too narrow


def estimate(figures: Mapping[str, Sequence[float]], photos: Sequence[str] | None = None) -> dict[str, Any]:
    """The `count`, means and `intervals` of figures that have one value for each row."""
    means = {name: fmean(values) for name, values in figures.items()}
    intervals = {name: interval(values, photos) for name, values in figures.items()}
    return {"count": max(map(len, figures.values())), **means, "intervals": intervals}


def interval(values: Sequence[float], photos: Sequence[str] | None = None) -> list[float] | None:
    """A 95% bootstrap interval of the mean, or None if there are too few photos.

    Rows about one photo tend to be right or wrong together, so whole photos are resampled. Without `photos`, each
    row is taken to have its own. The same rows always give the same interval.
    """
    numbers: dict[object, int] = {}
    groups = [numbers.setdefault(photo, len(numbers)) for photo in photos or range(len(values))]
    count = len(numbers)
    if count < MIN_PHOTOS:
        return None
    sums, rows = np.bincount(groups, weights=values), np.bincount(groups)
    generator = np.random.default_rng(0)
    draws = (generator.integers(count, size=count) for _ in range(RESAMPLES))
    low, high = np.quantile([sums[draw].sum() / rows[draw].sum() for draw in draws], [0.025, 0.975])
    if min(values) == max(values):  # resampling sees no doubt; the rule of three bounds the share that may differ
        low, high = low * (1 - 3 / count), high + (1 - high) * 3 / count
    return [float(low), float(high)]
