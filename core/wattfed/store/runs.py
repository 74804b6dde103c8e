"""Runs and their rounds. A round commits in one transaction, with its coin state and weights."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from datetime import datetime, timedelta
from typing import Any, Literal

import numpy as np
import sqlalchemy as sa
from pydantic import BaseModel, Field

from wattfed.errors import ConflictError, NotFoundError, SettingsError, WattfedError
from wattfed.federation.rounds import Answer, RoundRecord
from wattfed.federation.state import Position, RunState
from wattfed.models import STARTER, Model, Models
from wattfed.settings import RunSettings
from wattfed.store.database import upsert
from wattfed.store.secrets import new_id
from wattfed.store.tables import now, rounds, runs, weights

State = Literal["waiting", "running", "finished", "stopped", "failed"]
QUEUED = "Waiting for the coordinator, or for an earlier run to end."
_OPEN = runs.c.state.in_(["waiting", "running"])


class RunEndedError(WattfedError):
    """The operator stopped the run that the coordinator was working on."""


class Run(BaseModel, frozen=True):
    id: str
    number: int
    task: str
    state: State
    detail: str | None = Field(description="What the run is waiting for, or why it failed.")
    rounds: int = Field(description="Rounds committed so far.")
    epochs: int = Field(description="Epochs trained so far, of `settings.epochs`.")
    settings: RunSettings
    created_at: datetime
    due_at: datetime
    started_at: datetime | None
    trained_at: datetime | None
    ended_at: datetime | None

    @property
    def is_scheduled(self) -> bool:
        return self.due_at > now()

    @property
    def is_open(self) -> bool:
        return self.state in {"waiting", "running"}


_RUNS = sa.select(
    *(runs.c[name] for name in Run.model_fields if name in runs.c),
    runs.c.position["rounds"].as_integer().label("rounds"),
    runs.c.position["epochs"].as_integer().label("epochs"),
)
_NEWEST_FIRST = _RUNS.order_by(runs.c.number.desc())


def _first(connection: sa.Connection, query: sa.Select[*tuple[Any, ...]]) -> Run | None:
    row = connection.execute(query.limit(1)).mappings().first()
    return Run.model_validate(row) if row else None


def get(connection: sa.Connection, id_: str) -> Run:
    if run := _first(connection, _RUNS.where(runs.c.id == id_)):
        return run
    raise NotFoundError(f"There is no run {id_}.")


def listed(connection: sa.Connection, before: int | None = None, limit: int | None = None) -> list[Run]:
    query = _NEWEST_FIRST if before is None else _NEWEST_FIRST.where(runs.c.number < before)
    return [Run.model_validate(row) for row in connection.execute(query.limit(limit)).mappings()]


def latest(connection: sa.Connection, task: str) -> Run | None:
    return _first(connection, _NEWEST_FIRST.where(runs.c.task == task))


def latest_trained(connection: sa.Connection, task: str, *, recomputing: bool = False) -> Run | None:
    query = _RUNS.where(runs.c.task == task, runs.c.trained_at.is_not(None)).order_by(runs.c.trained_at.desc())
    return _first(connection, query.where(runs.c.settings["recompute"].as_boolean()) if recomputing else query)


def last_started(connection: sa.Connection) -> Run | None:
    return _first(connection, _RUNS.where(runs.c.started_at.is_not(None)).order_by(runs.c.started_at.desc()))


def counts(connection: sa.Connection) -> dict[str, int]:
    """By state."""
    return dict(connection.execute(sa.select(runs.c.state, sa.func.count()).group_by(runs.c.state)).all())


def starting_model(connection: sa.Connection, run: Run) -> Model | None:
    """The model that came with the run, or else the one that its `start_from` names by now."""
    given = checkpoint(connection, run.id)
    return given[0] if given else _named_model(connection, run.settings)


def _named_model(connection: sa.Connection, settings: RunSettings) -> Model | None:
    """`latest` is none before the first run."""
    id_ = settings.start_from
    if id_ == STARTER:
        return Models.load(STARTER).shared
    if id_ == "latest":
        id_ = run.id if (run := latest_trained(connection, settings.task)) else None
    return Model.from_bytes(model_file(connection, id_), f"The stored model of run {id_}") if id_ else None


def appliances_ever(connection: sa.Connection) -> list[str]:
    """In the order in which runs first named them, so that a later run moves none."""
    lists = connection.scalars(sa.select(runs.c.settings["appliances"]).order_by(runs.c.number))
    return list(dict.fromkeys(name for names in lists for name in names))


def next_due(connection: sa.Connection, task: str) -> Run | None:
    """The run in progress, or else the oldest that waits."""
    query = _RUNS.where(runs.c.task == task, _OPEN, runs.c.due_at <= now())
    return _first(connection, query.order_by(runs.c.started_at.is_(None), runs.c.number))


def check_distributable(settings: RunSettings) -> None:
    if settings.algorithm.name == "centralized":
        raise SettingsError("Centralized training needs all readings in one place. Run it with `wattfed train`.")
    if settings.clustering and settings.clustering.by == "load":
        raise SettingsError(
            "Clustering on raw load needs all readings in one place, and agents never send theirs. "
            "Run it with `wattfed train`, or cluster by updates or by an attribute."
        )


def create(
    connection: sa.Connection, settings: RunSettings, due_at: datetime | None = None, start: Model | None = None
) -> Run:
    check_distributable(settings)
    named = start or _named_model(connection, settings)
    if named and named.settings.task != settings.task:
        raise SettingsError(f"The model to start from was trained to {named.settings.task}.")
    if settings.task == "forecast":
        if settings.forecast.interval_minutes is None:
            before = named or latest(connection, settings.task)
            settings = settings.replace(
                forecast={"interval_minutes": before.settings.forecast.step_s // 60 if before else 60}
            )
    elif not settings.appliances:
        # Agents are never asked: the list would tell what a one-home agent's household owns.
        if (before := named or latest(connection, settings.task)) is None:
            raise SettingsError("The first run must name its appliances, as in appliances = ['heating', 'cooking'].")
        counted = settings if "homes_per_agent" in settings.model_fields_set else before.settings
        settings = settings.replace(
            appliances=before.settings.appliances,
            metered_homes=before.settings.metered_homes | settings.metered_homes,
            homes_per_agent=counted.homes_per_agent,
        )
    id_ = new_id()
    connection.execute(
        runs.insert().values(
            id=id_,
            task=settings.task,
            state="waiting",
            detail=f"Scheduled for {due_at:%Y-%m-%d %H:%M} UTC." if due_at else QUEUED,
            settings=settings.model_dump(mode="json"),
            position=Position().model_dump(),
            reports={},
            created_at=now(),
            due_at=due_at or now(),
        )
    )
    if start:
        connection.execute(weights.insert().values(run=id_, model=start.to_bytes()))
    return get(connection, id_)


def stop(connection: sa.Connection, id_: str) -> Run:
    connection.execute(
        runs.update().where(runs.c.id == id_, _OPEN).values(state="stopped", detail=None, ended_at=now())
    )
    if (run := get(connection, id_)).state != "stopped":
        raise ConflictError(f"Run {id_} has already {run.state}.")
    return run


def _change(connection: sa.Connection, id_: str, **values: object) -> None:
    """Every write of the coordinator's goes through here, so none can undo a stop."""
    if not connection.execute(runs.update().where(runs.c.id == id_, _OPEN).values(**values)).rowcount:
        raise RunEndedError(f"Run {id_} was stopped.")


