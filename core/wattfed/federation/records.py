"""This module defines what is recorded of a round and of each agent in it."""

import math
from collections.abc import Iterable, Sequence

from pydantic import BaseModel, Field

from wattfed.federation.guards import BoundedScores
from wattfed.federation.learner import Scores


class AgentResult(BaseModel, frozen=True):
    """An `AgentResult` records an agent's part in a round."""

    samples: int = 0
    scores: BoundedScores = {}
    problem: str | None = None
    """This says why the update was refused, clipped, given less weight or never counted."""


NO_ANSWER = "no answer"
NO_RESULT = AgentResult(problem=NO_ANSWER)
# Their product must fit a number of a payload.
_MOST_SAMPLES, _LARGEST_SCORE = 2**23, 16


class RoundRecord(BaseModel, frozen=True):
    number: int
    coins: str = Field(description="L2GD's flips in order: L for a local step, A for an aggregation.")
    epochs: int
    masked: bool = Field(False, description="Whether updates were summed under masks.")
    agents: dict[str, AgentResult] = Field(description="Only an agent that is exempt from masking shows its figures.")
    scores: BoundedScores = Field(description="The agents' models on their held-out weeks, weighted by samples.")
    bytes_down: int
    bytes_up: int
    duration_s: float


def mean_scores(results: Iterable[AgentResult]) -> Scores:
    """Returns each score's mean over the results that have it, weighted by their samples, in any order."""
    results, means = list(results), {}
    for name in sorted({name for result in results for name in result.scores}):
        having = [(result.scores[name], max(result.samples, 1)) for result in results if name in result.scores]
        means[name] = math.fsum(score * weight for score, weight in having) / sum(weight for _, weight in having)
    return means


def weighted_scores(scores: Scores, samples: int, names: Sequence[str]) -> list[float]:
    """Returns numbers that add up over agents: the samples, then each score times them, then the samples behind it."""
    samples = min(samples, _MOST_SAMPLES)
    known = {name: min(max(s, -_LARGEST_SCORE), _LARGEST_SCORE) for name, s in scores.items() if math.isfinite(s)}
    return [samples, *(samples * known.get(name, 0) for name in names), *(samples * (name in known) for name in names)]


def summed_result(numbers: Sequence[float], names: Sequence[str]) -> AgentResult:
    """Returns a group's samples and mean scores, from the sum of its members' `weighted_scores`."""
    totals = zip(names, numbers[1 : 1 + len(names)], numbers[1 + len(names) :], strict=True)
    scores = {name: total / samples for name, total, samples in totals if samples > 0}
    return AgentResult(samples=max(round(numbers[0]), 0), scores=scores)
