"""This module does the agent's work in one task's runs: it counts, trains, evaluates and adopts."""

from collections import Counter
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import replace
from itertools import chain
from typing import Any

import numpy as np
import structlog

from wattfed.config.spec import TrainingSpec
from wattfed.contracts import wire
from wattfed.contracts.v2 import coordinator_pb2 as pb
from wattfed.federation.aggregation import Update
from wattfed.federation.aggregation.grid import shape_of
from wattfed.federation.census import Census
from wattfed.federation.learner import Comparison, Weights
from wattfed.federation.local import cluster_for, declared_samples, final_models, local_update
from wattfed.federation.payload import PayloadShape
from wattfed.federation.state import AgentState
from wattfed.files.tensorfile import Tensor
from wattfed.learning.learner import HomesLearner
from wattfed.models.model import Models
from wattfed.names.tasks import TaskName
from wattfed.training.assignment import metered_appliances
from wattfed.training.tasks import TASKS
from wattfed_agent import limits
from wattfed_agent.homes import Homes
from wattfed_agent.membership import Membership
from wattfed_agent.settings import AgentSettings
from wattfed_agent.storage.models import ModelStore, RunModels, RunRecord

log = structlog.get_logger()
_ALGORITHM = "algorithm."
Fetch = Callable[[], Weights]
"""A `Fetch` downloads an instruction's shared models from the coordinator."""


class Trainer:
    def __init__(
        self, task: TaskName, agent: str, homes: Homes, settings: AgentSettings, membership: Membership
    ) -> None:
        self._task, self._agent, self._homes, self._settings = task, agent, homes, settings
        self._membership = membership
        self._learner: tuple[object, HomesLearner[Any]] | None = None
        self.store = ModelStore(settings.dir / task)

    def learner(self, run: str, spec: TrainingSpec) -> HomesLearner[Any]:
        """Returns the run's learner, which uses the readings as of the run's start or the agent's last restart."""
        key = run, spec.appliances, spec.features, spec.seed
        if self._learner is None or self._learner[0] != key:
            self._learner = key, TASKS[self._task].learner(spec, self._homes.trainable(self._task))
        return self._learner[1]

    def count(self, run: str, spec: TrainingSpec, cohort_size: int) -> Census:
        """Returns what the agent has for a run. Under differential privacy it says nothing."""
        if spec.privacy:
            return Census()
        if self._learner and not self._learner[1].samples:  # Readings may have come since it was last asked.
            self._learner = None
        samples = declared_samples(self.learner(run, spec).samples, cohort_size)
        census = Census(with_data=int(samples > 0), samples=samples)
        if not spec.appliances:
            return census
        if not self._membership.may_count(exempt=cohort_size == 1):
            return replace(census, withheld=1)
        metered = metered_appliances(self._homes.trainable(self._task), use_starter=spec.use_starter).values()
        return replace(census, homes=len(metered), metered_homes=Counter(chain(*metered)))

    def train(
        self,
        instruction: pb.RoundInstruction,
        spec: TrainingSpec,
        fetch: Fetch,
        cohort_size: int,
        before: AgentState,
    ) -> tuple[Update, PayloadShape, AgentState]:
        """Trains for a round. Returns the update, the shape of its payload, and the agent's state afterwards."""
        federation, learner, told = (
            spec.federation(),
            self.learner(instruction.run, spec),
            wire.instruction_from(instruction),
        )
        if (told.grid is None) == (spec.uplink == "masked"):
            raise limits.DeclinedError("the instruction's grid does not fit the run's training spec")
        shared = fetch()
        limits.check_memory(learner.training_bytes(shared.shape[-1]), self._settings)
        state, update = local_update(federation, self._agent, learner, told, shared, before, cohort_size)
        log.info("trained", run=instruction.run, round=instruction.round, epochs=instruction.epochs, **update.scores)
        if told.grid:
            return update, shape_of(told.grid, shared.shape[-1], spec.privacy), state
        return update, PayloadShape(None, len(update.payload)), state

    def evaluate(
        self, instruction: pb.RoundInstruction, spec: TrainingSpec, fetch: Fetch, state: AgentState
    ) -> tuple[RunRecord, Comparison | None]:
        """Builds the run's household models, and scores them and its shared model against the active run's model."""
        new = self.store.find(instruction.run) or self._personalize(instruction, spec, fetch, state)
        learner, self._learner = self.learner(instruction.run, spec), None
        if not learner.samples:
            return new.record, None
        active = self.store.find(instruction.active_run) if instruction.active_run else None
        _, (shared,) = cluster_for(learner, wire.instruction_from(instruction), new.models.shared.rows[:, None])
        return new.record, learner.compare(shared, new.models.households, active.models.shared if active else None)

    def adopt(self, instruction: pb.RoundInstruction, spec: TrainingSpec, fetch: Fetch, state: AgentState) -> bool:
        """Makes the run's models active, and returns whether anything changed."""
        if self.store.find(instruction.run) is None:
            self._personalize(instruction, spec, fetch, state)
            self._learner = None
        return self.store.activate(instruction.run, instruction.recompute_id)

    def _personalize(
        self, instruction: pb.RoundInstruction, spec: TrainingSpec, fetch: Fetch, state: AgentState
    ) -> RunModels:
        """Applies the last pull toward the shared model, fine-tunes per household, and scores and stores the models."""
        task, run, shared = TASKS[self._task], instruction.run, fetch()
        learner, ids = self.learner(run, spec), []
        with suppress(limits.DeclinedError):  # A model that is too large to fine-tune here can still be applied.
            limits.check_memory(learner.training_bytes(shared.shape[-1]), self._settings)
            ids = learner.households
        models = final_models(learner, wire.instruction_from(instruction), shared, state)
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


def as_tensors(state: AgentState, spec: TrainingSpec) -> dict[str, Tensor]:
    tensors = {"own": state.own, _residual_name(spec): state.residual}
    tensors |= {_ALGORITHM + name: np.ascontiguousarray(vector) for name, vector in state.vectors.items()}
    return {name: tensor for name, tensor in tensors.items() if tensor is not None}


def from_tensors(tensors: Mapping[str, Tensor], spec: TrainingSpec, serial: int) -> AgentState:
    vectors = {name.removeprefix(_ALGORITHM): each for name, each in tensors.items() if name.startswith(_ALGORITHM)}
    return AgentState(tensors.get("own"), tensors.get(_residual_name(spec)), vectors, serial)


def _residual_name(spec: TrainingSpec) -> str:
    """Returns the residual's name. A run that began under release 0.2 goes on masked, with another kind of residual."""
    return "grid_residual" if spec.uplink == "masked" else "residual"
