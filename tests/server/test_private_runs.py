"""With default settings, the coordinator of one-home agents receives nothing but masked payloads."""

import numpy as np
import pytest
from scipy.stats import chisquare

from tests.support.deployment import Deployment, eventually
from tests.support.homes import tiny
from wattfed.contracts.v2 import coordinator_pb2 as pb
from wattfed.readings.home import Home
from wattfed_agent.storage.outbox import Outbox

NAMES = ["a", "b", "c"]
HOME = "/v1/households/simulated-01/breakdown"
SETTINGS = tiny(appliances=["kitchen", "refrigerator", "sauna"], model={"units": 16})


@pytest.fixture(scope="module")
def deployment(tmp_path_factory, readings):
    """Yields a deployment whose first run waited with two agents, and finished once a third had come."""
    with Deployment(tmp_path_factory.mktemp("private"), package="tests.support.recording") as running:
        running.start().add_agent("a", [readings["simulated-01"]], allow_unmasked=False, share="day")
        running.add_agent("b", [readings["simulated-02"]], allow_unmasked=False)
        running.run = running.start_run(SETTINGS)
        running.waiting = running.await_run(running.run, lambda run: "Left out: a, b" in (run["detail"] or ""))
        running.early = eventually(lambda: running.http.get(HOME).json().get("items"))
        running.early_csv = running.http.get("/v1/breakdowns?format=csv&resolution=day").text
        third = readings["simulated-03"]
        running.add_agent("c", [Home(third.household, third.table.drop("kitchen_kwh"))], allow_unmasked=False)
        running.finish(running.run)
        running.received = [
            (
                path.suffixes[0][1:],
                pb.Report.FromString(path.read_bytes()),
                np.fromfile(path.with_suffix(".payload"), np.uint8),
            )
            for path in sorted((running.folder / "received").glob("*.report"))
        ]
        running.last = {name: Outbox(running.folder / name / "state/disaggregate/round").stored for name in NAMES}
        yield running


def test_with_too_few_agents_the_run_and_the_agents_say_why_and_what_to_do(deployment):
    assert (deployment.waiting["state"], deployment.waiting["rounds"]) == ("waiting", 0)
    for text in (deployment.waiting["detail"], deployment.log("a"), deployment.log("b")):
        assert "A new cohort needs 3 agents" in text
        assert "--allow-unmasked" in text


def test_until_a_run_is_active_a_home_gets_the_starters_results_marked_as_such(deployment):
    assert {day["run"] for day in deployment.early} == {"starter"}
    assert "water_heater_kwh" in deployment.early_csv.splitlines()[0]
    assert {day["run"] for day in deployment.items(HOME)} == {deployment.run}


def test_no_report_has_a_figure_and_each_agents_bytes_look_uniform(deployment):
    fields = {field.name for _, report, _ in deployment.received for field, _ in report.ListFields()}
    assert fields == {"run", "round", "update_bytes", "attempt"}
    for name in NAMES:
        payloads = [payload for agent, _, payload in deployment.received if agent == name and len(payload)]
        assert len(payloads) == deployment.get(f"/v1/runs/{deployment.run}")["rounds"] + 2
        assert chisquare(np.bincount(np.concatenate(payloads), minlength=256)).pvalue > 1e-6
        assert chisquare(np.bincount(deployment.last[name].payload, minlength=256)).pvalue < 1e-100


def test_the_groups_sum_is_exact(deployment):
    envelope = deployment.last["a"].envelope
    masked, plain = (envelope.shape.new([]) for _ in range(2))
    for agent, report, payload in deployment.received:
        if report.round == envelope.round:
            envelope.shape.add(masked, payload)
            envelope.shape.add(plain, deployment.last[agent].payload)
    assert plain.any()
    assert np.array_equal(masked, plain)


def test_the_coordinator_learns_counts_and_scores_only_as_sums(deployment):
    run, metrics = (deployment.get(f"/v1/runs/{deployment.run}{path}") for path in ("", "/metrics"))
    assert run["settings"]["metered_homes"] == {"kitchen": 2, "refrigerator": 3}
    assert "Left out sauna, which no home meters." in run["detail"]
    for record in deployment.items(f"/v1/runs/{deployment.run}/rounds"):
        assert (record["masked"], 0 < record["scores"]["nde"] < 10) == (True, True)
        assert record["agents"] == {name: {"samples": 0, "scores": {}, "problem": None} for name in NAMES}
    assert {"eacc", "shared_eacc"} <= metrics["scores"].keys()
    assert not any(result["scores"] for result in metrics["agents"].values())


def test_forecasts_are_masked_too(deployment):
    run = deployment.finish(deployment.start_run(tiny(task="forecast", epochs=2, algorithm={"name": "scaffold"})))
    assert [record["masked"] for record in deployment.items(f"/v1/runs/{run}/rounds")] == [True, True]


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"rounds": {"masking": "off"}}, "since rounds.masking is off"),
        ({"appliances": ["kitchen"]}, "Fewer than 3 agents of a cohort have readings"),
    ],
)
def test_a_run_that_would_expose_them_waits(deployment, changes, words):
    run = deployment.start_run(SETTINGS.replace(**changes))
    assert deployment.await_run(run, lambda run: words in (run["detail"] or ""))["rounds"] == 0
    eventually(lambda: deployment.logged("c", words))
    deployment.http.post(f"/v1/runs/{run}/stop").raise_for_status()


def test_a_run_with_differential_privacy_shows_its_epsilon_and_stops_at_its_budget(deployment):
    settings = SETTINGS.replace(epochs=20, privacy={"epsilon": 3, "noise_multiplier": 3.5, "max_norm": 1})
    run = deployment.await_run(deployment.start_run(settings))
    assert (run["state"], run["rounds"], 2.7 < run["epsilon_spent"] <= 3) == ("finished", 3, True)
    assert "its privacy budget was spent" in run["detail"]
    assert deployment.logged("a", f"epsilon_in_all_runs={round(run['epsilon_spent'], 3)}")
    assert deployment.get(f"/v1/runs/{run['id']}/metrics")["scores"] == {}
