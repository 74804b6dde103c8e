import grpc
import numpy as np
import pytest

from tests.support.deployment import Deployment, coded
from tests.support.homes import tiny
from wattfed.rpc.wire import MAX_MESSAGE_BYTES

TWO_ROUNDS = tiny(appliances=["oven"], epochs=2, algorithm={"name": "fedavg"})


@pytest.fixture(scope="module")
def deployment(tmp_path_factory):
    with Deployment(tmp_path_factory.mktemp("bad")) as running:
        yield running.start()


@pytest.fixture
def round_(deployment, request):
    """An open FedAvg round of two puppets, of which the honest one has answered that nothing should change."""
    names = [f"{kind} {request.node.name}"[:100] for kind in ("honest", "rogue")]
    honest, rogue = (deployment.puppet(name) for name in names)
    streams = [honest.attend(), rogue.attend()]
    deployment.await_connected(*names)
    run = deployment.start_run(TWO_ROUNDS)
    order = next(streams[0])
    before = np.frombuffer(honest.fetch(order), np.float32)
    honest.submit(order, coded(np.zeros_like(before)))
    rogue.name, rogue.orders = names[1], streams[1]
    yield rogue, order, before
    deployment.http.post(f"/v1/runs/{run}/stop").raise_for_status()
    for name in names:
        deployment.http.delete(f"/v1/agents/{name}").raise_for_status()


def outcome(deployment, rogue, order):
    deployment.await_run(order.run, lambda run: run["rounds"] == 1 and run["state"] == "running")
    (record,) = deployment.items(f"/v1/runs/{order.run}/rounds")
    return record["agents"][rogue.name]["problem"], deployment.shared_weights(order.run)


@pytest.mark.parametrize(
    ("spoil", "reason"),
    [(lambda w: w * np.nan, "not finite"), (lambda w: w[:-256], "bytes long"), (lambda w: np.tile(w, 2), "bytes long")],
)
def test_an_update_with_nan_or_a_wrong_size_is_refused_and_recorded(deployment, round_, spoil, reason):
    rogue, order, before = round_
    with pytest.raises(grpc.RpcError, match="INVALID_ARGUMENT"):
        rogue.submit(order, coded(spoil(before)))
    problem, after = outcome(deployment, rogue, order)
    assert reason in problem
    assert np.array_equal(after, before)
    assert {agent["id"]: agent["problem"] for agent in deployment.items("/v1/agents")}[rogue.name] == problem


def test_a_huge_norm_with_a_claimed_trillion_samples_is_bounded_and_recorded(deployment, round_):
    rogue, order, before = round_
    rogue.submit(order, coded(np.full_like(before, 1e30)), samples=10**12)
    problem, after = outcome(deployment, rogue, order)
    assert "clipped" in problem
    assert "counted as 1000" in problem
    assert np.linalg.norm(after - before) == pytest.approx(2.5 * np.linalg.norm(before) * 1000 / 1100, rel=1e-3)


def test_an_update_sent_twice_counts_once(deployment):
    eager, idle = deployment.puppet("eager"), deployment.puppet("idle")
    streams = [eager.attend(), idle.attend()]
    deployment.await_connected("eager", "idle")
    run = deployment.start_run(TWO_ROUNDS)
    before = np.frombuffer(eager.fetch(order := next(streams[0])), np.float32)
    for puppet, step in [(eager, 0.02), (eager, 0.02), (idle, 0)]:
        puppet.submit(order, coded(np.full_like(before, step)))
    deployment.await_run(run, lambda run: run["rounds"] == 1)
    deployment.http.post(f"/v1/runs/{run}/stop")
    for name in ("eager", "idle"):
        deployment.http.delete(f"/v1/agents/{name}")
    assert deployment.shared_weights(run) == pytest.approx(before + 0.01, abs=1e-6)


def test_a_revoked_agent_is_refused_at_once_and_the_round_closes_without_it(deployment, round_):
    rogue, order, before = round_
    deployment.http.delete(f"/v1/agents/{rogue.name}").raise_for_status()
    for call in (lambda: rogue.submit(order, coded(before)), lambda: rogue.fetch(order), lambda: list(rogue.orders)):
        with pytest.raises(grpc.RpcError, match="UNAUTHENTICATED"):
            call()
    assert deployment.http.put("/v1/households/x", json={"share": "none"}, headers=rogue.headers).status_code == 401
    assert outcome(deployment, rogue, order)[0] == "no answer"


def test_an_oversized_message_is_refused(round_):
    rogue, order, _ = round_
    with pytest.raises(grpc.RpcError, match="RESOURCE_EXHAUSTED"):
        rogue.submit(order, bytes(MAX_MESSAGE_BYTES + 1))
