"""This package combines a round's updates into one. An aggregation has an agent's half and a coordinator's half."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Protocol

import numpy as np
from numpy.typing import NDArray

from wattfed.federation.cohorts import Cohort
from wattfed.federation.compression import Encoded
from wattfed.federation.guards import Guards
from wattfed.federation.learner import Scores, Weights
from wattfed.federation.payload import PayloadShape
from wattfed.federation.records import AgentResult
from wattfed.federation.state import Grid

SpoolUpdate = Callable[[Encoded], Callable[[], Encoded]]
"""A `SpoolUpdate` stores an update's payload, and returns a function that reads it back."""


@dataclass(frozen=True)
class Contribution:
    """A `Contribution` is what an agent has to encode in a round."""

    vectors: Sequence[Weights]
    """These are the model's delta, followed by the algorithm's uploads."""
    samples: int
    weight: float
    scores: Scores
    cohort_size: int = 1
    carries_forward: bool = False
    """This says whether the agent's last update is to be added, since it was never counted."""


@dataclass(frozen=True)
class Update:
    """An `Update` is what an agent sends in a round, or a group's sum. Only an exempt agent sends the other fields."""

    payload: Encoded
    samples: int = 0
    scores: Scores = field(default_factory=dict)
    cluster: int = 0


@dataclass(frozen=True)
class RoundSetup:
    """A `RoundSetup` holds what an aggregator needs to know about its round."""

    models: Weights
    """These are the shared models, as (clusters, weights)."""
    vectors: int
    """This is the number of vectors in each update."""
    epochs: int
    roster: Mapping[str, int]
    """This maps each agent to its number of samples."""
    usual_norms: Sequence[float]
    """These are each vector's median norm in the previous round, scaled to one epoch. The first round has none."""
    weight: Callable[[int], float]
    guards: Guards
    sketch_seed: int | None
    """This seed is set only while clustering needs a sketch of the direction of each agent's delta."""
    spool: SpoolUpdate


@dataclass(frozen=True)
class Aggregate:
    """An `Aggregate` is the result of combining a round's updates."""

    means: dict[int, Weights]
    """This maps each cluster that had an update to the weighted mean of its updates, as (vectors, weights)."""
    results: dict[tuple[str, ...], AgentResult]
    """This maps the agents of each sum to their result as a whole."""
    usual_norms: Sequence[float]
    sketches: dict[str, NDArray[np.float64]] = field(default_factory=dict)


class Aggregator(Protocol):
    """An `Aggregator` is the coordinator's half for one round. Its result must not depend on the order of updates."""

    @property
    def shape(self) -> PayloadShape: ...

    @property
    def grid(self) -> Grid | None: ...

    def groups(self, cohorts: Sequence[Cohort]) -> list[list[Cohort]]:
        """Returns the groups that one cluster's cohorts are summed in."""

    def add(self, agents: Sequence[str], update: Update) -> None:
        """Takes the sum of a group's updates, or raises `RefusedUpdateError`."""

    def finish(self) -> Aggregate: ...


class Aggregation(Protocol):
    @property
    def may_regroup(self) -> bool: ...

    def encode(
        self, contribution: Contribution, grid: Grid | None, residual: Encoded | None
    ) -> tuple[Encoded, Encoded | None]:
        """Does the agent's half: returns the payload before masks, and the residual to pass with the next one."""

    def aggregator(self, setup: RoundSetup) -> Aggregator: ...
