import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.support.parts import small_parts
from wattfed.simulation import heating
from wattfed.simulation.charging import charging_kwh
from wattfed.simulation.climates import made_up_climate
from wattfed.simulation.homes import Simulator, as_given
from wattfed.simulation.panels import generation_kwh
from wattfed.simulation.patterns import on_timer

SEEDS = st.integers(0, 2**32)
YEAR = np.arange(19_358, 19_358 + 365)  # These are the dates of 2023.
JANUARY, JULY = slice(0, 31), slice(181, 212)


@pytest.fixture(scope="module")
def simulator(tmp_path_factory):
    return Simulator(small_parts(tmp_path_factory.mktemp("parts")))


@given(SEEDS, st.booleans())
def test_a_homes_appliances_fit_in_its_load_and_agree_with_its_answers(simulator, seed, elsewhere):
    rng = np.random.default_rng(seed)
    days, _ = as_given(rng, simulator.home(rng, elsewhere=elsewhere).days)
    used = np.nan_to_num(days.appliances_kwh)
    assert used.min() >= 0
    assert (used.sum(axis=-1) <= np.nan_to_num(days.load_kwh) + 1e-3).all()
    assert not used[..., days.owns == 0].any()


def test_the_seed_decides_the_home(simulator):
    first, again, other = (simulator.home(np.random.default_rng(seed), elsewhere=True).days for seed in (1, 1, 2))
    assert np.array_equal(first.appliances_kwh, again.appliances_kwh, equal_nan=True)
    assert not np.array_equal(first.load_kwh, other.load_kwh, equal_nan=True)


@given(SEEDS, st.floats(35, 60), st.sampled_from([1, -1]))
def test_warmth_heating_and_sunshine_follow_the_hemispheres_seasons(simulator, seed, degrees, north):
    rng = np.random.default_rng(seed)
    climate = made_up_climate(rng, simulator.parts.weather[0], YEAR, north * degrees)
    winter, summer = (JANUARY, JULY)[::north]
    made, pumped = generation_kwh(rng, climate, YEAR, 1), heating.heat_pump(rng, climate, YEAR, 1, ducted=False)[0]
    assert climate.temperature_c[summer].mean() > climate.temperature_c[winter].mean() + 3
    assert made[summer].sum() > made[winter].sum() >= made[:, [23, 0, 1]].sum() == 0
    assert pumped[winter].sum() > 0.8 * pumped[summer].sum()


def test_climates_reach_from_the_arctic_to_the_tropics_and_hot_ones_are_cooled(simulator):
    homes = [simulator.home(np.random.default_rng(seed), elsewhere=True) for seed in range(80)]
    assert min(home.climate.winter_c for home in homes) < -3 < 24 < max(home.climate.winter_c for home in homes)
    cooled = np.array([home.days.owns[simulator.parts.appliances.index("cooling")] for home in homes])
    summers_c = np.array([home.climate.summer_c for home in homes])
    assert cooled[summers_c > 27].mean() > 0.6 > cooled[summers_c < 21].mean()


@given(st.floats(0, 30), st.floats(1.5, 11), st.floats(0, 23.9))
def test_a_timer_keeps_the_energy_and_never_exceeds_its_power(kwh, power_kw, start_h):
    hours = on_timer(np.array([[kwh], [0.0]]), power_kw, start_h)
    assert hours.sum() == pytest.approx(kwh, abs=1e-9)
    assert hours.max() <= power_kw + 1e-9
    assert not hours[0, : int(start_h)].any()


@given(SEEDS)
def test_a_moved_car_still_charges_about_as_much(simulator, seed):
    real = np.nanmean(simulator.parts.drivers[0].load_kwh)
    charged = charging_kwh(np.random.default_rng(seed), simulator.parts.drivers, YEAR)
    assert charged.min() >= 0
    assert 0.5 * real < charged.mean() < 1.8 * real
