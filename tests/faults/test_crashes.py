import random
import signal
import time

import grpc
import httpx
import numpy as np
import psutil
import pytest

from tests.support.deployment import Deployment, eventually, free_port
from tests.support.homes import tiny
from tests.support.stores import PgBouncer
from wattfed.contracts.invitation import Invitation
from wattfed.models.model import Models
from wattfed.store import agents


def past(rounds):
    return lambda run: run["rounds"] >= rounds


def test_kill_9_of_the_coordinator_at_any_point_ends_on_the_same_weights(tmp_path, database_url, reference):
    moments = random.Random(str(bool(database_url)))
    with Deployment(tmp_path, database_url=database_url) as deployment:
        run = reference.start(deployment.start())
        # The last kill comes as the finished model is being handed out.
        for rounds in (1, 3, 6, len(reference.undisturbed.rounds)):
            deployment.await_run(run, past(rounds))
            time.sleep(moments.uniform(0, 0.08))
            deployment.kill("coordinator")
            deployment.start_coordinator()
        reference.check(deployment, run)
        assert deployment.logged("coordinator", "run resumed") >= 2


def test_kill_9_of_an_agent_loses_no_model_and_repeats_no_step(deployment, reference):
    run = reference.start(deployment)
    for rounds, delay_s in [(1, 0), (4, 0.02), (7, 0.05)]:
        deployment.await_run(run, past(rounds))
        time.sleep(delay_s)
        deployment.kill("site-1")
        deployment.start_agent("site-1", share="hour")
    reference.check(deployment, run)
    own = Models.load(deployment.folder / "site-1/state/disaggregate/model").households["simulated-01"]
    assert np.array_equal(own.weights, reference.undisturbed.households["simulated-01"].weights)


def test_an_update_that_was_stored_is_replayed_and_not_trained_again(deployment, reference):
    deployment.add_agent("site-1", reference.assignment.homes["site-1"])
    silent = deployment.scripted_agent("silent").connect()
    silent.instruction(deployment.start_run(reference.settings))
    eventually(lambda: deployment.logged("site-1", "update sent"))
    for name in ("coordinator", "site-1"):
        deployment.kill(name)
    deployment.start_coordinator()
    deployment.start_agent("site-1")
    eventually(lambda: deployment.logged("site-1", "update sent") == 2)
    assert deployment.logged("site-1", "event=trained") == 1


def test_a_hung_agent_costs_one_deadline_and_then_catches_up(deployment, reference):
    deployment.add_agents(reference.assignment)
    run = deployment.start_run(reference.settings.replace(epochs=100_000, rounds={"quorum": 0.5, "deadline_s": 1}))
    deployment.await_run(run, past(1))
    hung = psutil.Process(deployment.running["site-2"].pid)
    hung.suspend()

    def answered():
        return [r["agents"]["site-2"]["problem"] is None for r in deployment.items(f"/v1/runs/{run}/rounds")]

    eventually(lambda: answered().count(False) >= 3)
    hung.resume()
    eventually(lambda: answered()[-2:] == [True, True])


def test_without_a_quorum_a_round_waits_visibly_and_a_late_update_is_dropped(deployment):
    prompt, slow, late = (deployment.scripted_agent(name).connect() for name in ("prompt", "slow", "late"))
    with deployment.database.write() as connection:  # With these known, the run needs no count within its deadline.
        for each in (prompt, slow, late):
            agents.set_metered_homes(connection, each.name, {"oven": 1})
    run = deployment.start_run(tiny(appliances=["oven"], epochs=9, rounds={"min_agents": 3, "deadline_s": 0.01}))
    instruction, *_ = (each.instruction(run) for each in (prompt, slow, late))
    before = prompt.weights(instruction)
    prompt.send(instruction, before * 0)
    waiting = deployment.await_run(run, lambda run: "1 of the 2" in (run["detail"] or ""))
    assert (waiting["state"], waiting["rounds"]) == ("waiting", 0)
    assert "Missing: late, slow" in waiting["detail"]

    slow.send(instruction, before * 0)
    deployment.await_run(run, past(1))
    with pytest.raises(grpc.RpcError, match="FAILED_PRECONDITION"):
        late.send(instruction, before)
    assert np.array_equal(deployment.shared_weights(run), before)
    eventually(lambda: any("dropped" in (agent["problem"] or "") for agent in deployment.items("/v1/agents")))
    assert late.instruction(run).round == 2


