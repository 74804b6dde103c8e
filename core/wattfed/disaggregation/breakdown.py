"""A breakdown splits a home's load into parts that are never negative and add up to the load, each with a range."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl
from numpy.typing import NDArray

from wattfed.names.ids import OTHER
from wattfed.names.sharing import Resolution
from wattfed.readings.clock import as_times
from wattfed.readings.periods import Calendar, cached_calendar

DECIMALS = 6
Floats = NDArray[np.float64]


@dataclass(frozen=True)
class Breakdown:
    """A `Breakdown` holds arrays with one row for each of the home's consecutive hours. NaN means unknown."""

    timezone: str
    appliances: tuple[str, ...]
    start_s: NDArray[np.int64]
    total_kwh: Floats
    load_kwh: Floats
    appliances_kwh: Floats
    """This has the shape (hours, appliances), as do `bias_kwh` and `noise_kwh`."""
    bias_kwh: Floats
    """This is each hour's part of the systematic error, as the half-width of an 80% range."""
    noise_kwh: Floats
    """This is each hour's part of the random error, which differs from day to day."""

    def table(self, resolution: Resolution | None) -> pl.DataFrame:
        """Returns a row for each period, or a single row if `resolution` is None. Sums cover only the known hours."""
        names = [f"{name}_kwh" for name in (*self.appliances, OTHER)]
        other = (self.load_kwh - self.appliances_kwh.sum(axis=1)).round(DECIMALS).clip(min=0)
        kwh = np.column_stack([self.total_kwh, self.load_kwh, self.appliances_kwh, other])
        starts, firsts = self._periods(resolution)
        known = np.isfinite(kwh[:, :2])
        if resolution != "hour":
            known = np.add.reduceat(known, firsts, dtype=np.int32)
            kwh = _sums(kwh, firsts).round(DECIMALS)
            kwh[known[:, 0] == 0, 0] = kwh[known[:, 1] == 0, 1:] = np.nan
        columns = {"timestamp": starts, **dict(zip(["total_kwh", "load_kwh", *names], kwh.T.copy(), strict=True))}
        columns["hours_covered"] = known[:, 1].astype(np.int32)
        if resolution != "hour":
            widths = self._half_widths(firsts)
            lows, highs = (kwh[:, 2:] - widths).clip(min=0), np.minimum(kwh[:, 2:] + widths, kwh[:, 1:2])
            for name, low, high in zip(names, lows.T, highs.T, strict=True):
                columns |= {f"{name}_low": low.round(DECIMALS), f"{name}_high": high.round(DECIMALS)}
        return pl.DataFrame(columns, nan_to_null=True)

    @property
    def _calendar(self) -> Calendar:
        return cached_calendar(int(self.start_s[0]), len(self.start_s), self.timezone)

    def _periods(self, resolution: Resolution | None) -> tuple[pl.Series, NDArray[np.intp]]:
        """Returns each period's start time and the index of its first row."""
        if resolution in {"day", "month"}:
            periods = self._calendar.days if resolution == "day" else self._calendar.months
            return periods.starts, periods.firsts
        rows = np.arange(len(self.start_s) if resolution else 1)
        return as_times(self.start_s[rows]), rows

    def _half_widths(self, firsts: NDArray[np.intp]) -> Floats:
        days = self._calendar.days.firsts
        noise = np.sqrt(_sums(_sums(self.noise_kwh, days) ** 2, np.searchsorted(days, firsts)))
        widths = np.hypot(_sums(self.bias_kwh, firsts), noise)
        # `other` is the remainder, so every appliance's error is also an error in `other`.
        return np.column_stack([widths, np.linalg.norm(widths, axis=1)])


def _sums(values: Floats, firsts: NDArray[np.intp]) -> Floats:
    return np.add.reduceat(np.where(np.isnan(values), 0, values), firsts)


def with_all_appliances(table: pl.DataFrame, appliances: Sequence[str]) -> pl.DataFrame:
    """Returns the table with columns for all of `appliances`. One that is counted in `other` is zero, with no range."""
    parts = [f"{name}_kwh" for name in (*appliances, OTHER)]
    bounds = [f"{part}_{side}" for part in parts for side in ("low", "high")] if "other_kwh_low" in table else []
    wanted = ["timestamp", "total_kwh", "load_kwh", *parts, "hours_covered", *bounds]
    missing = {name: pl.col("load_kwh") * 0 for name in parts} | dict.fromkeys(bounds, pl.lit(None, pl.Float64))
    return table.with_columns(**{name: missing[name] for name in missing.keys() - table.columns}).select(wanted)
