"""This module finds the warnings to show with a breakdown, and the ownership questions that would improve it."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from wattfed.disaggregation.breakdown import Breakdown
from wattfed.models.appliances import SOLAR
from wattfed.models.model import ModelCard
from wattfed.readings.home import Home

_WORTH_ASKING = 0.1
_SHORT_DAYS = 14


@dataclass(frozen=True)
class DataWarning:
    code: str
    sentence: str
    """This text is the same for every home that it concerns, so that a summary can count the homes."""


def data_warnings(home: Home, breakdown: Breakdown, card: ModelCard | None) -> list[DataWarning]:
    found = [DataWarning("set_aside", f"Set aside {each} of {home.id}.") for each in home.set_aside]
    loaded, metered = np.isfinite(breakdown.load_kwh), np.isfinite(breakdown.total_kwh)
    findings, generates = breakdown.findings, breakdown.solar and np.nansum(breakdown.solar.generation_kwh)
    if (metered & ~loaded).any() or (findings.probabilities.get(SOLAR, 0) >= 0.5 and not generates):
        advice = (
            "There seem to be solar panels, but exports are missing, so daytime use is not all known. Add export_kwh."
        )
        found.append(DataWarning("solar", advice))
    if findings.battery_is_likely:
        advice = (
            "A battery is likely. What it stored is missing from the generation, and what it supplied from the load."
        )
        found.append(DataWarning("battery", advice))
    if loaded.sum() < 24 * _SHORT_DAYS:
        found.append(DataWarning("short", "There are under two weeks of readings. More would give a surer breakdown."))
    if card and loaded.any():
        low, high = card.mean_load_kw
        if not low <= breakdown.load_kwh[loaded].mean() <= high:
            seen = f"{24 * low:.0f} to {24 * high:.0f} kWh a day"
            found.append(
                DataWarning("load", f"The load is outside what the model saw ({seen}). The ranges may not hold.")
            )
    if card and "temperature_c" in home.table.columns:
        low, high = card.day_temperature_c
        days = home.table.group_by(pl.col("timestamp").dt.date()).agg(pl.col("temperature_c").mean())
        if (~days["temperature_c"].drop_nulls().is_between(low, high)).to_numpy().mean() > 0.05:
            seen = f"days of {low:.0f} to {high:.0f} °C"
            found.append(
                DataWarning("climate", f"The climate is outside what the model saw ({seen}). The ranges may not hold.")
            )
    return found + [DataWarning("model", note) for note in (card.notes if card else ())]


def open_questions(breakdown: Breakdown) -> list[str]:
    """Returns the unanswered ownership questions that detection is unsure of, the least sure first."""
    probabilities = breakdown.findings.probabilities
    doubts = {name: min(chance, 1 - chance) for name, chance in probabilities.items() if name in breakdown.appliances}
    return sorted((name for name in doubts if doubts[name] > _WORTH_ASKING), key=lambda name: -doubts[name])
