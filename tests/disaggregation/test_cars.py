from itertools import product

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

import wattfed
from tests.support.synthetic import car_kwh, household_kwh, metered
from wattfed.disaggregation import cars

LOAD = household_kwh(365)


def months(house):
    return wattfed.disaggregate(wattfed.Readings.of([house]), resolution="month").head(12)


def test_a_cars_charging_is_found_and_the_other_appliances_hardly_move():
    with_car, without = months(metered(LOAD + car_kwh(365))), months(metered(LOAD))
    true = with_car["load_kwh"] - without["load_kwh"]
    assert with_car["car_kwh"].to_list() == pytest.approx(true.to_list(), rel=0.12)
    assert true.is_between(with_car["car_kwh_low"], with_car["car_kwh_high"]).mean() >= 0.7
    assert with_car["water_heater_kwh"].sum() - without["water_heater_kwh"].sum() < 0.1 * true.sum()
    assert without["car_kwh"].max() == without["car_kwh_high"].max() == 0


def test_one_odd_week_is_no_car():
    visitor = car_kwh(365, first_day=100) * (np.arange(len(LOAD)) < 24 * 104)
    assert visitor.sum() > 10
    assert months(metered(LOAD + visitor))["car_kwh"].max() == 0


def test_a_water_heater_on_a_night_timer_is_no_car():
    rng, hour = np.random.default_rng(0), np.arange(len(LOAD)) % 24
    heated_h = np.repeat(rng.normal(2.4, 0.5, 365), 24)
    assert months(metered(LOAD + 3 * (heated_h - hour).clip(0, 1)))["car_kwh"].max() == 0


@pytest.mark.parametrize("owns", [{}, {"car": True}])
def test_a_car_bought_in_march_shows_from_march(owns):
    charged = car_kwh(365, first_day=69)
    found = months(metered(LOAD + charged, owns=owns))["car_kwh"]
    assert found[:2].to_list() == [0, 0]
    assert found[2] == pytest.approx(charged[: 90 * 24].sum(), rel=0.2)


def test_the_households_answer_wins():
    assert months(metered(LOAD + car_kwh(365), owns={"car": False}))["car_kwh"].max() == 0
    seldom = car_kwh(365) * (np.arange(len(LOAD)) // 24 % 90 < 4)
    assert months(metered(LOAD + seldom, owns={"car": True})).select(pl.sum("car_kwh")).item() > 0.5 * seldom.sum()


@given(st.lists(st.integers(-150, 150), min_size=1, max_size=8))
def test_the_days_with_a_car_are_the_best_of_all_choices(evidence):
    def score(owned):
        changes = np.diff(np.array(owned, int))
        start = cars.PRIOR_COST * owned[0]
        return (
            np.dot(owned, evidence)
            - start
            - cars.BUYING_COST * (changes > 0).sum()
            - cars.SELLING_COST * (changes < 0).sum()
        )

    best = max(map(score, product([0, 1], repeat=len(evidence))))
    assert score(cars.likeliest_days(np.array(evidence, np.float32))) == best
