from functools import partial
from itertools import count

import grpc
import numpy as np
import pytest

from tests.support.deployment import Deployment, eventually
from tests.support.homes import tiny
from wattfed.contracts.wire import MAX_MESSAGE_BYTES
from wattfed.federation.algorithm import Situation
from wattfed.federation.fedavg import FedAvg
from wattfed.policy import runs as policy
from wattfed.store import tables

TWO_ROUNDS = tiny(appliances=["oven"], epochs=2, algorithm={"name": "fedavg"})
only = partial(pytest.mark.parametrize, "masking")
_numbers = count()


@pytest.fixture(scope="module")
def deployment(tmp_path_factory):
    with Deployment(tmp_path_factory.mktemp("bad")) as running:
        yield running.start()


@pytest.fixture
def scripted_agents(deployment):
    """Connects scripted agents. Afterwards they are revoked, and their run is stopped."""

    def connected(count):
        names = [f"scripted_agent-{next(_numbers):03}" for _ in range(count)]
        return [deployment.scripted_agent(name).connect() for name in names]

    yield connected
    for run in deployment.items("/v1/runs"):
        deployment.http.post(f"/v1/runs/{run['id']}/stop")
    for agent in deployment.items("/v1/agents"):
        deployment.http.delete(f"/v1/agents/{agent['id']}").raise_for_status()


@pytest.fixture(params=["auto", "off"])
def masking(request):
    return request.param


@pytest.fixture
def settings(masking):
    return TWO_ROUNDS.replace(rounds={"masking": masking})


@pytest.fixture
def round_(deployment, scripted_agents, settings):
    """Opens a FedAvg round of two scripted agents, of which the honest one has sent a zero delta."""
    honest, rogue = scripted_agents(2)
    instruction = honest.instruction(deployment.start_run(settings))
    before = honest.weights(instruction)
    honest.send(instruction, np.zeros_like(before))
    return rogue, rogue.instruction(instruction.run), before


def outcome(deployment, rogue, instruction):
    deployment.await_run(instruction.run, lambda run: run["rounds"] == 1 and run["state"] == "running")
    (record,) = deployment.items(f"/v1/runs/{instruction.run}/rounds")
    return record["agents"][rogue.name]["problem"], deployment.shared_weights(instruction.run)


@pytest.mark.parametrize(
    ("masking", "spoil", "reason"),
    [
        ("off", lambda w: w * np.nan, "not finite"),
        *(
            (masking, spoil, "bytes long")
            for masking in ("auto", "off")
            for spoil in (lambda w: w[:-256], lambda w: np.tile(w, 2))
        ),
    ],
)
def test_an_update_with_nan_or_a_wrong_size_is_refused_and_recorded(deployment, round_, spoil, reason):
    rogue, instruction, before = round_
    with pytest.raises(grpc.RpcError, match="INVALID_ARGUMENT"):
        rogue.send(instruction, spoil(before))
    problem, after = outcome(deployment, rogue, instruction)
    assert reason in problem
    assert np.array_equal(after, before)
    assert {agent["id"]: agent["problem"] for agent in deployment.items("/v1/agents")}[rogue.name] == problem


@only(["auto"])
def test_an_agent_whose_masks_do_not_cancel_is_found_and_left_out(deployment, round_):
    rogue, instruction, before = round_
    junk = np.random.default_rng(0).bytes(len(rogue.encoded(instruction, before)[0]))
    rogue.submit(instruction, junk)
    with pytest.raises(grpc.RpcError, match="INVALID_ARGUMENT"):
        rogue.submit(rogue.instruction(instruction.run), junk)
    problem, after = outcome(deployment, rogue, instruction)
    assert (problem, after.tolist()) == ("refused: the masks did not cancel", before.tolist())


@only(["auto"])
def test_a_huge_sum_is_clipped_and_recorded(deployment, round_):
    rogue, instruction, before = round_
    payload, shape = rogue.encoded(instruction, before)
    shape.parts(payload)[1][:] = 2**26
    rogue.send_payload(instruction, payload, shape)
    problem, after = outcome(deployment, rogue, instruction)
    assert "its group's norm" in problem
    assert np.linalg.norm(after - before) == pytest.approx(2.5 * np.linalg.norm(before), rel=1e-3)


@only(["off"])
def test_a_huge_norm_with_a_claimed_trillion_samples_is_bounded_and_recorded(deployment, round_):
    rogue, instruction, before = round_
    rogue.send(instruction, np.full_like(before, 1e30), samples=10**12)
    problem, after = outcome(deployment, rogue, instruction)
    assert "clipped" in problem
    assert "counted as 100" in problem
    assert np.linalg.norm(after - before) == pytest.approx(0.025 * np.linalg.norm(before), rel=1e-3)


def test_an_update_sent_twice_counts_once(deployment, scripted_agents, settings):
    eager, idle = scripted_agents(2)
    run = deployment.start_run(settings)
    before = eager.weights(instruction := eager.instruction(run))
    for scripted_agent, step in [(eager, 0.002), (eager, 0.002), (idle, 0)]:
        scripted_agent.send(
            instruction if scripted_agent is eager else idle.instruction(run), np.full_like(before, step)
        )
    deployment.await_run(run, lambda run: run["rounds"] == 1)
    assert deployment.shared_weights(run) == pytest.approx(before + 0.001, abs=1e-6)


def test_a_revoked_agent_is_refused_at_once_and_the_round_closes_without_it(deployment, round_):
    rogue, instruction, before = round_
    deployment.http.delete(f"/v1/agents/{rogue.name}").raise_for_status()
    for call in (
        lambda: rogue.send(instruction, before),
        lambda: rogue.weights(instruction),
        lambda: rogue.instruction("none"),
    ):
        with pytest.raises(grpc.RpcError, match="UNAUTHENTICATED"):
            call()
    assert deployment.http.put("/v1/households/x", json={"share": "none"}, headers=rogue.headers).status_code == 401
    assert outcome(deployment, rogue, instruction)[0] == "no answer"


