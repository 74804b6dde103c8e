"""This module stores runs and their rounds. A round commits in one transaction, with the run's progress and weights."""

from collections.abc import Mapping
from dataclasses import replace
from datetime import datetime
from typing import Any, Literal

import numpy as np
import sqlalchemy as sa
from numpy.typing import NDArray
from pydantic import BaseModel, Field

from wattfed.config.run import RunSettings
from wattfed.errors import ConflictError, NotFoundError, WattfedError
from wattfed.federation.records import AgentResult, RoundRecord
from wattfed.federation.state import RunProgress, RunState
from wattfed.models.appliances import missing_kinds, reported
from wattfed.models.model import Model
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
    active: bool = Field(description="Whether agents use this run's model. At most one run of each task is active.")
    detail: str | None = Field(description="What it waits for or leaves out, or why it failed or was held back.")
    rounds: int = Field(description="Rounds committed so far.")
    epochs: int = Field(description="Epochs trained so far, of `settings.epochs`.")
    epsilon_spent: float | None = Field(None, description="Under differential privacy, of `settings.privacy.epsilon`.")
    settings: RunSettings
    created_at: datetime
    due_at: datetime
    started_at: datetime | None
    trained_at: datetime | None
    ended_at: datetime | None
    series: str | None = Field(None, description="For a repeat, the first run of its series.")
    recompute_id: str | None = Field(None, exclude=True)
    """This is set once the run has been active. Agents recompute finished months when the active run's id changes."""

    @property
    def is_scheduled(self) -> bool:
        return self.is_open and self.due_at > max(now(), self.created_at) and not self.started_at

    @property
    def is_open(self) -> bool:
        return self.state in {"waiting", "running"}


