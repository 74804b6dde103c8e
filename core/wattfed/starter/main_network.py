"""This module trains the starter's main network, on real homes and on simulated homes of other climates and sizes."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
from numpy.random import Generator

from wattfed.config.spec import TrainingSpec
from wattfed.disaggregation.days import Days, Grid
from wattfed.disaggregation.features import Features
from wattfed.disaggregation.networks import WithRanges
from wattfed.disaggregation.training.fitting import fit_days
from wattfed.federation.learner import LocalWork
from wattfed.learning.weights import build_with_weights, fresh_model, weights_of
from wattfed.models.model import Model
from wattfed.simulation.homes import Simulator, as_given
from wattfed.simulation.patterns import logistic

HOMES_AN_EPOCH, _DAYS_A_HOME = 128, 64
_ELSEWHERE = 0.4
_DETECTED = 0.55


def _as_answered(rng: Generator, owns: Grid) -> Grid:
    """Returns the answers, with some or all replaced by probabilities that are as often wrong as they claim to be."""
    if rng.random() >= _DETECTED:
        return owns
    # Log odds that are normal, with a variance of twice their mean, are calibrated.
    sureness = rng.uniform(0, 4, len(owns))
    detected = logistic(rng.normal(sureness * (2 * owns - 1), np.sqrt(2 * sureness))).clip(0.001, 0.999)
    return np.where(rng.random(len(owns)) < 0.85, detected, owns).astype(np.float32)


def train_main_network(simulator: Simulator, spec: TrainingSpec) -> Model:
    def epoch(rng: Generator) -> Iterator[tuple[Days, Grid]]:
        for _ in range(HOMES_AN_EPOCH):
            days, _ = as_given(rng, simulator.home(rng, elsewhere=rng.random() < _ELSEWHERE).days)
            if len(rows := np.sort(rng.permutation(np.flatnonzero(days.metered))[:_DAYS_A_HOME])):
                inputs = Features(days).for_model(spec)[rows]
                yield replace(days[rows], owns=_as_answered(rng, days.owns)), inputs

    model = fresh_model(WithRanges, spec)
    network = build_with_weights(WithRanges, spec, model.weights)
    fit_days(network, epoch, spec.training, LocalWork(range(spec.epochs), spec.seed), spec.epochs)
    return replace(model, weights=weights_of(network))
