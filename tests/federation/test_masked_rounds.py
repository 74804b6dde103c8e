"""These tests run rounds on the shared grid. The masks cancel, so they are left out."""

from dataclasses import replace

import numpy as np
import pytest

from tests.support.rounds import opened
from wattfed.federation.aggregation.grid import DivergedError
from wattfed.federation.aggregation.masked import MaskedAggregation
from wattfed.federation.aggregation.plain import PlainAggregation
from wattfed.federation.cohorts import Declaration, form_cohorts
from wattfed.federation.compression import CODECS
from wattfed.federation.fedavg import FedAvg
from wattfed.federation.guards import Guards
from wattfed.federation.l2gd import L2GD
from wattfed.federation.local import local_update
from wattfed.federation.privacy import Privacy
from wattfed.federation.setup import Federation
from wattfed.federation.state import AgentState, RunState

SIZE = 4000


class Walker:
    """This learner moves by the same `step` in each round."""

    def __init__(self, step, samples=64, eacc=0.5):
        self.step, self.samples, self.eacc = np.broadcast_to(step, SIZE).astype(np.float32), samples, eacc

    def train(self, weights, work):
        return weights + self.step

    def score(self, weights):
        return {"eacc": self.eacc}


class Run:
    def __init__(self, learners, algorithm=None, *, private=True, privacy=None, **guards):
        self.learners = {f"{number:02}": learner for number, learner in enumerate(learners)}
        aggregation = MaskedAggregation(privacy)
        self.federation = Federation(algorithm or FedAvg(), 0, 1000, 0.1, Guards(**guards), aggregation=aggregation)
        cohorts = form_cohorts(dict.fromkeys(self.learners, Declaration(""))) if private else []
        roster = dict.fromkeys(self.learners, 64)
        self.state = RunState.initial(np.ones(SIZE, np.float32), FedAvg(), roster=roster, cohorts=tuple(cohorts))
        self.sizes = {agent: len(each.members) for each in self.state.progress.all_cohorts for agent in each.agents}
        self.states = dict.fromkeys(self.learners, AgentState())

    def round(self, away=(), spoil=lambda agent, update, shape: update):
        """Runs a round, and returns how far it moved the shared model."""
        round_, updates, before = opened(self.federation, self.state), {}, self.state.models[0]
        for agent in sorted(round_.sums.missing - set(away)):
            told = self.learners[agent], round_.instruction(agent), self.state.shared, self.states[agent]
            self.states[agent], update = local_update(self.federation, agent, *told, self.sizes[agent])
            updates[agent] = spoil(agent, update, round_.sums.shape)
        while round_.sums.missing:
            for agent in sorted(round_.sums.missing & updates.keys()):
                round_.add(agent, updates[agent])
            if round_.sums.missing - updates.keys():
                round_.sums.drop_missing()
        self.state, self.record = round_.close(), round_.record(0, 0, 0)
        return self.state.models[0] - before


def steps(count, scale=0.01):
    return scale * np.random.default_rng(0).standard_normal((count, SIZE))


def test_a_round_is_the_weighted_mean_and_error_feedback_keeps_the_rounding_from_adding_up():
    moves, samples = steps(18), [32, 64, 128] * 6
    run = Run(map(Walker, moves, samples, strict=True))
    wanted = np.average(moves, axis=0, weights=samples)
    assert run.round() == pytest.approx(wanted, abs=1e-6)
    errors = np.array([run.round() - wanted for _ in range(30)])
    assert 1e-4 < errors[-1].std() < 1e-3
    assert np.median(np.abs(errors.sum(axis=0))) < errors[-1].std()


def test_members_show_no_figures_of_their_own_and_their_samples_are_rounded():
    run = Run([Walker(0.01, 70, 0.2), Walker(0.01, 120, 0.8), Walker(0.01, 60, 0.6), Walker(0, 0)])
    assert run.round() == pytest.approx(0.01, abs=1e-6)
    assert run.record.scores == {"eacc": pytest.approx((64 * 0.2 + 128 * 0.8 + 64 * 0.6) / 256)}
    assert run.record.masked


def test_a_drop_out_takes_its_cohort_out_and_the_rest_count():
    run = Run(map(Walker, [0.01] * 4 + [0.03] * 4))
    assert run.round(away=["00"]) == pytest.approx(0.03, abs=1e-6)
    assert [result.problem for result in run.record.agents.values()] == ["no answer"] + ["left out with 00"] * 3 + [
        None
    ] * 4


