"""This module accounts for differential privacy with Opacus's Rényi accountant. It takes no credit for sampling."""

import math
import warnings
from collections.abc import Iterable
from dataclasses import replace

from wattfed.config.run import RunSettings
from wattfed.config.spec import TrainingSpec
from wattfed.errors import SettingsError
from wattfed.federation.algorithm import Algorithm, Situation
from wattfed.federation.privacy import MAX_NOISE_MULTIPLIER

_ORDERS = [*(1 + tenths / 10 for tenths in range(1, 100)), *range(11, 64), 80, 96, 128, 192, 256, 512]
_EPOCHS_FOR_THE_GATE = 10


def epsilon(releases: Iterable[tuple[float, int]], delta: float) -> float:
    """Returns the ε of Gaussian releases, which are given as pairs of a noise multiplier and a count."""
    from opacus.accountants import RDPAccountant  # This is slow to import, and most runs do not need it.

    accountant = RDPAccountant()
    accountant.history = [(multiplier, 1, count) for multiplier, count in releases if count]
    with warnings.catch_warnings(action="ignore"):  # It warns if the bound could be tighter, which is still a bound.
        return float(accountant.get_epsilon(delta, _ORDERS))


def gate_cost(spec: TrainingSpec) -> int:
    """Returns the cost of the quality gate in rounds. Its noise is smaller than a round's by the root of this."""
    return math.ceil(spec.epochs / _EPOCHS_FOR_THE_GATE / float(str(spec.algorithm.get("local_epochs", 1))))


def gate_multiplier(spec: TrainingSpec) -> float:
    assert spec.privacy is not None
    return spec.privacy.multiplier / math.sqrt(gate_cost(spec))


def spent(spec: TrainingSpec, rounds: int, *, with_gate: bool = False) -> float | None:
    """Returns the ε of this many rounds, or None if the run has no differential privacy."""
    if spec.privacy is None:
        return None
    return epsilon([(spec.privacy.multiplier, rounds + with_gate * gate_cost(spec))], spec.privacy.delta)


def can_afford(spec: TrainingSpec, rounds: int) -> bool:
    """Returns whether the run's budget covers this many rounds and the quality gate."""
    return spec.privacy is None or (spent(spec, rounds, with_gate=True) or 0) <= spec.privacy.epsilon


def with_noise_multiplier(settings: RunSettings, algorithm: Algorithm | None = None) -> RunSettings:
    """Returns the settings with the least noise that lets the budget last for all the epochs, unless they give one."""
    if (privacy := settings.privacy) is None:
        return settings
    if privacy.noise_multiplier is None:
        from opacus.accountants.utils import get_noise_multiplier

        releases = _planned_rounds(settings, algorithm or settings.algorithm) + gate_cost(settings.spec)
        with warnings.catch_warnings(action="ignore"):
            least = get_noise_multiplier(
                target_epsilon=privacy.epsilon,
                target_delta=privacy.delta,
                sample_rate=1,
                steps=releases,
                epsilon_tolerance=privacy.epsilon / 1000,
                alphas=_ORDERS,
            )
        settings = settings.replace(privacy={"noise_multiplier": min(least, MAX_NOISE_MULTIPLIER)})
    if not can_afford(settings.spec, 1):
        raise SettingsError(
            "privacy.epsilon does not cover one round. Raise it or the noise multiplier, or cut epochs."
        )
    return settings


def _planned_rounds(settings: RunSettings, algorithm: Algorithm) -> int:
    agents = tuple(map(str, range(settings.rounds.min_agents)))
    now = Situation(settings.seed, 1, 0, settings.epochs, settings.training.learning_rate, agents)
    while now.epochs_left > 0:
        plan = algorithm.plan(now)
        tossed, left = now.coins_tossed + len(plan.coins), now.epochs_left - plan.epochs
        now = replace(now, round=now.round + 1, coins_tossed=tossed, epochs_left=left)
    return now.round - 1
