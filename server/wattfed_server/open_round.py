"""This module tracks an instruction that has been sent to agents, and the results that they have returned."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from itertools import chain

from wattfed.config.spec import TrainingSpec
from wattfed.contracts import wire
from wattfed.contracts.v2 import coordinator_pb2 as pb
from wattfed.federation.aggregation import Update
from wattfed.federation.delta_log import DeltaLog
from wattfed.federation.group_sums import GroupSums
from wattfed.federation.learner import Weights
from wattfed.federation.records import AgentResult
from wattfed.federation.rounds import Round
from wattfed.federation.state import RunState


@dataclass
class OpenRound:
    """An `OpenRound` holds a shared model and an instruction to count, train, evaluate or adopt."""

    common: pb.RoundInstruction
    """This message holds the instruction's fields that are the same for every agent."""
    state: RunState
    delta_log: DeltaLog
    sums: GroupSums | None = None
    """This says who receives the instruction, and sums their payloads. An adoption has none, and is for everyone."""
    round: Round | None = None
    adopted: dict[str, AgentResult] = field(default_factory=dict)
    idle: dict[str, str] = field(default_factory=dict)
    """This maps each agent that declined the run, or has nothing to train on, to its reason."""
    next_serial: int = 0
    """This is set if an agent that refused could answer a new instruction, under this serial number or a later one."""
    was_sent: bool = False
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

    def awaits(self, agent: str) -> bool:
        return self.sums is None or agent in self.sums.missing

    @property
    def key(self) -> tuple[str, int]:
        """Returns the run and the instruction's number. A count has 0, and the last two follow the rounds."""
        number = self.state.progress.rounds + 1 + (self.common.action == pb.ACTION_ADOPT)
        return self.common.run, 0 if self.common.action == pb.ACTION_COUNT else number

    def add(self, agent: str, update: Update) -> None:
        assert self.sums is not None
        self.bytes_up += len(update.payload)
        self.round.add(agent, update) if self.round else self.sums.add(agent, update.payload)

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
        message = wire.instruction_message(self.common, replace(instruction, round=self.key[1]), self.shared_for(agent))
        if self.sums:
            group = self.sums.groups[agent]
            message.attempt = group.attempt
            message.group.extend(wire.member_messages(group.members))
            if self.common.action == pb.ACTION_COUNT:
                (cohort,) = (cohort for cohort in group.cohorts if agent in cohort.agents)
                message.cohort.extend(wire.member_messages(cohort.members))
        return message
