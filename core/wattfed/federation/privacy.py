"""This module has the settings of differential privacy, and the Gaussian noise that each agent adds to its payload."""

import math
import secrets

import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from wattfed.errors import SettingsError
from wattfed.federation.cohorts import MIN_COHORT
from wattfed.names.validation import StrictModel

MAX_NOISE_MULTIPLIER = 500


class Privacy(StrictModel, frozen=True):
    """These settings turn on differential privacy at the level of an agent (McMahan et al. 2018)."""

    epsilon: float = Field(ge=0.1, le=1000, description="The run's budget ε. Training stops when it is spent.")
    delta: float = Field(1e-5, ge=1e-12, le=0.01, description="δ, which should be well below one over the agents.")
    max_norm: float = Field(0.03, ge=1e-6, le=1000, description="Every update is clipped to this norm.")
    min_group: int = Field(
        MIN_COHORT, ge=MIN_COHORT, le=256, description="Above 3, this many agents share the noise of each sum."
    )
    noise_multiplier: float | None = Field(
        None,
        ge=0.01,
        le=MAX_NOISE_MULTIPLIER,
        description="The noise of a sum over `max_norm`. If not given, the budget lasts for all the epochs.",
    )

    @property
    def least_group(self) -> int:
        """Returns the size below which an agent refuses a group, whatever its cohort."""
        return self.min_group if self.min_group > MIN_COHORT else 1

    @property
    def may_regroup(self) -> bool:
        """Returns False if cohorts share the noise, since two groups could then differ by a cohort with too little."""
        return self.least_group == 1

    @property
    def multiplier(self) -> float:
        if self.noise_multiplier is None:
            raise SettingsError("The run has differential privacy, but its noise multiplier was never set.")
        return self.noise_multiplier

    def share_of_noise(self, cohort_size: int) -> float:
        """Returns the share of the required variance that one agent adds."""
        return 1 / (cohort_size if self.may_regroup else self.min_group)

    def noise(self, count: int, multiplier: float, cohort_size: int) -> NDArray[np.float64]:
        """Returns an agent's noise for a sensitivity of 1. The smallest sum that it can be in has all of `multiplier`.

        It comes from the operating system and never from a seed, by the Box-Muller transform.
        """
        radius, angle = (np.frombuffer(secrets.token_bytes(16 * count), np.uint64).reshape(2, -1) >> 11) / 2.0**53
        return np.asarray(
            multiplier
            * math.sqrt(self.share_of_noise(cohort_size))
            * np.sqrt(-2 * np.log1p(-radius))
            * np.cos(2 * np.pi * angle)
        )
