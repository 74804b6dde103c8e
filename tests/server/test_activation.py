"""A model goes live only if it is good, and the operator can go back."""

import math
from datetime import timedelta

import numpy as np
import pytest
import sqlalchemy as sa

from tests.support.command import wattfed
from tests.support.deployment import Deployment, eventually
from tests.support.homes import tiny
from wattfed.federation.learner import Comparison
from wattfed.models.model import Models
from wattfed.readings.simulated import APPLIANCES
from wattfed.store import tables
from wattfed.training import quality

GOOD = tiny(appliances=APPLIANCES, epochs=12, model={"units": 16}, training={"learning_rate": 0.01})
HOME = "/v1/households/simulated-01/breakdown"


@pytest.fixture(scope="module")
def deployment(tmp_path_factory, readings):
    with Deployment(tmp_path_factory.mktemp("activation")) as running:
        running.start().add_agent("site", [readings["simulated-01"], readings["simulated-02"]], share="hour")
        running.ruined_first = ended(running, GOOD.replace(epochs=2, training={"learning_rate": 1}))
        running.good = ended(running, GOOD)
        yield running


@pytest.fixture(autouse=True)
def good(deployment):
    if active(deployment) != [deployment.good["id"]]:
        deployment.activate(deployment.good["id"])
    return deployment.good["id"]


def ended(deployment, settings):
    return deployment.await_run(deployment.start_run(settings))


def active(deployment, task="disaggregate"):
    return [run["id"] for run in deployment.items("/v1/runs") if run["active"] and run["task"] == task]


def in_use(deployment):
    return Models.load(deployment.folder / "site/state/disaggregate/model")


def makers(deployment):
    return [month["run"] for month in deployment.items(HOME, resolution="month")]


def test_a_first_model_must_not_be_worse_than_a_fixed_share_of_the_load(deployment):
    assert (deployment.ruined_first["state"], deployment.ruined_first["active"]) == ("finished", False)
    assert "for a fixed share of the load" in deployment.ruined_first["detail"]
    assert (deployment.good["active"], deployment.good["detail"]) == (True, None)


@pytest.mark.parametrize(
    ("training", "words"),
    [({"learning_rate": 1}, "the shared model has"), ({"household_learning_rate": 1}, "the household models have")],
)
def test_a_ruined_model_is_held_back_with_its_figures(deployment, good, training, words):
    run = ended(deployment, GOOD.replace(epochs=1, start_from="latest", training={"learning_rate": 1e-5} | training))
    eacc = deployment.get(f"/v1/runs/{good}/metrics")["scores"]["shared_eacc"]
    assert f"Held back: {words} an Eacc of" in run["detail"]
    assert f"against {eacc:.3f} for the active model" in run["detail"]
    assert (active(deployment), in_use(deployment).shared.run, makers(deployment)) == ([good], good, [good, good])


def test_a_model_is_compared_over_the_common_appliances(deployment, good):
    # The fridge alone is far easier than all appliances together, so a fair baseline is not the active run's score.
    run = ended(deployment, GOOD.replace(epochs=1, appliances=["refrigerator"], training={"learning_rate": 1e-9}))
    eacc = deployment.get(f"/v1/runs/{good}/metrics")["models"]["shared"]["appliances"]["refrigerator"]["eacc"]
    assert f"against {eacc:.3f} for the active model" in run["detail"]


def test_the_operator_can_overrule_the_gate_and_go_back_to_the_very_same_models(deployment, good):
    before, figures = in_use(deployment).households["simulated-01"].weights, deployment.items(HOME)
    bad = ended(deployment, GOOD.replace(epochs=1, recompute=True, training={"learning_rate": 1}))["id"]
    assert "is now the active run" in wattfed("run", "activate", bad, "--dir", deployment.shared["dir"]).stdout
    eventually(lambda: makers(deployment) == [bad, bad])
    assert active(deployment) == [bad]
    assert (
        "finished, active" in wattfed("run", "list", "--dir", deployment.shared["dir"], env={"COLUMNS": "200"}).stdout
    )

    deployment.activate(good)
    assert np.array_equal(in_use(deployment).households["simulated-01"].weights, before)
    assert deployment.items(HOME) == figures


def test_finished_months_follow_an_activation_only_on_request(deployment, good):
    other = deployment.finish(deployment.start_run(GOOD.replace(epochs=1)))
    assert makers(deployment) == [good, other]
    deployment.activate(other, recompute=True)
    assert makers(deployment) == [other, other]


def test_a_stop_in_the_last_epoch_leaves_agents_their_model_and_breaks_off_their_work(deployment, good):
    slow = GOOD.replace(epochs=1, start_from="latest", training={"household_epochs": 1000, "batch_size": 1})
    run = deployment.start_run(slow)
    deployment.await_run(run, lambda run: run["epochs"] == 1)
    eventually(lambda: deployment.logged("coordinator", f'"checking the model" run={run}'))
    deployment.http.post(f"/v1/runs/{run}/stop").raise_for_status()
    eventually(lambda: deployment.logged("site", f'broken off" run={run}'))
    assert deployment.http.post(f"/v1/runs/{run}/activate").status_code == 409
    deployment.kill("coordinator")
    deployment.start_coordinator()
    ended(deployment, GOOD.replace(epochs=1, training={"learning_rate": 1}))
    assert (active(deployment), in_use(deployment).shared.run) == ([good], good)


def test_the_clock_does_not_choose_the_active_run(deployment, good):
    ahead = dict.fromkeys(["trained_at", "ended_at"], tables.now() + timedelta(hours=1))
    with deployment.database.write() as connection:
        connection.execute(tables.runs.update().where(tables.runs.c.id == good).values(ahead))
    unchanged = GOOD.replace(epochs=1, start_from="latest", training={"learning_rate": 1e-9})
    second = deployment.finish(deployment.start_run(unchanged.replace(training={"learning_rate": 1e-3})))
    third = deployment.finish(deployment.start_run(unchanged))
    assert deployment.shared_weights(third) == pytest.approx(deployment.shared_weights(second), abs=1e-6)
    with pytest.raises(sa.exc.IntegrityError), deployment.database.write() as connection:
        connection.execute(tables.runs.update().values(active=True))


def test_forecasts_are_gated_against_the_naive_mean_and_then_over_the_common_horizon(deployment):
    settings = tiny(task="forecast", epochs=4)
    ruined = settings.replace(epochs=2, training={"learning_rate": 1})
    assert "against 1.000 for the 28-day mean" in ended(deployment, ruined)["detail"]
    first = deployment.finish(deployment.start_run(settings))
    longer = ended(deployment, ruined.replace(forecast={"horizon_hours": 24}))
    assert "for the active model" in longer["detail"]
    assert active(deployment, "forecast") == [first]


def test_scores_that_are_not_finite_hold_a_model_back(deployment):
    scripted_agent = deployment.scripted_agent("unsound").connect()
    run = deployment.start_run(GOOD.replace(epochs=1, start_from="latest", rounds={"min_agents": 2}))
    scripted_agent.send(instruction := scripted_agent.instruction(run), 0 * scripted_agent.weights(instruction))
    payload = quality.scores_payload("disaggregate", 100, {}, Comparison(math.nan, 0.9, 0.5, against_active=True))
    scripted_agent.send_payload(scripted_agent.instruction(run), payload, quality.SCORES_SHAPE)
    detail = deployment.await_run(run)["detail"]
    deployment.http.delete("/v1/agents/unsound")
    assert "not finite on unsound" in detail
