"""This module has the robust rules, which combine updates weight by weight (Yin et al. 2018)."""

import math
from collections.abc import Sequence

import numpy as np

from wattfed.federation.guards import Guards
from wattfed.federation.learner import Weights


def robust_mean(updates: Sequence[Weights], guards: Guards) -> Weights:
    """Returns each weight's median or trimmed mean over the updates, which all count the same."""
    most = (len(updates) - 1) // 2
    trimmed = most if guards.aggregator == "median" else min(math.ceil(guards.trim * len(updates)), most)
    ordered = np.stack(updates)
    ordered.sort(axis=0)
    return np.asarray(ordered[trimmed : len(updates) - trimmed].mean(axis=0))
