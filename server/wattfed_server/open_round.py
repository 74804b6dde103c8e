"""This module tracks an instruction that has been sent to agents, and the results that they have returned."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from itertools import chain

from wattfed.config.spec import TrainingSpec
from wattfed.contracts import wire
from wattfed.contracts.v2 import coordinator_pb2 as pb
from wattfed.federation.delta_log import DeltaLog
from wattfed.federation.learner import Comparison, Weights
from wattfed.federation.records import AgentResult
from wattfed.federation.rounds import Round
from wattfed.federation.state import RunState


@dataclass
class OpenRound:
    """An `OpenRound` holds a shared model and an instruction to train it, evaluate it, or adopt it."""

    common: pb.RoundInstruction
    """This message holds the instruction's fields that are the same for every agent."""
    state: RunState
    delta_log: DeltaLog
    round: Round | None = None
    invited: set[str] | None = None
    """These agents receive the instruction. None means every agent."""
    results: dict[str, AgentResult] = field(default_factory=dict)
    idle: set[str] = field(default_factory=set)
    """These agents declined, or reported that they have nothing to train on."""
    comparisons: dict[str, Comparison] = field(default_factory=dict)
    bytes_down: int = 0
    bytes_up: int = 0

    @classmethod
    def of(
        cls,
        run: str,
        spec: TrainingSpec,
        state: RunState,
        action: pb.Action.ValueType,
        delta_log: DeltaLog | None = None,
    ) -> OpenRound:
        instruction = pb.RoundInstruction(run=run, spec=spec.model_dump_json(), action=action)
        return cls(instruction, state, delta_log or DeltaLog(state.shared))

    def is_for(self, agent: str) -> bool:
        return self.invited is None or agent in self.invited

    @property
    def counted(self) -> int:
        """Returns how many results count toward the quorum."""
        return self.round.counted if self.round else len(self.comparisons)

    @property
    def key(self) -> tuple[str, int]:
        return self.common.run, self.state.progress.rounds + 1 + (self.common.action == pb.ACTION_ADOPT)

    def shared_for(self, agent: str) -> Weights:
        """Returns its own cluster's model to an agent that is training. Any other agent gets all models to try."""
        cluster = self.state.progress.cluster_of(agent)
        return self.state.shared if self.round is None or cluster is None else self.state.shared[cluster, None]

    def chunks_for(self, agent: str, version: bytes) -> Iterator[pb.Chunk]:
        """Returns the agent's models in chunks, as deltas from the version that it holds if those are smaller."""
        models, cluster = self.shared_for(agent), self.state.progress.cluster_of(agent) or 0
        deltas = self.delta_log.since(cluster, version) if len(models) == 1 else None
        chunks = wire.chunks(*[models] if deltas is None else deltas)
        first = next(chunks, pb.Chunk())
        if len(models) == 1:
            first.MergeFrom(
                pb.Chunk(version=self.delta_log.versions[cluster], deltas=None if deltas is None else len(deltas))
            )
        return chain([first], chunks)

    def instruction_for(self, agent: str) -> pb.RoundInstruction:
        instruction = self.round.instruction(agent) if self.round else self.state.closing_instruction(agent)
        return wire.instruction_message(self.common, replace(instruction, round=self.key[1]), self.shared_for(agent))
