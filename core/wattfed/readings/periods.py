"""This module finds the days and months of a household's local calendar."""

from dataclasses import dataclass
from datetime import timedelta
from functools import cached_property, lru_cache

import numpy as np
import polars as pl
from numpy.typing import NDArray

from wattfed.readings.clock import HOUR_S, as_times
from wattfed.readings.home import Home


def wall_clock(times: pl.Expr, zone: str) -> pl.Expr:
    return times.dt.convert_time_zone(zone).dt.replace_time_zone(None)


def month_of(zone: str) -> pl.Expr:
    """Returns each row's month on the household's calendar, such as 2025-07."""
    first = wall_clock(pl.col("timestamp"), zone).dt.date().dt.month_start()
    return first.cast(pl.String).str.head(7).alias("month")


@dataclass(frozen=True)
class Periods:
    """`Periods` divides consecutive hours into local days or months."""

    starts: pl.Series
    """These are the times, in UTC, at which the periods start. The first period may start before the first hour."""
    firsts: NDArray[np.intp]
    """These are the indexes of each period's first hour, as `lasts` are of its last."""
    lasts: NDArray[np.intp]
    names: list[str]
    """These are the periods' dates, such as 2025-07 for a month."""
    ends_whole: bool
    """This says whether the last hour is the one that ends its period."""


@dataclass(frozen=True)
class Calendar:
    """A `Calendar` places `count` consecutive hours, from `first_s` seconds since 1970, on a time zone's clock."""

    first_s: int
    count: int
    zone: str

    @cached_property
    def _clock(self) -> NDArray[np.datetime64]:
        times = as_times(self.first_s + HOUR_S * np.arange(self.count + 1)).to_frame()
        return times.select(wall_clock(pl.col("timestamp"), self.zone)).to_series().to_numpy().astype("datetime64[h]")

    @property
    def clock_hours(self) -> NDArray[np.int64]:
        """Returns each hour's time on the local clock, in hours since 1970."""
        return self._clock[:-1].astype(np.int64)

    @cached_property
    def days(self) -> Periods:
        return self._periods("D")

    @cached_property
    def months(self) -> Periods:
        return self._periods("M")

    def _periods(self, unit: str) -> Periods:
        dates = self._clock.astype(f"datetime64[{unit}]")
        firsts = np.flatnonzero(np.append(True, dates[1:-1] != dates[:-2]))
        midnights = pl.Series("timestamp", dates[firsts].astype("datetime64[us]"))
        # Where clocks go forward at midnight, the day starts at 01:00.
        exact, later = (
            start.dt.replace_time_zone(self.zone, ambiguous="earliest", non_existent="null")
            for start in (midnights, midnights + timedelta(hours=1))
        )
        starts, lasts = exact.fill_null(later).dt.convert_time_zone("UTC"), np.append(firsts[1:], self.count) - 1
        return Periods(starts, firsts, lasts, dates[firsts].astype(str).tolist(), bool(dates[-1] != dates[-2]))


# An agent's homes mostly cover the same hours in the same zone, so they can share one calendar.
cached_calendar = lru_cache(maxsize=8)(Calendar)


def calendar_of(hours: Home) -> Calendar:
    """Returns the calendar of a home that `hourly` has resampled."""
    return cached_calendar(int(hours.table["timestamp"][0].timestamp()), len(hours.table), hours.timezone)
