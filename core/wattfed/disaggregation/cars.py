"""This module finds an electric car's charging in a home's load.

A network gives each day's evidence that the home has a car, and each hour's charging if it has one. A two-state hidden
Markov model then decides from the evidence of many days, so that one odd week neither adds a car nor removes one.
"""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from wattfed.disaggregation.days import Grid, Mask
from wattfed.disaggregation.features import DEFAULT_FEATURES, POWER_FEATURES, SEASON_FEATURES, Features
from wattfed.disaggregation.networks._sequence import SequenceNetwork
from wattfed.disaggregation.rolling import share_of_day
from wattfed.disaggregation.stages import Stage, as_batch, known_share
from wattfed.models.appliances import CAR

# The threshold was set on real homes that a trial network had not seen. The costs are in log odds.
_THRESHOLD = 1.0
_MAX_EVIDENCE = 4.0
BUYING_COST, SELLING_COST = 60.0, 120.0
PRIOR_COST, _PRIOR_DAYS = 8.0, 4
_REAL_CHARGE_KWH = 2.0
_SPREAD = np.array([[0.05, 0.1], [0.5, 1.5]], np.float32)
"""This matrix turns a day's charging and its doubtful charging into the (bias, noise) of an 80% range."""


class CarNetwork(Stage):
    name = CAR
    features = (*DEFAULT_FEATURES, *SEASON_FEATURES[:2], *POWER_FEATURES)

    def __init__(self) -> None:
        super().__init__()
        self.layers = SequenceNetwork(len(self.features), 32, early=(1, 2, 4), late=(1, 4, 1), daily=1)

    def forward(self, features: Tensor, known: Tensor) -> tuple[Tensor, Tensor]:
        """Returns the car's share of each hour's load if there is a car, and each day's log odds that there is one."""
        hourly, daily = self.layers(features, known)
        return (hourly - 3).sigmoid(), daily[..., 0]


@dataclass(frozen=True)
class Car:
    shares: Grid
    """This is the car's share of the load as (days, 24). It is zero on the days on which the home has no car."""
    spread: Grid
    """These are the half-widths of its ranges as (days, 2), like one appliance's in `Estimate.spread`."""
    owned: Mask
    """This marks the days on which the home has a car."""
    probability: float
    """This is the probability that the home has a car on the last day."""


@torch.inference_mode()
def find_car(network: CarNetwork, features: Features, answer: bool | None) -> Car:
    """Returns the home's car. If the household says that it has one, only the day on which it came is inferred."""
    load, known = features.days.load_kwh, known_share(features.days.load_kwh)
    if answer is False:
        return Car(np.zeros_like(load), np.zeros((len(load), 2), np.float32), np.zeros(len(load), bool), 0.0)
    shares, log_odds = (
        each[0].numpy() for each in network(as_batch(features.select(network.features)), as_batch(known))
    )
    evidence = (log_odds - _THRESHOLD).clip(-_MAX_EVIDENCE, _MAX_EVIDENCE) * known
    owned = likeliest_days(evidence)
    if answer:
        owned = np.maximum.accumulate(owned) if owned.any() else ~owned
    latest = slice(np.flatnonzero(np.diff(owned, prepend=~owned[0]))[-1], None)
    mean_log_odds = (((log_odds - _THRESHOLD) * known)[latest].sum() - PRIOR_COST) / (known[latest].sum() + _PRIOR_DAYS)
    # The evidence is spread over weeks, so the first real charge tells better when the car came.
    charged = np.nansum(shares * load, axis=1) > _REAL_CHARGE_KWH
    owned &= np.maximum.accumulate(owned & charged)
    shares = shares * owned[:, None]
    # The network is least sure of the hours that it gives about half to the car.
    spread = np.hstack([share_of_day(shares, load), share_of_day(shares * (1 - shares), load)]) @ _SPREAD
    return Car(shares, spread, owned, 1.0 if answer else float(1 / (1 + np.exp(-mean_log_odds))))


def likeliest_days(evidence: Grid) -> Mask:
    """Returns the days with a car that have the most evidence, less a cost for each change (the Viterbi algorithm)."""
    # `lead` is how far the best path that ends with a car is ahead of the best one without.
    lead, leads = -PRIOR_COST, []
    for of_day in evidence.tolist():
        lead = min(max(lead, -BUYING_COST), SELLING_COST) + of_day
        leads.append(lead)
    owned = [lead > 0]
    for lead in reversed(leads[:-1]):
        owned.append(lead > (-BUYING_COST if owned[-1] else SELLING_COST))
    return np.array(owned[::-1])
