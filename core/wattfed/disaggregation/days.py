"""This module arranges a home's hourly readings in a grid of local days by 24 hours, which the networks work on."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import polars as pl
from numpy.typing import NDArray

from wattfed.names.zones import is_in_north_america, latitude_of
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
    """These are the ownership answers as (appliances,): 1 for yes, 0 for no and NaN for no answer.

    A value in between is the probability that detection gave in place of an answer.
    """
    latitude: float = np.nan
    """This is the household's own latitude if it gave one, and otherwise that of its time zone's main city."""
    north_american: bool | None = None
    """This says whether the home's time zone is in the US or Canada."""

    @cached_property
    def metered_hours(self) -> Mask:
        """Returns a (days, 24) mask of the hours that have any appliance reading."""
        return np.asarray(np.isfinite(self.appliances_kwh).any(axis=2))

    @property
    def metered(self) -> Mask:
        """Returns a (days,) mask of the days that have any appliance reading."""
        return np.asarray(self.metered_hours.any(axis=1))

    def __getitem__(self, rows: slice | Mask | NDArray[np.intp]) -> Days:
        grids = (self.load_kwh, self.temperature_c, self.humidity_pct, self.appliances_kwh)
        load, temperature, humidity, appliances = (grid[rows] for grid in grids)
        return Days(
            self.dates[rows], load, temperature, humidity, appliances, self.owns, self.latitude, self.north_american
        )


class DayGrid:
    """A `DayGrid` maps the rows of a home that `hourly` has resampled to the cells of a (days, 24) grid."""

    def __init__(self, hours: Home) -> None:
        self._hours, clock = hours, calendar_of(hours).clock_hours
        self.dates = np.arange(clock.min() // 24, clock.max() // 24 + 1, dtype=np.int32)
        self.cells = clock - 24 * int(self.dates[0])
        """This is each row's index in the flattened grid."""
        self._repeated = np.flatnonzero(np.diff(clock) == 0)

    def of(self, values: pl.Series | None) -> Grid:
        flat = np.full(len(self.dates) * 24, np.nan, np.float32)
        if values is not None:
            numbers = values.to_numpy()
            flat[self.cells] = numbers
            first, second = numbers[self._repeated], numbers[self._repeated + 1]
            flat[self.cells[self._repeated]] = (np.fmin(first, second) + np.fmax(first, second)) / 2
        return flat.reshape(-1, 24)

    def column(self, name: str) -> Grid:
        return self.of(self._hours.table.get_column(name, default=None))

    def days(self, appliances: Sequence[str] = ()) -> Days:
        hours, household = self._hours, self._hours.household
        load = self.of(load_kwh(hours))
        used = np.empty((*load.shape, len(appliances)), np.float32)
        for place, name in enumerate(appliances):
            used[..., place] = self.column(f"{name}_kwh").clip(min=0)
        used[np.isnan(load) | (self.column("estimated") > 0)] = np.nan
        latitude = latitude_of(hours.timezone) if household.latitude is None else household.latitude
        return Days(
            dates=self.dates,
            load_kwh=load,
            temperature_c=self.column("temperature_c"),
            humidity_pct=self.column("humidity_pct"),
            appliances_kwh=used,
            owns=answers_of(household.owns, appliances),
            latitude=np.nan if latitude is None else latitude,
            north_american=is_in_north_america(hours.timezone),
        )


def days_of(hours: Home, appliances: Sequence[str]) -> Days:
    """Arranges a home's readings as `Days`. `hours` is a home as `hourly` returns it."""
    return DayGrid(hours).days(appliances)


def answers_of(owns: Mapping[str, float], appliances: Sequence[str]) -> Grid:
    return np.array([owns.get(name, np.nan) for name in appliances], np.float32)


def training_days(hours: Home) -> int:
    """Returns how many of the home's days have readings of both its load and at least one appliance."""
    return int(days_of(hours, hours.appliances).metered.sum()) if hours.appliances else 0
