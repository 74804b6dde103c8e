"""`train`: a whole federated run in one process, by the same code that the services run over gRPC."""

import time
from collections.abc import Iterator
from concurrent.futures import Executor, ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass, field, replace

import torch

from wattfed.assignment import DEFAULT_AGENTS, assign, cores, threads_each
from wattfed.disaggregation.metrics import Metrics, Tally, metrics_of, pooled
from wattfed.disaggregation.task import Disaggregation, initial_model
from wattfed.errors import SettingsError
from wattfed.federation.algorithm import pull_toward
from wattfed.federation.learner import Weights
from wattfed.federation.rounds import Position, RefusedUpdateError, Round, RoundRecord, RunState, take_part
from wattfed.models import HouseholdModel, Models
from wattfed.progress import Progress, silent
from wattfed.readings.source import Readings
from wattfed.settings import RunSettings


@dataclass(frozen=True)
class Trained(Models):
    rounds: list[RoundRecord] = field(default_factory=list)
    metrics: dict[str, Metrics] = field(default_factory=dict)
    """Of the `shared` and the `household` models, on the held-out weeks. Empty if none were held out."""


def train(
    readings: Readings,
    settings: RunSettings | None = None,
    *,
    agents: int = DEFAULT_AGENTS,
    progress: Progress = silent,
) -> Trained:
    """Train a shared model, and a household model for each sub-metered home. Uses a GPU if there is one."""
    assignment = assign(readings, settings or RunSettings(), agents)
    settings = assignment.settings
    learners = {name: Disaggregation(settings, assignment.homes[name]) for name in assignment.trainers}
    model = initial_model(settings, Models.load(settings.start_from).shared if settings.start_from else None)
    state = RunState(Position(roster={name: learner.samples for name, learner in learners.items()}), model.weights)
    own: dict[str, Weights] = {}
    rounds = []
    with _workers(len(learners)) as pool:
        while state.position.epochs < settings.epochs:
            progress("Training", state.position.epochs, settings.epochs)
            state, record = _play_round(pool, settings, learners, own, state)
            rounds.append(record)
        progress("Training", settings.epochs, settings.epochs)

        def personalize(agent: str, household: str) -> tuple[str, HouseholdModel]:
            start = pull_toward(own.get(agent), state.shared, state.position.pull)
            return household, learners[agent].personalize(household, start)

        jobs = [pool.submit(personalize, name, id_) for name in learners for id_ in learners[name].households]
        households: dict[str, HouseholdModel] = {}
        for job in jobs:
            households.update([job.result()])
            progress("Fine-tuning homes", len(households), len(jobs))
    tallies: dict[str, list[dict[str, Tally]]] = {"shared": [], "household": []}
    for learner in learners.values():
        for id_ in learner.households:
            tallies["shared"].append(learner.tallies(id_, state.shared))
            tallies["household"].append(learner.tallies(id_, households[id_].weights))
    metrics = {kind: metrics_of(total) for kind, each in tallies.items() if (total := pooled(each))}
    return Trained(replace(model, weights=state.shared), households, rounds, metrics)


def _play_round(
    pool: Executor, settings: RunSettings, learners: dict[str, Disaggregation], own: dict[str, Weights], state: RunState
) -> tuple[RunState, RoundRecord]:
    started = time.monotonic()
    federation = settings.federation
    round_ = Round(federation, state)
    parts = pool.map(
        lambda name: take_part(federation, name, learners[name], round_.order, state.shared, own.get(name)),
        round_.plan.agents,
    )
    for name, (own[name], update) in zip(round_.plan.agents, parts, strict=True):
        try:
            round_.add(name, update)
        except RefusedUpdateError as error:
            raise SettingsError(f"Training diverged on {name}: {error}. Lower the learning rate.") from error
    traffic = state.shared.nbytes * len(round_.plan.agents)
    return round_.close(), round_.record(traffic, traffic, time.monotonic() - started)


@contextmanager
def _workers(agents: int) -> Iterator[Executor]:
    """Agents train side by side, each on its share of the cores. torch releases the GIL while it computes."""
    threads, before = threads_each(agents), torch.get_num_threads()
    torch.set_num_threads(threads)
    pool = ThreadPoolExecutor(
        min(agents, 8, cores() // threads), initializer=torch.set_num_threads, initargs=(threads,)
    )
    try:
        yield pool
    finally:
        pool.shutdown(cancel_futures=True)
        torch.set_num_threads(before)
