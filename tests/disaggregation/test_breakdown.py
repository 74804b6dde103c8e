from dataclasses import replace

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

import wattfed
from tests.support.homes import home, tiny
from wattfed.disaggregation.breakdown import Breakdown
from wattfed.disaggregation.disaggregator import Disaggregator
from wattfed.readings.home import Home

PARTS = pl.col("^.*_kwh$").exclude("total_kwh", "load_kwh", "export_kwh", "generation_kwh")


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


@pytest.mark.parametrize("resolution", ["day", "month"])
def test_each_figure_lies_in_its_range_and_the_range_within_the_load(readings, trained, resolution):
    table = wattfed.disaggregate(readings, trained, resolution=resolution)
    for part in ("kitchen_kwh", "other_kwh"):
        ordered = table.select(f"{part}_low", part, f"{part}_high", "load_kwh").to_numpy()
        assert (ordered[:, 0] >= 0).all()
        assert (np.diff(ordered) >= 0).all()
        assert (ordered[:, 0] < ordered[:, 2]).all()


def test_over_several_days_the_persistent_error_adds_up_and_the_rest_averages_out():
    hours = np.ones((16 * 24, 1))
    load = 10 * hours[:, 0]
    days = Breakdown(
        "UTC", ("oven",), 3600 * np.arange(len(hours)), load, load, 4 * hours, hours * 3 / 24, hours * 16 / 24
    )
    assert days.table("day")["oven_kwh_high"][0] == pytest.approx(96 + np.hypot(3, 16))
    assert days.table("month")["oven_kwh_high"][0] == pytest.approx(16 * 96 + np.hypot(16 * 3, 4 * 16))


def test_an_appliance_that_few_homes_meter_is_folded_into_other_except_in_those_homes(readings):
    sauna = readings["simulated-01"]
    sauna = Home(sauna.household, sauna.table.rename({"garage_kwh": "sauna_kwh"}))
    homes = wattfed.Readings.of([*readings, sauna])
    models = wattfed.train(homes, tiny())
    table = wattfed.disaggregate(homes, models, resolution="month")
    assert set(table.filter(pl.col("sauna_kwh") > 0)["household"]) == {sauna.id}
    assert set(table.drop_nulls("sauna_kwh_high")["household"]) == {sauna.id}
    assert "sauna_kwh" not in wattfed.disaggregate(homes, wattfed.Models(models.shared)).columns


def test_a_household_model_leaves_what_its_home_did_not_meter_to_the_shared_one(readings):
    partly = readings["simulated-01"]
    partly = Home(partly.household, partly.table.drop("office_kwh"))
    models = wattfed.train(wattfed.Readings.of([*readings, partly]), tiny())
    own, shared = breakdown(models, partly), breakdown(wattfed.Models(models.shared), partly)
    with_room = own["other_kwh"] > 0.001
    assert with_room.any()
    assert own["office_kwh"].filter(with_room).equals(shared["office_kwh"].filter(with_room))
    assert not own["kitchen_kwh"].equals(shared["kitchen_kwh"])


def test_the_season_comes_from_the_weather_and_not_the_date(readings, trained):
    winter = Home(
        readings["simulated-05"].household.model_copy(update={"timezone": "UTC"}), readings["simulated-05"].table
    )
    southern = Home(winter.household, winter.table.with_columns(pl.col("timestamp") + pl.duration(weeks=26)))
    assert breakdown(trained, winter).drop("timestamp").equals(breakdown(trained, southern).drop("timestamp"))


def test_ranges_are_wider_if_agents_had_few_homes_to_remix(readings, trained):
    def bias_kwh(homes_per_agent):
        shared = replace(
            trained.shared, spec=trained.shared.spec.model_copy(update={"homes_per_agent": homes_per_agent})
        )
        return Disaggregator(wattfed.Models(shared)).breakdown(readings["simulated-05"]).bias_kwh.sum()

    assert trained.shared.spec.homes_per_agent == 2
    assert bias_kwh(1) == pytest.approx(2 * bias_kwh(8)) == pytest.approx(2 * bias_kwh(50))
