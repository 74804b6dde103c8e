"""Runs of agents that are not exempt survive crashes, backups, drop-outs, newcomers and revocations."""

import random
import shutil
import time

import grpc
import numpy as np
import pytest

import wattfed
from tests.support.deployment import Deployment, eventually
from tests.support.homes import tiny
from wattfed.config.services import StoreSettings
from wattfed.store import tables
from wattfed.store.backup import back_up, restore

HOMES = dict(zip("abcd", wattfed.simulate(sites=1, homes_per_site=4, days=28), strict=False))
SETTINGS = tiny(appliances=["kitchen"], epochs=12, rounds={"quorum": 1}, training={"batch_size": 2})
ENDLESS = SETTINGS.replace(epochs=100_000)


def past(rounds):
    return lambda run: run["rounds"] >= rounds


def add(deployment, names):
    for name in names:
        deployment.add_agent(name, [HOMES[name]], allow_unmasked=False)


def counted(deployment, run):
    """Returns the agents that counted in each round."""
    rounds = deployment.items(f"/v1/runs/{run}/rounds", limit=1000)
    return [
        "".join(name for name, result in each["agents"].items() if "clipped" in (result["problem"] or "clipped"))
        for each in rounds
    ]


def test_a_run_that_is_killed_and_resumed_ends_on_the_same_weights(tmp_path):
    with Deployment(tmp_path / "calm") as calm:
        add(calm.start(), "abc")
        calm.await_connected(*"abc")
        calm.kill("coordinator")
        run = calm.start_run(SETTINGS)
        back_up(StoreSettings.load(**calm.shared), tmp_path / "backup")
        for name in "abc":
            shutil.copytree(calm.folder / name, tmp_path / "rough" / name)
        calm.start_coordinator()
        expected = calm.shared_weights(calm.await_run(run)["id"])

    restore(StoreSettings.load(dir=tmp_path / "rough/server"), tmp_path / "backup")
    with Deployment(tmp_path / "rough") as rough:
        moments, there = random.Random(0), {"coordinator": f"127.0.0.1:{rough.grpc_port}", "allow_unmasked": False}
        rough.start()
        for name in "abc":
            rough.start_agent(name, api_url=f"https://127.0.0.1:{rough.https_port}", **there)
        eventually(lambda: rough.logged("coordinator", "cohort formed"))
        for rounds, name in [(0, "coordinator"), (1, "a"), (3, "coordinator"), (5, "b"), (7, "coordinator")]:
            rough.await_run(run, past(rounds))
            time.sleep(moments.uniform(0, 0.08) * bool(rounds))
            rough.kill(name)
            rough.start_coordinator() if name == "coordinator" else rough.start_agent(name, **there)
        assert rough.await_run(run)["state"] == "finished"
        assert np.array_equal(rough.shared_weights(run), expected)
        assert set(counted(rough, run)) == {"abc"}


def test_a_run_goes_on_after_a_restore_and_after_a_revocation_but_no_newcomer_joins_a_cohort(deployment, tmp_path):
    add(deployment, "abc")
    run, store = deployment.start_run(ENDLESS), StoreSettings.load(**deployment.shared)
    deployment.await_run(run, past(1))
    add(deployment, "d")
    eventually(lambda: deployment.logged("d", "A new cohort needs 3 agents"))
    back_up(store, tmp_path / "backup")
    deployment.await_run(run, past(later := deployment.get(f"/v1/runs/{run}")["rounds"] + 3))
    deployment.kill("coordinator")
    restore(store, tmp_path / "backup", replace=True)
    deployment.start_coordinator()
    deployment.await_run(run, past(later))
    assert any(deployment.logged(name, "its one payload") for name in "abc")
    assert (set(counted(deployment, run)), deployment.logged("a", "cohort joined")) == ({"abc"}, 1)

    deployment.http.delete("/v1/agents/c").raise_for_status()
    eventually(lambda: counted(deployment, run)[-1] == "abd")
    assert set(counted(deployment, run)) == {"abc", "abd"}


@pytest.fixture
def eight(deployment):
    """Opens a round of two cohorts of scripted agents. Returns them, their instructions and the shared weights."""
    agents = {name: deployment.scripted_agent(name) for name in "abcdefgh"}
    for agent in agents.values():
        agent.connect(samples=0)
    settings = ENDLESS.replace(algorithm={"name": "fedavg"}, rounds={"quorum": 0.5, "deadline_s": 3, "min_agents": 8})
    run = deployment.start_run(settings)
    instructions = {name: agent.instruction(run) for name, agent in agents.items()}
    return agents, instructions, agents["a"].weights(instructions["a"])


@pytest.mark.parametrize("dies", ["before sending", "while sending", "after sending"])
def test_an_agent_that_dies_costs_its_cohort_the_round_unless_it_had_sent(deployment, eight, dies):
    agents, instructions, before = eight
    run, update = (
        instructions["a"].run,
        agents["a"].masked(instructions["a"], *agents["a"].encoded(instructions["a"], 0 * before)),
    )
    if dies == "while sending":
        with pytest.raises(grpc.RpcError, match="ABORTED"):
            agents["a"].submit(instructions["a"], update[:100], update_bytes=len(update))
    if dies == "after sending":
        agents["a"].submit(instructions["a"], update)
        agents["a"].channel.close()
    for name in "bcdefgh":
        agents[name].send(instructions[name], np.full_like(before, 0.002 * (name > "d")))
    deployment.await_run(run, past(1))
    wanted = ("abcdefgh", 0.001) if dies == "after sending" else ("efgh", 0.002)
    assert (counted(deployment, run)[0], deployment.shared_weights(run) - before) == (
        wanted[0],
        pytest.approx(wanted[1], abs=1e-6),
    )
    if dies == "before sending":
        assert [member.agent for member in agents["e"].instruction(run).group] == list("efgh")
        with pytest.raises(grpc.RpcError, match="FAILED_PRECONDITION"):
            agents["a"].submit(instructions["a"], update)
        assert (late := agents["a"].instruction(run)).round == 2
        assert late.counted_serial == 0


def test_a_cohort_ends_when_a_member_has_been_away_for_a_week(deployment, eight):
    agents, instructions, before = eight
    agents["a"].channel.close()
    eventually(lambda: not deployment.items("/v1/agents")[0]["connected"])
    with deployment.database.write() as connection:
        connection.execute(tables.agents.update().where(tables.agents.c.id == "a").values(away_s=7 * 24 * 3600))
    deployment.scripted_agent("visitor").connect(samples=0)
    for name in "efgh":
        agents[name].send(instructions[name], 0 * before)
    eventually(lambda: deployment.logged("coordinator", "agents=b,c,d"))
