"""This module queues, stops, ends and repeats runs, and fills in the settings that they inherit from earlier runs."""

from collections.abc import Collection, Mapping
from contextlib import suppress
from datetime import datetime, timedelta

import sqlalchemy as sa

from wattfed.config.run import RunSettings
from wattfed.config.spec import TrainingSpec
from wattfed.errors import ConflictError, SettingsError, WattfedError
from wattfed.federation.census import Census
from wattfed.federation.records import AgentResult
from wattfed.models.model import STARTER, Model, Models
from wattfed.store import agents, runs
from wattfed.store.runs import Run, RunEndedError
from wattfed.store.tables import now


def check_distributable(settings: RunSettings) -> None:
    if not settings.model.is_built_in:
        raise SettingsError(
            f"A deployment loads no code that a run names. Try {settings.model.name} with `wattfed train`."
        )
    if settings.algorithm.name == "centralized":
        raise SettingsError("Centralized training needs all readings in one place. Run it with `wattfed train`.")
    if settings.clustering and settings.clustering.by == "load":
        raise SettingsError(
            "Clustering on raw load needs all readings in one place, and agents never send theirs. "
            "Run it with `wattfed train`, or cluster by updates or by an attribute."
        )


def queue(
    connection: sa.Connection,
    settings: RunSettings,
    start: Model | None = None,
    *,
    due_at: datetime | None = None,
    series: str | None = None,
) -> Run:
    """Queues a run. Settings that are left out come from its starting model or from an earlier run."""
    check_distributable(settings)
    named = start or _named_model(connection, settings)
    if named and named.spec.task != settings.task:
        raise SettingsError(f"The model to start from was trained to {named.spec.task}.")
    earlier = None if named else runs.run_to_inherit_from(connection, settings.task)
    before, note = named.spec if named else earlier.settings.spec if earlier else None, None
    if settings.task == "disaggregate":
        learned = named.spec.appliances if named else ()
        settings, note = _with_appliances(settings, before).without_unmetered(agents.metered_homes(connection), learned)
    elif settings.forecast.interval_minutes is None:
        settings = settings.replace(forecast={"interval_minutes": before.forecast.step_s // 60 if before else 60})
    return runs.insert(connection, settings, start, due_at=due_at, series=series, note=note)


def _with_appliances(settings: RunSettings, before: TrainingSpec | None) -> RunSettings:
    if settings.appliances:
        return settings
    # Agents only count the appliances that they are asked about, since a list of names cannot be summed under masks.
    if before is None:
        raise SettingsError("The first run must name its appliances, as in appliances = ['heating', 'cooking'].")
    return settings.replace(
        appliances=before.appliances,
        metered_homes=_without_zeros(before.metered_homes) | settings.metered_homes,
        homes_per_agent=(settings if "homes_per_agent" in settings.model_fields_set else before).homes_per_agent,
    )


def _without_zeros(metered_homes: Mapping[str, int]) -> dict[str, int]:
    """Returns the counts that a later run inherits. A zero means only that the earlier run's count was incomplete."""
    return {name: count for name, count in metered_homes.items() if count}


def apply_census(connection: sa.Connection, run: Run, census: Census, learned: Collection[str], *, whole: bool) -> Run:
    """Sets a run's counts from its agents' own. If all agents were counted, what no home meters is left out.

    Otherwise they are lower bounds. An appliance that is not known to be metered then stays, but is not reported.
    """
    if not census.homes and not whole:
        return run
    settings, note = run.settings, None
    if whole:
        settings, note = settings.without_unmetered(census.metered_homes, learned)
    else:
        bounds = settings.metered_homes, census.metered_homes
        counts = {name: max(each.get(name, 0) for each in bounds) for name in settings.appliances}
        settings = settings.replace(metered_homes={name: n for name, n in counts.items() if n or name not in learned})
    settings = settings.replace(homes_per_agent=max(census.homes / max(census.with_data, 1), 1))
    return runs.amend(connection, run.id, settings, note)


def starting_model(connection: sa.Connection, run: Run) -> Model | None:
    """Returns the model stored with the run, or else the one that its `start_from` currently names."""
    given = runs.checkpoint(connection, run.id)
    return given[0] if given else _named_model(connection, run.settings)


def _named_model(connection: sa.Connection, settings: RunSettings) -> Model | None:
    """Returns the model that `start_from` names, if any. `latest` means the active run's model, if there is one."""
    id_ = settings.start_from
    if id_ == STARTER:
        return Models.load(STARTER).shared
    if id_ == "latest":
        id_ = run.id if (run := runs.active(connection, settings.task)) else None
    return Model.from_bytes(runs.model_file(connection, id_), f"The stored model of run {id_}") if id_ else None


def stop(connection: sa.Connection, id_: str) -> Run:
    """Stops a run, unless it has ended or agents already use its model."""
    runs.stop(connection, id_)
    if (run := runs.get(connection, id_)).is_open:
        raise ConflictError(f"Run {id_} is active, and agents are applying its model. To go back, activate another.")
    if run.state != "stopped":
        raise ConflictError(f"Run {id_} has already {run.state}.")
    return run


def finish(
    connection: sa.Connection, id_: str, reports: Mapping[str, AgentResult], held_back: str | None = None
) -> None:
    runs.save_reports(connection, id_, reports)
    runs.end(connection, id_, "finished", held_back)
    _schedule_repeat(connection, runs.get(connection, id_), accepted=held_back is None)


def fail(connection: sa.Connection, id_: str, reason: str) -> None:
    with suppress(RunEndedError):
        runs.end(connection, id_, "failed", reason)
        _schedule_repeat(connection, runs.get(connection, id_), accepted=False)


def _schedule_repeat(connection: sa.Connection, run: Run, *, accepted: bool) -> None:
    """Queues the next run of a series. It starts from that series' last accepted model, whatever has run since."""
    if not (hours := run.settings.repeat_every_hours):
        return
    due_at, series = (run.started_at or now()) + timedelta(hours=hours), run.series or run.id
    # A repeat needs only one agent, so that an agent that has left for good cannot block it.
    settings = run.settings.replace(seed=(run.settings.seed + 1) % 2**53, recompute=False, rounds={"min_agents": 1})
    settings = settings.model_copy(update={"metered_homes": _without_zeros(settings.metered_homes)})
    start_from = run.id if accepted else settings.start_from
    # If the starting model cannot be loaded again (say, it came from the operator's disk), train from scratch.
    for start in (None if start_from == "latest" else start_from, None):
        with suppress(WattfedError):
            queue(connection, settings.replace(start_from=start), due_at=due_at, series=series)
            return
