"""Breakdowns: a home's load split into parts that are never negative and add up to it."""

from collections.abc import Iterator
from os import PathLike

import numpy as np
import polars as pl

from wattfed import fitting
from wattfed.disaggregation.days import days_of
from wattfed.disaggregation.features import features
from wattfed.disaggregation.inference import shares
from wattfed.disaggregation.networks import build_network
from wattfed.errors import SettingsError
from wattfed.models import Models
from wattfed.progress import Progress, silent
from wattfed.readings.home import Home
from wattfed.readings.intervals import hourly
from wattfed.readings.load import load_kwh
from wattfed.readings.periods import period_start
from wattfed.readings.source import Readings
from wattfed.vocabulary import RESOLUTIONS, Resolution

DECIMALS = 6


class Disaggregator:
    """Applies each household's own model if it has one, and otherwise the shared model."""

    def __init__(self, models: Models) -> None:
        self.models = models
        self._settings = models.shared.settings
        self._network = fitting.seeded(build_network, self._settings).to(fitting.best_device())
        fitting.check_layout(self._network, models.shared)

    def hours(self, home: Home) -> pl.DataFrame:
        """The hourly breakdown, without its `household` column."""
        home, appliances = hourly(home), self._settings.appliances
        days = days_of(home, appliances)
        fitting.load_weights(self._network, self.models.households.get(home.id, self.models.shared.weights))
        by_cell = shares(self._network, features(days, self._settings.model), days.load_kwh, days.owns)
        load = load_kwh(home).round(DECIMALS)
        kwh = by_cell.reshape(-1, len(appliances))[days.cells].astype(np.float64) * load.to_numpy()[:, None]
        # Shaved and rounded down, so that float32 noise can never take the parts above the load.
        parts = np.floor(kwh * (1 - 1e-6) * 10**DECIMALS) / 10**DECIMALS
        other = (load.to_numpy() - parts.sum(axis=1)).round(DECIMALS).clip(min=0)
        columns = {f"{name}_kwh": parts[:, place] for place, name in enumerate(appliances)}
        return home.table.select("timestamp", pl.col("total_kwh").round(DECIMALS), load).with_columns(
            *pl.DataFrame(columns | {"other_kwh": other}, nan_to_null=True),
            hours_covered=load.is_not_null().cast(pl.Int32),
        )


def by_period(hours: pl.DataFrame, zone: str, resolution: Resolution) -> pl.DataFrame:
    """Sums over the hours that are known. A period with none is null."""
    if resolution == "hour":
        return hours
    kwh = pl.col("^.*_kwh$")
    return hours.group_by(period_start(pl.col("timestamp"), zone, resolution), maintain_order=True).agg(
        pl.when(kwh.count() > 0).then(kwh.sum().round(DECIMALS)), pl.col("hours_covered").sum()
    )


def breakdowns(
    readings: Readings, model: Models, resolution: Resolution = "hour", progress: Progress = silent
) -> Iterator[pl.DataFrame]:
    """One breakdown for each home, computed when it is asked for."""
    if resolution not in RESOLUTIONS:
        raise SettingsError(f"The resolution is hour, day or month, not {resolution!r}.")
    disaggregator = Disaggregator(model)
    for done, home in enumerate(readings, start=1):
        periods = by_period(disaggregator.hours(home), home.timezone, resolution)
        yield periods.select(pl.lit(home.id).alias("household"), pl.all())
        progress("Disaggregating", done, len(readings))


def disaggregate(
    readings: Readings,
    model: Models | str | PathLike[str],
    *,
    resolution: Resolution = "hour",
    progress: Progress = silent,
) -> pl.DataFrame:
    """Every home's breakdown as one table. `model` is what `train` returned, or where it was saved."""
    models = model if isinstance(model, Models) else Models.load(model)
    return pl.concat(breakdowns(readings, models, resolution, progress))
