"""This module defines `Readings`, a set of homes that are loaded one at a time."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from datetime import datetime
from os import PathLike
from pathlib import Path

import polars as pl

from wattfed.readings.home import Home
from wattfed.readings.household import Household
from wattfed.readings.output import households_table, readings_table, write_tables
from wattfed.readings.plausibility import CheckedTable
from wattfed.readings.weather.alignment import with_weather

WeatherOf = Callable[[Household, pl.DataFrame], pl.DataFrame | None]


class Readings:
    """`Readings` holds homes in order of id. It loads each on demand, so only one is in memory at a time."""

    def __init__(
        self,
        households: Mapping[str, Household],
        load: Callable[[str], CheckedTable],
        weather: WeatherOf = lambda *_: None,
    ) -> None:
        self.households = dict(sorted(households.items()))
        self._load, self._weather = load, weather

    @classmethod
    def of(cls, homes: Iterable[Home]) -> Readings:
        by_id = {home.id: home for home in homes}
        return cls({id_: home.household for id_, home in by_id.items()}, lambda id_: (by_id[id_].table, []))

    def __len__(self) -> int:
        return len(self.households)

    def __getitem__(self, household: str) -> Home:
        table, set_aside = self._load(household)
        weather = self._weather(self.households[household], table)
        table = table if weather is None else with_weather(table, weather)
        return Home(self.households[household], table, weather, set_aside)

    def __iter__(self) -> Iterator[Home]:
        return (self[household] for household in self.households)

    def before(self, time: datetime) -> Readings:
        """Returns the readings before `time`. Households whose readings begin later are left out."""

        def load(household: str) -> CheckedTable:
            table, set_aside = self._load(household)
            return table.filter(pl.col("timestamp") < time), set_aside

        return Readings({id_: each for id_, each in self.households.items() if len(load(id_)[0])}, load, self._weather)

    def only(self, households: Iterable[str]) -> Readings:
        return Readings({id_: self.households[id_] for id_ in households}, self._load, self._weather)

    def save(self, folder: str | PathLike[str]) -> None:
        """Writes `readings.parquet` and `households.csv` to `folder`."""
        write_tables(map(readings_table, self), Path(folder, "readings.parquet"))
        write_tables([households_table(self.households.values())], Path(folder, "households.csv"))
