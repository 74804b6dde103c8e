"""This module has the `Learner` for disaggregation, which fits a network to an agent's sub-metered days."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace

import numpy as np

from wattfed.config.sections import TrainingSettings
from wattfed.config.spec import TrainingSpec
from wattfed.disaggregation.days import Days, Grid, days_of
from wattfed.disaggregation.features import features
from wattfed.disaggregation.inference import estimate
from wattfed.disaggregation.metrics import ErrorSums, error_sums, pooled, shareable_scores
from wattfed.disaggregation.networks import DisaggregationNetwork, WithRanges, appliance_axis, with_checked_features
from wattfed.disaggregation.training.comparison import ScoredHome, compare
from wattfed.disaggregation.training.fitting import Epoch, fit_days, jittered
from wattfed.disaggregation.training.remixing import Remixer
from wattfed.errors import SettingsError
from wattfed.federation.learner import Comparison, LocalWork, Scores, Weights
from wattfed.learning.holdout import held_out_weeks
from wattfed.learning.learner import HomesLearner
from wattfed.learning.network import find_network
from wattfed.learning.weights import build_with_weights, fresh_model, weights_of
from wattfed.models.model import HouseholdModel, Model
from wattfed.readings.home import Home
from wattfed.readings.intervals import hourly


def initial_model(spec: TrainingSpec, start: Model | None = None) -> Model:
    """Returns a model with fresh weights, or those of `start`. Appliances that `start` lacks get fresh weights."""
    if start is None:
        return fresh_model(WithRanges, with_checked_features(spec))
    if start.spec.model != spec.model:
        raise SettingsError(f"The model to start from is another network ({start.spec.model}).")
    known = [name for name in spec.appliances if name in start.spec.appliances]
    if not known:
        raise SettingsError(
            f"The model to start from has none of these appliances. It has {', '.join(start.spec.appliances)}."
        )
    model = fresh_model(WithRanges, spec.model_copy(update={"features": start.spec.features}))
    ours, theirs = ([each.appliances.index(name) for name in known] for each in (spec, start.spec))
    for (name, tensor), given in zip(model.tensors().items(), start.tensors().values(), strict=True):
        if (axis := appliance_axis(name)) is None:
            tensor[...] = given
        else:
            np.moveaxis(tensor, axis, 0)[ours] = np.moveaxis(given, axis, 0)[theirs]
    return model


@dataclass(frozen=True)
class _Split:
    whole: Days
    training: Days
    """These are the same days as `whole`, with the held-out weeks' appliance readings set to NaN."""
    held_out: Days
    held_out_features: Grid
    owns: dict[str, bool]


class DisaggregationLearner(HomesLearner[dict[str, ErrorSums]]):
    """This `Learner` trains on the sub-metered homes among `homes`."""

    def __init__(self, spec: TrainingSpec, homes: Iterable[Home]) -> None:
        self.spec = spec = with_checked_features(spec)
        self._homes: dict[str, _Split] = {}
        for home in homes:
            if set(home.appliances) & set(spec.appliances):
                days = days_of(hourly(home), spec.appliances)
                testing = held_out_weeks(days.dates, days.metered, spec.training.holdout_every_weeks)
                training = replace(days, appliances_kwh=np.where(testing[:, None, None], np.nan, days.appliances_kwh))
                if training.metered.any():
                    self._homes[home.id] = _Split(
                        days, training, days[testing], features(days, spec)[testing], home.household.owns
                    )
        self.samples = sum(int(home.training.metered.sum()) for home in self._homes.values())
        self._remixer = Remixer([home.training for home in self._homes.values()])

    @property
    def households(self) -> list[str]:
        return list(self._homes)

    def local_loss(self, weights: Weights) -> float:
        network, days = self._network(weights), (home.training for home in self._homes.values())
        tallies = pooled(self._error_sums(network, each, features(each, self.spec)) for each in days)
        return sum(sums.error_kwh for sums in tallies.values())

    def compare(
        self, shared: Weights, households: Mapping[str, HouseholdModel], active: Model | None
    ) -> Comparison | None:
        held = {
            id_: np.isin(home.whole.dates, home.held_out.dates) & home.whole.metered
            for id_, home in self._homes.items()
        }
        tested = {id_: days for id_, days in held.items() if days.any()} or {
            id_: home.whole.metered for id_, home in self._homes.items()
        }
        homes = [
            ScoredHome(
                self._homes[id_].whole,
                days,
                self._homes[id_].owns,
                households[id_].weights if id_ in households else shared,
            )
            for id_, days in tested.items()
        ]
        return compare(self.spec, homes, shared, active)

    def _errors(
        self, models: Mapping[str, Weights], household: str | None
    ) -> Iterator[dict[str, dict[str, ErrorSums]]]:
        networks = {name: self._network(weights) for name, weights in models.items()}
        for home in [self._homes[household]] if household else self._homes.values():
            yield {
                name: self._error_sums(each, home.held_out, home.held_out_features) for name, each in networks.items()
            }

    def _unit_free(self, errors: Iterable[dict[str, dict[str, ErrorSums]]], model: str) -> Scores:
        return shareable_scores(pooled(home[model] for home in errors))

    def _epoch_size(self) -> tuple[int, int]:
        return self.samples, 24 * find_network(DisaggregationNetwork, self.spec).activations

    def _metered(self, household: str) -> tuple[str, ...]:
        metered = np.isfinite(self._homes[household].training.appliances_kwh).any(axis=(0, 1))
        return tuple(np.array(self.spec.appliances)[metered].tolist())

    def _network(self, weights: Weights) -> WithRanges:
        return build_with_weights(WithRanges, self.spec, weights)

    def _all_homes(self, rng: np.random.Generator) -> Iterator[tuple[Days, Grid]]:
        for number, home in enumerate(self._homes.values()):
            for days in self._remixer.variants(number, rng) if self.spec.training.remix else [home.training]:
                if days.metered.any():
                    yield days, features(days, self.spec)

    def _one_home(self, household: str, *, whole: bool) -> Epoch:
        home, noise = self._homes[household], self.spec.training.household_noise
        days, its_features = home.whole if whole else home.training, features(home.whole, self.spec)
        return lambda rng: [(days, jittered(its_features, self.spec.features, rng, noise))]

    def _fit(
        self,
        weights: Weights,
        work: LocalWork,
        training: TrainingSettings,
        household: str | None,
        *,
        whole: bool = False,
    ) -> Weights:
        epoch = self._one_home(household, whole=whole) if household else self._all_homes
        network = self._network(weights)
        fit_days(network, epoch, training, work, len(work.epochs) if household else self.spec.epochs)
        return weights_of(network)

    def _error_sums(self, network: WithRanges, days: Days, its_features: Grid) -> dict[str, ErrorSums]:
        if not len(days.dates):
            return {}
        estimated = estimate(network, days, its_features).shares * days.load_kwh[..., None]
        return error_sums(np.nan_to_num(estimated), days.appliances_kwh, self.spec.appliances)
