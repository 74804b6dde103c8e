"""This module lists what each home is likely to have, with the energy that it takes or makes in a year."""

from collections.abc import Iterator

import numpy as np
import polars as pl

from wattfed.disaggregation.breakdown import Breakdown, Floats
from wattfed.disaggregation.disaggregator import Disaggregator
from wattfed.models.appliances import CAR, SOLAR
from wattfed.models.model import STARTER, Models
from wattfed.progress import Progress, silent, with_progress
from wattfed.readings.clock import YEAR_DAYS
from wattfed.readings.collection import Readings
from wattfed.readings.home import Home, until_last_reading
from wattfed.readings.intervals import hourly

DETECTED = (CAR, SOLAR, "heating", "cooling", "water_heater")
_SEASONAL = {SOLAR, "heating", "cooling"}
_YEAR_HOURS = 365 * 24
_LEAST_HOURS = 7 * 24
_MOST_MISSING_MONTHS = 4
_SCHEMA = {"household": pl.String, "appliance": pl.String, "probability": pl.Float64, "annual_kwh": pl.Float64}


def detect(readings: Readings, *, progress: Progress = silent) -> pl.DataFrame:
    """Returns each home's probability of a car, solar panels, electric heating, cooling and an electric water heater.

    The columns are `household`, `appliance`, `probability` and `annual_kwh`. The figures come from the starter model
    and each home's latest year. A household's own answer gives a probability of 1 or 0. `annual_kwh` is null if the
    readings cover too little of a year to tell.
    """
    return pl.concat(_detections(readings, progress))


def _detections(readings: Readings, progress: Progress) -> Iterator[pl.DataFrame]:
    disaggregator = Disaggregator(Models.load(STARTER))
    for home in with_progress(readings, "Detecting", progress):
        hours = hourly(home)
        known = until_last_reading(hours)
        home = known if len(known.table) else Home(hours.household, hours.table.head(1))
        breakdown = disaggregator.breakdown(home, max(len(home.table) - _YEAR_HOURS, 0))
        probabilities: dict[str, float] = dict(
            breakdown.findings.probabilities if len(known.table) else home.household.owns
        )
        if home.household.owns.get("heat_pump"):
            probabilities["heating"] = 1
        rows = []
        for name in DETECTED:
            chance, kwh = probabilities.get(name), _annual_kwh(breakdown, name)
            rows.append((home.id, name, None if chance is None else round(chance, 3), kwh))
        yield pl.DataFrame(rows, _SCHEMA, orient="row")


def _hourly_kwh(breakdown: Breakdown, name: str) -> Floats:
    if name == SOLAR:
        if breakdown.solar and np.nansum(breakdown.solar.generation_kwh) > 0:
            return breakdown.solar.generation_kwh
        # Panels behind a meter that shows no exports generate an unknown amount.
        return breakdown.total_kwh * (np.nan if breakdown.findings.probabilities[SOLAR] >= 0.5 else 0)
    parts = ["heating", "heat_pump"] if name == "heating" else [name]
    return np.asarray(breakdown.appliances_kwh[:, np.isin(breakdown.appliances, parts)].sum(axis=1))


def _annual_kwh(breakdown: Breakdown, name: str) -> float | None:
    """Returns a year's energy. A missing month is taken to lie between its neighbours, if there are not too many."""
    kwh = _hourly_kwh(breakdown, name)
    known = np.isfinite(kwh)
    if name in {CAR, SOLAR} and np.nansum(kwh) > 0:  # One that came during the year counts from then on.
        known &= np.arange(len(kwh)) >= np.argmax(kwh > 0) // 24 * 24
    if known.sum() < min(_LEAST_HOURS, len(kwh)) or not known.any():
        return None
    mean_kw = kwh[known].mean()
    if name in _SEASONAL and mean_kw > 0:
        month = breakdown.start_s[known].astype("datetime64[s]").astype("datetime64[M]").astype(int) % 12
        hours = np.bincount(month, minlength=12)
        if len(seen := np.flatnonzero(hours >= _LEAST_HOURS)) < 12 - _MOST_MISSING_MONTHS:
            return None
        mean_kw = np.interp(range(12), seen, np.bincount(month, kwh[known], 12)[seen] / hours[seen], period=12).mean()
    return float(round(mean_kw * 24 * YEAR_DAYS))
