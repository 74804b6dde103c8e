from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.support.rounds import opened
from wattfed.federation.aggregation import Update
from wattfed.federation.baselines import LocalOnly
from wattfed.federation.fedavg import FedAvg
from wattfed.federation.local import cluster_for
from wattfed.federation.payload import RefusedUpdateError
from wattfed.federation.setup import Federation
from wattfed.federation.state import RoundInstruction, RunProgress, RunState


def start(algorithm, agents="abc", size=2, **position):
    state = RunState(RunProgress(roster=dict.fromkeys(agents, 10), **position), np.full((1, 1, size), 10, np.float32))
    return opened(Federation(algorithm, 0, 10, 0.1), state)


def update(*progress, samples=10):
    return Update(np.array(progress, np.float32).view(np.uint8), samples, {})


def test_fedavg_weighs_by_samples_among_those_that_answered():
    round_ = start(FedAvg())
    round_.add("a", update(1, 0, samples=10))
    round_.add("b", update(0, 1, samples=30))
    assert round_.close().models[0].tolist() == [10.25, 10.75]
    assert round_.record(0, 0, 0).agents["c"].problem == "no answer"


def test_server_momentum_carries_over_rounds():
    first = start(algorithm := FedAvg(momentum=0.5))
    first.add("a", update(2, 0))
    second = opened(Federation(algorithm, 0, 10, 0.1), first.close())
    second.add("a", update(0, 2))
    assert second.close().models[0].tolist() == [13, 12]


def test_sampling_takes_the_fraction_and_varies_by_round_but_not_by_try():
    samples = [start(FedAvg(fraction=0.3), "abcdefghij", rounds=n).plan.agents for n in (0, 0, 1)]
    assert [len(sample) for sample in samples] == [3, 3, 3]
    assert samples[0] == samples[1] != samples[2]


def test_local_only_never_pulls():
    assert start(LocalOnly()).plan.pull == 0


@given(st.permutations(range(8)))
def test_the_order_of_arrival_does_not_change_the_weights(order):
    updates = np.random.default_rng(0).normal(size=(8, 1000)).astype(np.float32)

    def total(order):
        round_ = start(FedAvg(), "01234567", size=1000)
        for agent in order:
            round_.add(str(agent), Update(updates[agent].view(np.uint8), 3 + agent, {}))
        return round_.close().shared

    assert np.array_equal(total(order), total(range(8)))


@pytest.mark.parametrize("bad", [update(np.nan, 0), update(np.inf, 0), update(1, 2, 3), update(1, 2, samples=0)])
def test_a_bad_update_is_refused_and_leaves_no_trace(bad):
    round_ = start(FedAvg())
    with pytest.raises(RefusedUpdateError):
        round_.add("a", bad)
    round_.add("b", update(1, 1))
    assert round_.close().models[0].tolist() == [11, 11]


def test_a_huge_norm_and_a_huge_sample_count_are_bounded():
    round_ = start(FedAvg(), usual_norm=1.0)
    round_.add("a", update(3e38, 0, samples=10**12))
    round_.add("b", update(0, 0, samples=100))
    assert round_.close().models[0].tolist() == [12.5, 10]
    assert "clipped to 5" in (problem := round_.record(0, 0, 0).agents["a"].problem)
    assert "counted as 100" in problem


def test_a_huge_first_update_counts_for_twice_an_honest_one_at_most():
    round_ = start(FedAvg())
    for agent, each in {"a": update(1e30, 0, samples=10**12), "b": update(0, 3), "c": update(0, 3)}.items():
        round_.add(agent, each)
    assert round_.close().models[0].tolist() == [12, 12]


@pytest.mark.parametrize("tiny", [1e-12, 0, 0.011])
def test_tiny_updates_do_not_bring_the_limit_down_on_honest_ones(tiny):
    first = start(FedAvg(), "ab", usual_norm=1.0)
    first.add("a", update(tiny, 0))
    second = opened(Federation(FedAvg(), 0, 10, 0.1), first.close())
    second.add("b", update(0, 2))
    second.close()
    assert second.record(0, 0, 0).agents["b"].problem is None


def test_negligible_updates_never_wear_the_limit_down():
    state = RunState(RunProgress(roster={"a": 1, "b": 1}, usual_norm=1.0), np.full((1, 1, 2), 10, np.float32))
    for _ in range(8):
        round_ = opened(Federation(FedAvg(), 0, 10, 0.1), state)
        round_.add("a", update(1e-12, 0))
        round_.add("b", update(0, 1))
        state = round_.close()
    assert state.models[0].tolist() == [10, 14]


def test_under_fedavg_an_agent_starts_each_round_from_the_shared_model():
    round_ = start(FedAvg())
    round_.add("a", update(1, 0))
    assert round_.close().closing_instruction("a").pull == 1


def test_a_score_that_is_not_finite_and_an_unknown_cluster_are_refused():
    round_ = start(FedAvg(), labels={"a": 0})
    with pytest.raises(RefusedUpdateError, match="not finite"):
        round_.add("a", replace(update(1, 1), scores={"eacc": np.nan}))
    with pytest.raises(RefusedUpdateError, match="no cluster 1"):
        round_.add("b", replace(update(1, 1), cluster=1))


def test_the_limit_grows_with_the_root_of_a_rounds_epochs():
    round_ = start(FedAvg(local_epochs=4), usual_norm=1.0)
    round_.add("a", update(99, 0))
    assert round_.close().models[0].tolist() == [20, 10]


def test_a_first_update_without_peers_is_bounded_by_the_models_own_norm():
    round_ = start(FedAvg(), size=4)
    round_.add("a", update(1e30, 0, 0, 0))
    assert round_.close().models[0].tolist() == [60, 10, 10, 10]


def test_a_newcomer_takes_the_cluster_that_fits_it_best():
    learner = SimpleNamespace(local_loss=lambda weights: abs(weights[0] - 4))
    shared = np.array([1, 5, 9], np.float32).reshape(3, 1, 1)
    assert cluster_for(learner, RoundInstruction(1, range(1), 1, None), shared)[0] == 1
