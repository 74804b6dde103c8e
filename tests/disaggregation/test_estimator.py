"""A federation keeps what the starter model knows."""

import polars as pl
import pytest

import wattfed
from tests.support.homes import tiny
from tests.support.synthetic import car_kwh, cooling_kwh, household_kwh, metered, panels_kwh
from wattfed.models.appliances import CAR, COOLING, includes
from wattfed.readings.home import Home

PARTS = {"car": car_kwh(365), "cooling": cooling_kwh(365), "generation": panels_kwh(365, latitude=30, peak_kw=5)}
NEWCOMER = metered(household_kwh(365) + PARTS["car"] + PARTS["cooling"], PARTS["generation"], "Africa/Casablanca")


@pytest.fixture(scope="module")
def plain_homes(readings):
    def plain(home):
        columns = [name for name in ("car_kwh", "air_conditioner_kwh") if name in home.table.columns]
        table = home.table.with_columns(pl.col("total_kwh") - pl.sum_horizontal(0, *columns)).drop(columns)
        return Home(home.household, table)

    return wattfed.Readings.of(plain(home) for home in readings if home.appliances)


def year(models):
    return wattfed.disaggregate(wattfed.Readings.of([NEWCOMER]), models, resolution="month").select("^.*_kwh$").sum()


def test_a_federation_without_cars_or_cooling_still_finds_them_and_solar_in_its_meter_only_homes(plain_homes):
    found = year(wattfed.train(plain_homes, tiny()))
    assert {name: found[f"{name}_kwh"].item() for name in PARTS} == pytest.approx(
        {name: kwh.sum() for name, kwh in PARTS.items()}, rel=0.4
    )
    parts = found.drop("total_kwh", "load_kwh", "export_kwh", "generation_kwh")
    assert parts.sum_horizontal().item() == pytest.approx(found["load_kwh"].item())


def test_a_car_meter_that_only_reads_zero_does_not_hide_other_homes_cars(plain_homes):
    idle = wattfed.Readings.of(Home(home.household, home.table.with_columns(car_kwh=0.0)) for home in plain_homes)
    assert year(wattfed.train(idle, tiny()))["car_kwh"].item() == pytest.approx(PARTS["car"].sum(), rel=0.3)


def test_a_run_can_do_without_the_starter(plain_homes):
    assert not {"car_kwh", "cooling_kwh"} & set(year(wattfed.train(plain_homes, tiny(use_starter=False))).columns)


def test_cooling_that_the_federation_learned_under_another_name_is_not_counted_twice(trained):
    assert {"air_conditioner_kwh", "cooling_kwh"} & set(year(trained).columns) == {"air_conditioner_kwh"}


def test_the_only_home_that_meters_a_car_uses_its_own_model_for_it(plain_homes):
    first, *others = plain_homes
    charged = pl.Series(car_kwh(42))
    driver = Home(first.household, first.table.with_columns(pl.col("total_kwh") + charged, ev_charger_kwh=charged))
    homes = wattfed.Readings.of([driver, *others])
    table = wattfed.disaggregate(homes, wattfed.train(homes, tiny())).filter(household=first.id)
    assert table["car_kwh"].max() == 0 < table["ev_charger_kwh"].sum()


@pytest.mark.parametrize(
    ("name", "kind"),
    [("car1", CAR), ("ev_charger", CAR), ("air1", COOLING), ("air_conditioner", COOLING), ("klimaanlage", COOLING)]
    + [(name, None) for name in ("carport_lights", "air_fryer", "wine_cooler", "vacuum", "hair_dryer", "evening")],
)
def test_names_of_cars_and_cooling(name, kind):
    assert [each for each in (CAR, COOLING) if includes([name], each)] == ([kind] if kind else [])
