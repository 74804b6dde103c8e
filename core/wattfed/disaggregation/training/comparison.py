"""This module scores a finished run's models against the active model, or else against fixed shares of the load."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from wattfed.config.spec import TrainingSpec
from wattfed.disaggregation.days import Days, Grid, Mask, answers_of
from wattfed.disaggregation.features import features
from wattfed.disaggregation.inference import estimate
from wattfed.disaggregation.networks import WithRanges
from wattfed.federation.learner import Comparison, Weights
from wattfed.learning.weights import build_with_weights
from wattfed.models.model import Model


@dataclass(frozen=True)
class ScoredHome:
    days: Days
    tested: Mask
    """This marks the days that are scored."""
    owns: Mapping[str, bool]
    own_weights: Weights


def compare(
    spec: TrainingSpec, homes: Sequence[ScoredHome], shared: Weights, active: Model | None
) -> Comparison | None:
    """Return each model's pooled Eacc over the appliances that both runs have, or None if those used no energy."""
    truth = np.concatenate([home.days.appliances_kwh[home.tested] for home in homes])
    used = [name for name, kwh in zip(spec.appliances, np.nansum(truth, axis=(0, 1)), strict=True) if kwh > 0]
    if not used:
        return None
    common = [name for name in used if active and name in active.spec.appliances]
    names = common or used
    truth = truth[..., [spec.appliances.index(name) for name in names]]
    metered = np.isfinite(truth)

    def eacc(estimated_kwh: Grid) -> float:
        return float(1 - np.abs(estimated_kwh - truth)[metered].sum() / (2 * truth[metered].sum()))

    def eacc_of(its_spec: TrainingSpec, weights: Sequence[Weights]) -> float:
        each = (_estimated_kwh(its_spec, own, home) for own, home in zip(weights, homes, strict=True))
        return eacc(np.concatenate(list(each))[..., [its_spec.appliances.index(name) for name in names]])

    if active and common:
        baseline = max(eacc_of(active.spec, [weights] * len(homes)) for weights in active.rows)
    else:
        load = np.concatenate([home.days.load_kwh[home.tested] for home in homes])[..., None]
        baseline = eacc(load * _mean_shares(homes)[[spec.appliances.index(name) for name in names]])
    return Comparison(
        shared=eacc_of(spec, [shared] * len(homes)),
        household=eacc_of(spec, [home.own_weights for home in homes]),
        baseline=baseline,
        against_active=bool(common),
    )


def _estimated_kwh(spec: TrainingSpec, weights: Weights, home: ScoredHome) -> Grid:
    days = replace(home.days, owns=answers_of(home.owns, spec.appliances))
    network, tested = build_with_weights(WithRanges, spec, weights), days[home.tested]
    return estimate(network, tested, features(days, spec)[home.tested]).shares * tested.load_kwh[..., None]


def _mean_shares(homes: Sequence[ScoredHome]) -> Grid:
    """Return each appliance's share of the load in the hours in which it was metered."""
    used = sum(np.nansum(home.days.appliances_kwh, axis=(0, 1)) for home in homes)
    loads = sum(np.tensordot(np.nan_to_num(h.days.load_kwh), np.isfinite(h.days.appliances_kwh), 2) for h in homes)
    return np.asarray(used / np.clip(loads, 1e-9, None), np.float32)
