from dataclasses import dataclass

import numpy as np
import pytest

from tests.support.rounds import opened
from wattfed.federation.aggregation.plain import PlainAggregation
from wattfed.federation.compression import CODECS
from wattfed.federation.fedavg import FedAvg
from wattfed.federation.guards import Guards
from wattfed.federation.local import local_update
from wattfed.federation.scaffold import Scaffold
from wattfed.federation.setup import Federation
from wattfed.federation.state import AgentState, RunState

CURVATURES, CENTRES = [0.2, 1, 3, 5], [-8, 0, 2, 6]


@dataclass
class Quadratic:
    """The loss is curvature × (x − centre)² / 2, under gradient descent."""

    curvature: float
    centre: float
    samples: int = 1

    def train(self, weights, work):
        for _ in work.epochs:
            gradient = self.curvature * (weights - self.centre)
            weights = weights - 0.02 * (work.on_gradient(gradient) if work.on_gradient else gradient)
        return weights

    def score(self, weights):
        return {}


def minimum_found(algorithm, codec):
    learners = {str(number): Quadratic(*each) for number, each in enumerate(zip(CURVATURES, CENTRES, strict=True))}
    links = {"aggregation": PlainAggregation(CODECS[codec]), "downlink": CODECS[codec]}
    federation = Federation(algorithm, 0, 4000, 0.02, Guards(max_norm_ratio=None), **links)
    state = RunState.initial(np.zeros(1, np.float32), algorithm, roster=dict.fromkeys(learners, 1))
    states = dict.fromkeys(learners, AgentState())
    while state.progress.epochs < federation.epochs:
        round_ = opened(federation, state)
        for name in round_.plan.agents:
            instruction = round_.instruction(name)
            states[name], update = local_update(
                federation, name, learners[name], instruction, state.shared, states[name]
            )
            round_.add(name, update)
        state = round_.close()
    return state.models[0, 0]


@pytest.mark.parametrize(("fraction", "codec"), [(1, "float32"), (0.5, "float32"), (0.5, "4bit")])
def test_it_finds_the_minimum_of_the_summed_losses_where_fedavg_drifts(fraction, codec):
    exact = np.average(CENTRES, weights=CURVATURES)
    assert minimum_found(Scaffold(local_epochs=20, fraction=fraction), codec) == pytest.approx(exact, abs=1e-3)
    assert abs(minimum_found(FedAvg(local_epochs=20), codec) - exact) > 0.4
