"""This module defines the state that the coordinator and the agents keep between rounds."""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from pydantic import BaseModel, Field

from wattfed.federation.algorithm import Algorithm
from wattfed.federation.clustering import Labels
from wattfed.federation.cohorts import Cohort
from wattfed.federation.compression import Encoded
from wattfed.federation.learner import Vectors, Weights
from wattfed.federation.records import AgentResult


class Cluster(BaseModel, frozen=True):
    id: int
    name: str | None = Field(description="The attribute's value, if clustered by one.")
    agents: list[str]


class RunProgress(BaseModel, frozen=True):
    """A `RunProgress` records where a run stands after its last committed round."""

    rounds: int = 0
    epochs: int = 0
    coins_tossed: int = 0
    pull: float = 1.0
    """This is the last round's `Plan.pull`, which agents apply when they next get the shared model."""
    usual_norm: float | None = None
    """This is the last round's median update norm, divided by the square root of its epochs."""
    upload_norms: tuple[float, ...] = ()
    """These are the equivalents of `usual_norm` for each of the algorithm's uploads."""
    roster: dict[str, int] = {}
    """This maps each agent that trains to its samples. For an agent that is not exempt, that is its cohort's mean."""
    cohorts: tuple[Cohort, ...] = ()
    """These cohorts make up the roster. If there are none, each agent is a cohort by itself."""
    skipped: int = 0
    """This is how many serial numbers went to rounds that never closed, or that a restored backup has lost."""
    counted: dict[str, int] = {}
    """This maps each agent to the serial number of its last update that was counted."""
    epsilon: float | None = None
    """This is the ε that a run with differential privacy has spent."""
    final_results: tuple[AgentResult, ...] = ()
    """These are the final scores of the agents that are not exempt, summed by group."""
    labels: Labels = {}
    """This maps each agent to its cluster. It is empty until the agents are clustered."""
    cluster_names: tuple[str, ...] = ()
    sketches: dict[str, list[float]] = {}
    """During clustering's warm-up, this holds the sum of the sketches of each agent's update directions."""

    @property
    def serial(self) -> int:
        """Returns the next round's serial number. An agent has one payload for each, even if a round is repeated."""
        return self.rounds + self.skipped + 1

    @property
    def all_cohorts(self) -> tuple[Cohort, ...]:
        return self.cohorts or tuple(map(Cohort.alone, sorted(self.roster)))

    def cluster_of(self, agent: str) -> int | None:
        """Returns the agent's cluster, or None if it joined after clustering and has yet to choose one."""
        return self.labels.get(agent) if self.labels else 0

    def clusters(self) -> list[Cluster]:
        members: dict[int, list[str]] = {}
        for agent, label in sorted(self.labels.items()):
            members.setdefault(label, []).append(agent)
        names = dict(enumerate(self.cluster_names))
        return [Cluster(id=label, name=names.get(label), agents=members[label]) for label in sorted(members)]


@dataclass(frozen=True)
class Grid:
    """A `Grid` holds what all agents of a masked round need to put their updates on one scale."""

    norms: tuple[float, ...]
    """These are each vector's usual norm in a round of this length."""
    fine: bool
    """This says whether words have 32 bits, and not 8."""
    reference_weight: float
    max_weight: float
    """This caps an exempt agent's weight, as a multiple of the reference."""


@dataclass(frozen=True)
class RoundInstruction:
    """This is what an agent is told for a round, besides the shared models. An empty `epochs` ends the run."""

    round: int
    epochs: range
    pull: float
    cluster: int | None
    serial: int = 0
    counted_serial: int = 0
    """This is the serial number of the agent's last update that was counted."""
    grid: Grid | None = None


@dataclass(frozen=True)
class AgentState:
    """This is all that an agent must remember between rounds. It is always safe to start from an empty state."""

    own: Weights | None = None
    residual: Encoded | None = None
    vectors: Vectors = field(default_factory=dict)
    """This is the algorithm's own state, from `LocalResult.state`."""
    serial: int = 0
    """This is the serial number of the agent's last update."""


@dataclass(frozen=True)
class RunState:
    """This is all that the coordinator must remember of a run between rounds."""

    progress: RunProgress
    shared: Weights
    """This holds each cluster's model followed by its downloads, as (clusters, vectors, weights)."""
    memory: Weights | None = None
    """This holds what `Algorithm.step` keeps for each cluster, such as its momentum."""
    residuals: Encoded | None = None
    """This holds each cluster's quantization error, which is added to its next delta (error feedback)."""

    @classmethod
    def initial(cls, weights: Weights, algorithm: Algorithm, **progress: Any) -> RunState:
        return cls(
            RunProgress(**progress), np.stack([weights, *[np.zeros_like(weights)] * len(algorithm.downloads)])[None]
        )

    @property
    def models(self) -> Weights:
        """Returns the shared models, as (clusters, weights)."""
        return self.shared[:, 0]

    def split(self, labels: Labels, names: tuple[str, ...] = ()) -> RunState:
        """Returns the state after clustering, in which every cluster starts from a copy of the one shared model."""
        count = max(labels.values()) + 1
        progress = self.progress.model_copy(update={"labels": labels, "cluster_names": names, "sketches": {}})
        memory = None if self.memory is None else self.memory.repeat(count, axis=0)
        residuals = None if self.residuals is None else self.residuals.repeat(count, axis=0)
        return RunState(progress, self.shared.repeat(count, axis=0), memory, residuals)

    def with_progress(self, **changes: object) -> RunState:
        return replace(self, progress=self.progress.model_copy(update=changes))

    def closing_instruction(self, agent: str) -> RoundInstruction:
        progress = self.progress
        no_epochs = range(progress.epochs, progress.epochs)
        return RoundInstruction(
            progress.rounds + 1, no_epochs, progress.pull, progress.cluster_of(agent), progress.serial
        )
