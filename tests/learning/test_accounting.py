import math

import pytest
from scipy.stats import norm

import wattfed
from tests.support.homes import tiny
from wattfed.errors import SettingsError
from wattfed.learning import accounting


@pytest.mark.parametrize(("multiplier", "count"), [(1, 1), (12, 80), (40, 80)])
def test_epsilon_is_a_true_and_fairly_tight_bound(multiplier, count):
    def exact_delta(epsilon):
        """Returns the Gaussian mechanism's δ (Balle and Wang 2018). Its repeats equal one with less noise."""
        mu = math.sqrt(count) / multiplier
        return norm.cdf(mu / 2 - epsilon / mu) - math.exp(epsilon) * norm.cdf(-mu / 2 - epsilon / mu)

    epsilon = accounting.epsilon([(multiplier, count)], 1e-5)
    assert exact_delta(epsilon) < 1e-5 < exact_delta(0.85 * epsilon)


def test_by_default_the_budget_just_lasts_for_all_the_epochs_and_the_gate(readings):
    trained = wattfed.train(readings, tiny(privacy={"epsilon": 3}))
    assert sum(record.epochs for record in trained.rounds) == 4
    assert 2.99 < accounting.spent(trained.shared.spec, len(trained.rounds), with_gate=True) <= 3


def test_with_less_noise_training_stops_at_the_budget(readings):
    trained = wattfed.train(readings, tiny(epochs=20, privacy={"epsilon": 3, "noise_multiplier": 4}))
    assert (len(trained.rounds), trained.epsilon_spent < 3) == (5, True)


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"privacy": {"epsilon": 1, "noise_multiplier": 1}}, "does not cover one round"),
        ({"privacy": {"epsilon": 1, "min_group": 8}}, "only 2 agents train"),
        ({"privacy": {"epsilon": 1}, "rounds": {"masking": "off"}}, "needs masked rounds"),
    ],
)
def test_settings_that_cannot_give_the_guarantee_are_refused(readings, changes, words):
    with pytest.raises(SettingsError, match=words):
        wattfed.train(readings, tiny().replace(**changes))
