"""This module enforces the privacy rule: unless the agent is exempt, a sum that includes it covers its cohort."""

import secrets
from pathlib import Path

import structlog
from pydantic import BaseModel, Field

from wattfed.config.sections import TrainingSettings
from wattfed.config.spec import TrainingSpec
from wattfed.contracts import wire
from wattfed.contracts.v2 import coordinator_pb2 as pb
from wattfed.errors import WattfedError
from wattfed.federation.cohorts import COUNTED_ALONE, MIN_COHORT, Cohort, Member
from wattfed.federation.compression import Encoded
from wattfed.federation.learner import seed_from
from wattfed.federation.masks import MaskingKey
from wattfed.federation.payload import PayloadShape
from wattfed_agent.storage.checkpoint import CheckpointFile

log = structlog.get_logger()
_ATTEMPT_BYTES = 16


class RefusalError(WattfedError):
    """The agent will not send what an instruction asks for. It could answer one numbered `next_serial`."""

    def __init__(self, reason: str, next_serial: int = 1) -> None:
        super().__init__(reason)
        self.next_serial = next_serial


class _Stored(BaseModel):
    federation: str
    key: str = Field(default_factory=lambda: secrets.token_hex(32))
    seed: str = Field(default_factory=lambda: secrets.token_hex(32))
    cohort: Cohort | None = None
    has_counted: bool = False
    """This is set once the agent has sent its appliance counts as an exempt agent."""
    no_data_in: str = ""
    """This is the last run that the agent was counted in, if it had no data for that run."""


class Membership:
    """A `Membership` holds the agent's masking key and its cohort for one task. Both last across runs."""

    def __init__(self, folder: Path, agent: str, authority: str) -> None:
        self._file, self._agent = CheckpointFile(folder / "cohort", _Stored), agent
        stored, federation = self._file.value, str(seed_from(agent, authority))
        self._stored = stored if stored and stored.federation == federation else _Stored(federation=federation)
        self._key = MaskingKey(bytes.fromhex(self._stored.key))

    @property
    def cohort(self) -> Cohort | None:
        return self._stored.cohort

    def _save(self, **changes: object) -> None:
        if (stored := self._stored.model_copy(update=changes)) != self._file.value:
            for _ in range(2):  # Write both checkpoint files, since the earlier state names another cohort.
                self._file.save(stored)
        self._stored = stored

    def declaration(self, exempt_samples: int) -> pb.Trainer:
        self._save()
        members = wire.member_messages(self.cohort.members if self.cohort else ())
        return pb.Trainer(
            key=bytes.fromhex(self._key.public),
            samples=exempt_samples,
            cohort=members,
            has_counted=self._stored.has_counted,
        )

    def join(self, instruction: pb.RoundInstruction) -> None:
        """Stores the cohort that a count names, if it is new."""
        if (cohort := wire.cohort_from(instruction.cohort)) is None:
            raise RefusalError(f"it is not exempt from masking, and needs a cohort of at least {MIN_COHORT} agents")
        if self.cohort and cohort.id == self.cohort.id:
            return
        previous = self.cohort.id if self.cohort else COUNTED_ALONE if self._stored.has_counted else ""
        if Member(agent=self._agent, key=self._key.public, previous=previous) not in cohort.members:
            raise RefusalError("the cohort does not follow on from its own")
        self._save(cohort=cohort)
        log.info("cohort joined", agents=",".join(cohort.agents))

    def may_count(self, *, exempt: bool) -> bool:
        """Returns whether to send appliance counts. Counts from two different cohorts could differ by one home's."""
        if not exempt:
            return self.cohort is not None and not any(member.previous for member in self.cohort.members)
        self._save(has_counted=self.cohort is None)
        return self.cohort is None

    def note_data(self, run: str, *, has_data: bool) -> None:
        self._save(no_data_in="" if has_data else run)

    def had_no_data(self, run: str) -> bool:
        return self._stored.no_data_in == run

    def check(self, instruction: pb.RoundInstruction, spec: TrainingSpec, *, exempt: bool) -> int:
        """Raises `RefusalError` unless the instruction keeps to the rule. Returns the size of the agent's cohort."""
        group = {(member.agent, member.key.hex()) for member in instruction.group}
        distinct = min(len({agent for agent, _ in group}), len({key for _, key in group}))
        if (self._agent, self._key.public) not in group or distinct != len(instruction.group):
            raise RefusalError("the group does not list it and each other agent once, with its own key")
        if len(group) > 1 and len(instruction.attempt) < _ATTEMPT_BYTES:
            raise RefusalError("the attempt has no id")
        if spec.privacy and instruction.action != pb.ACTION_COUNT and len(group) < spec.privacy.least_group:
            raise RefusalError(f"the group has fewer than the {spec.privacy.min_group} agents that share the noise")
        if exempt:
            return 1
        if spec.uplink != "masked":
            raise RefusalError("it is not exempt from masking, and the run is unmasked")
        if len(group) < MIN_COHORT or self.cohort is None:
            raise RefusalError(f"it is not exempt from masking, and needs a cohort of at least {MIN_COHORT} agents")
        if not group.issuperset((member.agent, member.key) for member in self.cohort.members):
            raise RefusalError("the group splits its cohort")
        if instruction.action == pb.ACTION_TRAIN and not instruction.HasField("cluster"):
            raise RefusalError("its choice of cluster would describe its homes")
        return len(self.cohort.members)

    def masked(self, instruction: pb.RoundInstruction, payload: Encoded, shape: PayloadShape) -> Encoded:
        """Returns the payload under the masks of an instruction that has passed `check`."""
        try:
            return self._key.masked(
                payload, shape, wire.members_from(instruction.group), wire.attempt_from(instruction)
            )
        except ValueError as error:
            raise RefusalError("a key in the group is not valid") from error

    def own_spec(self, run: str, spec: TrainingSpec) -> TrainingSpec:
        """Returns the spec with a secret seed and a fixed least number of batches, for an agent that is not exempt.

        Otherwise two runs could be made to differ in this agent's update alone.
        """
        training = spec.training.model_copy(update={"min_batches": TrainingSettings().min_batches})
        return spec.model_copy(update={"seed": seed_from(self._stored.seed, run, spec.seed), "training": training})
