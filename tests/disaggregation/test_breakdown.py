import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

import wattfed
from tests.support.homes import home

PARTS = pl.col("^.*_kwh$").exclude("total_kwh", "load_kwh", "^.*_(low|high)_kwh$")


def breakdown(trained, home, resolution="hour"):
    return wattfed.disaggregate(wattfed.Readings.of([home]), trained, resolution=resolution)


@given(st.lists(st.none() | st.floats(0, 500), min_size=1, max_size=60), st.sampled_from(["hour", "day", "month"]))
def test_parts_are_never_negative_and_add_up_to_the_load(trained, totals, resolution):
    table = breakdown(trained, home(total_kwh=totals), resolution)
    known, unknown = table.drop_nulls("load_kwh"), table.filter(pl.col("load_kwh").is_null())
    assert (known.select(PARTS).to_numpy() >= 0).all()
    assert known.select(PARTS).sum_horizontal().to_list() == pytest.approx(known["load_kwh"].to_list(), abs=1e-5)
    assert unknown.select(PARTS).count().sum_horizontal().item() == 0
    assert table["load_kwh"].sum() == pytest.approx(sum(filter(None, totals)), abs=1e-4)
    assert table["hours_covered"].sum() == sum(total is not None for total in totals)


@pytest.mark.parametrize(
    ("zone", "start", "hours"),
    [
        ("Europe/Dublin", "2024-03-30T00:00Z", [24, 23, 24]),
        ("Europe/Dublin", "2024-10-26T00:00+01:00", [24, 25, 24]),
        ("America/Santiago", "2024-09-07T00:00-04:00", [24, 23, 24]),
        ("Asia/Kolkata", "2024-01-01T00:00+05:30", [24, 24, 5]),
    ],
)
def test_days_are_the_households_own(trained, zone, start, hours):
    days = breakdown(trained, home(start, zone=zone, total_kwh=[1] * sum(hours)), "day")
    assert days["hours_covered"].to_list() == days["load_kwh"].to_list() == hours
    assert days["timestamp"].diff().dt.total_hours().to_list()[1:] == hours[:-1]


def test_an_appliance_that_the_home_lacks_gets_exactly_zero(trained):
    table = breakdown(trained, home(total_kwh=[2] * 48, owns={"kitchen": False}))
    assert table["kitchen_kwh"].max() == 0 < breakdown(trained, home(total_kwh=[2] * 48))["kitchen_kwh"].max()


def test_a_homes_own_appliance_readings_are_no_input(readings, trained):
    with_meters = readings["simulated-01"]
    without = type(with_meters)(
        with_meters.household, with_meters.table.drop(f"{a}_kwh" for a in with_meters.appliances)
    )
    assert breakdown(trained, with_meters).equals(breakdown(trained, without))


def test_solar_load_counts_what_the_home_used_of_its_own_power(trained):
    solar = home(total_kwh=[1, 0], export_kwh=[0, 2], generation_kwh=[0, 3.5])
    assert breakdown(trained, solar)["load_kwh"].to_list() == [1, 1.5]


def test_without_generation_readings_a_solar_homes_daytime_is_unknown_even_on_a_dull_day(trained):
    sunny, dull = [0] * 10 + [1] * 5 + [0] * 9, [0] * 24
    table = breakdown(trained, home(total_kwh=[0.5] * 48, export_kwh=sunny + dull))
    assert table["hours_covered"].to_list() == ([1] * 8 + [0] * 9 + [1] * 7) * 2
    assert table["total_kwh"].sum() == 24
