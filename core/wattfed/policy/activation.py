"""This module decides which run's model agents use, by a quality gate for new models or by the operator's choice."""

from collections.abc import Mapping

import sqlalchemy as sa

from wattfed.errors import ConflictError
from wattfed.federation.records import AgentResult
from wattfed.store import runs
from wattfed.store.runs import Run
from wattfed.store.secrets import new_id


def held_back(run: Run, reason: str) -> str:
    """Returns the `detail` of a run that failed the quality gate."""
    return (
        f"Held back: {reason}. Agents keep the model that they have. "
        f"To use this one anyway: wattfed run activate {run.id}"
    )


def accept(connection: sa.Connection, run: Run, reports: Mapping[str, AgentResult]) -> None:
    """Activates a run that passed the quality gate. Raises `RunEndedError` if it was stopped in the meantime."""
    runs.save_reports(connection, run.id, reports)
    _make_active(connection, run, None)


def activate(connection: sa.Connection, id_: str, *, recompute: bool = False) -> Run:
    """Activates a finished run, even one that failed the quality gate."""
    run = runs.get(connection, id_)
    if run.state != "finished" and not run.active:
        raise ConflictError(f"Run {id_} is {run.state}. Only a finished run can be made active.")
    _make_active(connection, run, new_id() if recompute else None)
    return runs.get(connection, id_)


def _make_active(connection: sa.Connection, run: Run, recompute_id: str | None) -> None:
    """Activates the run and sets its `recompute_id`. Agents recompute finished months whenever the active id changes.

    A run that was active before keeps its id, so reactivating it also undoes a later run's recomputation.
    """
    before = runs.lock_active(connection, run.task)
    inherited = (before.recompute_id if before else None) or ""
    own = run.recompute_id if run.recompute_id is not None else run.id if run.settings.recompute else inherited
    runs.set_active(connection, run, recompute_id or own)
