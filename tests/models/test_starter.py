import numpy as np
import polars as pl
import pytest

import wattfed
from tests.support.command import wattfed as command
from tests.support.homes import home
from tests.support.synthetic import cooling_kwh, household_kwh, metered
from wattfed.disaggregation.disaggregator import Disaggregator
from wattfed.disaggregation.warnings import data_warnings, open_questions
from wattfed.models.model import STARTER_FOLDER
from wattfed.readings.home import Home


@pytest.fixture(scope="module")
def starter():
    return Disaggregator(wattfed.Models.load("starter"))


def heated(days=365, **options):
    """Simulates an evening peak, and resistive heating below 14 °C."""
    rng, hour = np.random.default_rng(0), np.arange(24 * days)
    temperature_c = 11 - 8 * np.cos(hour / 8760 * 2 * np.pi) - 3 * np.cos(hour / 24 * 2 * np.pi)
    heating = 0.25 * (14 - temperature_c).clip(min=0) * rng.gamma(8, 1 / 8, len(hour))
    rest = 0.3 + rng.gamma(1, 0.2, len(hour)) * (1 + 3 * (hour % 24 > 16))
    return home("2023-01-01T00:00Z", total_kwh=heating + rest, temperature_c=temperature_c, **options), heating


def test_the_starter_is_small():
    assert sum(path.stat().st_size for path in STARTER_FOLDER.iterdir()) < 2e6


@pytest.mark.parametrize("weather", [True, False])
def test_it_finds_winter_heating_in_a_home_that_it_never_saw(starter, weather):
    house, heating = heated(owns={"heating": True, "heat_pump": False, "water_heater": False, "cooling": False})
    months = starter.breakdown(house if weather else Home(house.household, house.table.drop("temperature_c"))).table(
        "month"
    )
    assert months["heating_kwh"][0] == pytest.approx(heating[: 31 * 24].sum(), rel=0.35)
    assert months["heating_kwh"][6] < 0.1 * months["heating_kwh"][0]


@pytest.mark.parametrize(("zone", "hottest_day"), [("Asia/Karachi", 175), ("Australia/Brisbane", 20)])
@pytest.mark.parametrize("size", [0.5, 2])
def test_it_finds_cooling_without_weather_or_answers_in_either_hemisphere(starter, zone, hottest_day, size):
    cooled = size * cooling_kwh(365, hottest_day)
    year = starter.breakdown(metered(size * household_kwh(365) + cooled, zone=zone)).table(None)
    assert year["cooling_kwh"].item() == pytest.approx(cooled.sum(), rel=0.35)


def test_it_asks_only_what_is_unanswered_and_unsure(starter):
    asked = open_questions(breakdown := starter.breakdown(heated(days=45)[0]))
    assert asked
    assert all(0.1 < breakdown.findings.probabilities[name] < 0.9 for name in asked)
    assert not set(asked) & set(open_questions(starter.breakdown(heated(45, owns=dict.fromkeys(asked, True))[0])))


@pytest.mark.parametrize(
    ("change", "codes"),
    [
        (lambda table: table, set()),
        (lambda table: table.head(100), {"short"}),
        (lambda table: table.drop("temperature_c"), set()),
        (lambda table: table.with_columns(pl.col("total_kwh") * 40), {"load"}),
        (lambda table: table.with_columns(pl.col("temperature_c") + 40), {"climate"}),
    ],
)
def test_it_says_when_a_home_is_unlike_those_it_saw(starter, change, codes):
    house, _ = heated()
    house = Home(house.household, change(house.table))
    found = data_warnings(house, starter.breakdown(house), starter.models.shared.card)
    assert {warning.code for warning in found} == codes


def test_a_download_is_disaggregated_with_no_training_and_no_server(tmp_path):
    heated(days=45)[0].table.select("timestamp", "total_kwh").write_csv(tmp_path / "usage.csv")
    words = ["disaggregate", "usage.csv", "--timezone", "Europe/Dublin", "-o", "out.csv", "--lacks", "Heat pump"]
    printed = command(*words, cwd=tmp_path).stdout
    assert all(phrase in printed for phrase in ("80% range", "January 2023", "would help most"))
    assert pl.read_csv(tmp_path / "out.csv")["heat_pump_kwh"].max() == 0
    assert "does not know sauna" in command(*words, "--has", "sauna", cwd=tmp_path, status=1).stderr