def set_waiting(connection: sa.Connection, id_: str, reason: str | None) -> None:
    """Mark the run as held up for `reason`, or as running if there is none."""
    wanted = ("waiting" if reason else "running", reason)
    if connection.execute(sa.select(runs.c.state, runs.c.detail).where(runs.c.id == id_)).one() != wanted:
        _change(connection, id_, state=wanted[0], detail=reason)


def fail(connection: sa.Connection, id_: str, reason: str) -> None:
    with suppress(RunEndedError):
        _change(connection, id_, state="failed", detail=reason, ended_at=now())
        _schedule_repeat(connection, get(connection, id_))


def commit(connection: sa.Connection, run: Run, model: Model, state: RunState, record: RoundRecord | None) -> None:
    """Store `state`, with the record of the round that led to it."""
    trained_at = now() if state.position.epochs >= run.settings.epochs else None
    started_at = sa.func.coalesce(runs.c.started_at, sa.literal(now(), runs.c.started_at.type))
    position = state.position.model_dump()
    _change(
        connection,
        run.id,
        state="running",
        detail=None,
        position=position,
        started_at=started_at,
        trained_at=trained_at,
    )
    content = replace(model.at(state), run=run.id).to_bytes()
    memory = None if state.memory is None else np.ascontiguousarray(state.memory, "<f4").data.cast("B")
    residual = None if state.residuals is None else state.residuals.data.cast("B")
    upsert(connection, weights, {"run": run.id, "model": content, "memory": memory, "residual": residual})
    if record:
        connection.execute(rounds.insert().values(run=run.id, number=record.number, record=record.model_dump_json()))


