"""This module estimates each appliance's share of the load in one window of a home's days.

It works in stages. The starter's networks take out a car's charging and answer the open ownership questions. The shared
model divides the rest. Last, a household's own model replaces the estimates of the appliances that it meters.
"""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cache, cached_property

import numpy as np

from wattfed.disaggregation.cars import CarNetwork, find_car
from wattfed.disaggregation.days import Days, Grid, Mask, answers_of
from wattfed.disaggregation.features import Features
from wattfed.disaggregation.inference import Estimate, estimate
from wattfed.disaggregation.networks import WithRanges
from wattfed.disaggregation.ownership import QUESTIONS, OwnershipNetwork, ownership
from wattfed.disaggregation.rolling import share_of_day
from wattfed.disaggregation.stages import load_stage
from wattfed.learning.weights import build_with_weights, load_weights
from wattfed.models.appliances import CAR, COOLING, from_starter, includes, possible_appliances, reported
from wattfed.models.model import STARTER, HouseholdModel, Models

# A network learns its spread on the homes that it trains on, where it errs less than elsewhere. These factors
# for (bias, noise) bring the ranges to 80% coverage on held-out homes and weeks: see docs/accuracy.md.
_HOUSEHOLD_WIDENING = (1.5, 1.3)
_SHARED_WIDENING = (1.05, 1.3)
_CALIBRATED_HOMES = 44
_REMIXING_HOMES = 8
_TAKEN_AS_NO, _FAIRLY_SURE = 0.1, 0.75


@dataclass(frozen=True)
class WindowEstimate(Estimate):
    """This is an `Estimate` of a model's `possible_appliances`, with what was found out about the home on the way."""

    probabilities: Mapping[str, float]
    has_car: Mask | None
    """This marks the days with a car. It is None if no car was looked for."""


class Estimator:
    def __init__(self, models: Models) -> None:
        self._shared, self._spec = models.shared, models.shared.spec
        spec = self._spec
        self._network = build_with_weights(WithRanges, spec, self._shared.weights)
        self.appliances, self._borrowed = possible_appliances(spec), from_starter(spec)
        self._shared_appliances = reported(spec.appliances, spec.metered_homes)
        self._reported = np.isin(spec.appliances, self._shared_appliances)
        homes = max(spec.metered_homes.values(), default=_CALIBRATED_HOMES)
        bias, noise = _SHARED_WIDENING
        # An agent with one home has none to remix with, and underrates how homes differ by half.
        bias *= 1 + max((_REMIXING_HOMES / spec.homes_per_agent - 1) / (_REMIXING_HOMES - 1), 0)
        self._widening = np.array([[bias * max(_CALIBRATED_HOMES / homes, 1) ** 0.4], [noise]], np.float32)

    def reported(self, own: HouseholdModel | None) -> list[str]:
        """Returns the appliances in the breakdown of a household with this model of its own, or with none."""
        names = {*self._shared_appliances, *(own.appliances if own else ()), *self._borrowed_for(own)}
        return [name for name in self.appliances if name in names]

    def _borrowed_for(self, own: HouseholdModel | None) -> list[str]:
        """Returns the appliances that the starter finds in a home, which leaves out those that the home meters."""
        return [kind for kind in self._borrowed if not (own and includes(own.appliances, kind))]

    def estimate(
        self, days: Days, owns: Mapping[str, bool], own: HouseholdModel | None, first_day: int
    ) -> WindowEstimate:
        """Estimates the days from row `first_day` on. The earlier days are context, and may be left at zero."""
        borrowed = self._borrowed_for(own)
        shares = np.zeros((len(days.dates), 24, len(self.appliances)), np.float32)
        spread = np.zeros((len(days.dates), 2, len(self.appliances)), np.float32)
        rest = whole = Features(days)
        left = np.ones_like(days.load_kwh)

        def take_out(name: str, its_shares: Grid, its_spread: Grid) -> None:
            nonlocal rest, left
            place = self.appliances.index(name)
            shares[..., place], spread[..., place], left = its_shares * left, its_spread, left * (1 - its_shares)
            if its_shares.any():
                rest = Features(replace(days, load_kwh=days.load_kwh * left))

        probabilities: dict[str, float] = dict(owns)
        has_car = None
        if CAR in borrowed:
            car = find_car(load_stage(CarNetwork), whole, owns.get(CAR))
            take_out(CAR, car.shares, car.spread)
            probabilities[CAR], has_car = car.probability, car.owned
        if self._spec.use_starter and not owns.keys() >= set(QUESTIONS):
            probabilities = ownership(load_stage(OwnershipNetwork), rest) | probabilities
        filled = {name: chance for name, chance in probabilities.items() if name in QUESTIONS or name in owns}
        if COOLING in borrowed and filled.get(COOLING, 0) >= 0.5:
            cooling, place = _starter().of_shared(rest, filled, 0), _starter().appliances.index(COOLING)
            take_out(COOLING, cooling.shares[..., place], cooling.spread[..., place])
        shared, count = self.of_shared(rest, filled, first_day), len(self._spec.appliances)
        shares[..., :count] += shared.shares * left[..., None]
        spread[..., :count] += shared.spread * share_of_day(left, days.load_kwh)[..., None]
        if own:
            self._replace_metered(Estimate(shares, spread), self._of_household(own, whole, owns, first_day), own)
        return WindowEstimate(shares, spread, probabilities, has_car)

    def of_shared(self, features: Features, owns: Mapping[str, float], first_day: int) -> Estimate:
        """Runs the shared network alone. `owns` holds the answers as 1 or 0, and probabilities for the rest."""
        chances = answers_of(owns, self._spec.appliances)
        if self._shared.run == STARTER:
            chances[chances < _TAKEN_AS_NO] = 0
        else:  # Only the starter was trained on probabilities. Another model gets the answers that are fairly sure.
            chances = np.where(np.abs(chances - 0.5) >= _FAIRLY_SURE - 0.5, chances.round(), np.nan)
        days = replace(features.days, owns=chances)
        found = estimate(self._network, days, features.for_model(self._spec), first_day)
        return Estimate(found.shares * self._reported, found.spread * self._widening * self._reported)

    @cached_property
    def _household_network(self) -> WithRanges:
        return build_with_weights(WithRanges, self._spec, self._shared.weights)

    def _of_household(
        self, own: HouseholdModel, features: Features, owns: Mapping[str, bool], first_day: int
    ) -> Estimate:
        load_weights(self._household_network, own.weights)
        days = replace(features.days, owns=answers_of(owns, self._spec.appliances))
        return estimate(self._household_network, days, features.for_model(self._spec), first_day)

    def _replace_metered(self, result: Estimate, better: Estimate, own: HouseholdModel) -> None:
        """Puts the metered appliances' estimates into `result`, and shrinks the others where they no longer fit."""
        places = [self.appliances.index(name) for name in own.appliances]
        result.shares[..., places] = 0
        remaining = (1 - better.shares[..., places].sum(axis=-1, keepdims=True)).clip(min=0)
        result.shares[:] *= np.minimum(remaining / result.shares.sum(axis=-1, keepdims=True).clip(min=1e-9), 1)
        result.shares[..., places] = better.shares[..., places]
        result.spread[..., places] = better.spread[..., places] * np.array(_HOUSEHOLD_WIDENING)[:, None]


@cache
def _starter() -> Estimator:
    return Estimator(Models.load(STARTER))
