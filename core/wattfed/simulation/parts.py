"""This module holds the real data that simulated homes are made from."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import polars as pl

from wattfed.disaggregation.days import Days, days_of
from wattfed.readings.home import Home
from wattfed.readings.household import Household
from wattfed.readings.intervals import hourly
from wattfed.simulation.climates import Weather


@dataclass(frozen=True)
class Parts:
    appliances: tuple[str, ...]
    homes: Sequence[Days]
    """These are the sub-metered homes."""
    loads: Sequence[Days]
    """These are homes with neither a car nor panels, of which only the load is known."""
    drivers: Sequence[Days]
    """In each of these, the load is one car's charging."""
    weather: Sequence[Weather]

    @classmethod
    def of(cls, homes: Iterable[Home], drivers: Sequence[Days], weather: Sequence[Weather]) -> Parts:
        homes = list(homes)
        appliances = tuple(sorted({name for home in homes for name in home.appliances}))
        days = [days_of(hourly(home), appliances) for home in homes]
        metered = [_without_gaps(each) for each in days if each.metered.any()]
        return cls(appliances, metered, [each for each in days if not each.metered.any()], drivers, weather)


def _without_gaps(days: Days) -> Days:
    """Fills each day that lacks appliance readings with the whole of a day one or two weeks away, weather included."""
    own = np.arange(len(days.dates))
    rows, complete = own, days.metered_hours.sum(axis=1) >= 12
    for away in (-7, 7, -14, 14):
        other = (own + away).clip(0, own[-1])
        rows = np.where(~complete[rows] & complete[other], other, rows)
    first, last = np.flatnonzero(days.metered[rows])[[0, -1]]
    return replace(days[rows], dates=days.dates)[first : last + 1]


def read_drivers(path: Path, zone: str) -> list[Days]:
    """Reads a Parquet table of `household`, `timestamp` and hourly `car_kwh`. `zone` is the drivers' time zone."""
    table = pl.read_parquet(path).sort("household", "timestamp").rename({"car_kwh": "total_kwh"})
    return [
        days_of(hourly(Home(Household(id=id_, timezone=zone), rows.with_columns(duration_s=3600.0))), ())
        for (id_,), rows in table.partition_by("household", as_dict=True, include_key=False).items()
    ]


def read_weather(years: Path, places: Path) -> list[Weather]:
    """Reads each place's latitude from a CSV table, and its hours from 1 January from a Parquet table."""
    table, found = pl.read_parquet(years).sort("timestamp"), []
    for place, latitude in pl.read_csv(places).select("place", "latitude").iter_rows():
        year = table.filter(place=place).select("temperature_c", pl.col("dni_w_m2", "dhi_w_m2") / 1000)
        found.append(Weather.of(latitude, *(column.to_numpy().reshape(365, 24) for column in year)))
    return found
