import polars as pl
import pytest
import sqlalchemy as sa

from tests.support.deployment import Deployment, eventually
from tests.support.homes import cut, sharing, tiny
from wattfed.readings.simulated import APPLIANCES
from wattfed.store import tables

# Ten in the morning of 5 February.
HOURS = 35 * 24 + 10


@pytest.fixture(scope="module")
def deployment(tmp_path_factory):
    with Deployment(tmp_path_factory.mktemp("sharing")) as running:
        yield running.start()


@pytest.fixture(scope="module")
def run(deployment, readings):
    deployment.add_agent("trainer", [readings["simulated-01"]])
    return deployment.finish(deployment.start_run(tiny(appliances=APPLIANCES)))


def stored(deployment, table, household):
    with deployment.database.read() as connection:
        return connection.execute(sa.select(table).where(table.c.household == household)).all()


def test_a_household_that_does_not_share_has_nothing_stored_and_the_api_says_why(deployment, run):
    household = deployment.get("/v1/households/simulated-01")
    assert household == {"id": "simulated-01", "agent": "trainer", "share": "none", "timezone": None, "erased_at": None}
    assert (
        stored(deployment, tables.pages, "simulated-01") == stored(deployment, tables.evaluations, "simulated-01") == []
    )
    answer = deployment.http.get("/v1/households/simulated-01/breakdown")
    assert answer.status_code == 403
    assert "shares no results" in answer.json()["detail"]
    metrics = deployment.get(f"/v1/runs/{run}/metrics")
    assert (metrics["models"], set(metrics["scores"])) == ({}, {"eacc", "nde", "shared_eacc", "shared_nde"})
    own = pl.read_parquet(deployment.folder / "trainer/state/breakdowns/simulated-01.parquet")
    assert len(own.filter(resolution="hour")) == 42 * 24


def test_lowering_the_level_erases_what_is_finer(deployment, run, readings):
    home = readings["simulated-02"]

    def resolutions():
        return {row.resolution for row in stored(deployment, tables.pages, home.id)}

    deployment.add_agent("lowering", [sharing(home, "hour")])
    eventually(lambda: resolutions() == {"hour", "day", "month"} and stored(deployment, tables.evaluations, home.id))
    deployment.give("lowering", [sharing(home, "month")])
    eventually(lambda: resolutions() == {"month"})
    assert stored(deployment, tables.evaluations, home.id) == []
    assert "by the month, not the day" in deployment.http.get(f"/v1/households/{home.id}/breakdown?resolution=day").text


def test_one_more_hour_sends_nothing_for_a_household_that_shares_by_the_day_or_month(deployment, run, readings):
    levels = {"simulated-03": "day", "simulated-04": "month", "simulated-05": "hour"}

    def homes(hours):
        return [sharing(cut(readings[id_], hours), level) for id_, level in levels.items()]

    def periods(id_):
        answer = deployment.http.get(f"/v1/households/{id_}/breakdown?resolution={levels[id_]}")
        return len(answer.json().get("items", []))

    def requests():
        log = deployment.log("levels")
        return [sum(id_ in line for line in log.splitlines() if 'event="request sent"' in line) for id_ in levels]

    deployment.add_agent("levels", homes(HOURS), log_level="debug")
    eventually(lambda: [periods(id_) for id_ in levels] == [35, 1, HOURS])
    day, month, hour = requests()

    # Homes are published in order of id, so once the last has its new hour, the others have had their turn.
    deployment.give("levels", homes(HOURS + 1))
    eventually(lambda: periods("simulated-05") == HOURS + 1)
    assert requests() == [day, month, hour + 1]

    deployment.give("levels", homes(36 * 24))
    eventually(lambda: periods("simulated-05") == 36 * 24)
    assert requests() == [day + 1, month, hour + 2]
    assert periods("simulated-03") == 36