def test_restarts_of_postgresql_and_redis_lose_nothing(tmp_path, postgres, redis, reference):
    with Deployment(tmp_path, database_url=postgres.new_database(), redis_url=redis.url) as deployment:
        run = reference.start(deployment.start())
        deployment.await_run(run, past(2))
        postgres.crash()
        assert [deployment.http.get(path).status_code for path in ("/healthz", "/readyz", "/v1/runs")] == [
            200,
            503,
            503,
        ]
        postgres.start()
        deployment.await_run(run, past(5))
        redis.crash()
        reference.check(deployment, run)
        deployment.await_connected("site-1", "site-2")
        redis.start()
        assert len(deployment.items("/v1/households/simulated-01/breakdown")) == 42
        deployment.finish(deployment.start_run(reference.settings.replace(epochs=1)))
        assert all(process.is_alive() for process in deployment.running.values())


def test_a_second_coordinator_stands_by_and_then_carries_on(tmp_path, database_url, reference):
    with Deployment(tmp_path, database_url=database_url) as deployment:
        invitation = deployment.start().invite("probe")
        deployment.start_coordinator("second", public_host="second.invalid")
        eventually(lambda: deployment.logged("second", "standing by"))
        run = reference.start(deployment)
        deployment.await_run(run, past(2))
        # Had the second written anything, its first act would have been to put its own name in invitations.
        assert Invitation.decode(deployment.invite("probe")).coordinator == Invitation.decode(invitation).coordinator
        deployment.kill("coordinator")
        reference.check(deployment, run)
        assert deployment.logged("second", "run resumed")
        assert Invitation.decode(deployment.invite("probe")).coordinator.startswith("second.invalid")


def test_a_coordinator_that_lost_the_lock_while_frozen_writes_nothing_on_waking(tmp_path, postgres, reference):
    with Deployment(tmp_path, database_url=postgres.new_database()) as deployment:
        deployment.start().start_coordinator("second", grpc_port=free_port())
        eventually(lambda: deployment.logged("second", "standing by"))
        run = reference.start(deployment)
        deployment.await_run(run, past(1))
        first = psutil.Process(deployment.running["coordinator"].pid)
        first.suspend()
        # The server would do this by itself after half a minute.
        postgres.sql("SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE state = 'idle in transaction'")
        eventually(lambda: deployment.logged("second", "run resumed"))
        rounds = deployment.get(f"/v1/runs/{run}")["rounds"]
        first.resume()
        eventually(lambda: deployment.logged("coordinator", "standing by"))
        assert deployment.get(f"/v1/runs/{run}")["rounds"] == rounds
        deployment.kill("second")
        reference.check(deployment, run)


def test_behind_a_pooler_only_one_coordinator_leads_and_the_other_takes_over(tmp_path, postgres, reference):
    with PgBouncer(postgres) as pooler, Deployment(tmp_path, database_url=pooler.new_database()) as deployment:
        deployment.start().start_coordinator("second")
        eventually(lambda: deployment.logged("second", "standing by"))
        run = reference.start(deployment)
        deployment.await_run(run, past(2))
        assert not deployment.logged("second", "listening")
        deployment.kill("coordinator")
        reference.check(deployment, run)
        assert not any(deployment.logged(name, "Traceback") for name in ("api", "coordinator", "second"))


def test_sigterm_stops_every_service_cleanly_in_mid_run(deployment, reference):
    deployment.await_run(reference.start(deployment), past(1))
    for name, process in reversed(deployment.running.items()):
        psutil.Process(process.pid).send_signal(signal.SIGTERM)
        process.join()
        assert (name, process.exitcode, deployment.logged(name, "Traceback")) == (name, 0, 0)
    with pytest.raises(httpx.TransportError):
        deployment.http.get("/healthz")
