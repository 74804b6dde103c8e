"""This module assigns households to agents for `train` and `up`, and fills in the settings that readings determine."""

import os
import warnings
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Set
from dataclasses import dataclass

import numpy as np
import polars as pl

from wattfed.config.run import RunSettings
from wattfed.config.sections import INTERVALS_MINUTES
from wattfed.disaggregation.days import training_days
from wattfed.errors import ReadingsError, SettingsError
from wattfed.forecasting.series import forecast_days
from wattfed.models.appliances import CAR, COOLING, includes
from wattfed.models.model import STARTER, Models, model_on_disk
from wattfed.names.tasks import TaskName
from wattfed.readings.clock import DAY_S
from wattfed.readings.collection import Readings
from wattfed.readings.home import Home
from wattfed.readings.household import Household
from wattfed.readings.intervals import hourly, interval_s
from wattfed.readings.periods import calendar_of

DEFAULT_AGENTS = 5
_WITH_WARM_WEATHER_DAYS = 200


class NoAppliancesError(ReadingsError):
    """No household is sub-metered."""


@dataclass(frozen=True)
class Assignment:
    settings: RunSettings
    """These settings have the values that the readings determine, and `min_agents` set to the number of `trainers`."""
    homes: dict[str, Readings]
    """This maps each agent to its households' readings."""
    trainers: tuple[str, ...]


def assign(
    readings: Readings, settings: RunSettings, agents: int = DEFAULT_AGENTS, held: Mapping[str, str] | None = None
) -> Assignment:
    """Assigns households to agents by the `agent` column or `held`, and the rest round-robin, trainable ones first."""
    settings, able = (_for_forecasts if settings.task == "forecast" else _for_disaggregation)(readings, settings)
    wanted = settings.clustering and settings.clustering.attribute
    if wanted and not any(wanted in household.attributes for household in readings.households.values()):
        raise SettingsError(f"The households table has no column {wanted} to cluster by.")
    ids: dict[str, list[str]] = defaultdict(list)
    held = held or {}
    dealt = len(held)
    for household in sorted(readings.households.values(), key=lambda household: household.id not in able):
        if settings.algorithm.name == "centralized":
            ids["central"].append(household.id)
        elif agent := household.agent or held.get(household.id):
            ids[agent].append(household.id)
        else:
            ids[f"agent-{dealt % agents + 1}"].append(household.id)
            dealt += 1
    trainers = tuple(sorted(agent for agent in ids if any(id_ in able for id_ in ids[agent])))
    if settings.task == "disaggregate":
        settings = settings.replace(homes_per_agent=len(able) / len(trainers))
    return Assignment(
        settings.replace(rounds={"min_agents": len(trainers)}),
        {agent: readings.only(ids[agent]) for agent in sorted(ids)},
        trainers,
    )


def trainable_days(home: Home) -> dict[TaskName, int]:
    """Returns the days that a home has for each task. An exempt agent declares their sum as its samples."""
    hours = hourly(home)
    return {"disaggregate": training_days(hours), "forecast": forecast_days(hours)}


def _for_disaggregation(readings: Readings, settings: RunSettings) -> tuple[RunSettings, Set[str]]:
    """Returns the settings with their appliances filled in, and the ids of the households that can train."""
    metered = metered_appliances(readings, use_starter=bool(settings.use_starter))
    if not (counts := Counter(name for names in metered.values() for name in names)):
        raise NoAppliancesError(
            "No home has appliance readings, so there is nothing to learn from. "
            "Add columns such as heating_kwh for the homes that have sub-meters."
        )
    start = Models.load(STARTER).shared if settings.start_from == STARTER else model_on_disk(settings.start_from)
    # Only the deployment knows which appliances one of its runs has learned, so then all of them are kept.
    learned = start.spec.appliances if start else settings.appliances if settings.start_from else ()
    settings, note = settings.replace(appliances=settings.appliances or sorted(counts)).without_unmetered(
        counts, learned
    )
    if note:
        warnings.warn(note, stacklevel=2)
    return settings, metered.keys()


def metered_appliances(readings: Readings, *, use_starter: bool) -> dict[str, list[str]]:
    """Returns the appliances that each sub-metered household has readings for.

    With `use_starter`, a car that only ever reads zero is left out, since the starter model knows more about it. So is
    cooling, if the readings are long enough to include warm weather.
    """

    def counts(home: Home, name: str) -> bool:
        used = home.table.filter(pl.col(f"{name}_kwh").is_not_null())
        is_long = used["duration_s"].sum() >= _WITH_WARM_WEATHER_DAYS * DAY_S
        return bool(used[f"{name}_kwh"].sum()) or not (includes([name], CAR) or (includes([name], COOLING) and is_long))

    homes = (home for home in readings if training_days(hourly(home)))
    return {home.id: [name for name in home.appliances if not use_starter or counts(home, name)] for home in homes}


def _for_forecasts(readings: Readings, settings: RunSettings) -> tuple[RunSettings, Set[str]]:
    intervals_s = {home.id: interval_s(home) for home in readings if forecast_days(hourly(home))}
    if not intervals_s:
        raise ReadingsError("No home has two days of readings, so there is nothing to learn from.")
    coarsest = max(intervals_s, key=lambda id_: intervals_s[id_])
    own = next(minutes for minutes in INTERVALS_MINUTES if 60 * minutes >= intervals_s[coarsest])
    if (settings.forecast.interval_minutes or own) < own:
        raise SettingsError(
            f"{coarsest} has a reading only every {own} minutes. Set forecast.interval_minutes to that."
        )
    return settings.replace(
        forecast={"interval_minutes": settings.forecast.interval_minutes or own}
    ), intervals_s.keys()


def declared(households: Iterable[Household], attribute: str) -> str | None:
    """Returns an agent's value of an attribute, which is the most common value among its households."""
    values = sorted(filter(None, (household.attributes.get(attribute) for household in households)))
    return Counter(values).most_common(1)[0][0] if values else None


def weekly_profile(homes: Iterable[Home]) -> list[float]:
    """Returns the households' mean imported energy in each hour of the week, for clustering on raw load."""
    sums = np.zeros((2, 168))
    for home in map(hourly, homes):
        known = home.table["total_kwh"].is_not_null().to_numpy()
        hours = calendar_of(home).clock_hours[known] % 168
        sums[0] += np.bincount(hours, home.table["total_kwh"].drop_nulls(), 168)
        sums[1] += np.bincount(hours, minlength=168)
    return list(np.where(sums[1] > 0, sums[0] / sums[1].clip(min=1), sums[0].sum() / sums[1].sum()))


def cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def threads_each(agents: int) -> int:
    """Returns each agent's share of a machine's cores. It affects the weights, so `train` and `up` both use it."""
    return min(4, max(1, cores() // agents))
