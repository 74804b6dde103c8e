from dataclasses import dataclass, field

import numpy as np
import pytest
from pydantic import ValidationError

from tests.support.rounds import opened
from wattfed.errors import SettingsError
from wattfed.federation.aggregation.plain import PlainAggregation
from wattfed.federation.algorithm import Situation, pull_toward
from wattfed.federation.compression import CODECS
from wattfed.federation.guards import Guards
from wattfed.federation.l2gd import L2GD
from wattfed.federation.local import local_update
from wattfed.federation.setup import Federation
from wattfed.federation.state import AgentState, RunProgress, RunState


@dataclass
class Quadratic:
    """The loss is (x − centre)² / 2, under gradient descent. The learner notes where each step starts."""

    centre: float
    rate: float
    samples: int = 1
    visited: list = field(default_factory=list)

    def train(self, weights, work):
        for _ in work.epochs:
            self.visited.append(weights[0])
            weights = weights - self.rate * (weights - self.centre)
        return weights

    def score(self, weights):
        return {}


def situation(agents=5, **changes):
    usual = {"seed": 0, "round": 1, "coins_tossed": 0, "epochs_left": 100, "learning_rate": 0.001}
    return Situation(agents=tuple(map(str, range(agents))), **usual | changes)


def test_time_averages_reach_the_exact_answer_with_p_times_one_minus_p_rounds_a_step():
    centres, penalty, p, eta = [0, 1, 2, 3, 9], 2, 0.33, 0.2
    # Unequal sample counts, which L2GD's unweighted mean must ignore.
    learners = {str(c): Quadratic(c, eta / (len(centres) * (1 - p)), samples=c + 1) for c in centres}
    federation = Federation(L2GD(p=p, penalty=penalty, momentum=0), 1, 14_000, eta, Guards(max_norm_ratio=None))
    state = RunState(
        RunProgress(roster={name: each.samples for name, each in learners.items()}), np.zeros((1, 1, 1), np.float32)
    )
    states = dict.fromkeys(learners, AgentState())
    while state.progress.epochs < federation.epochs:
        round_ = opened(federation, state)
        for name, learner in learners.items():
            states[name], update = local_update(
                federation, name, learner, round_.instruction(name), state.shared, states[name]
            )
            round_.add(name, update)
        state = round_.close()

    averages = [np.mean(learner.visited[500:]) for learner in learners.values()]
    assert averages == pytest.approx([2, 7 / 3, 8 / 3, 3, 5], abs=0.05)
    assert state.progress.rounds / state.progress.coins_tossed == pytest.approx(p * (1 - p), abs=0.006)
    assert state.models[0] == pytest.approx(np.mean([each.own for each in states.values()]), abs=1e-4)


@pytest.mark.parametrize("clustered", [False, True])
def test_at_four_bits_each_shared_model_stays_the_mean_of_its_agents_models(clustered):
    """Their centres differ a hundredfold within a block, so without error feedback the small ones would be lost."""
    rng = np.random.default_rng(0)
    learners = {
        name: Quadratic((rng.normal(1, 1, 300) * np.resize([1, 0.01], 300)).astype("f4"), 0.1) for name in "abcd"
    }

    def run(codec):
        federation = Federation(
            L2GD(momentum=0),
            1,
            300,
            0.1,
            Guards(max_norm_ratio=None),
            aggregation=PlainAggregation(CODECS[codec]),
            downlink=CODECS[codec],
        )
        state = RunState(RunProgress(roster=dict.fromkeys(learners, 1)), np.zeros((1, 1, 300), np.float32))
        states = dict.fromkeys(learners, AgentState())
        while state.progress.epochs < federation.epochs:
            round_ = opened(federation, state)
            for name, learner in learners.items():
                states[name], update = local_update(
                    federation, name, learner, round_.instruction(name), state.shared, states[name]
                )
                round_.add(name, update)
            state = round_.close()
            if clustered and round_.number == 3:
                state = state.split({"a": 0, "b": 0, "c": 1, "d": 1})
            if round_.number > 100:
                yield state.models, np.reshape([each.own for each in states.values()], (len(state.models), -1, 300))

    shared, own = (np.mean(each, axis=0) for each in zip(*run("4bit"), strict=True))
    exact = np.mean([models for models, _ in run("float32")], axis=0)
    assert shared == pytest.approx(own.mean(axis=1), abs=0.002)
    assert shared == pytest.approx(exact, abs=0.004)


@pytest.mark.parametrize("seed", range(20))
def test_a_round_is_local_steps_then_aggregations_which_collapse_into_one_pull(seed):
    plan = L2GD(p=0.4, mixing=0.3, local_epochs=2).plan(situation(seed=seed))
    local, _, _ = plan.coins.lstrip("A").partition("A")
    pulls = len(plan.coins.lstrip("A")) - len(local)
    assert plan.coins.lstrip("A") == "L" * len(local) + "A" * pulls
    assert plan.epochs == 2 * len(local) > 0
    own = one_by_one = np.ones(1)
    for _ in range(pulls):
        one_by_one = 0.7 * one_by_one + 0.3 * 5
    assert pull_toward(own, np.full(1, 5.0), plan.pull) == pytest.approx(one_by_one)


def test_the_budget_ends_a_run_on_an_aggregation():
    assert L2GD(p=0.33).plan(situation(epochs_left=100)).epochs > 1
    plan = L2GD(p=0.33).plan(situation(epochs_left=1))
    assert (plan.epochs, plan.coins.count("L"), plan.coins[-1]) == (1, 1, "A")


def test_the_papers_penalty_is_a_half_pull_with_five_agents_and_is_refused_with_two():
    assert L2GD(p=0.33, penalty=825).plan(situation()).pull == pytest.approx(
        L2GD(p=0.33, mixing=0.5).plan(situation()).pull
    )
    with pytest.raises(SettingsError, match=r"1\.25"):
        L2GD(p=0.33, penalty=825).plan(situation(agents=2))


@pytest.mark.parametrize("settings", [{"mixing": 1.1}, {"mixing": 0.5, "penalty": 10}, {"p": 1}])
def test_impossible_settings_are_refused(settings):
    with pytest.raises(ValidationError):
        L2GD(**settings)
