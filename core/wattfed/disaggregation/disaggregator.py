"""This module applies trained models to homes to make their breakdowns."""

import math
from collections.abc import Iterable, Iterator
from os import PathLike

import numpy as np
import polars as pl

from wattfed.config.spec import TrainingSpec
from wattfed.disaggregation.breakdown import DECIMALS, Breakdown, with_all_appliances
from wattfed.disaggregation.days import Days, Grid, Mask, days_of
from wattfed.disaggregation.features import features
from wattfed.disaggregation.inference import Estimate, estimate
from wattfed.disaggregation.networks import WithRanges
from wattfed.errors import SettingsError
from wattfed.learning.weights import build_with_weights, load_weights
from wattfed.models.model import STARTER, Models
from wattfed.names.sharing import RESOLUTIONS, Resolution
from wattfed.progress import Progress, silent, with_progress
from wattfed.readings.collection import Readings
from wattfed.readings.home import Home
from wattfed.readings.intervals import hourly
from wattfed.readings.load import load_kwh
from wattfed.readings.periods import calendar_of

# A network learns its spread on the homes that it trains on, where it errs less than elsewhere. These factors
# for (bias, noise) bring the ranges to 80% coverage on held-out homes and weeks: see docs/accuracy.md.
_HOUSEHOLD_WIDENING = (1.5, 1.3)
_SHARED_WIDENING = (1.05, 1.3)
_CALIBRATED_HOMES = 44
_REMIXING_HOMES = 8


def shared_appliances(spec: TrainingSpec) -> list[str]:
    """Returns the appliances that the shared model reports. One that few homes meter would be badly overestimated."""
    homes = max(spec.metered_homes.values(), default=0)
    needed = min(10, max(math.ceil(0.15 * homes), min(homes, 2)))
    return [name for name in spec.appliances if spec.metered_homes.get(name, homes) >= needed]


class Disaggregator:
    """A `Disaggregator` uses a home's own model for its metered appliances, and the shared model for the rest."""

    def __init__(self, models: Models) -> None:
        self.models = models.of_task("disaggregate")
        self._spec = spec = models.shared.spec
        self._shared, self._own = (build_with_weights(WithRanges, spec, models.shared.weights) for _ in range(2))
        self._reported = np.isin(spec.appliances, shared_appliances(spec))
        homes = max(spec.metered_homes.values(), default=_CALIBRATED_HOMES)
        bias, noise = _SHARED_WIDENING
        # An agent with one home has none to remix with, and underrates how homes differ by half.
        bias *= 1 + max((_REMIXING_HOMES / spec.homes_per_agent - 1) / (_REMIXING_HOMES - 1), 0)
        self._widening = np.array([[bias * max(_CALIBRATED_HOMES / homes, 1) ** 0.4], [noise]])

    def appliances(self, households: Iterable[str]) -> list[str]:
        """Returns the appliances that appear in the breakdown of any of these households."""
        names = set(shared_appliances(self._spec))
        for household in households:
            if len(names) < len(self._spec.appliances) and household in self.models.households:
                names.update(self.models.households[household].appliances)
        return [name for name in self._spec.appliances if name in names]

    def breakdown(self, home: Home, first_hour: int = 0) -> Breakdown:
        """Returns the home's breakdown from row `first_hour` on. Earlier hours are only context, and cost little."""
        home = hourly(home)
        days = days_of(home, self._spec.appliances)
        cells = calendar_of(home).clock_hours[first_hour:] - 24 * int(days.dates[0])
        result, reported = self._estimate(home.id, days, features(days, self._spec), int(cells[0]) // 24)
        load, table = load_kwh(home)[first_hour:].round(DECIMALS).to_numpy(), home.table[first_hour:]
        kwh = result.shares[..., reported].reshape(-1, reported.sum())[cells] * load[:, None]
        bias, noise = (result.spread[:, side][:, reported][cells // 24] * load[:, None] for side in range(2))
        return Breakdown(
            timezone=home.timezone,
            appliances=tuple(np.array(self._spec.appliances)[reported].tolist()),
            start_s=table["timestamp"].dt.epoch("s").to_numpy(),
            total_kwh=table["total_kwh"].round(DECIMALS).to_numpy(),
            load_kwh=load,
            # Shrink slightly and round down, so that float32 error can never take the parts above the load.
            appliances_kwh=np.floor(kwh * (1 - 1e-6) * 10**DECIMALS) / 10**DECIMALS,
            bias_kwh=bias,
            noise_kwh=noise,
        )

    def _estimate(self, household: str, days: Days, its_features: Grid, first_day: int) -> tuple[Estimate, Mask]:
        shared = estimate(self._shared, days, its_features, first_day)
        shares, spread = shared.shares * self._reported, shared.spread * self._widening
        if household not in self.models.households:
            return Estimate(shares, spread), self._reported
        model = self.models.households[household]
        load_weights(self._own, model.weights)
        own, metered = (
            estimate(self._own, days, its_features, first_day),
            np.isin(self._spec.appliances, model.appliances),
        )
        remaining = (1 - own.shares[..., metered].sum(axis=-1, keepdims=True)).clip(min=0)
        wanted = shares[..., ~metered].sum(axis=-1, keepdims=True)
        shares = np.where(metered, own.shares, shares * np.minimum(remaining / wanted.clip(min=1e-9), 1))
        spread = np.where(metered, own.spread * np.array(_HOUSEHOLD_WIDENING)[:, None], spread)
        return Estimate(shares, spread), self._reported | metered


def tables(
    breakdowns: Iterable[tuple[str, Breakdown]], appliances: list[str], resolution: Resolution
) -> Iterator[pl.DataFrame]:
    """Yields each household's breakdown as a table. All the tables have the same columns."""
    if resolution not in RESOLUTIONS:
        raise SettingsError(f"The resolution is hour, day or month, not {resolution!r}.")
    for household, breakdown in breakdowns:
        yield with_all_appliances(breakdown.table(resolution), appliances).select(
            pl.lit(household).alias("household"), pl.all()
        )


def disaggregate(
    readings: Readings,
    model: Models | str | PathLike[str] = STARTER,
    *,
    resolution: Resolution = "hour",
    progress: Progress = silent,
) -> pl.DataFrame:
    """Returns every home's breakdown in one table. `model` is what `train` returned, or the path it was saved to."""
    disaggregator = Disaggregator(Models.load(model))
    breakdowns = (
        (home.id, disaggregator.breakdown(home)) for home in with_progress(readings, "Disaggregating", progress)
    )
    return pl.concat(tables(breakdowns, disaggregator.appliances(readings.households), resolution))
