"""This module does the agent's side of one task's runs, and checkpoints its state on disk."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np
import structlog
from pydantic import BaseModel

from wattfed.config.spec import TrainingSpec
from wattfed.contracts import wire
from wattfed.contracts.v2 import coordinator_pb2 as pb
from wattfed.federation.aggregation import Update
from wattfed.federation.learner import Comparison, Scores, Weights
from wattfed.federation.local import cluster_for, final_models, local_update
from wattfed.federation.state import AgentState
from wattfed.learning.learner import HomesLearner
from wattfed.models.model import Models
from wattfed.names.tasks import TaskName
from wattfed.training.tasks import TASKS
from wattfed_agent import limits
from wattfed_agent.homes import Homes
from wattfed_agent.settings import AgentSettings
from wattfed_agent.storage.checkpoint import CheckpointFile
from wattfed_agent.storage.models import ModelStore, RunModels, RunRecord

log = structlog.get_logger()
# These are tensor names in the round's checkpoint.
_PAYLOAD, _ALGORITHM = "progress", "algorithm."
Fetch = Callable[[], Weights]
"""A `Fetch` downloads an instruction's shared models from the coordinator."""


class _LastRound(BaseModel):
    """Describes the last round trained. It is checkpointed with the agent's state and the update that was sent."""

    run: str
    round: int
    cluster: int
    samples: int
    scores: Scores


class Trainer:
    def __init__(self, task: TaskName, agent: str, homes: Homes, settings: AgentSettings) -> None:
        self._task, self._agent, self._homes, self._settings = task, agent, homes, settings
        self._last = CheckpointFile(settings.dir / task / "round", _LastRound)
        self._learner: tuple[str, HomesLearner[Any]] | None = None
        self.store = ModelStore(settings.dir / task)

    def train(self, instruction: pb.RoundInstruction, spec: TrainingSpec, fetch: Fetch) -> Update | None:
        """Return the update for a round, or None if the agent has nothing to train on.

        An update is stored before it is sent, and sent again if it is asked for again, so no round is trained twice.
        """
        last = self._last.value
        if last and (last.run, last.round) == (instruction.run, instruction.round) and self._last.tensors:
            return Update(self._last.tensors[_PAYLOAD].view(np.uint8), last.samples, last.scores, last.cluster)
        limits.check_epochs(instruction.epochs, self._settings)
        federation = spec.federation()
        if not (learner := self._learner_for(instruction, spec)).samples:
            return None
        shared, before = fetch(), self._state(instruction)
        limits.check_memory(learner.training_bytes(shared.shape[-1]), self._settings)
        state, update = local_update(
            federation, self._agent, learner, wire.instruction_from(instruction), shared, before
        )
        last = _LastRound(
            run=instruction.run,
            round=instruction.round,
            cluster=update.cluster,
            samples=update.samples,
            scores=update.scores,
        )
        tensors = {_PAYLOAD: update.payload, "own": state.own, "residual": state.residual}
        tensors |= {_ALGORITHM + name: np.ascontiguousarray(vector) for name, vector in state.vectors.items()}
        self._last.save(last, **{name: tensor for name, tensor in tensors.items() if tensor is not None})
        log.info("trained", run=instruction.run, round=instruction.round, epochs=instruction.epochs, **update.scores)
        return update

    def forget(self) -> None:
        """Drops the agent's model after its update was refused, so that the next round starts from the shared model."""
        if self._last.value:
            self._last.save(self._last.value)

    def evaluate(
        self, instruction: pb.RoundInstruction, spec: TrainingSpec, fetch: Fetch
    ) -> tuple[RunRecord, Comparison | None]:
        """Builds the run's household models, and scores them and its shared model against the active run's model."""
        new = self.store.find(instruction.run) or self._personalize(instruction, spec, fetch)
        learner, self._learner = self._learner_for(instruction, spec), None
        if not learner.samples:
            return new.record, None
        active = self.store.find(instruction.active_run) if instruction.active_run else None
        _, (shared,) = cluster_for(learner, wire.instruction_from(instruction), new.models.shared.rows[:, None])
        return new.record, learner.compare(shared, new.models.households, active.models.shared if active else None)

    def adopt(self, instruction: pb.RoundInstruction, spec: TrainingSpec, fetch: Fetch) -> tuple[RunRecord, bool]:
        """Makes the run's models active. Returns their record, and whether anything changed."""
        if (new := self.store.find(instruction.run)) is None:
            new, self._learner = self._personalize(instruction, spec, fetch), None
        return new.record, self.store.activate(instruction.run, instruction.recompute_id)

    def _personalize(self, instruction: pb.RoundInstruction, spec: TrainingSpec, fetch: Fetch) -> RunModels:
        """Applies the last pull toward the shared model, fine-tunes per household, and scores and stores the models."""
        task, run, shared = TASKS[self._task], instruction.run, fetch()
        learner, ids = self._learner_for(instruction, spec), []
        with suppress(limits.DeclinedError):  # A model that is too large to fine-tune here can still be applied.
            limits.check_memory(learner.training_bytes(shared.shape[-1]), self._settings)
            ids = learner.households
        models = final_models(learner, wire.instruction_from(instruction), shared, self._state(instruction))
        done = {id_: learner.personalize(id_, *models) for id_ in ids}
        record = RunRecord(
            run=run,
            samples=learner.samples,
            scores=learner.final_scores([errors for _, errors in done.values()]),
            evaluations={id_: task.evaluation(run, errors) for id_, (_, errors) in done.items()},
        )
        model = replace(task.initial_model(spec, None).with_rows(shared[:, 0]), run=run)
        self.store.add(new := RunModels(Models(model, {id_: own for id_, (own, _) in done.items()}), record))
        return new

    def _state(self, instruction: pb.RoundInstruction) -> AgentState:
        tensors = self._last.tensors if self._last.value and self._last.value.run == instruction.run else {}
        vectors = {name.removeprefix(_ALGORITHM): each for name, each in tensors.items() if name.startswith(_ALGORITHM)}
        return AgentState(tensors.get("own"), tensors.get("residual"), vectors)

    def _learner_for(self, instruction: pb.RoundInstruction, spec: TrainingSpec) -> HomesLearner[Any]:
        """Returns the run's learner, which uses the readings as of the run's start or the agent's last restart."""
        if self._learner is None or self._learner[0] != instruction.run:
            self._learner = instruction.run, TASKS[self._task].learner(spec, self._homes.trainable(self._task))
        return self._learner[1]
