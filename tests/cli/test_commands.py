import json
import subprocess
import sys

import polars as pl
import pytest

from tests.support.command import wattfed
from wattfed.readings.output import readings_table, write_tables


@pytest.fixture
def folder(tmp_path, readings, monkeypatch):
    write_tables(map(readings_table, readings), tmp_path / "readings.parquet")
    monkeypatch.chdir(tmp_path)
    return tmp_path


def test_train_disaggregate_and_evaluate(folder):
    zone = ["--timezone", "America/Chicago"]
    assert "4 household models" in wattfed("train", "readings.parquet", *zone, "--epochs", "2", "-o", "model").stdout
    assert "6 homes" in wattfed("disaggregate", "readings.parquet", *zone, "--model", "model", "-o", "out.csv").stdout
    assert len(pl.read_csv("out.csv")) == 6 * 42 * 24
    assert json.loads(wattfed("evaluate", "out.csv", "readings.parquet", "--json").stdout)["pooled"]["eacc"] > 0.5


@pytest.mark.parametrize(
    ("command", "words"),
    [
        ("disaggregate readings.parquet --model model -o out.csv", "--timezone"),
        ("disaggregate readings.parquet --model model -o readings.parquet", "also an input"),
        ("disaggregate readings.parquet --model model -o out.txt", ".csv or .parquet"),
        ("disaggregate readings.parquet", "Say where"),
        ("disaggregate readings.parquet --report out.html", "--household"),
        ("disaggregate readings.parquet --report out.csv", ".html"),
        ("evaluate missing.csv readings.parquet", "missing.csv"),
        ("run list", "no deployment"),
        ("agent --readings readings.parquet --join nonsense", "whole invitation"),
    ],
)
def test_a_mistake_gets_one_line_and_leaves_no_output(folder, trained, command, words):
    trained.save("model")
    failed = wattfed(*command.split(), status=1)
    assert words in failed.stderr
    assert failed.stderr.count("\n") == 1
    assert not [*folder.glob("out.*"), *folder.glob(".*.tmp")]


def test_help_imports_nothing_heavy():
    code = "import sys, wattfed_cli.main; print(*{'torch', 'polars', 'numpy', 'grpc', 'sqlalchemy'} & set(sys.modules))"
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout == "\n"


def test_the_operators_commands(deployment, readings, tmp_path):
    def operate(*words):
        return wattfed(*words, "--dir", deployment.shared["dir"]).stdout.strip()

    deployment.give("pi", [readings["simulated-01"]])
    deployment.start_agent("pi", join=operate("invite", "pi", "--prefix", "simulated-"), share="hour")
    run = operate("run", "start", "--appliances", "kitchen,furnace", "--epochs", "2", "--wait").split()[0]
    assert f"{run}   finished" in operate("run", "list")
    assert "kitchen" in operate("run", "show")
    operate("run", "export", "-o", tmp_path / "exported")
    assert (tmp_path / "exported/shared.safetensors").read_bytes() == deployment.http.get(
        f"/v1/runs/{run}/model"
    ).content
    headers = {"Authorization": f"Bearer {operate('token', '--household', 'simulated-01')}"}
    assert deployment.http.get("/v1/households/simulated-01/breakdown", headers=headers).json()["items"]
    operate("invite", "pi", "--revoke")
    deployment.running["pi"].join()
    assert "revoked" in deployment.log("pi")
