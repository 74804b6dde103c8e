import json
import runpy
from pathlib import Path

import numpy as np
import polars as pl
import pytest

import wattfed
from tests.support.command import wattfed as command
from tests.support.homes import autocorrelated_home
from wattfed.errors import SettingsError
from wattfed.progress import silent
from wattfed.readings.home import Home
from wattfed.studies import comparison, disaggregation_paper, forecasting_paper
from wattfed.studies.day_pool import SPLITS, DayPool
from wattfed.studies.folder import DEFAULT, StudyFolder
from wattfed.studies.size import StudySize
from wattfed.studies.tables import markdown, over_seeds

ROOT = Path(__file__).parents[2]


@pytest.fixture(scope="module")
def homes():
    return wattfed.simulate(sites=3, days=65)


@pytest.fixture(scope="module")
def few():
    return wattfed.simulate(sites=3, homes_per_site=2, days=42)


@pytest.fixture
def size(file):
    quick = "epochs = 2\n[model]\nunits = 8\n[training]\nhousehold_epochs = 1\nholdout_every_weeks = 3"
    return StudySize(seeds=1, layers=1, units=8, epochs=2, config=file(quick, "quick.toml"))


def test_no_tested_day_reaches_training_under_any_split(homes):
    pool = DayPool(homes, seed=0)
    assert pool.tested.mean() == pytest.approx(0.3, abs=0.01)
    untested_kwh = np.nansum(pool.days.appliances_kwh[~pool.tested], dtype=float)
    for training in [pool.as_homes(range(6)), *(pool.as_agents(pool.clients(split)) for split in SPLITS)]:
        kwh = sum(home.table[f"{name}_kwh"].sum() for home in training for name in home.appliances)
        assert kwh == pytest.approx(untested_kwh)


def test_the_splits_are_what_their_names_say(homes):
    pool = DayPool(homes, seed=0)
    assert np.bincount(pool.clients("homogeneous")).tolist() == [78] * 5
    assert len(set(zip(pool.home_of, pool.clients("by home"), strict=True))) == len(pool.homes)
    fifth, kwh = pool.clients("heterogeneous") == 4, pool.days.appliances_kwh
    off = (kwh <= 0.01).sum(axis=(1, 2)) / np.isfinite(kwh).sum(axis=(1, 2))
    assert (fifth.sum(), off[fifth].min() >= off[~fifth].max()) == (78, True)


def test_an_interrupted_study_resumes_and_other_data_starts_afresh(tmp_path, few, size):
    def run(folder, readings=few, stop_at=None):
        trained = []

        def progress(activity, done, total):
            if (activity, done) == ("Trials", stop_at):
                raise KeyboardInterrupt
            trained.extend([done] if (activity, done) == ("Training", total) else [])

        disaggregation_paper.weather(StudyFolder(tmp_path / folder, "weather", readings, progress), size)
        return len(trained), (tmp_path / folder / "weather/report.md").read_text()

    count, whole = run("whole")
    with pytest.raises(KeyboardInterrupt):
        run("broken", stop_at=4)
    assert run("broken") == (count - 4, whole)
    assert run("broken", few.only(list(few.households)[1:]))[0] == count
    overall = dict(pl.read_csv(tmp_path / "whole/weather/overall.csv").select("method", "Eacc").rows())
    assert overall["always zero"] == 0.5 < overall["a fixed share of the load"]
    assert len(set(overall.values())) == len(overall) == 9


def test_algorithms_are_set_side_by_side_at_equal_rounds_and_at_equal_epochs(tmp_path, homes, size):
    disaggregation_paper.algorithms(StudyFolder(tmp_path, "algorithms", homes, silent), size, rounds=4)
    results = pl.read_csv(tmp_path / "algorithms/results.csv").filter(split="by home", client="average")
    epochs = {(method, after): epochs for method, after, epochs in results.select("method", "after", "epochs").rows()}
    assert epochs["FedAvg", "4 rounds"] == epochs["L2GD", "4 epochs"] == 4 < epochs["L2GD", "4 rounds"]
    table = pl.read_csv(tmp_path / "algorithms/table-1.csv")
    assert table["Eacc, L2GD"][:5].mean() == pytest.approx(table["Eacc, L2GD"][5])
    assert (tmp_path / "algorithms/figure-4.png").read_bytes().startswith(b"\x89PNG")


def test_clustering_gives_each_table_as_a_mean_over_clients(tmp_path, size):
    def dwelling(home):
        more = {"dwelling": "=a|b" if home.id[-1] == "0" else "$flat$"} if "steady" in home.id else {}
        return Home(home.household.model_copy(update={"attributes": home.household.attributes | more}), home.table)

    homes = wattfed.Readings.of(
        dwelling(autocorrelated_home(kind, n, days=45)) for kind in ("steady", "jumpy") for n in range(3)
    )
    forecasting_paper.clustering(StudyFolder(tmp_path, "clustering", homes, silent), size)
    read = {path.stem: pl.read_csv(path, infer_schema_length=None) for path in tmp_path.glob("clustering/*.csv")}
    assert read["table-3-client_type"]["group"].to_list() == ["jumpy", "steady", "(all)"]
    assert read["table-3-dwelling"]["group"].to_list() == ["'=a|b", "$flat$", "(all)"]
    fifth = dict(read["table-5"].select("method", "RMSE kWh").rows())
    assert {"individual", "clustered by client_type", DEFAULT, "its mean over 28 days"} < fifth.keys()
    each = read["results"].filter(part="sample", method="federated")["rmse_kwh"]
    assert (len(each), each.mean()) == (6, pytest.approx(fifth["federated"]))


@pytest.mark.parametrize("task", ["disaggregate", "forecast"])
def test_compare_runs_an_algorithm_from_outside_the_package(tmp_path, few, size, task):
    few.save(tmp_path)
    files = [tmp_path / "readings.parquet", "--households", tmp_path / "households.csv", "--config", size.config]
    own = "examples.fedadagrad:FedAdagrad"
    chosen = ["--algorithm", "fedavg", "--algorithm", own, "--task", task, "--seeds", 2, "-o", tmp_path]
    command("study", "compare", *files, *chosen, cwd=ROOT)
    table = pl.read_csv(tmp_path / "compare/comparison.csv")
    assert table["method"][:3].to_list() == ["fedavg", own, DEFAULT]
    assert table["shared model"][0] == table["before fine-tuning"][0] != table["shared model"][1]
    assert table["MB"][0] == table["MB"][1] > table["MB"][2]
    assert table["homes left out ±"][0] > 0
    record = json.loads((tmp_path / "compare/record.json").read_text())
    assert (record["seeds"], len(record["data_sha256"]), len(record["trials"])) == ([0, 1], 64, 2 * 3 + 2 * 3)


@pytest.mark.parametrize(
    "name", ["nope", "no_such_module:Class", "json:loads", "wattfed.federation.algorithm:Algorithm"]
)
def test_what_is_no_algorithm_is_refused_by_name(name):
    with pytest.raises(SettingsError, match=name):
        comparison.algorithm_named(name)


def test_an_interval_is_students_and_a_name_stays_text():
    results = pl.DataFrame({"method": ["<b>|"] * 3, "seed": [0, 1, 2], "eacc": [0.1, 0.2, 0.3]})
    assert markdown(over_seeds(results, ["method"], ["eacc"])).endswith(r"| \<b>\| | 0.2000 ± 0.2484 |")


def test_the_worked_example_runs():
    names = runpy.run_path(ROOT / "examples/python_api.py")
    assert names["metrics"].pooled.eacc > 0.6
