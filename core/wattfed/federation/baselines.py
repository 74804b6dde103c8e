"""The two ends that federation lies between."""

from typing import Literal

from wattfed.federation.algorithm import Algorithm, Plan, Situation


class _Alone(Algorithm, frozen=True):
    def plan(self, situation: Situation) -> Plan:
        return Plan(situation.agents, min(self.local_epochs, situation.epochs_left), pull=0)


class LocalOnly(_Alone, frozen=True):
    """Each agent trains alone. The shared model, all that a meter-only home gets, is the mean of theirs."""

    name: Literal["local"] = "local"


class Centralized(_Alone, frozen=True):
    """One agent holds every home. That needs the readings in one place, so only `train` runs it."""

    name: Literal["centralized"] = "centralized"
