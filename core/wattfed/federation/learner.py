"""This module defines `Learner`, through which the federation trains and scores any task's model as a flat vector."""

import hashlib
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Protocol

import numpy as np
from numpy.typing import NDArray

Weights = NDArray[np.float32]
"""`Weights` are a whole model as one flat vector."""

Vectors = Mapping[str, Weights]
"""`Vectors` maps names to vectors, each as long as the model."""

Scores = dict[str, float]
"""`Scores` are unit-free metrics, pooled over an agent's homes and appliances."""

ROUND_SCORES = ("eacc", "nde", "relative_rmse", "coverage")
FINAL_SCORES = (*ROUND_SCORES, *(f"shared_{name}" for name in ROUND_SCORES))


@dataclass(frozen=True)
class LocalWork:
    epochs: range
    """These are the run's epochs to train. Their numbers place the learning rate on its schedule."""
    seed: int
    proximal: float = 0.0
    """This is FedProx's μ: the loss gains μ/2 times the squared distance from the starting weights."""
    on_gradient: Callable[[Weights], Weights] | None = None
    """This hook takes each batch's gradient as a flat vector, and returns the gradient for the optimizer to use."""


@dataclass(frozen=True)
class Comparison:
    """A `Comparison` holds unit-free scores of a run's shared and household models and a baseline, on the same data."""

    shared: float
    household: float
    baseline: float
    against_active: bool
    """This is True if the baseline is the active model, and False if it is the task's naive method."""


class Learner(Protocol):
    """A `Learner` trains and scores models on one agent's data, with one run's settings."""

    @property
    def samples(self) -> int: ...

    def train(self, weights: Weights, work: LocalWork) -> Weights: ...

    def score(self, weights: Weights) -> Scores:
        """Returns the scores on held-out data. They are empty if no data is held out."""

    def local_loss(self, weights: Weights) -> float:
        """Returns the error on the agent's own readings, by which a new agent picks its cluster. It is never sent."""


def seed_from(*parts: str | int) -> int:
    """Returns a seed that depends only on `parts`, and is the same in every process and on every machine."""
    return int.from_bytes(hashlib.sha256(repr(parts).encode()).digest()[:7])
