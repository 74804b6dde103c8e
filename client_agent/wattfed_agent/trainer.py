"""The agent's half of a run, with what it must remember on disk."""

from dataclasses import replace
from pathlib import Path

import structlog
from pydantic import BaseModel, ValidationError

from wattfed import atomic, tensorfile
from wattfed.disaggregation.metrics import pooled, unit_free
from wattfed.disaggregation.task import Disaggregation, initial_model
from wattfed.errors import SettingsError, StateError, explain
from wattfed.federation.algorithm import pull_toward
from wattfed.federation.learner import Scores, Weights
from wattfed.federation.rounds import Update, take_part
from wattfed.models import Models
from wattfed.results import Evaluation
from wattfed.rpc import wire
from wattfed.rpc.v1 import coordinator_pb2 as pb
from wattfed.settings import RunSettings
from wattfed_agent.history import History
from wattfed_agent.slots import Slots

log = structlog.get_logger()


class _LastRound(BaseModel):
    """Stored with the agent's model after the round, and the update that it sent."""

    run: str
    round: int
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
    def __init__(self, folder: Path, agent: str, history: History) -> None:
        self._agent, self._history = agent, history
        self._model_folder = folder / "model"
        self._last = Slots(folder / "round", _LastRound)
        self._learner: tuple[str, Disaggregation] | None = None
        self.models: Models | None = None
        self.adopted: Adopted | None = None
        if self._model_folder.exists():
            self._open_models()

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
        return Update(self._last.tensors["progress"], last.samples, last.scores)

    def can_train(self, order: pb.Order) -> bool:
        return self._learner_for(order).samples > 0

    def train(self, order: pb.Order, shared: Weights) -> Update:
        federation, learner = _settings(order).federation, self._learner_for(order)
        own, update = take_part(federation, self._agent, learner, wire.order_from(order), shared, self._own(order))
        last = _LastRound(run=order.run, round=order.round, samples=update.samples, scores=update.scores)
        self._last.save(last, own=own, progress=update.progress)
        return update

    def forget(self) -> None:
        """Drop an agent model whose update was refused, so that the next round starts from the shared one."""
        if self._last.value:
            self._last.save(self._last.value)

    def adopt(self, order: pb.Order, shared: Weights) -> None:
        """End a run: make its last pull, fine-tune each sub-metered home, and score both kinds of model."""
        learner = self._learner_for(order)
        start = pull_toward(self._own(order), shared, order.pull)
        households = {id_: learner.personalize(id_, start) for id_ in learner.households}
        evaluations = {
            id_: Evaluation(
                run=order.run,
                tallies={"shared": learner.tallies(id_, shared), "household": learner.tallies(id_, own.weights)},
            )
            for id_, own in households.items()
        }
        of_own = unit_free(pooled(each.tallies["household"] for each in evaluations.values()))
        of_shared = unit_free(pooled(each.tallies["shared"] for each in evaluations.values()))
        adopted = Adopted(
            run=order.run,
            recompute_run=order.recompute_run,
            samples=learner.samples,
            scores=of_own | {f"shared_{name}": score for name, score in of_shared.items()},
            evaluations=evaluations,
        )
        shared_model = replace(initial_model(_settings(order)), weights=shared, run=order.run)
        Models(shared_model, households).save(self._model_folder)
        atomic.write(self._model_folder / "adopted.safetensors", tensorfile.dumps(adopted, {}))
        self.models, self.adopted, self._learner = Models.load(self._model_folder), adopted, None

    def _own(self, order: pb.Order) -> Weights | None:
        return self._last.tensors.get("own") if self._last.value and self._last.value.run == order.run else None

    def _learner_for(self, order: pb.Order) -> Disaggregation:
        """A run trains on the readings as they were when it began, or when the agent last started."""
        if self._learner is None or self._learner[0] != order.run:
            self._learner = order.run, Disaggregation(_settings(order), self._history.sub_metered())
        return self._learner[1]


def _settings(order: pb.Order) -> RunSettings:
    try:
        return RunSettings.model_validate_json(order.settings)
    except ValidationError as error:
        raise SettingsError(
            f"This agent does not know run {order.run}'s settings ({explain(error)}). Upgrade it."
        ) from error