def finish(connection: sa.Connection, id_: str, reports: Mapping[str, Answer]) -> None:
    dumped = {agent: answer.model_dump() for agent, answer in reports.items()}
    _change(connection, id_, state="finished", detail=None, reports=dumped, ended_at=now())
    _schedule_repeat(connection, get(connection, id_))


def _schedule_repeat(connection: sa.Connection, run: Run) -> None:
    """The schedule is simply the next run, waiting. Stopping that run ends it."""
    if hours := run.settings.repeat_every_hours:
        # A repeat trains with whoever is there, so that an agent that has gone for good holds nothing up.
        settings = run.settings.replace(
            start_from="latest", seed=run.settings.seed + 1, recompute=False, rounds={"min_agents": 1}
        )
        create(connection, settings, (run.started_at or now()) + timedelta(hours=hours))


def model_file(connection: sa.Connection, id_: str) -> bytes:
    """The run's shared model as of its last round, in safetensors."""
    if not get(connection, id_).rounds:
        raise ConflictError(f"Run {id_} has no model yet, since it has not completed a round.")
    return bytes(connection.execute(sa.select(weights.c.model).where(weights.c.run == id_)).scalar_one())


def checkpoint(connection: sa.Connection, id_: str) -> tuple[Model, RunState] | None:
    row = connection.execute(sa.select(weights, runs.c.position).join(runs).where(runs.c.id == id_)).first()
    if row is None:
        return None
    model = Model.from_bytes(row.model, f"The stored model of run {id_}")
    memory = None if row.memory is None else np.frombuffer(row.memory, "<f4").reshape(-1, len(model.weights))
    residuals = None if row.residual is None else np.frombuffer(row.residual, np.uint8).reshape(len(model.rows), -1)
    return model, RunState(Position.model_validate(row.position), model.rows, memory, residuals)


def position(connection: sa.Connection, id_: str) -> Position:
    get(connection, id_)
    return Position.model_validate(connection.scalar(sa.select(runs.c.position).where(runs.c.id == id_)))


def reports(connection: sa.Connection, id_: str) -> dict[str, Answer]:
    """Each agent's scores for the final models."""
    stored = connection.execute(sa.select(runs.c.reports).where(runs.c.id == id_)).scalar_one()
    return {agent: Answer.model_validate(answer) for agent, answer in stored.items()}


def round_records(connection: sa.Connection, id_: str, after: int = 0, limit: int | None = None) -> list[RoundRecord]:
    query = sa.select(rounds.c.record).where(rounds.c.run == id_, rounds.c.number > after).order_by(rounds.c.number)
    return [RoundRecord.model_validate_json(record) for record in connection.scalars(query.limit(limit))]
