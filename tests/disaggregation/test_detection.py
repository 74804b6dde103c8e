from dataclasses import replace

import numpy as np
import polars as pl
import pytest

import wattfed
from tests.support.command import wattfed as command
from tests.support.homes import home
from tests.support.synthetic import car_kwh, cooling_kwh, household_kwh, metered, panels_kwh
from wattfed.disaggregation.days import days_of
from wattfed.disaggregation.features import Features
from wattfed.disaggregation.ownership import OwnershipNetwork, ownership
from wattfed.disaggregation.stages import load_stage

LOAD = household_kwh(365)


def detected(house):
    table = wattfed.detect(wattfed.Readings.of([house]))
    assert table.columns == ["household", "appliance", "probability", "annual_kwh"]
    return {name: (chance, kwh) for _, name, chance, kwh in table.iter_rows()}


def likely(found):
    return {name for name, (chance, _) in found.items() if chance >= 0.5}


def test_a_plain_home_has_none_of_the_five():
    found = detected(metered(LOAD))
    assert (list(found), likely(found)) == (["car", "solar", "heating", "cooling", "water_heater"], set())
    assert found["car"][1] == found["solar"][1] == 0


def test_a_car_panels_and_cooling_are_found_together_with_their_energy():
    parts = {"car": car_kwh(365), "cooling": cooling_kwh(365), "solar": panels_kwh(365, latitude=30, peak_kw=5)}
    found = detected(metered(LOAD + parts["car"] + parts["cooling"], parts["solar"], zone="Africa/Casablanca"))
    assert likely(found) == parts.keys()
    assert {name: found[name][1] for name in parts} == pytest.approx({n: k.sum() for n, k in parts.items()}, rel=0.4)


def test_the_same_season_is_cooling_in_the_north_and_heating_in_the_south():
    load = LOAD + cooling_kwh(365)
    north, south = (detected(metered(load, zone=zone)) for zone in ("Africa/Casablanca", "Africa/Johannesburg"))
    assert north["cooling"][1] > 4 * north["heating"][1]
    assert south["heating"][1] > south["cooling"][1]


def test_the_households_answers_win():
    owns = {"car": False, "cooling": False, "water_heater": True, "heat_pump": True}
    found = detected(metered(LOAD + car_kwh(365) + cooling_kwh(365), owns=owns))
    assert found["car"] == found["cooling"] == (0, 0)
    assert found["water_heater"][0] == found["heating"][0] == 1


def test_two_summer_months_give_a_year_of_the_car_but_not_of_the_cooling():
    charged = car_kwh(60)
    found = detected(metered(LOAD[: 24 * 60] + charged + cooling_kwh(60, 30), zone="Australia/Brisbane"))
    assert found["car"][1] == pytest.approx(charged.sum() * 365 / 60, rel=0.2)
    assert found["cooling"][1] is None


def test_panels_behind_a_meter_without_exports_are_detected_but_not_sized():
    found = detected(metered((LOAD - panels_kwh(365)).clip(min=0)))
    assert found["solar"][0] > 0.9
    assert found["solar"][1] is None


@pytest.mark.parametrize("totals", [[1.0], [None, None], [0.0] * 500])
def test_a_home_with_next_to_no_readings_is_shown_no_car_or_panels(totals):
    found = detected(home(total_kwh=totals))
    assert all((found[name][0] or 0) < 0.5 for name in ("car", "solar"))


def test_the_command_writes_the_table(tmp_path):
    metered(LOAD + car_kwh(365)).table.drop("duration_s").write_csv(tmp_path / "usage.csv")
    words = ["detect", "usage.csv", "--timezone", "Europe/London", "-o", "found.csv", "--lacks", "solar"]
    assert "kWh a year" in command(*words, cwd=tmp_path).stdout
    chances = dict(pl.read_csv(tmp_path / "found.csv").select("appliance", "probability").iter_rows())
    assert (np.round(chances["car"]), chances["solar"]) == (1, 0)
    assert "does not know sauna" in command(*words, "--has", "sauna", cwd=tmp_path, status=1).stderr


def test_a_heat_pump_is_less_likely_in_north_america_and_nothing_else_changes():
    days, network = days_of(metered(household_kwh(60)), ()), load_stage(OwnershipNetwork)
    here, there = (ownership(network, Features(replace(days, north_american=each))) for each in (False, True))
    assert there.pop("heat_pump") < here.pop("heat_pump")
    assert there == here