def test_an_oversized_message_is_refused(round_):
    rogue, instruction, _ = round_
    with pytest.raises(grpc.RpcError, match="RESOURCE_EXHAUSTED"):
        rogue.submit(instruction, bytes(MAX_MESSAGE_BYTES + 1))


@pytest.mark.parametrize("sent", [0, 100])
def test_an_update_that_is_cut_short_is_no_answer_and_can_be_sent_again(deployment, round_, sent):
    rogue, instruction, before = round_
    update = rogue.masked(instruction, *rogue.encoded(instruction, np.full_like(before, 0.002)))
    with pytest.raises(grpc.RpcError, match="ABORTED"):
        rogue.submit(instruction, update[:sent], update_bytes=len(update))
    rogue.submit(instruction, update)
    problem, after = outcome(deployment, rogue, instruction)
    assert (problem, after) == (None, pytest.approx(before + 0.001, abs=1e-6))


def test_a_huge_score_breaks_no_route(deployment, round_):
    rogue, instruction, before = round_
    rogue.send(instruction, 0 * before, scores={"eacc": 1e308, "nde": -1e308})
    outcome(deployment, rogue, instruction)
    assert deployment.items(f"/v1/runs/{instruction.run}/rounds")[0]["agents"][rogue.name]["scores"] == {
        "eacc": 1e6,
        "nde": -1e6,
    }
    assert deployment.http.get("/metrics").is_success


@pytest.mark.parametrize("how", ["away", "revoked"])
def test_another_agent_stands_in_for_a_sampled_one(deployment, scripted_agents, how):
    four = {scripted_agent.name: scripted_agent for scripted_agent in scripted_agents(4)}
    deadline_s = 2 if how == "away" else 100
    run = deployment.start_run(TWO_ROUNDS.replace(algorithm={"fraction": 0.25}, rounds={"deadline_s": deadline_s}))
    situation = Situation(0, 1, 0, 2, 0, tuple(sorted(four)))
    (sampled,) = FedAvg(fraction=0.25).plan(situation).agents
    four[sampled].instruction(run)
    if how == "revoked":
        deployment.http.delete(f"/v1/agents/{sampled}").raise_for_status()

    name = eventually(lambda: next((name for name in four.keys() - {sampled} if four[name].has_instruction), None))
    four[name].send(instruction := four[name].instruction(run), 0 * four[name].weights(instruction))
    deployment.await_run(run, lambda run: run["rounds"] == 1)
    agents = deployment.items(f"/v1/runs/{run}/rounds")[0]["agents"]
    assert (agents[sampled]["problem"], agents[name]["problem"]) == ("no answer", None)


def test_a_run_whose_agents_are_all_revoked_goes_on_with_a_new_one(deployment, scripted_agents):
    (first,) = scripted_agents(1)
    first.instruction(run := deployment.start_run(TWO_ROUNDS))
    deployment.http.delete(f"/v1/agents/{first.name}").raise_for_status()
    deployment.await_run(run, lambda run: "Waiting for agents" in (run["detail"] or ""))
    assert scripted_agents(1)[0].instruction(run).round == 1


def test_an_unexpected_error_fails_one_run_and_not_the_coordinator(deployment, scripted_agents):
    (scripted_agent,) = scripted_agents(1)
    with deployment.database.write() as connection:
        run = policy.queue(connection, TWO_ROUNDS).id
        connection.execute(tables.rounds.insert().values(run=run, number=1, record="{}"))
    scripted_agent.send(instruction := scripted_agent.instruction(run), 0 * scripted_agent.weights(instruction))
    assert "unexpected IntegrityError" in deployment.await_run(run)["detail"]
    with deployment.database.write() as connection:
        connection.execute(tables.rounds.delete().where(tables.rounds.c.run == run))
    assert scripted_agent.instruction(deployment.start_run(TWO_ROUNDS)).round == 1


def test_an_agent_of_an_earlier_release_is_told_to_upgrade(deployment):
    old = deployment.scripted_agent("old")
    with pytest.raises(grpc.RpcError, match="Upgrade the agent"):
        next(old.channel.unary_stream("/wattfed.rpc.v1.Coordinator/Attend")(b"", metadata=old.metadata))


def test_an_agents_reason_to_decline_is_cut_to_printable_text(deployment, round_):
    rogue, instruction, _ = round_
    rogue.submit(instruction, samples=0, declined="no\0 way" + "!" * 5000)
    assert outcome(deployment, rogue, instruction)[0] == "declined: no way" + "!" * 293


def test_an_agent_declines_what_its_host_cannot_bear_and_says_why(deployment, scripted_agents, readings):
    deployment.add_agent("small", [readings["simulated-01"]])
    huge = {
        "model": {"name": "seq2seq", "layers": 8, "units": 256},
        "training": {"batch_size": 65536, "min_batches": 1},
    }
    for changes, reason in [
        (
            {"algorithm": {"local_epochs": 1000}, "epochs": 2000},
            "a round of 1,000 epochs is more than its limit of 100",
        ),
        (huge, "MB, and its limit is 1,000"),
    ]:
        ended = deployment.await_run(deployment.start_run(TWO_ROUNDS.replace(appliances=["kitchen"], **changes)))
        assert (ended["state"], reason in ended["detail"]) == ("failed", True)
        assert deployment.logged("small", reason)
    deployment.finish(deployment.start_run(TWO_ROUNDS.replace(appliances=["kitchen"])))
