"""The agent's half of a run, with what it must remember on disk."""

from dataclasses import replace
from functools import lru_cache
from pathlib import Path

import numpy as np
import structlog
from pydantic import BaseModel, ValidationError

from wattfed import atomic, tensorfile
from wattfed.errors import SettingsError, StateError, explain
from wattfed.federation.learner import Scores, Weights
from wattfed.federation.rounds import Update, starting_point, take_part
from wattfed.federation.state import AgentState, Position, RunState
from wattfed.models import Models
from wattfed.results import Evaluation
from wattfed.rpc import wire
from wattfed.rpc.v1 import coordinator_pb2 as pb
from wattfed.settings import RunSettings
from wattfed.tasks import TASKS, HomesLearner
from wattfed.vocabulary import TaskName
from wattfed_agent.history import History
from wattfed_agent.slots import Slots

log = structlog.get_logger()


class _LastRound(BaseModel):
    """Stored with the agent's state after the round, and the update that it sent."""

    run: str
    round: int
    cluster: int
    samples: int
    scores: Scores


class Adopted(BaseModel):
    """What is known of the finished models in use."""

    run: str
    recompute_run: str
    samples: int
    scores: Scores
    evaluations: dict[str, Evaluation]


class Trainer:
    """For one task."""

    def __init__(self, folder: Path, task: TaskName, agent: str, history: History) -> None:
        self._task, self._agent, self._history = task, agent, history
        self._model_folder = folder / "model"
        self._last = Slots(folder / "round", _LastRound)
        self._learner: tuple[str, HomesLearner] | None = None
        self.models: Models | None = None
        self.adopted: Adopted | None = None
        if self.ever_adopted:
            self._open_models()

    @property
    def ever_adopted(self) -> bool:
        """Even if that model is damaged, and has to be fetched again."""
        return self._model_folder.exists()

    def _open_models(self) -> None:
        try:
            models = Models.load(self._model_folder)
            adopted, _ = tensorfile.read(self._model_folder / "adopted.safetensors", Adopted)
            for household in models.households:
                models.households[household]
        except StateError as error:
            log.error("stored model cannot be opened; it will be fetched again", reason=str(error))
            return
        if adopted.run == models.shared.run:
            self.models, self.adopted = models, adopted

    def stored_update(self, order: pb.Order) -> Update | None:
        """The update already made for this order. Sending it again is what keeps a step from being taken twice."""
        last = self._last.value
        if last is None or (last.run, last.round) != (order.run, order.round) or not self._last.tensors:
            return None
        return Update(self._last.tensors["progress"].view(np.uint8), last.samples, last.scores, last.cluster)

    def can_train(self, order: pb.Order) -> bool:
        return self._learner_for(order).samples > 0

    def train(self, order: pb.Order, models: Weights) -> Update:
        federation, learner = settings_of(order).federation, self._learner_for(order)
        state, update = take_part(federation, self._agent, learner, wire.order_from(order), models, self._state(order))
        last = _LastRound(
            run=order.run, round=order.round, cluster=update.cluster, samples=update.samples, scores=update.scores
        )
        kept = {name: tensor for name, tensor in vars(state).items() if tensor is not None}
        self._last.save(last, progress=update.progress, **kept)
        return update

    def forget(self) -> None:
        """Drop an agent model whose update was refused, so that the next round starts from the shared one."""
        if self._last.value:
            self._last.save(self._last.value)

    def adopt(self, order: pb.Order, models: Weights) -> None:
        """End a run: make its last pull, fine-tune each home, and score both kinds of model."""
        learner = self._learner_for(order)
        cluster, start = starting_point(learner, wire.order_from(order), models, self._state(order).own)
        done = {id_: learner.conclude(order.run, id_, models[cluster], start) for id_ in learner.households}
        households = {id_: household for id_, (household, _) in done.items()}
        evaluations = {id_: evaluation for id_, (_, evaluation) in done.items()}
        scores = learner.final_scores(evaluations.values())
        adopted = Adopted(
            run=order.run,
            recompute_run=order.recompute_run,
            samples=learner.samples,
            scores=scores,
            evaluations=evaluations,
        )
        shared = TASKS[self._task].initial_model(settings_of(order), None).at(RunState(Position(), models))
        Models(replace(shared, run=order.run), households).save(self._model_folder)
        atomic.write(self._model_folder / "adopted.safetensors", tensorfile.dumps(adopted, {}))
        self.models, self.adopted, self._learner = Models.load(self._model_folder), adopted, None

    def _state(self, order: pb.Order) -> AgentState:
        tensors = self._last.tensors if self._last.value and self._last.value.run == order.run else {}
        return AgentState(tensors.get("own"), tensors.get("residual"))

    def _learner_for(self, order: pb.Order) -> HomesLearner:
        """A run trains on the readings as they were when it began, or when the agent last started."""
        if self._learner is None or self._learner[0] != order.run:
            self._learner = (
                order.run,
                TASKS[self._task].learner(settings_of(order), self._history.trainable(self._task)),
            )
        return self._learner[1]


def settings_of(order: pb.Order) -> RunSettings:
    try:
        return _parsed(order.settings)
    except ValidationError as error:
        raise SettingsError(
            f"This agent does not know run {order.run}'s settings ({explain(error)}). Upgrade it."
        ) from error


_parsed = lru_cache(8)(RunSettings.model_validate_json)
