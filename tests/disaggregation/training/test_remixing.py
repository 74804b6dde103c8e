from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import wattfed
from tests.support.homes import tiny
from wattfed.disaggregation.days import days_of
from wattfed.disaggregation.training.learner import DisaggregationLearner, initial_model
from wattfed.disaggregation.training.remixing import Remixer
from wattfed.federation.learner import LocalWork
from wattfed.readings.home import Home
from wattfed.readings.simulated import APPLIANCES


@pytest.fixture(scope="module")
def homes(readings):
    homes = [days_of(home, APPLIANCES) for home in readings if home.appliances]
    homes[0].appliances_kwh[..., APPLIANCES.index("office")] = np.nan
    homes[1].appliances_kwh[10:20] = np.nan
    return homes


@given(st.integers(0, 2**32))
def test_a_remixed_home_adds_up_and_invents_no_reading(homes, seed):
    rng = np.random.default_rng(seed)
    for days in Remixer(homes).variants(0, rng):
        assert (np.nansum(days.appliances_kwh, axis=-1) <= days.load_kwh + 1e-4)[days.metered_hours].all()
        assert not np.nansum(days.appliances_kwh[..., days.owns == 0])
        assert np.isnan(days.appliances_kwh[..., APPLIANCES.index("office")]).all()
    assert sum(days.metered.sum() for days in Remixer(homes).variants(1, rng)) == 32


def test_remixing_leaves_a_rare_appliance_about_as_rare(homes):
    owns, kwh = np.full(len(APPLIANCES), np.nan, np.float32), homes[2].appliances_kwh.copy()
    kwh[..., 0] = np.nan
    owner, other = (replace(homes[2], owns=np.array([answer, *owns[1:]], np.float32)) for answer in (1, 0))
    remixer, rng = Remixer([owner] * 4 + [replace(other, appliances_kwh=kwh)] * 16), np.random.default_rng(0)
    assert np.mean([remixer.mixed(number % 20, rng).owns[0] for number in range(600)]) == pytest.approx(0.2, abs=0.05)


def test_held_out_appliance_readings_never_reach_training(readings):
    settings, home = tiny(appliances=APPLIANCES).spec, readings["simulated-01"]
    # Its third week, 13 to 19 January, is held out.
    spoiled = home.table.with_columns(home.table["kitchen_kwh"].clone().scatter(range(12 * 24, 19 * 24), 0.0))
    learners = [
        DisaggregationLearner(settings, [each, readings["simulated-02"]])
        for each in (home, Home(home.household, spoiled))
    ]
    clean, other = (learner.train(initial_model(settings).weights, LocalWork(range(4), 0)) for learner in learners)
    assert np.array_equal(clean, other)
    assert learners[0].score(clean) != learners[1].score(clean)
    # The household model is scored before it sees those days, so its estimates for them cannot differ either.
    errors = [learner.personalize(home.id, clean, clean)[1]["household"]["kitchen"] for learner in learners]
    assert errors[0].estimated_kwh == errors[1].estimated_kwh


def test_remixing_is_part_of_training_unless_it_is_turned_off(readings, trained):
    plain = wattfed.train(readings, tiny(training={"remix": False}))
    assert not np.allclose(plain.shared.weights, trained.shared.weights, atol=1e-3)
