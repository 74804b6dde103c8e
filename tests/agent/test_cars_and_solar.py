import polars as pl
import pytest

from tests.support.deployment import Deployment
from tests.support.homes import tiny
from tests.support.in_process_agent import InProcessAgent, hours
from tests.support.synthetic import car_kwh, household_kwh, panels_kwh
from wattfed.disaggregation import cars
from wattfed.readings.home import Home

DAYS = 151
LOAD = household_kwh(DAYS)


@pytest.fixture(scope="module")
def deployment(tmp_path_factory, readings):
    """Runs a federation whose one sub-metered home has neither a car nor cooling."""
    home = readings["simulated-01"]
    with Deployment(tmp_path_factory.mktemp("plain")) as running:
        running.start().add_agent(
            "trainer", [Home(home.household, home.table.select("timestamp", "duration_s", "total_kwh", "kitchen_kwh"))]
        )
        running.run = running.finish(running.start_run(tiny(appliances=["kitchen"])))
        yield running


@pytest.fixture
def agent(tmp_path, deployment):
    made = InProcessAgent(tmp_path, deployment, tmp_path.name[-20:].lower())
    yield made
    made.close()


def published(agent, **query):
    return agent.deployment.http.get(f"/v1/households/{agent.id}/breakdown", params={"resolution": "month", **query})


@pytest.mark.parametrize("share", ["month", "hour"])
def test_a_car_that_is_recognized_late_shows_from_the_month_in_which_it_came(agent, share, monkeypatch):
    monkeypatch.setattr(cars, "BUYING_COST", 130)  # So that three weeks of this obvious car are not yet enough.
    charged = car_kwh(DAYS, first_day=69)
    agent.put("first.csv", hours(0, (LOAD + charged)[: 91 * 24]))
    before = published(agent.start(share=share)).json()["items"][:3]
    assert [month["appliances"]["car"] for month in before] == [0, 0, 0]
    agent.put("second.csv", hours(0, LOAD + charged))
    after = published(agent.poll()).json()["items"][:3]
    assert after[2]["appliances"]["car"] == pytest.approx(charged[: 90 * 24].sum(), rel=0.2)
    assert after[0] == before[0]


def test_solar_flows_reach_the_api_and_a_corrected_export_changes_its_month(agent):
    made = panels_kwh(DAYS, latitude=30)
    table = hours(0, (LOAD - made).clip(min=0)).with_columns(export_kwh=pl.Series((made - LOAD).clip(min=0)))
    agent.put("usage.csv", table)
    january = published(agent.start(share="day")).json()["items"][0]
    assert january["generation_estimated"]
    assert january["hours_covered"] == january["hours_in_period"]
    assert january["generation_kwh"] == pytest.approx(made[:744].sum(), rel=0.15)
    flows = january["total_kwh"] + january["generation_kwh"] - january["export_kwh"]
    assert sum(january["appliances"].values()) == pytest.approx(january["load_kwh"]) == pytest.approx(flows)
    for response in (published(agent, format="csv"), agent.deployment.http.get("/v1/breakdowns?format=csv")):
        row = pl.read_csv(response.content).filter(household=agent.id).row(0, named=True)
        assert (row["generation_kwh"], row["generation_estimated"]) == (january["generation_kwh"], True)
        assert (row["car_kwh"], row["cooling_kwh"]) == (0, january["appliances"]["cooling"])
    assert agent.deployment.items("/v1/totals")[0]["generation_kwh"] == january["generation_kwh"]

    agent.put("correction.csv", table[12:13].with_columns(pl.col("export_kwh") + 1))
    assert published(agent.poll()).json()["items"][0]["export_kwh"] == pytest.approx(january["export_kwh"] + 1)


def test_a_home_without_panels_has_zero_flows_in_the_api(agent):
    agent.put("usage.csv", hours(0, LOAD[: 40 * 24]))
    january = published(agent.start(share="month")).json()["items"][0]
    assert [january[name] for name in ("export_kwh", "generation_kwh", "generation_estimated")] == [0, 0, False]


def test_a_battery_that_charges_from_the_grid_is_published_as_negative_generation(agent):
    agent.put(
        "usage.csv", hours(0, [3] * 48).with_columns(export_kwh=0.0, generation_kwh=pl.Series([-2.0] + [1.0] * 47))
    )
    hour = published(agent.start(share="hour"), resolution="hour").json()["items"][0]
    assert (hour["generation_kwh"], hour["load_kwh"]) == (-2, 1)
