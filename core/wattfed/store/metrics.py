"""How good a run's models are, from what its agents reported and its households published."""

import sqlalchemy as sa
from pydantic import BaseModel, Field

from wattfed.disaggregation.metrics import Metrics, metrics_of, pooled
from wattfed.federation.learner import Scores
from wattfed.federation.rounds import Answer, mean_scores
from wattfed.results import ModelKind
from wattfed.store import published, runs


class RunMetrics(BaseModel, frozen=True):
    """All on held-out weeks, and empty until the run has finished."""

    scores: Scores = Field(description="The agents' unit-free scores, weighted by their samples.")
    agents: dict[str, Answer]
    households: int = Field(description="How many households share by the hour and so count in `models`.")
    models: dict[ModelKind, Metrics] = Field(description="Errors in kWh and by appliance.")


def run_metrics(connection: sa.Connection, id_: str) -> RunMetrics:
    runs.get(connection, id_)
    reports = runs.reports(connection, id_)
    evaluations = list(published.get_evaluations(connection, id_))
    kinds: tuple[ModelKind, ...] = ("shared", "household")
    tallies = {kind: pooled(home.tallies.get(kind, {}) for home in evaluations) for kind in kinds}
    return RunMetrics(
        scores=mean_scores(reports),
        agents=reports,
        households=len(evaluations),
        models={kind: metrics_of(total) for kind, total in tallies.items() if total},
    )
