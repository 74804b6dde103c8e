import polars as pl
from safetensors.numpy import load_file

from tests.support.command import wattfed
from tests.support.deployment import eventually
from tests.support.homes import tiny
from wattfed.models.model import Models
from wattfed.readings.simulated import APPLIANCES


def test_a_stopped_agent_forgets_a_home_for_good_unless_that_is_undone(inbox, table):
    inbox.put("first.csv", pl.concat(table.head(48).with_columns(household=pl.lit(id_)) for id_ in ("home", "kept")))
    inbox.start()
    assert "has no household hoem" in wattfed("forget", "hoem", "--dir", inbox.state, status=1).stderr
    (left_by_a_crash := inbox.state / "readings/.0123456789abcdef.tmp").write_text("home")
    assert "Removed home" in wattfed("forget", "home", "--dir", inbox.state).stdout
    assert not left_by_a_crash.exists()
    inbox.put("next.csv", table[48:72].with_columns(household=pl.lit("home")))
    assert inbox.start().agent.homes.ids == {"kept"}
    assert {path.stem for path in inbox.state.rglob("*.parquet")} == {"kept"}

    wattfed("forget", "home", "--undo", "--dir", inbox.state)
    assert len(inbox.poll().readings) == 72


def test_a_running_agent_forgets_a_homes_models_of_every_run(deployment, readings):
    deployment.add_agent("pair", [readings["simulated-01"], readings["simulated-02"]])
    for seed in range(2):
        deployment.finish(deployment.start_run(tiny(appliances=APPLIANCES, epochs=1, seed=seed)))
    state = deployment.folder / "pair/state"
    assert "agent is running" in wattfed("forget", "simulated-01", "--dir", state).stdout
    eventually(lambda: deployment.logged("pair", "households forgotten"))
    for folder in ("model", "previous"):
        assert list(Models.load(state / "disaggregate" / folder).households) == ["simulated-02"]
        assert len(list((state / "disaggregate" / folder / "households").iterdir())) == 1
    # The agent is still running, so a temporary file may be in the middle of being written.
    naming = [path for path in state.rglob("[!.]*") if path.is_file() and b"simulated-01" in path.read_bytes()]
    assert {path.name.partition(".")[0] for path in naming} <= {"simulated-01", "files"}
    assert [path.parent.name for path in state.rglob("simulated-01*")] == ["forgotten"]
    assert all(len(load_file(path)) == 0 for path in state.glob("*/round.*"))

    run = deployment.finish(deployment.start_run(tiny(epochs=1)))
    assert deployment.get(f"/v1/runs/{run}/metrics")["agents"]["pair"]["samples"] <= 42
