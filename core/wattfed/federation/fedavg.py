"""This module implements federated averaging (McMahan et al. 2017)."""

from itertools import chain
from random import Random
from typing import Literal

from pydantic import Field

from wattfed.federation.algorithm import Algorithm, Plan, Situation
from wattfed.federation.learner import seed_from


class Averaging(Algorithm, frozen=True):
    """A random subset of the cohorts trains the shared model, and each update is weighted by its sample count."""

    has_agent_models = False

    fraction: float = Field(1.0, gt=0, le=1, description="The share of cohorts that train in a round.")

    def plan(self, situation: Situation) -> Plan:
        cohorts = situation.cohorts or [(agent,) for agent in situation.agents]
        wanted = max(1, round(self.fraction * len(cohorts)))
        sample = Random(seed_from(situation.seed, "sample", situation.round)).sample(cohorts, wanted)
        return Plan(tuple(sorted(chain(*sample))), min(self.local_epochs, situation.epochs_left), pull=1)

    def weight(self, samples: int) -> float:
        return samples


class FedAvg(Averaging, frozen=True):
    name: Literal["fedavg"] = "fedavg"
