"""This module defines `Algorithm`, the base class that holds both the coordinator's half and the agent's half."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, field
from typing import ClassVar

from pydantic import Field

from wattfed.federation.learner import Learner, LocalWork, Vectors, Weights
from wattfed.names.validation import StrictModel


@dataclass(frozen=True)
class Situation:
    """A `Situation` holds what the coordinator knows when it plans a round."""

    seed: int
    round: int
    coins_tossed: int
    epochs_left: int
    learning_rate: float
    agents: tuple[str, ...]
    cohorts: tuple[tuple[str, ...], ...] = ()
    """These are the same agents, in the sets that train all together or not at all."""


@dataclass(frozen=True)
class Plan:
    agents: tuple[str, ...]
    """These agents train, each with the rest of its cohort."""
    epochs: int
    pull: float
    """This is how far agents move toward the shared model after the round: 0 is not at all, 1 is all the way."""
    coins: str = ""
    """These are the round's coin flips, in order: `L` for a local step and `A` for an aggregation."""


@dataclass(frozen=True)
class LocalResult:
    """A `LocalResult` holds the outcome of an agent's work in one round."""

    weights: Weights
    upload: Vectors = field(default_factory=dict)
    """These are the vectors that the algorithm's `uploads` names."""
    state: Vectors = field(default_factory=dict)
    """The agent stores these vectors, and passes them to its next `local_update` in the same run."""


class Algorithm(StrictModel, ABC, frozen=True):
    """An algorithm's fields are its settings. All state is kept in the run, so a run can be stored and resumed."""

    has_agent_models: ClassVar[bool] = True
    """Set this to False if every pull is 1, so that agents need not store a model of their own."""

    uploads: ClassVar[tuple[str, ...]] = ()
    """This names the vectors that each agent sends along with its model's delta."""
    downloads: ClassVar[tuple[str, ...]] = ()
    """This names the vectors that the coordinator keeps and sends along with the shared model. They start at zero."""

    name: str
    local_epochs: int = Field(1, ge=1, le=1000, description="Epochs in one local step.")
    momentum: float = Field(0.0, ge=0, lt=1, description="Momentum on the mean update (Hsu et al. 2019).")

    # The coordinator's half

    @abstractmethod
    def plan(self, situation: Situation) -> Plan: ...

    def weight(self, samples: int) -> float:
        """Returns an agent's weight in the mean of the updates."""
        return 1.0

    def step(self, shared: Weights, update: Weights, memory: Weights | None) -> tuple[Weights, Weights | None]:
        """Returns the shared model's delta for the mean `update`, and a model-sized `memory` for the next round."""
        velocity = update if memory is None else self.momentum * memory + update
        return velocity, velocity if self.momentum else None

    def step_downloads(self, downloads: Vectors, uploads: Vectors, participation: float) -> Vectors:
        """Return the change to each of `downloads`, given the mean of each upload and the share of agents counted."""
        return {}

    # The agent's half

    def local_update(
        self, learner: Learner, start: Weights, work: LocalWork, downloads: Vectors, state: Vectors
    ) -> LocalResult:
        """Does an agent's work in a round. Override this to use downloads, uploads or state; else override `train`."""
        return LocalResult(self.train(learner, start, work))

    def train(self, learner: Learner, start: Weights, work: LocalWork) -> Weights:
        return learner.train(start, work)


def pull_toward(own: Weights | None, shared: Weights, pull: float) -> Weights:
    """Move an agent's model part of the way to the shared one. An agent without a model takes the shared one."""
    if own is None or pull == 1:
        return shared
    pulled = shared - own
    pulled *= pull
    pulled += own
    return pulled
