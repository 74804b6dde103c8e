import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

import wattfed
from tests.support.command import wattfed as command
from tests.support.homes import home
from tests.support.synthetic import household_kwh, metered, panels_kwh
from wattfed.disaggregation.disaggregator import Disaggregator
from wattfed.disaggregation.warnings import data_warnings
from wattfed.readings.home import Home, appliances_in

LOAD, MADE = household_kwh(365), panels_kwh(365)


@pytest.fixture(scope="module")
def starter():
    return Disaggregator(wattfed.Models.load("starter"))


def hours(starter, house):
    return starter.breakdown(house).table("hour")


def warnings(starter, house):
    return {each.code for each in data_warnings(house, starter.breakdown(house), None)}


@pytest.mark.parametrize(("zone", "latitude"), [("Europe/London", 45), ("Atlantic/St_Helena", -30), ("UTC", 35)])
def test_generation_is_estimated_from_import_and_export_alone(starter, zone, latitude):
    made = panels_kwh(365, latitude)
    table = hours(starter, metered(LOAD, made, zone))
    assert table["hours_covered"].min() == 1
    assert table["generation_estimated"].all()
    by_month = (table["generation_kwh"].to_numpy() - made)[:8640].reshape(12, -1).sum(axis=1)
    assert np.abs(by_month).sum() < 0.1 * made.sum() < 0.5 * np.minimum(made, LOAD).sum()
    assert table.filter(pl.col("timestamp").dt.hour().is_in([23, 0, 1]))["generation_kwh"].max() == 0


FLOW = st.none() | st.just(0.0) | st.floats(0, 20)


@given(st.lists(st.tuples(FLOW, FLOW, FLOW), min_size=1, max_size=80), st.booleans())
def test_the_flows_and_the_parts_add_up_whatever_the_readings(starter, rows, measures):
    total, export, generation = zip(*rows, strict=True)
    columns = {"total_kwh": total, "export_kwh": export} | ({"generation_kwh": generation} if measures else {})
    table = hours(starter, home(zone="Europe/Rome", **columns))
    known = table.drop_nulls(["load_kwh", "export_kwh", "generation_kwh"])
    flows = (known["total_kwh"] + known["generation_kwh"] - known["export_kwh"]).clip(0)
    assert known["load_kwh"].to_list() == pytest.approx(flows.to_list(), abs=1e-5)
    parts = known.select(f"{name}_kwh" for name in (*appliances_in(table.columns), "other"))
    assert parts.sum_horizontal().to_list() == pytest.approx(flows.to_list(), abs=1e-4)
    assert (table["generation_kwh"].drop_nulls() >= 0).all()


def test_measured_generation_always_wins_and_only_its_gaps_are_estimated(starter):
    measured = np.where(np.arange(len(MADE)) // 24 % 10 == 3, np.nan, 1.5 * MADE)
    house = metered(LOAD, MADE)
    house = Home(house.household, house.table.with_columns(generation_kwh=pl.Series(measured, nan_to_null=True)))
    table = hours(starter, house)
    assert table["generation_estimated"].to_list() == np.isnan(measured).tolist()
    assert table.filter(~pl.col("generation_estimated"))["generation_kwh"].to_numpy() == pytest.approx(
        measured[np.isfinite(measured)], abs=1e-6
    )
    assert table["hours_covered"].min() == 1


@pytest.mark.parametrize(
    "exports",
    [None, np.zeros(8760), np.full(8760, 0.001), 2.0 * (np.arange(8760) == 4020), 0.3 * (np.arange(8760) % 5 == 0)],
    ids=["no column", "zeros", "the meter's noise", "one odd reading", "at all hours"],
)
def test_a_home_without_panels_gets_no_generation(starter, exports):
    table = hours(starter, metered(LOAD, **({} if exports is None else {"export_kwh": exports})))
    assert (table["generation_kwh"].max(), table["generation_estimated"].any()) == (0, False)
    assert table["hours_covered"].min() == 1


def test_a_household_that_says_it_has_no_panels_gets_no_generation(starter):
    assert hours(starter, metered(LOAD, MADE, owns={"solar": False}))["generation_kwh"].max() == 0


@pytest.mark.parametrize("listed_before", [True, False])
def test_panels_that_were_installed_in_june_generate_from_june(starter, listed_before):
    installed = np.arange(len(MADE)) >= 160 * 24
    house = metered(LOAD, MADE * installed)
    exports = pl.when(pl.Series(installed | listed_before)).then("export_kwh")
    table = hours(starter, Home(house.household, house.table.with_columns(exports)))
    assert table.head(160 * 24)["load_kwh"].to_numpy() == pytest.approx(LOAD[: 160 * 24], abs=1e-6)
    assert table["generation_kwh"].sum() == pytest.approx(MADE[installed].sum(), rel=0.12)


def test_where_exports_are_missing_the_daytime_import_is_not_taken_for_the_load(starter):
    house = metered(LOAD, MADE)
    later = house.table.with_columns(pl.when(pl.col("timestamp").dt.month() > 6).then("export_kwh"))
    noons = hours(starter, Home(house.household, later)).filter(pl.col("timestamp").dt.hour() == 12)
    assert (noons["load_kwh"].is_null() == (noons["timestamp"].dt.month() <= 6)).all()
    assert hours(starter, Home(house.household, later))["load_kwh"][:3].to_numpy() == pytest.approx(LOAD[:3], abs=1e-6)
    assert warnings(starter, Home(house.household, house.table.drop("export_kwh"))) == {"solar"}


def test_a_likely_battery_is_named(starter):
    stored, net = 0.0, []
    for wanted in LOAD - MADE:
        supplied = np.clip(wanted, stored - 6, stored)
        stored -= supplied
        net.append(wanted - supplied)
    assert warnings(starter, metered(np.array(net), 0)) == {"battery"}
    assert warnings(starter, metered(LOAD, MADE)) == set()


def test_a_signed_net_meter_gives_what_two_columns_give(starter, tmp_path):
    load, made = LOAD[: 24 * 60].round(3), panels_kwh(60, latitude=20).round(3)
    metered(load - made).table.drop("duration_s").write_csv(tmp_path / "net.csv")
    printed = command("disaggregate", "net.csv", "--timezone", "Europe/London", "-o", "out.csv", cwd=tmp_path).stdout
    assert "Solar panels made an estimated" in printed
    expected = hours(starter, metered(load, made))["generation_kwh"].to_numpy()
    assert pl.read_csv(tmp_path / "out.csv", infer_schema_length=None)["generation_kwh"].to_numpy() == pytest.approx(
        expected, abs=1e-3
    )
