"""This module applies trained models to homes to make their breakdowns."""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import replace
from os import PathLike

import numpy as np
import polars as pl

from wattfed.disaggregation.breakdown import DECIMALS, Breakdown, Findings, Solar, with_all_appliances
from wattfed.disaggregation.days import DayGrid, Days
from wattfed.disaggregation.estimator import Estimator, WindowEstimate
from wattfed.disaggregation.solar import WithGeneration, with_generation
from wattfed.disaggregation.solar_evidence import battery_is_likely, probability_from_exports, probability_from_imports
from wattfed.disaggregation.windows import CONTEXT_DAYS, Window, months_of, windows
from wattfed.errors import SettingsError
from wattfed.models.appliances import SOLAR
from wattfed.models.model import STARTER, Models
from wattfed.names.sharing import RESOLUTIONS, Resolution
from wattfed.progress import Progress, silent, with_progress
from wattfed.readings.collection import Readings
from wattfed.readings.home import Home
from wattfed.readings.intervals import hourly
from wattfed.readings.load import load_kwh

# A day's context includes the days whose generation is estimated from a context of their own.
_LOOK_BACK_HOURS = 24 * 2 * CONTEXT_DAYS


class Disaggregator:
    """A `Disaggregator` uses a home's own model for its metered appliances, and the shared model for the rest."""

    def __init__(self, models: Models) -> None:
        self.models = models.of_task("disaggregate")
        self._estimator = Estimator(models)

    def appliances(self, households: Iterable[str]) -> list[str]:
        """Returns the appliances that appear in the breakdown of any of these households."""
        names, possible = set(self._estimator.reported(None)), self._estimator.appliances
        for household in households:
            if len(names) < len(possible) and household in self.models.households:
                names.update(self.models.households[household].appliances)
        return [name for name in possible if name in names]

    def breakdown(self, home: Home, first_hour: int = 0) -> Breakdown:
        """Returns the home's breakdown from row `first_hour` of its hours on. Earlier hours are only context."""
        home, skipped = hourly(home), max(first_hour - _LOOK_BACK_HOURS, 0)
        filled, first_hour = with_generation(replace(home, table=home.table[skipped:])), first_hour - skipped
        home, own = filled.hours, self.models.households.get(home.id)
        days, reported = (grid := DayGrid(home)).days(), self._estimator.reported(own)
        cells, places = grid.cells[first_hour:], [self._estimator.appliances.index(name) for name in reported]
        shares, spread = (np.zeros((len(days.dates), rows, len(places)), np.float32) for rows in (24, 2))
        car_days = Counter[str]()
        for window in windows(days.dates, first_day := int(cells[0]) // 24):
            context, block = window.context, window.block
            first = max(first_day - context.start, block.start)
            found = self._estimator.estimate(days[context], home.household.owns, own, first)
            shares[context][block], spread[context][block] = (
                a[block][..., places] for a in (found.shares, found.spread)
            )
            car_days.update(_car_days(days, window, found))
        load, table = load_kwh(home)[first_hour:].round(DECIMALS).to_numpy(), home.table[first_hour:]
        kwh = shares.reshape(-1, len(places))[cells] * load[:, None]
        bias, noise = (spread[cells // 24, side] * load[:, None] for side in range(2))
        panels, battery = _solar_findings(filled, grid)
        return Breakdown(
            timezone=home.timezone,
            appliances=tuple(reported),
            start_s=table["timestamp"].dt.epoch("s").to_numpy(),
            total_kwh=table["total_kwh"].round(DECIMALS).to_numpy(),
            load_kwh=load,
            # Shrink slightly and round down, so that float32 error can never take the parts above the load.
            appliances_kwh=np.floor(kwh * (1 - 1e-6) * 10**DECIMALS) / 10**DECIMALS,
            bias_kwh=bias,
            noise_kwh=noise,
            solar=_solar(filled, first_hour),
            findings=Findings({SOLAR: panels, **found.probabilities}, car_days, battery),
        )


def _car_days(days: Days, window: Window, found: WindowEstimate) -> dict[str, int]:
    if found.has_car is None:
        return {}
    months, firsts = np.unique(months_of(days.dates[window.context][window.block]), return_index=True)
    counts = np.add.reduceat(found.has_car[window.block], firsts, dtype=int)
    return dict(zip(months.astype(str).tolist(), counts.tolist(), strict=True))


def _solar(filled: WithGeneration, first_hour: int) -> Solar | None:
    table = filled.hours.table[first_hour:]
    if "export_kwh" not in table.columns and "generation_kwh" not in table.columns:
        return None
    export, generation = (
        table[name].round(DECIMALS).to_numpy() if name in table.columns else np.full(len(table), np.nan)
        for name in ("export_kwh", "generation_kwh")
    )
    return Solar(export, generation, filled.estimated[first_hour:])


def _solar_findings(filled: WithGeneration, grid: DayGrid) -> tuple[float, bool]:
    """Returns the probability that the home has panels, and whether a battery is likely to bend the estimates."""
    imported, exported, generated = (
        grid.column(f"{name}_kwh")[-CONTEXT_DAYS:] for name in ("total", "export", "generation")
    )
    evidence = [probability_from_exports(flow) for flow in (exported, generated) if np.nansum(flow) > 0]
    has_battery = bool(filled.estimated.any()) and battery_is_likely(imported, exported)
    return max(evidence, default=0) or probability_from_imports(imported), has_battery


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
