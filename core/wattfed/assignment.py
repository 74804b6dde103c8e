"""What `train` and `up` settle from readings that are all in one place."""

import os
from collections import Counter, defaultdict
from collections.abc import Mapping
from dataclasses import dataclass

from wattfed.disaggregation.days import training_days
from wattfed.errors import ReadingsError
from wattfed.readings.intervals import hourly
from wattfed.readings.source import Readings
from wattfed.settings import RunSettings

DEFAULT_AGENTS = 5


@dataclass(frozen=True)
class Assignment:
    settings: RunSettings
    """With the appliances filled in, and waiting for every agent that trains."""
    homes: dict[str, Readings]
    """By agent."""
    trainers: tuple[str, ...]


def assign(
    readings: Readings, settings: RunSettings, agents: int = DEFAULT_AGENTS, held: Mapping[str, str] | None = None
) -> Assignment:
    """Homes go by the `agent` column or by `held`. The rest are dealt over `agents`, sub-metered ones first."""
    metered = {home.id: home.appliances for home in readings if training_days(hourly(home))}
    found = sorted({name for names in metered.values() for name in names})
    appliances = settings.appliances or tuple(found)
    if not found:
        raise ReadingsError(
            "No home has appliance readings, so there is nothing to learn from. "
            "Add columns such as heating_kwh for the homes that have sub-meters."
        )
    if not set(appliances) & set(found):
        raise ReadingsError(f"The readings have none of the run's appliances. They have {', '.join(found)}.")
    counts = Counter(name for names in metered.values() for name in names if name in appliances)
    ids: dict[str, list[str]] = defaultdict(list)
    held = held or {}
    dealt = len(held)
    for household in sorted(readings.households.values(), key=lambda household: household.id not in metered):
        if settings.algorithm.name == "centralized":
            ids["central"].append(household.id)
        elif agent := household.agent or held.get(household.id):
            ids[agent].append(household.id)
        else:
            ids[f"agent-{dealt % agents + 1}"].append(household.id)
            dealt += 1
    trainers = tuple(sorted(agent for agent in ids if any(id_ in metered for id_ in ids[agent])))
    return Assignment(
        settings.replace(
            appliances=appliances, metered_homes=dict(sorted(counts.items())), rounds={"min_agents": len(trainers)}
        ),
        {agent: readings.only(ids[agent]) for agent in sorted(ids)},
        trainers,
    )


def cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def threads_each(agents: int) -> int:
    """Agents on one machine share its cores. Weights depend on this count, so `train` and `up` agree on it."""
    return min(4, max(1, cores() // agents))
