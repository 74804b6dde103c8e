"""This module batches sub-metered days, and fits a disaggregation network to them."""

from collections.abc import Callable, Iterable, Sequence

import numpy as np
import torch
from torch import Tensor

from wattfed.config.sections import TrainingSettings
from wattfed.disaggregation.days import Days, Grid
from wattfed.disaggregation.inference import inputs
from wattfed.disaggregation.networks import WithRanges
from wattfed.disaggregation.training.loss import estimate_loss, poisson_weights, spread_loss
from wattfed.federation.learner import LocalWork
from wattfed.learning.loop import fit

_GROUP_DAYS = 4
_SEASON_DAYS = 30
Epoch = Callable[[np.random.Generator], Iterable[tuple[Days, Grid]]]
"""An `Epoch` yields the days to train on in one epoch, with their features."""


def jittered(its_features: Grid, names: Sequence[str], rng: np.random.Generator, sigma: float) -> Grid:
    """Adds a random offset for each day and feature, except the load, so that one home's days are not memorized."""
    offsets = sigma * rng.standard_normal((len(its_features), 1, its_features.shape[-1]), np.float32)
    offsets[..., np.isin(names, ["load", "log_load"])] = 0
    return its_features + offsets


def fit_days(network: WithRanges, epoch: Epoch, training: TrainingSettings, work: LocalWork, of_epochs: int) -> None:
    """Trains the network in place, on groups of days that come from one home and one season."""
    group = min(_GROUP_DAYS, training.batch_size) if training.bill_weight else 1

    def examples(rng: np.random.Generator) -> list[Tensor]:
        homes = []
        for days, its_features in epoch(rng):
            rows = np.flatnonzero(days.metered)
            rows = rows[np.argsort(days.dates[rows] - days.dates[0] + rng.uniform(0, _SEASON_DAYS, len(rows)))]
            rows = np.resize(rows, (-(-len(rows) // group), group))
            homes.append([each[rows] for each in (*inputs(days, its_features), days.appliances_kwh)])
        tensors = [torch.from_numpy(np.concatenate(each, dtype=np.float32)) for each in zip(*homes, strict=True)]
        poisson = training.poisson_weight * poisson_weights(tensors[3], tensors[1])
        return [*tensors, poisson.expand(len(tensors[0]), -1)]

    def loss(features: Tensor, load_kwh: Tensor, answers: Tensor, true_kwh: Tensor, poisson: Tensor) -> Tensor:
        outputs = network(features.flatten(0, 1), load_kwh.flatten(0, 1), answers.flatten(0, 1))
        kwh, spread = (output.unflatten(0, (-1, group)) for output in outputs)
        of_estimates = estimate_loss(kwh, true_kwh, training.bill_weight, poisson[0])
        return of_estimates + spread_loss(spread, kwh, true_kwh, load_kwh)

    in_groups = training.model_copy(update={"batch_size": training.batch_size // group})
    fit(network, examples, loss, in_groups, work, of_epochs)
