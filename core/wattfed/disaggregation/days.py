"""This module arranges a home's hourly readings in a grid of local days by 24 hours, which the networks work on."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import polars as pl
from numpy.typing import NDArray

from wattfed.readings.home import Home
from wattfed.readings.load import load_kwh
from wattfed.readings.periods import calendar_of

Grid = NDArray[np.float32]
Mask = NDArray[np.bool_]


@dataclass(frozen=True)
class Days:
    """`Days` holds consecutive days of 24 hourly cells each. NaN means unknown.

    A day of 23 hours has an empty cell. On a day of 25, one cell is the mean of two hours.
    """

    dates: NDArray[np.int32]
    """These are the dates as (days,), in days since 1970."""
    load_kwh: Grid
    """This has the shape (days, 24), as do the temperature and the humidity."""
    temperature_c: Grid
    humidity_pct: Grid
    appliances_kwh: Grid
    """These are the training targets as (days, 24, appliances). They are NaN where the load is unknown or estimated."""
    owns: Grid
    """These are the ownership answers as (appliances,): 1 for yes, 0 for no and NaN for no answer."""

    @cached_property
    def metered_hours(self) -> Mask:
        """Returns a (days, 24) mask of the hours that have any appliance reading."""
        return np.asarray(np.isfinite(self.appliances_kwh).any(axis=2))

    @property
    def metered(self) -> Mask:
        """Returns a (days,) mask of the days that have any appliance reading."""
        return np.asarray(self.metered_hours.any(axis=1))

    def __getitem__(self, rows: slice | Mask) -> "Days":
        grids = (self.load_kwh, self.temperature_c, self.humidity_pct, self.appliances_kwh)
        load, temperature, humidity, appliances = (grid[rows] for grid in grids)
        return Days(self.dates[rows], load, temperature, humidity, appliances, self.owns)


def days_of(hours: Home, appliances: Sequence[str]) -> Days:
    """Arranges a home's readings as `Days`. `hours` is a home as `hourly` returns it."""
    table = hours.table
    cells = calendar_of(hours).clock_hours
    first_day = cells.min() // 24
    cells = cells - first_day * 24
    count = cells.max() // 24 + 1
    repeated = np.flatnonzero(np.diff(cells) == 0)

    def grid(values: pl.Series | None) -> Grid:
        flat = np.full(count * 24, np.nan, np.float32)
        if values is not None:
            numbers = values.to_numpy()
            flat[cells] = numbers
            first, second = numbers[repeated], numbers[repeated + 1]
            flat[cells[repeated]] = (np.fmin(first, second) + np.fmax(first, second)) / 2
        return flat.reshape(count, 24)

    def column(name: str) -> Grid:
        return grid(table.get_column(name, default=None))

    load = grid(load_kwh(hours))
    used = np.stack([column(f"{name}_kwh") for name in appliances], axis=-1).clip(min=0)
    used[np.isnan(load) | (column("estimated") > 0)] = np.nan
    return Days(
        dates=np.arange(first_day, first_day + count, dtype=np.int32),
        load_kwh=load,
        temperature_c=column("temperature_c"),
        humidity_pct=column("humidity_pct"),
        appliances_kwh=used,
        owns=answers_of(hours.household.owns, appliances),
    )


def answers_of(owns: Mapping[str, bool], appliances: Sequence[str]) -> Grid:
    return np.array([owns.get(name, np.nan) for name in appliances], np.float32)


def training_days(hours: Home) -> int:
    """Returns how many of the home's days have readings of both its load and at least one appliance."""
    return int(days_of(hours, hours.appliances).metered.sum()) if hours.appliances else 0
