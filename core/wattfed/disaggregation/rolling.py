"""This module has the statistics over (days, 24) grids that features are built from. All of them skip NaN."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Series = NDArray[Any]
"""A `Series` is any array that broadcasts to (days, 24). NaN means unknown."""


@np.errstate(invalid="ignore", divide="ignore")
def mean(series: Series, axis: int) -> Series:
    known = np.isfinite(series)
    total = np.where(known, series, 0).sum(axis, keepdims=True)
    return np.asarray(total / known.sum(axis, keepdims=True, dtype=np.float32))


@np.errstate(invalid="ignore", divide="ignore")
def rolling_mean(series: Series, radius: int = 7) -> Series:
    """Returns the mean of each hour of the day over a window of `radius` days on either side."""
    known = np.isfinite(series)
    sums = np.zeros((2, len(series) + 2 * radius + 1, series.shape[1]))
    sums[0, radius + 1 : -radius], sums[1, radius + 1 : -radius] = np.where(known, series, 0), known
    sums = sums.cumsum(axis=1)
    total, count = sums[:, 2 * radius + 1 :] - sums[:, : len(series)]
    return np.asarray(np.where(count > 0, total / count, np.nan), np.float32)


def rolling_std(series: Series, its_mean: Series, radius: int = 7) -> Series:
    """Returns the standard deviation that goes with a `rolling_mean`."""
    variance: Series = rolling_mean(series * series, radius) - its_mean * its_mean
    return np.sqrt(variance.clip(min=0))


def shifted(series: Series, radius: int = 7) -> list[Series]:
    """Returns copies of the series, shifted by each number of days from −`radius` to `radius`."""
    edge = np.full((radius, series.shape[1]), np.nan, np.float32)
    padded = np.concatenate([edge, series, edge])
    return [padded[first : first + len(series)] for first in range(2 * radius + 1)]


def quantiles(series: Series, levels: list[float]) -> Series:
    known = np.sort(series[np.isfinite(series)])
    if not len(known):
        return np.full(len(levels), np.nan, np.float32)
    return np.asarray(np.interp(np.array(levels) * (len(known) - 1), np.arange(len(known)), known), np.float32)


def share_of_day(shares: Series, load_kwh: Series) -> Series:
    """Returns the part of each day's energy that hourly shares stand for, as (days, 1)."""
    return np.asarray(np.nansum(shares * load_kwh, 1, keepdims=True) / np.nansum(load_kwh, 1, keepdims=True).clip(1e-6))
