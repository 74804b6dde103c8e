import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import wattfed
from tests.support.synthetic import car_kwh, household_kwh, metered, panels_kwh
from wattfed.disaggregation import features
from wattfed.disaggregation.disaggregator import Disaggregator
from wattfed.disaggregation.windows import CONTEXT_DAYS, windows
from wattfed.readings.home import Home

DAYS = 5 * 365


@given(st.integers(0, 30_000), st.integers(1, 3000))
def test_every_day_is_in_one_block_with_at_most_a_year_and_a_bit_around_it(first, count):
    dates = np.arange(first, first + count, dtype=np.int32)
    found = windows(dates)
    assert np.concatenate([dates[each.context][each.block] for each in found]).tolist() == dates.tolist()
    assert {len(dates[each.context]) for each in found} == {min(count, CONTEXT_DAYS)}
    assert windows(dates, count - 1) == found[-1:]


@pytest.fixture(scope="module")
def five_years():
    return metered(household_kwh(DAYS) + car_kwh(DAYS), panels_kwh(DAYS))


def test_the_last_days_come_out_the_same_alone_and_without_the_early_years(five_years):
    starter, last = Disaggregator(wattfed.Models.load("starter")), 24 * 3
    whole = starter.breakdown(five_years).table("hour").tail(last)
    for house in (five_years, Home(five_years.household, five_years.table.tail(24 * 900))):
        assert starter.breakdown(house, len(house.table) - last).table("hour").equals(whole)


def test_one_more_night_looks_at_no_more_days_after_five_years_than_after_one(five_years, monkeypatch):
    starter, seen, stacked = Disaggregator(wattfed.Models.load("starter")), [], features.stacked
    monkeypatch.setattr(features, "stacked", lambda *args: seen.append(args[-1]) or stacked(*args))
    totals = []
    for days in (CONTEXT_DAYS, DAYS):
        seen.clear()
        starter.breakdown(Home(five_years.household, five_years.table.head(24 * days)), 24 * (days - 1))
        totals.append(sum(seen))
    assert 0 < totals[0] == totals[1]
