import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.support.homes import home
from wattfed.readings.intervals import durations_s, hourly


@given(
    st.sampled_from([10, 60, 300, 600, 900, 1200, 1800, 2400, 3600]),
    st.sampled_from([("UTC", "Z"), ("America/New_York", "-05:00"), ("Asia/Kathmandu", "+05:45")]),
    st.integers(0, 2**32),
)
def test_energy_is_conserved_at_every_interval_and_in_every_zone(step_s, place, seed):
    totals = np.random.default_rng(seed).random(6 * 3600 // step_s)
    hours = hourly(home(f"2024-03-10T00:00{place[1]}", step_s, place[0], total_kwh=totals)).table
    assert len(hours) == hours["total_kwh"].count() == 6
    assert hours["total_kwh"].sum() == pytest.approx(totals.sum())


def test_a_partly_covered_hour_is_unknown_but_its_weather_is_not():
    quarters = home(step_s=900, total_kwh=[1, 1, 1, 1, 1, None, 1, 1, 1], temperature_c=[0, 2, 4, 6, 1, None, 1, 1, 9])
    hours = hourly(quarters).table
    assert hours["total_kwh"].to_list() == [4, None, None]
    assert hours["temperature_c"].to_list() == [3, 1, 9]


def test_hours_are_split_for_a_zone_on_the_half_hour():
    assert hourly(home(zone="Asia/Kolkata", total_kwh=[2, 4, 8])).table["total_kwh"].to_list() == [None, 3, 6, None]


def test_a_change_of_interval_is_followed_and_a_gap_is_not_taken_for_one():
    steps = [3600] * 20 + [900] * 20 + [1800, 1800] + [900] * 20
    assert durations_s(np.cumsum([0, *steps])).tolist() == [3600] * 20 + [900] * 43
