"""Disaggregation as the federation sees it: an agent's sub-metered days, and a network to fit to them."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from wattfed import fitting
from wattfed.disaggregation.days import Days, Mask, days_of, held_out
from wattfed.disaggregation.features import features
from wattfed.disaggregation.inference import shares
from wattfed.disaggregation.loss import masked_mae
from wattfed.disaggregation.metrics import Tally, pooled, tally, unit_free
from wattfed.disaggregation.networks import build_network
from wattfed.errors import SettingsError
from wattfed.federation.learner import LocalWork, Scores, Weights, seed_from
from wattfed.models import Model
from wattfed.readings.home import Home
from wattfed.readings.intervals import hourly
from wattfed.settings import RunSettings


def initial_model(settings: RunSettings, start: Model | None = None) -> Model:
    network = fitting.seeded(build_network, settings)
    if start:
        if (start.settings.model, start.settings.appliances) != (settings.model, settings.appliances):
            raise SettingsError("The model to start from has another network or other appliances.")
        fitting.load_weights(network, start.weights)
    return Model(settings, fitting.layout_of(network), fitting.weights_of(network))


@dataclass(frozen=True)
class _Split:
    days: Days
    training: Mask
    held_out: Mask


class Disaggregation:
    """A `Learner` over the sub-metered homes among `homes`."""

    def __init__(self, settings: RunSettings, homes: Iterable[Home]) -> None:
        self._settings = settings
        self._homes: dict[str, _Split] = {}
        for home in homes:
            if set(home.appliances) & set(settings.appliances):
                days = days_of(hourly(home), settings.appliances)
                testing = held_out(days, settings.training.holdout_every_weeks)
                if days.metered.any():
                    self._homes[home.id] = _Split(days, days.metered & ~testing, days.metered & testing)

    @property
    def households(self) -> list[str]:
        return list(self._homes)

    @property
    def samples(self) -> int:
        return sum(int(home.training.sum()) for home in self._homes.values())

    def train(self, weights: Weights, work: LocalWork) -> Weights:
        return self._fit(list(self._homes.values()), weights, work, self._settings.epochs)

    def personalize(self, household: str, weights: Weights) -> Weights:
        """The household's own model: the agent's, fine-tuned on that home alone."""
        epochs = self._settings.training.household_epochs
        work = LocalWork(range(epochs), seed_from(self._settings.seed, "household", household))
        return self._fit([self._homes[household]], weights, work, epochs) if epochs else weights

    def score(self, weights: Weights) -> Scores:
        network = self._network(weights)
        return unit_free(pooled(self._tallies(home, network) for home in self._homes.values()))

    def tallies(self, household: str, weights: Weights) -> dict[str, Tally]:
        """The errors on one home's held-out weeks, by appliance."""
        return self._tallies(self._homes[household], self._network(weights))

    def _network(self, weights: Weights) -> torch.nn.Module:
        network = fitting.seeded(build_network, self._settings).to(fitting.best_device())
        fitting.load_weights(network, weights)
        return network

    def _fit(self, homes: Sequence[_Split], weights: Weights, work: LocalWork, of_epochs: int) -> Weights:
        network = self._network(weights)
        inputs = np.concatenate([features(home.days, self._settings.model)[home.training] for home in homes])
        truth = np.concatenate([home.days.appliances_kwh[home.training] for home in homes])
        examples = [torch.from_numpy(inputs), torch.from_numpy(truth)]

        def loss(inputs: Tensor, true_kwh: Tensor) -> Tensor:
            return masked_mae(network(inputs), true_kwh)

        fitting.fit(network, lambda _: examples, loss, self._settings.training, work, of_epochs)
        return fitting.weights_of(network)

    def _tallies(self, home: _Split, network: torch.nn.Module) -> dict[str, Tally]:
        days, rows = home.days, home.held_out
        if not rows.any():
            return {}
        load = days.load_kwh[rows]
        estimated = shares(network, features(days, self._settings.model)[rows], load, days.owns) * load[..., None]
        return tally(np.nan_to_num(estimated), days.appliances_kwh[rows], self._settings.appliances)
