"""This module has the base class of both tasks' learners, which sets the order of training, fine-tuning and scoring."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping

from wattfed.config.sections import TrainingSettings
from wattfed.config.spec import TrainingSpec
from wattfed.federation.learner import Comparison, LocalWork, Scores, Weights, seed_from
from wattfed.models.model import HouseholdModel, Model

# This counts the weights, their gradients, Adam's two moments and the copies that a round makes, all in float32.
_BYTES_A_WEIGHT = 48


class HomesLearner[Errors](ABC):
    """This is a `Learner` over one agent's homes, which can also fine-tune and score each of them.

    `Errors` holds a task's errors, in kWh, for one model on one home's held-out data.
    """

    spec: TrainingSpec
    samples: int

    @property
    @abstractmethod
    def households(self) -> list[str]:
        """Returns the households that get a model of their own."""

    def train(self, weights: Weights, work: LocalWork) -> Weights:
        return self._fit(weights, work, self.spec.training, None)

    def score(self, weights: Weights) -> Scores:
        return self._unit_free(self._errors({"household": weights}, None), "household")

    def personalize(self, household: str, shared: Weights, own: Weights) -> tuple[HouseholdModel, dict[str, Errors]]:
        """Fine-tunes `own` on one home, scores it and `shared`, then fine-tunes it again with the held-out data too."""

        def tuned(weights: Weights, *, last: bool) -> Weights:
            training = self.spec.training
            epochs = training.household_epochs // 3 if last else training.household_epochs
            work = LocalWork(range(epochs), seed_from(self.spec.seed, "household", household, last))
            changes = {"learning_rate": training.household_learning_rate / (2 if last else 1), "dropout": 0}
            return self._fit(weights, work, training.model_copy(update=changes), household, whole=last)

        own = tuned(own, last=False)
        (errors,) = self._errors({"shared": shared, "household": own}, household)
        return HouseholdModel(tuned(own, last=True), self._metered(household)), errors

    def final_scores(self, errors: list[dict[str, Errors]]) -> Scores:
        """Returns unit-free scores from the errors that `personalize` gave. These may be sent to the coordinator."""
        of_shared = {f"shared_{name}": score for name, score in self._unit_free(errors, "shared").items()}
        return self._unit_free(errors, "household") | of_shared

    def training_bytes(self, weights: int) -> int:
        """Estimate the memory that training takes, beyond that of the readings."""
        examples, numbers_each = self._epoch_size()
        batch = min(self.spec.training.batch_size, -(-examples // self.spec.training.min_batches))
        return weights * _BYTES_A_WEIGHT + 4 * batch * numbers_each * self.spec.model.units * self.spec.model.layers

    @abstractmethod
    def local_loss(self, weights: Weights) -> float: ...

    @abstractmethod
    def compare(
        self, shared: Weights, households: Mapping[str, HouseholdModel], active: Model | None
    ) -> Comparison | None:
        """Scores a finished run's models against the active model, on held-out data or, if none, on training data."""

    @abstractmethod
    def _fit(
        self,
        weights: Weights,
        work: LocalWork,
        training: TrainingSettings,
        household: str | None,
        *,
        whole: bool = False,
    ) -> Weights:
        """Trains on one household, or on all if `household` is None. With `whole`, held-out data is included."""

    @abstractmethod
    def _errors(self, models: Mapping[str, Weights], household: str | None) -> Iterable[dict[str, Errors]]:
        """Yields each model's errors on one household's held-out data, or on each one's if `household` is None."""

    @abstractmethod
    def _unit_free(self, errors: Iterable[dict[str, Errors]], model: str) -> Scores: ...

    @abstractmethod
    def _epoch_size(self) -> tuple[int, int]:
        """Returns the number of examples in an epoch, and one example's number of activations per unit and layer."""

    def _metered(self, household: str) -> tuple[str, ...]:
        return ()
