"""This module computes a run's metrics from its agents' scores and its households' published evaluations."""

import sqlalchemy as sa
from pydantic import Field

from wattfed.federation.learner import Scores
from wattfed.federation.records import AgentResult, mean_scores
from wattfed.store import published, runs
from wattfed.training.evaluation import Performance


class RunMetrics(Performance, frozen=True):
    """A run's metrics are empty until it has finished. Errors in kWh come only from households that share hourly."""

    scores: Scores = Field({}, description="The agents' unit-free scores, weighted by their samples.")
    agents: dict[str, AgentResult] = Field({}, description="Each agent's own metrics, if it is exempt from masking.")


def run_metrics(connection: sa.Connection, id_: str) -> RunMetrics:
    run = runs.get(connection, id_)
    reports = runs.reports(connection, id_)
    metrics = RunMetrics.of(list(published.get_evaluations(connection, id_)))
    summed = () if run.is_open and not run.active else runs.progress(connection, id_).final_results
    return metrics.model_copy(update={"scores": mean_scores([*reports.values(), *summed]), "agents": reports})
