"""This module pools all sub-metered days, and splits them among clients and into training and test sets (paper 1)."""

from collections.abc import Iterable
from typing import Literal, get_args

import numpy as np
import polars as pl
from numpy.typing import NDArray

from wattfed.config.run import RunSettings
from wattfed.config.spec import TrainingSpec
from wattfed.disaggregation.days import Days, Grid, Mask, days_of
from wattfed.disaggregation.disaggregator import Disaggregator
from wattfed.disaggregation.features import features
from wattfed.disaggregation.inference import estimate
from wattfed.disaggregation.metrics import Metrics, error_sums, metrics_of
from wattfed.disaggregation.networks import WithRanges
from wattfed.errors import ReadingsError
from wattfed.federation.learner import Weights, seed_from
from wattfed.learning.weights import build_with_weights
from wattfed.models.model import Models
from wattfed.names.ids import SOLAR_COLUMNS
from wattfed.readings.clock import HOUR_S, as_times, week_of
from wattfed.readings.collection import Readings
from wattfed.readings.home import Home, without_empty_columns
from wattfed.readings.household import Household
from wattfed.readings.intervals import hourly
from wattfed.readings.periods import calendar_of
from wattfed.training.assignment import assign

Split = Literal["homogeneous", "heterogeneous", "by home"]
SPLITS: tuple[Split, ...] = get_args(Split)
CLIENTS = 5
TESTED = 0.3
_ON_KWH = 0.01
Clients = NDArray[np.intp]
"""This array holds the client of each day, numbered from 0."""


def client_name(client: int) -> str:
    return f"client {client + 1}"


class DayPool:
    """A `DayPool` holds the sub-metered days of all households, and marks 30% of them as test days.

    Test days are drawn at random as in the paper, or as whole weeks, since neighbouring days are alike.
    """

    def __init__(self, readings: Readings, seed: int, *, whole_weeks: bool = False) -> None:
        self.appliances, self._seed = assign(readings, RunSettings(use_starter=False)).settings.appliances, seed
        grids = ((home, days_of(home, self.appliances)) for home in map(hourly, readings) if home.appliances)
        self.homes, kept = [], []
        for home, days in grids:
            if days.metered.any():
                self.homes.append(home)
                kept.append(days[days.metered])
        self.home_of = np.repeat(np.arange(len(kept)), [len(days.dates) for days in kept])
        names = "dates", "load_kwh", "temperature_c", "humidity_pct", "appliances_kwh"
        pooled = {name: np.concatenate([getattr(days, name) for days in kept]) for name in names}
        self.days = Days(
            **pooled, owns=np.full(len(self.appliances), np.nan, np.float32), latitude=np.nan, north_american=None
        )
        if len(self.home_of) < 14 * CLIENTS:
            raise ReadingsError(
                f"A study needs {14 * CLIENTS} days of appliance readings. These have {len(self.home_of)}."
            )
        spans = week_of(self.days.dates) if whole_weeks else self.days.dates
        units, unit_of = np.unique([self.home_of, spans], axis=1, return_inverse=True)
        self.tested: Mask = (self._rng("test").permutation(units.shape[1]) < TESTED * units.shape[1])[unit_of]

    def _rng(self, purpose: str) -> np.random.Generator:
        return np.random.default_rng(seed_from(self._seed, purpose))

    def clients(self, split: Split) -> Clients:
        """Assigns days to clients. If heterogeneous, the last one gets the 20% of days with most appliances off."""
        if split == "by home":
            return self._rng(split).permutation(len(self.homes))[self.home_of] % CLIENTS
        places = self._rng(split).permutation(len(self.home_of))
        if split == "homogeneous":
            return places % CLIENTS
        kwh = self.days.appliances_kwh
        on = (kwh > _ON_KWH).sum(axis=(1, 2)) / np.isfinite(kwh).sum(axis=(1, 2))
        clients = places % (CLIENTS - 1)
        clients[np.argsort(on, kind="stable")[: len(on) // CLIENTS]] = CLIENTS - 1
        return clients

    def as_agents(self, clients: Clients) -> Readings:
        """Joins each client's training days into one household. This suits only networks that see one day at a time."""

        def home(client: int) -> Home:
            days = self.days[(clients == client) & ~self.tested]
            grids = {"total_kwh": days.load_kwh, "temperature_c": days.temperature_c, "humidity_pct": days.humidity_pct}
            grids |= {f"{name}_kwh": days.appliances_kwh[..., place] for place, name in enumerate(self.appliances)}
            table = pl.DataFrame({name: grid.ravel().astype(float) for name, grid in grids.items()}, nan_to_null=True)
            table = table.select(as_times(HOUR_S * np.arange(len(table))), pl.all(), duration_s=float(HOUR_S))
            name = client_name(client)
            return Home(Household(id=name, agent=name, timezone="UTC"), without_empty_columns(table))

        return Readings.of(map(home, np.unique(clients[~self.tested]).tolist()))

    def as_homes(self, numbers: Iterable[int]) -> Readings:
        """Returns the households at these indexes, without the appliance readings of their test days."""

        def blanked(number: int) -> Home:
            home = self.homes[number]
            kept = pl.Series(
                ~np.isin(calendar_of(home).clock_hours // 24, self.days.dates[self.tested & (self.home_of == number)])
            )
            table = home.table.with_columns(pl.when(kept).then(pl.col(f"{name}_kwh")) for name in home.appliances)
            return Home(home.household, without_empty_columns(table))

        return Readings.of(map(blanked, numbers))

    def network_estimates(self, spec: TrainingSpec, weights: Weights, rows: Mask) -> Grid:
        """Returns a network's estimates for the days in `rows`, with each day estimated on its own."""
        days = self.days[rows]
        shares = estimate(build_with_weights(WithRanges, spec, weights), days, features(days, spec)).shares
        return shares * days.load_kwh[..., None]

    def breakdown_estimates(self, models: Models, rows: Mask) -> Grid:
        """Returns estimates for the days in `rows`, taken from each household's breakdown as a user would get it."""
        disaggregator, grids = Disaggregator(models), []
        for number in np.unique(self.home_of[rows]):
            table = disaggregator.breakdown(home := self.homes[number]).table("hour").with_columns(total_kwh="load_kwh")
            days = days_of(Home(home.household, table.drop(SOLAR_COLUMNS)), self.appliances)
            grids.append(days.appliances_kwh[self.days.dates[rows & (self.home_of == number)] - days.dates[0]])
        return np.concatenate(grids)

    def naive(self) -> dict[str, Grid]:
        """Returns each naive baseline's estimates for every day, keyed by the baseline's name."""
        days = self.days[~self.tested]
        loads = np.nansum(days.load_kwh[..., None] * np.isfinite(days.appliances_kwh), axis=(0, 1))
        shares = np.nansum(days.appliances_kwh, axis=(0, 1)) / loads.clip(min=1e-9)
        by_share = (self.days.load_kwh[..., None] * shares).astype(np.float32)
        return {"a fixed share of the load": by_share, "always zero": np.zeros_like(by_share)}

    def scored(self, estimates: Grid, rows: Mask) -> Metrics:
        """Scores `estimates` for the days in `rows`. In a metered hour, a missing estimate counts as zero."""
        return metrics_of(error_sums(np.nan_to_num(estimates), self.days.appliances_kwh[rows], self.appliances))