@pytest.mark.parametrize(("algorithm", "rounds_counted"), [(L2GD(p=0.99, momentum=0), 2), (FedAvg(), 1)])
def test_only_an_agent_with_a_model_of_its_own_carries_an_uncounted_update_forward(algorithm, rounds_counted):
    run = Run(map(Walker, [move := steps(1)[0]] * 8), algorithm)
    run.round()
    run.round(away=["00"])
    assert run.round() @ move / (move @ move) == pytest.approx((5 + 3 * rounds_counted) / 8, rel=0.05)


@pytest.mark.parametrize(("part", "value", "problem"), [(0, 1, "did not cancel"), (1, 90, "no honest agent sends")])
def test_a_spoiled_sum_is_tried_cohort_by_cohort_and_the_one_at_fault_is_left_out(part, value, problem):
    def spoil(agent, update, shape):
        if agent == "05":
            shape.parts(update.payload)[part][-1] += value
        return update

    run = Run(map(Walker, [0.01] * 8))
    run.round()
    assert run.round(spoil=spoil) == pytest.approx(0.01, rel=0.2)
    assert [problem in (result.problem or "") for result in run.record.agents.values()] == [False] * 4 + [True] * 4


def test_an_honest_agent_clips_its_own_update_and_the_step_at_most_doubles():
    run = Run(map(Walker, [0.01] * 3), max_norm_ratio=None)
    run.round()
    usual = run.state.progress.usual_norm
    for learner in run.learners.values():
        learner.step = learner.step * 1000
    assert np.linalg.norm(run.round()) == pytest.approx(3 * usual, rel=0.1)
    assert run.state.progress.usual_norm == pytest.approx(2 * usual)


def test_an_agent_notices_its_own_update_is_not_finite():
    with pytest.raises(DivergedError):
        Run(map(Walker, [np.nan] * 3)).round()


@pytest.mark.parametrize("masked", [True, False])
@pytest.mark.parametrize(("aggregator", "wanted"), [("mean", 0.01), ("median", 0.02), ("trimmed_mean", 0.07 / 3)])
def test_a_robust_rule_ignores_an_outlier(aggregator, wanted, masked):
    run = Run(
        map(Walker, [0.02, 0.02, 0.03, 0.03, -0.05]),
        private=False,
        aggregator=aggregator,
        trim=0.2,
        max_norm_ratio=None,
    )
    if not masked:
        run.federation = replace(run.federation, aggregation=PlainAggregation(CODECS["float32"]))
    assert run.round() == pytest.approx(wanted, abs=1e-6)
    assert run.record.masked == (masked and aggregator == "mean")


def test_fedavg_samples_whole_cohorts():
    run = Run(map(Walker, [0.01] * 16), FedAvg(fraction=0.25))
    run.round()
    assert tuple(run.record.agents) in [cohort.agents for cohort in run.state.progress.cohorts]


@pytest.mark.parametrize(("min_group", "private", "sums"), [(3, True, 2), (3, False, 8), (8, True, 1)])
def test_the_smallest_possible_sum_has_all_the_noise_and_no_seed_repeats_it(min_group, private, sums):
    privacy = Privacy(epsilon=1, max_norm=0.1, noise_multiplier=2, min_group=min_group)
    first, second = (Run(map(Walker, [0] * 8), private=private, privacy=privacy).round() for _ in range(2))
    assert 8 * first.std() == pytest.approx(0.2 * np.sqrt(sums), rel=0.08)
    assert abs(np.corrcoef(first, second)[0, 1]) < 0.1
    assert np.mean(np.abs(first) < first.std()) == pytest.approx(0.683, abs=0.05)


def test_under_privacy_each_update_is_clipped_to_the_fixed_norm_and_counts_the_same():
    privacy = Privacy(epsilon=1, max_norm=0.1, noise_multiplier=0.01)
    run = Run([Walker(5, samples=4096), Walker(0), Walker(0), Walker(0)], privacy=privacy)
    for _ in range(2):
        assert run.round().mean() * np.sqrt(SIZE) == pytest.approx(0.1 / 4, rel=0.06)
    assert run.record.scores == {}


def test_cohorts_that_share_their_noise_are_never_regrouped():
    run = Run(map(Walker, [0.01] * 12), privacy=Privacy(epsilon=1, noise_multiplier=1, min_group=8))
    assert not run.round(away=["00"]).any()
