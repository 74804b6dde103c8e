import numpy as np
import pytest

import wattfed
from tests.support.homes import tiny
from wattfed.training.assignment import assign


class ReferenceRun:
    """This holds a run of a dozen rounds on two agents, and its result when nothing disturbs it."""

    def __init__(self, readings):
        self.assignment = assign(
            readings.only(["simulated-01", "simulated-03"]),
            tiny(epochs=16, rounds={"quorum": 1}, training={"batch_size": 4}),
        )
        self.settings = self.assignment.settings
        self.undisturbed = wattfed.train(readings.only(["simulated-01", "simulated-03"]), self.settings)

    def start(self, deployment):
        deployment.add_agents(self.assignment, share="hour")
        return deployment.start_run(self.settings)

    def check(self, deployment, run):
        deployment.finish(run)
        assert np.array_equal(deployment.shared_weights(run), self.undisturbed.shared.weights)
        rounds = deployment.items(f"/v1/runs/{run}/rounds")
        assert [each["coins"] for each in rounds] == [each.coins for each in self.undisturbed.rounds]
        assert all(each["masked"] for each in rounds)


@pytest.fixture(scope="session")
def reference(readings):
    return ReferenceRun(readings)
