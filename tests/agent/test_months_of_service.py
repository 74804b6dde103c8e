import polars as pl
import pytest

from tests.support.deployment import Deployment, eventually
from tests.support.homes import cut, tiny
from wattfed.readings.home import Home
from wattfed.readings.output import write_tables
from wattfed.readings.simulated import APPLIANCES

JANUARY = 31 * 24


@pytest.fixture(scope="module")
def deployment(tmp_path_factory, readings):
    with Deployment(tmp_path_factory.mktemp("service")) as running:
        running.start().add_agent("trainer", [readings["simulated-01"]])
        running.finish(running.start_run(tiny(appliances=APPLIANCES)))
        yield running


def periods(deployment, household, resolution):
    return deployment.http.get(f"/v1/households/{household}/breakdown?resolution={resolution}").json().get("items", [])


def test_a_folder_of_nightly_files_with_a_correction_and_a_bad_file(deployment, readings):
    table, inbox = readings["simulated-05"].table.drop("duration_s"), deployment.folder / "inbox"

    def loads():
        return [day["load_kwh"] for day in periods(deployment, "nightly", "day")]

    write_tables([table.head(48)], inbox / "first.csv")
    options = {"readings": inbox, "households": None, "timezone": "America/Chicago", "share": "day"}
    deployment.start_agent("nightly", join=deployment.invite("nightly"), **options)
    eventually(lambda: len(loads()) == 2)

    (inbox / "first.csv").unlink()
    (inbox / "bad.csv").write_text("timestamp,total_kwh\n2025-01-01T06:00Z,lots\n")
    write_tables([table.slice(48, 24)], inbox / "second.csv")
    eventually(lambda: len(loads()) == 3)
    assert deployment.logged("nightly", "bad.csv, line 2") == 1

    before = loads()
    write_tables([table.slice(30, 1).with_columns(pl.col("total_kwh") + 10)], inbox / "correction.csv")
    assert eventually(lambda: loads() != before and loads()) == pytest.approx([before[0], before[1] + 10, before[2]])


def test_results_wait_while_the_api_is_down_even_across_a_restart(deployment, readings):
    home = readings["simulated-06"]
    deployment.add_agent("patient", [cut(home, 24)], share="day")
    eventually(lambda: len(periods(deployment, home.id, "day")) == 1)
    deployment.kill("api")
    deployment.give("patient", [cut(home, 72)])
    eventually(lambda: deployment.logged("patient", "results wait on disk"))
    deployment.kill("patient")
    deployment.start_agent("patient", share="day")
    eventually(lambda: deployment.logged("patient", "results wait on disk") == 2)
    deployment.start_api()
    eventually(lambda: len(periods(deployment, home.id, "day")) == 3)


def test_a_finished_month_is_computed_again_only_if_its_readings_change_or_the_operator_asks(deployment, readings):
    home = readings["simulated-04"]

    def runs():
        return [month["run"] for month in periods(deployment, home.id, "month")]

    def new_run(**changes):
        return deployment.finish(deployment.start_run(tiny(epochs=1, **changes)))

    deployment.add_agent("steady", [cut(home, JANUARY + 48)], share="hour")
    first, _ = eventually(runs)
    second = new_run()
    assert runs() == [first, second]

    deployment.give("steady", [home])
    eventually(lambda: len(periods(deployment, home.id, "day")) == 42)
    assert runs() == [first, second]

    deployment.give("steady", [Home(home.household, home.table.head(1).with_columns(total_kwh=9.0))])
    eventually(lambda: runs() == [second, second])
    third = new_run(recompute=True)
    assert runs() == [third, third]


def test_an_agent_that_does_not_train_gets_results_and_sends_no_update_or_score(deployment, readings):
    deployment.add_agent("aloof", [readings["simulated-02"]], share="day", train=False)
    deployment.await_connected("aloof")
    run = deployment.finish(deployment.start_run(tiny(epochs=1)))
    assert periods(deployment, "simulated-02", "day")[-1]["run"] == run
    assert all("aloof" not in record["agents"] for record in deployment.items(f"/v1/runs/{run}/rounds"))
    report = deployment.get(f"/v1/runs/{run}/metrics")["agents"].get("aloof", {"samples": 0, "scores": {}})
    assert (report["samples"], report["scores"]) == (0, {})
    assert deployment.logged("coordinator", "agent=aloof trains=\n")
