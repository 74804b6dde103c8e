"""`train`: a whole federated run in one process, by the same code that the services run over gRPC."""

import time
from collections.abc import Iterator
from concurrent.futures import Executor, ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass, field

import torch

from wattfed.assignment import DEFAULT_AGENTS, Assignment, assign, cores, declared, threads_each, weekly_profile
from wattfed.errors import ReadingsError, SettingsError
from wattfed.federation import clustering
from wattfed.federation.rounds import RefusedUpdateError, Round, RoundRecord, Update, starting_point, take_part
from wattfed.federation.state import AgentState, Cluster, Position, RunState
from wattfed.federation.trail import Trail
from wattfed.models import HouseholdModel, Models
from wattfed.progress import Progress, counted, silent
from wattfed.readings.source import Readings
from wattfed.results import LOCAL_RUN, Evaluation, Performance
from wattfed.settings import RunSettings
from wattfed.tasks import TASKS, HomesLearner


@dataclass(frozen=True)
class Trained(Models):
    rounds: list[RoundRecord] = field(default_factory=list)
    clusters: list[Cluster] = field(default_factory=list)
    performance: Performance = field(default_factory=Performance)
    """On held-out data. Empty if none was held out."""


@dataclass(frozen=True)
class _Agent:
    learner: HomesLearner
    state: AgentState = field(default_factory=AgentState)
    version: bytes = b""


def train(
    readings: Readings,
    settings: RunSettings | None = None,
    *,
    agents: int = DEFAULT_AGENTS,
    progress: Progress = silent,
) -> Trained:
    """Train a shared model, and a model for each household that has the data. Uses a GPU if there is one."""
    assignment = assign(readings, settings or RunSettings(), agents)
    settings, task = assignment.settings, TASKS[assignment.settings.task]
    model = task.initial_model(settings, Models.load(settings.start_from).shared if settings.start_from else None)
    candidates = {name: task.learner(settings, assignment.homes[name]) for name in assignment.trainers}
    learners = {name: learner for name, learner in candidates.items() if learner.samples}
    if not learners:
        raise ReadingsError("No home has enough readings to train on.")
    roster = {name: learner.samples for name, learner in learners.items()}
    state = _clustered(assignment, RunState(Position(roster=roster), model.weights[None]))
    members = {name: _Agent(learner) for name, learner in learners.items()}
    trail, rounds = Trail(state.models), []
    with _workers(len(assignment.trainers)) as pool:
        while state.position.epochs < settings.epochs:
            progress("Training", state.position.epochs, settings.epochs)
            state, record = _play_round(pool, settings, members, state, trail)
            rounds.append(record)
        progress("Training", settings.epochs, settings.epochs)

        def conclude(agent: str, id_: str) -> tuple[HouseholdModel, Evaluation]:
            learner = learners[agent]
            cluster, start = starting_point(learner, state.closing_order(agent), state.models, members[agent].state.own)
            return learner.conclude(LOCAL_RUN, id_, state.models[cluster], start)

        jobs = {id_: pool.submit(conclude, name, id_) for name in learners for id_ in learners[name].households}
        done = {id_: jobs[id_].result() for id_ in counted(jobs, "Fine-tuning homes", progress)}
    households = {id_: household for id_, (household, _) in done.items()}
    performance = Performance.of([evaluation for _, evaluation in done.values()])
    return Trained(model.at(state), households, rounds, state.position.clusters(), performance)


def _clustered(assignment: Assignment, state: RunState) -> RunState:
    """The ways to cluster that need no training first."""
    wanted, agents = assignment.settings.clustering, state.position.roster
    if wanted and wanted.attribute:
        values = {a: declared(assignment.homes[a].households.values(), wanted.attribute) for a in agents}
        return state.split(*clustering.by_attribute(values))
    if wanted and wanted.by == "load":
        profiles = {agent: weekly_profile(assignment.homes[agent]) for agent in agents}
        return state.split(clustering.by_load(profiles, wanted.k, assignment.settings.seed))
    return state


def _play_round(
    pool: Executor, settings: RunSettings, agents: dict[str, _Agent], state: RunState, trail: Trail
) -> tuple[RunState, RoundRecord]:
    """The record has the bytes that would have travelled."""
    started, federation = time.monotonic(), settings.federation
    round_, bytes_down = Round(federation, state), 0

    def play(name: str) -> tuple[AgentState, Update]:
        return take_part(federation, name, agents[name].learner, round_.order(name), state.models, agents[name].state)

    for name, (after, update) in zip(round_.plan.agents, pool.map(play, round_.plan.agents), strict=True):
        try:
            round_.add(name, update)
        except RefusedUpdateError as error:
            raise SettingsError(f"Training diverged on {name}: {error}. Lower the learning rate.") from error
        steps = trail.since(update.cluster, agents[name].version)
        bytes_down += state.models[0].nbytes if steps is None else sum(map(len, steps))
        agents[name] = _Agent(agents[name].learner, after, trail.versions[update.cluster])
    state = round_.close()
    trail.extend(round_.steps, len(state.models))
    return state, round_.record(bytes_down, round_.update_bytes * round_.counted, time.monotonic() - started)


@contextmanager
def _workers(agents: int) -> Iterator[Executor]:
    """Agents train side by side, each on its share of the cores. torch releases the GIL while it computes."""
    threads, before = threads_each(agents), torch.get_num_threads()
    torch.set_num_threads(threads)
    workers = min(8, cores() // threads)
    pool = ThreadPoolExecutor(workers, initializer=torch.set_num_threads, initargs=(threads,))
    try:
        yield pool
    finally:
        pool.shutdown(cancel_futures=True)
        torch.set_num_threads(before)
