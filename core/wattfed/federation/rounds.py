"""A run as a state machine: a stored state gives a round, and a closed round gives the next state."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from statistics import median_low

import numpy as np
from pydantic import BaseModel, Field

from wattfed.errors import WattfedError
from wattfed.federation.algorithm import Algorithm, Situation, pull_toward
from wattfed.federation.learner import Learner, LocalWork, Scores, Weights, seed_from


class RefusedUpdateError(WattfedError):
    """An update that cannot be part of the mean."""


class Guards(BaseModel, frozen=True, extra="forbid"):
    """Bounds on what one agent can do to the shared model."""

    max_norm_ratio: float | None = Field(
        5, gt=0, description="Updates are clipped at this many times the median norm of the round before."
    )
    max_samples_ratio: float = Field(10, ge=1, description="No agent counts for more times the median samples.")


@dataclass(frozen=True)
class Federation:
    """The settings that both halves of a run go by."""

    algorithm: Algorithm
    seed: int
    epochs: int
    learning_rate: float
    guards: Guards = field(default_factory=Guards)


class Position(BaseModel, frozen=True):
    """Where a run stands after its last committed round."""

    rounds: int = 0
    epochs: int = 0
    coins_tossed: int = 0
    pull: float = 1.0
    """The pull that the last round left for agents to make."""
    usual_norm: float | None = None
    """The last round's median update norm, over the root of its epochs."""
    roster: dict[str, int] = {}
    """The agents that train, with the samples that each declared."""


@dataclass(frozen=True)
class RunState:
    position: Position
    shared: Weights
    memory: Weights | None = None


@dataclass(frozen=True)
class Order:
    """What an agent is told, besides the shared model. One without epochs ends the run."""

    round: int
    epochs: range
    pull: float


@dataclass(frozen=True)
class Update:
    progress: Weights
    """How the agent's model moved in local training. The mean of these moves the shared model."""
    samples: int
    scores: Scores


class Answer(BaseModel, frozen=True):
    """What is recorded of an agent's part in a round."""

    samples: int = 0
    scores: Scores = {}
    problem: str | None = None
    """Why the update was refused, bounded or never counted."""


NO_ANSWER = Answer(problem="no answer")


class RoundRecord(BaseModel, frozen=True):
    number: int
    coins: str = Field(description="L2GD's flips in order: L for a local step, A for an aggregation.")
    epochs: int
    agents: dict[str, Answer]
    scores: Scores = Field(description="The agents' models on their held-out weeks, weighted by samples.")
    bytes_down: int
    bytes_up: int
    duration_s: float


def closing_order(position: Position) -> Order:
    return Order(position.rounds + 1, range(position.epochs, position.epochs), position.pull)


class Round:
    """The coordinator's half of one round. Updates go into a running sum, so memory is flat in agents."""

    def __init__(self, federation: Federation, state: RunState) -> None:
        position = state.position
        self._federation, self._state = federation, state
        self.plan = federation.algorithm.plan(
            Situation(
                seed=federation.seed,
                round=position.rounds + 1,
                coins_tossed=position.coins_tossed,
                epochs_left=federation.epochs - position.epochs,
                learning_rate=federation.learning_rate,
                agents=tuple(sorted(position.roster)),
            )
        )
        epochs = range(position.epochs, position.epochs + self.plan.epochs)
        self.order = Order(position.rounds + 1, epochs, position.pull)
        self.answers: dict[str, Answer] = {}
        """Of the updates that count, and of any others that the caller notes here."""
        # In float64 a sum of float32 terms is as good as exact, so the order of arrival does not show.
        self._sum = np.zeros(len(state.shared))
        self._weight = 0.0
        self._norms: list[float] = []
        self._max_samples = int(federation.guards.max_samples_ratio * median_low(position.roster.values()))
        self._max_norm = self._norm_limit()

    def _norm_limit(self) -> float:
        ratio, usual = self._federation.guards.max_norm_ratio, self._state.position.usual_norm
        if ratio is None:
            return math.inf
        # A first round has no other to go by, so the model's own size stands in.
        return ratio * (usual or _norm(self._state.shared) / 2) * math.sqrt(self.plan.epochs)

    @property
    def counted(self) -> int:
        return len(self._norms)

    def add(self, agent: str, update: Update) -> None:
        """Count an agent's one update, or raise `RefusedUpdateError`."""
        if update.progress.shape != self._sum.shape:
            raise RefusedUpdateError(f"it has {update.progress.size} weights, and the model {self._sum.size}")
        norm = _norm(update.progress)
        if not all(map(math.isfinite, [norm, *update.scores.values()])):
            raise RefusedUpdateError("it holds numbers that are not finite")
        if update.samples < 1:
            raise RefusedUpdateError("it was trained on no samples")
        progress, samples, problems = update.progress, min(update.samples, self._max_samples), []
        if norm > self._max_norm:
            progress = (progress * np.float64(self._max_norm / norm)).astype(np.float32)
            problems.append(f"norm {norm:.3g} clipped to {self._max_norm:.3g}")
        if samples < update.samples:
            problems.append(f"{update.samples} samples counted as {samples}")
        weight = self._federation.algorithm.weight(samples)
        self._sum += progress if weight == 1 else progress * np.float64(weight)
        self._weight += weight
        self._norms.append(min(norm, self._max_norm))
        self.answers[agent] = Answer(samples=samples, scores=update.scores, problem="; ".join(problems) or None)

    def close(self) -> RunState:
        """The state after this round. The mean is over the agents that answered."""
        mean = (self._sum / self._weight).astype(np.float32)
        shared, memory = self._federation.algorithm.advance(self._state.shared, mean, self._state.memory)
        before = self._state.position
        position = Position(
            rounds=self.order.round,
            epochs=self.order.epochs.stop,
            coins_tossed=before.coins_tossed + len(self.plan.coins),
            pull=self.plan.pull,
            usual_norm=median_low(self._norms) / math.sqrt(self.plan.epochs),
            roster=before.roster,
        )
        return RunState(position, shared, memory)

    def record(self, bytes_down: int, bytes_up: int, duration_s: float) -> RoundRecord:
        return RoundRecord(
            number=self.order.round,
            coins=self.plan.coins,
            epochs=self.plan.epochs,
            agents={name: self.answers.get(name, NO_ANSWER) for name in self.plan.agents},
            scores=mean_scores(self.answers),
            bytes_down=bytes_down,
            bytes_up=bytes_up,
            duration_s=duration_s,
        )


def take_part(
    federation: Federation, agent: str, learner: Learner, order: Order, shared: Weights, own: Weights | None
) -> tuple[Weights, Update]:
    """The agent's half of one round: its model afterwards, and the update to send."""
    start = pull_toward(own, shared, order.pull)
    work = LocalWork(order.epochs, seed_from(federation.seed, agent, order.round))
    trained = federation.algorithm.train(learner, start, work)
    return trained, Update(trained - start, learner.samples, learner.score(trained))


def mean_scores(answers: Mapping[str, Answer]) -> Scores:
    """Each score's mean over the agents that have it, weighted by their samples."""
    means = {}
    for name in sorted({name for answer in answers.values() for name in answer.scores}):
        having = [answer for _, answer in sorted(answers.items()) if name in answer.scores]
        weights = [max(answer.samples, 1) for answer in having]
        means[name] = float(np.average([answer.scores[name] for answer in having], weights=weights))
    return means


def _norm(weights: Weights) -> float:
    return math.sqrt(np.einsum("i,i", weights, weights, dtype=np.float64))
