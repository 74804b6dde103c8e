"""A breakdown splits a home's load into parts that are never negative and add up to the load, each with a range."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np
import polars as pl
from numpy.typing import NDArray

from wattfed.names.ids import OTHER, SOLAR_COLUMNS
from wattfed.names.sharing import Resolution
from wattfed.readings.clock import as_times
from wattfed.readings.periods import Calendar, cached_calendar

DECIMALS = 6
_FLOWS = ("total_kwh", "load_kwh", *SOLAR_COLUMNS)
Floats = NDArray[np.float64]


@dataclass(frozen=True)
class Findings:
    """`Findings` holds what the latest year of a home's readings shows that it has."""

    probabilities: Mapping[str, float] = field(default_factory=dict)
    """This maps an ownership question to the probability of a yes. The household's own answer counts as 1 or 0."""
    car_days: Mapping[str, int] = field(default_factory=dict)
    """This maps each month that was searched for a car, such as 2025-07, to its days with one."""
    battery_is_likely: bool = False


@dataclass(frozen=True)
class Solar:
    """`Solar` holds a home's export and generation, with one row for each of its hours."""

    export_kwh: Floats
    generation_kwh: Floats
    estimated: NDArray[np.bool_]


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
    solar: Solar | None = None
    """This is None for a home that has readings of neither export nor generation."""
    findings: Findings = field(default_factory=Findings)

    def table(self, resolution: Resolution | None) -> pl.DataFrame:
        """Returns a row for each period, or a single row if `resolution` is None. Sums cover only the known hours."""
        names = [f"{name}_kwh" for name in (*self.appliances, OTHER)]
        other = (self.load_kwh - self.appliances_kwh.sum(axis=1)).round(DECIMALS).clip(min=0)
        solar = self.solar or Solar(0 * self.total_kwh, 0 * self.total_kwh, np.zeros(len(other), bool))
        flows = [self.total_kwh, self.load_kwh, solar.export_kwh, solar.generation_kwh]
        kwh, estimated = np.column_stack([*flows, self.appliances_kwh, other]), solar.estimated
        starts, firsts = self._periods(resolution)
        known = np.isfinite(kwh[:, : len(flows)])
        if resolution != "hour":
            known, estimated = np.add.reduceat(known, firsts, dtype=np.int32), np.logical_or.reduceat(estimated, firsts)
            kwh = _sums(kwh, firsts).round(DECIMALS)
            kwh[:, : len(flows)][known == 0] = kwh[known[:, 1] == 0, len(flows) :] = np.nan
        values = [*kwh.T[: len(flows)].copy(), estimated, *kwh.T[len(flows) :].copy()]
        columns = {"timestamp": starts, **dict(zip([*_FLOWS, *names], values, strict=True))}
        columns["hours_covered"] = known[:, 1].astype(np.int32)
        if resolution != "hour":
            widths = self._half_widths(firsts)
            parts = kwh[:, len(flows) :]
            lows, highs = (parts - widths).clip(min=0), np.minimum(parts + widths, kwh[:, 1:2])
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
    wanted = ["timestamp", *_FLOWS, *parts, "hours_covered", *bounds]
    missing = {name: pl.col("load_kwh") * 0 for name in parts} | dict.fromkeys(bounds, pl.lit(None, pl.Float64))
    return table.with_columns(**{name: missing[name] for name in missing.keys() - table.columns}).select(wanted)
