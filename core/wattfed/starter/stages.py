"""This module trains the starter's solar, car and ownership networks, on newly simulated homes in every epoch."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor
from torch.nn import functional

from wattfed.config.sections import TrainingSettings
from wattfed.disaggregation.cars import CarNetwork
from wattfed.disaggregation.days import Grid
from wattfed.disaggregation.features import Features
from wattfed.disaggregation.ownership import QUESTIONS, OwnershipNetwork
from wattfed.disaggregation.solar import SolarNetwork
from wattfed.disaggregation.solar_features import size_kwh, solar_features
from wattfed.disaggregation.stages import Stage, known_share
from wattfed.disaggregation.training.fitting import jittered
from wattfed.federation.learner import LocalWork, seed_from
from wattfed.learning.loop import fit
from wattfed.learning.weights import build_with_seed
from wattfed.simulation.charging import charging_kwh
from wattfed.simulation.homes import Simulator, as_given
from wattfed.simulation.panels import generation_kwh

EXAMPLES_AN_EPOCH = 512
_SPAN_DAYS, _SPANS_A_HOME = 36, 3
_POOLED_DAYS = 24
Examples = Callable[[Simulator, Generator], Iterator[Sequence[Grid]]]
"""An `Examples` simulates one home, and yields examples from it."""


def _trained[Loaded: Stage](
    kind: type[Loaded],
    examples: Examples,
    loss: Callable[..., Tensor],
    simulator: Simulator,
    settings: TrainingSettings,
    work: LocalWork,
) -> Loaded:
    def epoch(rng: Generator) -> list[Tensor]:
        made: list[Sequence[Grid]] = []
        while len(made) < EXAMPLES_AN_EPOCH:
            made += examples(simulator, rng)
        return [torch.from_numpy(np.stack(each, dtype=np.float32)) for each in zip(*made, strict=True)]

    work = replace(work, seed=seed_from(work.seed, kind.name))
    network = build_with_seed(kind, work.seed)
    fit(network, epoch, lambda *batch: loss(network, *batch), settings, work, len(work.epochs))
    return network.eval()


def _spans(rng: Generator, *grids: Grid) -> Iterator[Sequence[Grid]]:
    """Yields the same few weeks of each grid, several times. A shorter history is padded with zeros."""
    for first in rng.integers(max(len(grids[0]) - _SPAN_DAYS, 0) + 1, size=_SPANS_A_HOME):
        spans = [np.zeros((_SPAN_DAYS, *grid.shape[1:]), np.float32) for grid in grids]
        for span, grid in zip(spans, grids, strict=True):
            span[: len(grid)] = grid[first : first + _SPAN_DAYS]
        yield spans


def _from_a_day(rng: Generator, days: int, chance: float) -> Grid:
    """Returns (days, 1) ones, or with this chance, zeros until a random day."""
    return (np.arange(days)[:, None] >= rng.integers(days) * (rng.random() < chance)).astype(np.float32)


def _solar_examples(simulator: Simulator, rng: Generator) -> Iterator[Sequence[Grid]]:
    home = simulator.any_home(rng)
    days, dates = home.days, home.days.dates
    if rng.random() < 0.15:
        days = replace(days, load_kwh=days.load_kwh + charging_kwh(rng, simulator.parts.drivers, dates))
    made = generation_kwh(rng, home.climate, dates, size_kwh(days.load_kwh)) * _from_a_day(rng, len(dates), 0.08)
    days, rows = as_given(rng, days)
    net, own_use = days.load_kwh - made[rows], np.minimum(made[rows], days.load_kwh)
    if (net < 0).any():
        known = np.isfinite(net).astype(np.float32)
        yield from _spans(rng, solar_features(days, net), known, np.nan_to_num(own_use) / size_kwh(net))


def _solar_loss(network: SolarNetwork, features: Tensor, known: Tensor, own_use: Tensor) -> Tensor:
    error: Tensor = (network(features, known.mean(2)) - own_use) * known
    return 0.5 * error.abs().mean() + 0.5 * error.mean(2).abs().mean() + error.mean((1, 2)).abs().mean()


def train_solar(simulator: Simulator, work: LocalWork) -> SolarNetwork:
    settings = TrainingSettings(learning_rate=0.003, batch_size=6)
    return _trained(SolarNetwork, _solar_examples, _solar_loss, simulator, settings, work)


def _car_examples(simulator: Simulator, rng: Generator) -> Iterator[Sequence[Grid]]:
    days = simulator.any_home(rng).days
    owned = _from_a_day(rng, len(days.dates), 0.15) * (has_car := rng.random() < 0.55)
    car = charging_kwh(rng, simulator.parts.drivers, days.dates) * owned
    if rng.random() < 0.05:
        car += charging_kwh(rng, simulator.parts.drivers, days.dates) * owned
    days, rows = as_given(rng, replace(days, load_kwh=days.load_kwh + car))
    load, inputs = np.nan_to_num(days.load_kwh), Features(days).select(CarNetwork.features)
    per_day = known_share(days.load_kwh), owned[rows, 0], np.full(len(load), has_car, np.float32)
    yield from _spans(rng, inputs, load, np.minimum(car[rows], load), *per_day)


def _car_loss(
    network: CarNetwork, features: Tensor, load: Tensor, car: Tensor, known: Tensor, owned: Tensor, has_car: Tensor
) -> Tensor:
    shares, log_odds = network(features, known)
    # The hours are learned mostly from homes that have a car, since they are used only where one is found.
    weight = (0.1 + has_car)[..., None]
    of_shares = functional.binary_cross_entropy(shares, (car / load.clamp(min=1e-3)).clamp(max=1), reduction="none")
    error = (shares * load - car) * weight
    of_hours: Tensor = 0.5 * (of_shares * load * weight).mean() + error.abs().mean() + error.mean((1, 2)).abs().mean()
    return of_hours + 0.3 * functional.binary_cross_entropy_with_logits(log_odds, owned, known)


def train_car(simulator: Simulator, work: LocalWork) -> CarNetwork:
    settings = TrainingSettings(learning_rate=0.004, batch_size=8)
    return _trained(CarNetwork, _car_examples, _car_loss, simulator, settings, work)


def _ownership_examples(simulator: Simulator, rng: Generator) -> Iterator[Sequence[Grid]]:
    days, _ = as_given(rng, simulator.home(rng, elsewhere=rng.random() < 0.5).days)
    if len(known := np.flatnonzero(known_share(days.load_kwh) >= 0.5)):
        inputs = Features(days).select(OwnershipNetwork.features)
        answers = days.owns[[simulator.parts.appliances.index(name) for name in QUESTIONS]]
        for _ in range(2):
            rows = known[((np.arange(_POOLED_DAYS) + rng.random(_POOLED_DAYS)) / _POOLED_DAYS * len(known)).astype(int)]
            # One offset for all the days blurs the statistics of the whole year, which would identify the home.
            offset = jittered(0 * inputs[:1, :1], OwnershipNetwork.features, rng, 0.15)
            yield inputs[rows] + offset, answers


def _ownership_loss(network: OwnershipNetwork, features: Tensor, answers: Tensor) -> Tensor:
    return functional.binary_cross_entropy_with_logits(network(features), answers.nan_to_num(), answers.isfinite())


def train_ownership(simulator: Simulator, work: LocalWork) -> OwnershipNetwork:
    settings = TrainingSettings(learning_rate=0.004, batch_size=16, dropout=0.1)
    return _trained(OwnershipNetwork, _ownership_examples, _ownership_loss, simulator, settings, work)
