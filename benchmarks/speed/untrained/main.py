"""This module installs the noise task, then starts `wattfed_server` or `wattfed_agent`."""

from importlib import import_module

import numpy as np

from benchmarks.speed import workload
from wattfed.config.run import RunSettings
from wattfed.config.services import ServiceSettings
from wattfed.config.spec import TrainingSpec
from wattfed.federation.learner import LocalWork, Scores, Weights
from wattfed.models.model import Model
from wattfed.training.tasks import TASKS, Task
from wattfed_server.settings import ServerSettings


def run_settings(weights: int, agents: int, **more: object) -> RunSettings:
    """Returns settings for an endless run. The model size is passed in `seed`."""
    default_at_size = {"appliances": ["kitchen"], "seed": weights, "epochs": 100_000}
    return RunSettings.load(**default_at_size, rounds={"min_agents": agents, "quorum": 1}).replace(**more)


def _initial_model(spec: TrainingSpec, _: Model | None) -> Model:
    weights = workload.initial(spec.seed)
    layout = tuple((str(at), tensor.shape) for at, tensor in enumerate(np.array_split(weights, workload.TENSORS)))
    return Model(spec, layout, weights)


class _Noise:
    samples = 100

    def train(self, weights: Weights, work: LocalWork) -> Weights:
        return workload.with_noise([weights], work.seed)[0]

    def score(self, weights: Weights) -> Scores:
        return {}

    def training_bytes(self, weights: int) -> int:
        return 0


def main(settings: ServiceSettings) -> None:
    TASKS["disaggregate"] = Task(_initial_model, lambda *_: _Noise(), "tallies")
    import_module("wattfed_server.main" if isinstance(settings, ServerSettings) else "wattfed_agent.main").main(
        settings
    )
