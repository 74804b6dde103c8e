"""This module limits how much one agent can affect the shared model and a run's scores."""

import math
from collections.abc import Iterable, Sequence
from statistics import median_low
from typing import Annotated, Any, Literal

import numpy as np
from pydantic import BeforeValidator, Field

from wattfed.federation.learner import Scores, Weights
from wattfed.names.validation import StrictModel

_MAX_SCORE = 1e6
_FIRST_ROUND_RATIO = 2
# The norm of an honest first update is about 0.2 to 0.5 times the model's norm.
_LEAST_FIRST_LIMIT = 0.05
_NEGLIGIBLE = 0.01


def _bounded(scores: Any) -> Any:
    """Clamps scores, and drops non-finite and null ones. Earlier releases stored an overflowed mean as null."""
    if not isinstance(scores, dict):
        return scores
    finite = {name: score for name, score in scores.items() if score is not None and math.isfinite(score)}
    return {name: min(max(score, -_MAX_SCORE), _MAX_SCORE) for name, score in finite.items()}


BoundedScores = Annotated[Scores, BeforeValidator(_bounded)]
"""These scores are clamped, so that their weighted mean is always finite."""


class Guards(StrictModel, frozen=True):
    """These settings limit an update's norm and its weight in the mean."""

    max_norm_ratio: float | None = Field(
        5, gt=0, description="Updates are clipped at this many times the median norm of the round before."
    )
    max_samples_ratio: float = Field(
        10, ge=1, description="An agent's samples are capped at this many times the median."
    )
    aggregator: Literal["mean", "median", "trimmed_mean"] = Field(
        "mean", description="How updates are combined. The two robust rules work on each cohort's mean."
    )
    trim: float = Field(0.3, gt=0, lt=0.5, description="The share of cohorts that `trimmed_mean` drops at each end.")

    @property
    def is_robust(self) -> bool:
        return self.aggregator != "mean"

    def norm_limit(self, usual_norm: float, epochs: int) -> float:
        return math.inf if self.max_norm_ratio is None else self.max_norm_ratio * usual_norm * math.sqrt(epochs)

    def first_norm_limit(self, norms: Sequence[float], model_norm: float, epochs: int) -> float:
        """Returns the norm limit for a run's first round, from that round's own updates and the model's norm."""
        if self.max_norm_ratio is None:
            return math.inf
        by_peers = max(
            min(self.max_norm_ratio, _FIRST_ROUND_RATIO) * median_low(norms), _LEAST_FIRST_LIMIT * model_norm
        )
        return min(by_peers, self.norm_limit(model_norm / 2, epochs))


def next_usual_norm(usual_norm: float, norms: Sequence[float], epochs: int, model_norm: float) -> float:
    """Returns the median of a round's clipped norms, scaled to one epoch. It sets the next round's norm limit.

    Tiny updates must not lower the limit until honest ones are clipped. So negligible norms are not counted, and the
    result falls by at most half in a round.
    """
    before = usual_norm or _LEAST_FIRST_LIMIT * model_norm
    counted = [each for norm in norms if (each := norm / math.sqrt(epochs)) > _NEGLIGIBLE * before]
    return max(median_low(counted), before / 2) if counted else before


def norm(pieces: Iterable[Weights]) -> float:
    """Returns the norm of a vector that is given in pieces."""

    def squared(piece: Weights) -> float:
        """Returns the sum of squares. It uses float32, which is four times as fast, unless that overflows."""
        quick = float(np.einsum("i,i", piece, piece))
        return quick if quick < math.inf else float(np.einsum("i,i", piece, piece, dtype=np.float64))

    return math.sqrt(sum(map(squared, pieces)))
