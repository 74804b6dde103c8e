"""This module decides which run's model agents use, by a quality gate for new models or by the operator's choice."""

import math
from collections.abc import Mapping
from statistics import median_low

import numpy as np
import sqlalchemy as sa

from wattfed.errors import ConflictError
from wattfed.federation.learner import Comparison
from wattfed.federation.records import AgentResult
from wattfed.store import runs
from wattfed.store.runs import Run
from wattfed.store.secrets import new_id

MAX_EACC_LOSS = 0.02
MAX_RMSE_RATIO = 1.05
# Scores are clamped, so that one agent's false or extreme score counts no more than a very bad honest one.
_SCORE_RANGE = {"disaggregate": (-1, 1), "forecast": (0, 3)}
_NAIVE = {"disaggregate": "a fixed share of the load", "forecast": "the 28-day mean"}


def reason_to_hold_back(
    run: Run, comparisons: Mapping[str, Comparison], results: Mapping[str, AgentResult]
) -> str | None:
    """Returns why the run's models fail the quality gate, with their scores, or None if they pass."""
    cure = f"Agents keep the model that they have. To use this one anyway: wattfed run activate {run.id}"
    if not comparisons:
        return f"Held back: no agent could score the model. {cure}"
    agents = sorted(comparisons)
    scores = np.array([(each.shared, each.household, each.baseline) for each in map(comparisons.__getitem__, agents)])
    if broken := [agent for agent, row in zip(agents, scores, strict=True) if not math.isfinite(row.sum())]:
        return f"Held back: the model's scores are not finite on {broken[0]}. {cure}"
    samples = [max(results[agent].samples, 1) for agent in agents]
    weights = np.minimum(samples, run.settings.guards.max_samples_ratio * median_low(samples))
    shared, household, baseline = np.average(scores.clip(*_SCORE_RANGE[run.task]), axis=0, weights=weights)
    rival = "the active model" if any(each.against_active for each in comparisons.values()) else _NAIVE[run.task]
    for kind, score in {"the shared model has": shared, "the household models have": household}.items():
        if run.task == "disaggregate" and score <= baseline - MAX_EACC_LOSS:
            return f"Held back: {kind} an Eacc of {score:.3f}, against {baseline:.3f} for {rival}. {cure}"
        if run.task == "forecast" and score > baseline * MAX_RMSE_RATIO:
            return f"Held back: {kind} a relative RMSE of {score:.3f}, against {baseline:.3f} for {rival}. {cure}"
    return None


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
