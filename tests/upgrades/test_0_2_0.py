"""What release 0.2.0 stored opens whole. That release made the archive beside this file, from simulated homes.

Its agent read a download, a correction that was then deleted, and a stray row that added a false March. January was
computed by the first of two runs to disaggregate, and the second run repeats. The CA's key is not in the archive.
"""

import json
import tarfile
from contextlib import closing
from pathlib import Path

import polars as pl
import pytest
from polars.testing import assert_frame_equal

import wattfed
from tests.support.deployment import Deployment, eventually, free_port
from wattfed.config.presets import PRESETS
from wattfed.names.ids import SOLAR_COLUMNS
from wattfed.studies import disaggregation_paper
from wattfed.studies.folder import StudyFolder
from wattfed.studies.size import StudySize
from wattfed_agent.agent import Agent
from wattfed_agent.client import CoordinatorClient
from wattfed_agent.settings import AgentSettings

ZONE = "America/Chicago"


@pytest.fixture
def old(tmp_path, monkeypatch):
    with tarfile.open(Path(__file__).with_name("0.2.0.tar.xz")) as archive:
        archive.extractall(tmp_path, filter="data")
    monkeypatch.chdir(tmp_path)
    return tmp_path


def stored(old, name):
    return json.loads((old / f"{name}.json").read_text())["items"]


def like(before, now):
    """Returns `now` without the fields that were added since `before`, at any depth."""
    if isinstance(before, dict):
        return {name: like(value, now[name]) for name, value in before.items()}
    return [like(*pair) for pair in zip(before, now, strict=True)] if isinstance(before, list) else now


def test_the_database_opens_and_its_agent_withdraws_the_false_month(old):
    with Deployment(old) as deployment:
        repeat, second, forecast, first = runs = deployment.start().items("/v1/runs")
        assert [run["active"] for run in runs] == [False, True, True, False]
        assert (repeat["settings"]["start_from"], repeat["series"]) == (second["id"], second["id"])
        repeat["settings"]["start_from"] = "latest"
        assert like(stored(old, "runs"), runs) == stored(old, "runs")
        months = deployment.items("/v1/households/maple/breakdown", resolution="month")
        assert like(stored(old, "months"), months) == stored(old, "months")
        assert len(deployment.items(f"/v1/runs/{forecast['id']}/rounds")) == 1

        # It has to join again only because this deployment has a new CA.
        deployment.http.delete("/v1/agents/maple").raise_for_status()
        files = {"readings": old / "inbox", "households": None, "timezone": ZONE}
        (old / "maple").mkdir()
        (old / "agent").rename(old / "maple/state")
        deployment.start_agent("maple", join=deployment.invite("maple"), share="hour", **files)
        eventually(lambda: len(deployment.items("/v1/households/maple/breakdown", resolution="month")) == 2)
        january, _ = deployment.items("/v1/households/maple/breakdown", resolution="month")
        assert (january, january["run"]) == (months[0], first["id"])
        assert not deployment.logged("maple", "model adopted")


def test_the_agents_folder_opens_with_its_readings_results_and_models(old):
    before = {name: pl.read_parquet(old / f"agent/{name}/maple.parquet") for name in ("readings", "breakdowns")}
    away = {"coordinator": f"127.0.0.1:{free_port()}", "api_url": f"https://127.0.0.1:{free_port()}"}
    settings = AgentSettings.load(dir=old / "agent", readings=old / "inbox", timezone=ZONE, share="day", **away)
    with closing(CoordinatorClient(settings.dir, settings)) as coordinator:
        agent = Agent(settings, coordinator)
        agent.refresh()
    assert_frame_equal(agent.homes.home("maple").table, before["readings"].head(-1), check_column_order=False)
    assert before["readings"]["total_kwh"][24] == 7
    january = pl.col("month") == "2025-01"
    for folder in ("breakdowns", "shared"):
        after = pl.read_parquet(old / f"agent/{folder}/maple.parquet")
        after = after.filter(january).drop(SOLAR_COLUMNS, strict=False)
        assert_frame_equal(after, before["breakdowns"].filter(january).select(after.columns))
    assert len(agent.participant.evaluations("maple")) == 2


def test_models_give_what_they_gave(old):
    homes = wattfed.simulate(sites=1, homes_per_site=2, days=35).only(["simulated-01", "simulated-03"])
    now = {
        "disaggregate": wattfed.disaggregate(homes, old / "disaggregate", resolution="month").drop(SOLAR_COLUMNS),
        "forecast": wattfed.forecast(homes, old / "forecast"),
    }
    for task, table in now.items():
        assert_frame_equal(table, pl.read_parquet(old / f"{task}.parquet"), rel_tol=1e-3, abs_tol=1e-3)


def test_a_study_is_reported_again_from_its_stored_trials(old, monkeypatch):
    monkeypatch.setattr("wattfed.studies.folder.version", lambda _: "0.2.0")
    monkeypatch.setitem(PRESETS, ("disaggregate", "default"), {})  # These were that release's defaults.
    results, activities = (old / "studies/weather/results.csv").read_text(), set()
    study = StudyFolder(
        old / "studies", "weather", wattfed.simulate(sites=1, days=42), lambda name, *_: activities.add(name)
    )
    disaggregation_paper.weather(study, StudySize(seeds=1, layers=1, units=8, epochs=1, config=old / "quick.toml"))
    assert ((old / "studies/weather/results.csv").read_text(), activities) == (results, {"Trials"})