_RUNS = sa.select(
    *(runs.c[name] for name in Run.model_fields if name in runs.c and name != "detail"),
    sa.func.coalesce(runs.c.note + " " + runs.c.detail, runs.c.note, runs.c.detail).label("detail"),
    runs.c.position["rounds"].as_integer().label("rounds"),
    runs.c.position["epochs"].as_integer().label("epochs"),
    runs.c.position["epsilon"].as_float().label("epsilon_spent"),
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


def active(connection: sa.Connection, task: str) -> Run | None:
    return _first(connection, _RUNS.where(runs.c.task == task, runs.c.active))


def lock_active(connection: sa.Connection, task: str) -> Run | None:
    """Returns the task's active run, and keeps other transactions from changing which run is active."""
    first = sa.select(runs.c.id).where(runs.c.task == task).order_by(runs.c.number).limit(1)
    connection.execute(first.with_for_update(key_share=True))
    return active(connection, task)


def set_active(connection: sa.Connection, run: Run, recompute_id: str) -> None:
    """Makes `run` the only active run of its task, and clears the reason why it was held back, if any."""
    connection.execute(runs.update().where(runs.c.task == run.task, runs.c.active).values(active=False))
    connection.execute(
        runs.update().where(runs.c.id == run.id).values(active=True, recompute_id=recompute_id, detail=None)
    )


def run_to_inherit_from(connection: sa.Connection, task: str) -> Run | None:
    """Returns the run to inherit settings from: the newest that is active or open, or else the newest finished."""
    of_task = _NEWEST_FIRST.where(runs.c.task == task)
    in_use = runs.c.active | (_OPEN & runs.c.series.is_(None))
    return _first(connection, of_task.where(in_use)) or _first(connection, of_task.where(runs.c.state == "finished"))


def last_started(connection: sa.Connection) -> Run | None:
    return _first(connection, _RUNS.where(runs.c.started_at.is_not(None)).order_by(runs.c.started_at.desc()))


def counts(connection: sa.Connection) -> dict[str, int]:
    """Returns the number of runs in each state."""
    return dict(connection.execute(sa.select(runs.c.state, sa.func.count()).group_by(runs.c.state)).all())


def all_appliances(connection: sa.Connection) -> list[str]:
    """Returns every appliance that any run can report, in order of first use, so that later runs reorder none."""
    columns = runs.c.settings["appliances"], runs.c.settings["use_starter"], runs.c.settings["metered_homes"]
    found: list[str] = []
    for names, use_starter, homes in connection.execute(sa.select(*columns).order_by(runs.c.number)):
        found += [*names, *(missing_kinds(reported(names, homes)) if names and use_starter is not False else ())]
    return list(dict.fromkeys(found))


def next_due(connection: sa.Connection, task: str) -> Run | None:
    """Returns the task's run in progress, or else its oldest waiting run that is due."""
    # A run that has begun, or was never scheduled, is due whatever the clock says.
    due = (runs.c.due_at <= now()) | (runs.c.due_at <= runs.c.created_at) | runs.c.started_at.is_not(None)
    query = _RUNS.where(runs.c.task == task, _OPEN, due)
    return _first(connection, query.order_by(runs.c.started_at.is_(None), runs.c.number))


def insert(
    connection: sa.Connection,
    settings: RunSettings,
    start: Model | None,
    *,
    due_at: datetime | None,
    series: str | None,
    note: str | None,
) -> Run:
    id_, created_at = new_id(), now()
    connection.execute(
        runs.insert().values(
            id=id_,
            task=settings.task,
            state="waiting",
            detail=f"Scheduled for {due_at:%Y-%m-%d %H:%M} UTC." if due_at else QUEUED,
            settings=settings.model_dump(mode="json"),
            position=RunProgress().model_dump(),
            reports={},
            created_at=created_at,
            due_at=due_at or created_at,
            series=series,
            note=note,
        )
    )
    if start:
        connection.execute(weights.insert().values(run=id_, model=start.to_bytes()))
    return get(connection, id_)


def stop(connection: sa.Connection, id_: str) -> None:
    """Stops the run if it is open and not yet active."""
    stoppable = runs.c.id == id_, _OPEN, ~runs.c.active
    connection.execute(runs.update().where(*stoppable).values(state="stopped", detail=None, ended_at=now()))


def _change(connection: sa.Connection, id_: str, **values: object) -> None:
    """Updates an open run, or raises `RunEndedError`. The coordinator writes through this, so it cannot undo a stop."""
    if not connection.execute(runs.update().where(runs.c.id == id_, _OPEN).values(**values)).rowcount:
        raise RunEndedError(f"Run {id_} was stopped.")


def set_waiting(connection: sa.Connection, id_: str, reason: str | None) -> None:
    """Marks the run as waiting for `reason`, or as running if there is no reason."""
    wanted = ("waiting" if reason else "running", reason)
    if connection.execute(sa.select(runs.c.state, runs.c.detail).where(runs.c.id == id_)).one() != wanted:
        _change(connection, id_, state=wanted[0], detail=reason)


def commit(connection: sa.Connection, run: Run, model: Model, state: RunState, record: RoundRecord | None) -> None:
    """Stores `state`, with the record of the round that led to it."""
    trained_at = now() if state.progress.epochs >= run.settings.epochs else None
    started_at = sa.func.coalesce(runs.c.started_at, sa.literal(now(), runs.c.started_at.type))
    position = state.progress.model_dump()
    _change(
        connection,
        run.id,
        state="running",
        detail=None,
        position=position,
        started_at=started_at,
        trained_at=trained_at,
    )
    arrays = {"memory": state.memory, "residual": state.residuals, "downloads": state.shared[:, 1:]}
    blobs = {name: _blob(array) for name, array in arrays.items()}
    content = replace(model.with_rows(state.models), run=run.id).to_bytes()
    upsert(connection, weights, {"run": run.id, "model": content, **blobs})
    if record:
        connection.execute(rounds.insert().values(run=run.id, number=record.number, record=record.model_dump_json()))


def save_progress(connection: sa.Connection, id_: str, progress: RunProgress) -> None:
    """Stores a change between rounds that leaves the weights as they are."""
    _change(connection, id_, position=progress.model_dump())


def amend(connection: sa.Connection, id_: str, settings: RunSettings, note: str | None) -> Run:
    """Stores settings that were found out after the run was queued, and adds to the run's note."""
    before = connection.scalar(sa.select(runs.c.note).where(runs.c.id == id_))
    notes = before if before and note and note in before else " ".join(filter(None, [before, note])) or None
    _change(connection, id_, settings=settings.model_dump(mode="json"), note=notes)
    return get(connection, id_)


def _blob(array: NDArray[Any] | None) -> memoryview | None:
    return None if array is None or not array.size else np.ascontiguousarray(array).data.cast("B")


def save_reports(connection: sa.Connection, id_: str, new: Mapping[str, AgentResult]) -> None:
    merged = reports(connection, id_) | dict(new)
    _change(connection, id_, reports={agent: answer.model_dump() for agent, answer in merged.items()})


def end(connection: sa.Connection, id_: str, state: State, detail: str | None) -> None:
    _change(connection, id_, state=state, detail=detail, ended_at=now())


def model_file(connection: sa.Connection, id_: str) -> bytes:
    """Returns the run's shared model as of its last round, in safetensors format."""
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
    shared = model.rows[:, None]
    if row.downloads:
        shared = np.concatenate(
            [shared, np.frombuffer(row.downloads, "<f4").reshape(len(shared), -1, shared.shape[2])], 1
        )
    return model, RunState(RunProgress.model_validate(row.position), shared, memory, residuals)


def progress(connection: sa.Connection, id_: str) -> RunProgress:
    get(connection, id_)
    return RunProgress.model_validate(connection.scalar(sa.select(runs.c.position).where(runs.c.id == id_)))


def reports(connection: sa.Connection, id_: str) -> dict[str, AgentResult]:
    """Returns each agent's scores for the run's final models."""
    stored = connection.execute(sa.select(runs.c.reports).where(runs.c.id == id_)).scalar_one()
    return {agent: AgentResult.model_validate(answer) for agent, answer in stored.items()}


def round_records(connection: sa.Connection, id_: str, after: int = 0, limit: int | None = None) -> list[RoundRecord]:
    query = sa.select(rounds.c.record).where(rounds.c.run == id_, rounds.c.number > after).order_by(rounds.c.number)
    return [RoundRecord.model_validate_json(record) for record in connection.scalars(query.limit(limit))]
