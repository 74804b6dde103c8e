"""This module defines `train`, which runs a federation in one process with the code that the services run over gRPC."""

import time
from collections.abc import Iterator
from concurrent.futures import Executor, ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial

import torch

from wattfed.config.run import RunSettings
from wattfed.errors import ReadingsError, SettingsError
from wattfed.federation import clustering
from wattfed.federation.aggregation import Update
from wattfed.federation.aggregation.grid import DivergedError
from wattfed.federation.algorithm import Algorithm
from wattfed.federation.delta_log import DeltaLog
from wattfed.federation.learner import Weights
from wattfed.federation.local import final_models, local_update
from wattfed.federation.payload import RefusedUpdateError
from wattfed.federation.records import RoundRecord
from wattfed.federation.rounds import Round
from wattfed.federation.state import AgentState, Cluster, RunState
from wattfed.learning import accounting
from wattfed.models.model import HouseholdModel, Models
from wattfed.names.tasks import LOCAL_RUN
from wattfed.progress import Progress, silent, with_progress
from wattfed.readings.collection import Readings
from wattfed.training.assignment import (
    DEFAULT_AGENTS,
    Assignment,
    assign,
    cores,
    declared,
    threads_each,
    trainable_days,
    weekly_profile,
)
from wattfed.training.evaluation import Evaluation, Performance
from wattfed.training.extensions import algorithm_settings, load_class
from wattfed.training.tasks import TASKS


@dataclass(frozen=True)
class Trained(Models):
    settings: RunSettings = field(default_factory=RunSettings)
    """These are the run's settings, including the values that the readings determined."""
    rounds: list[RoundRecord] = field(default_factory=list)
    clusters: list[Cluster] = field(default_factory=list)
    performance: Performance = field(default_factory=Performance)
    """This holds the errors on held-out data. It is empty if no data was held out."""
    epsilon_spent: float | None = None


def train(
    readings: Readings,
    settings: RunSettings | None = None,
    *,
    agents: int = DEFAULT_AGENTS,
    algorithm: Algorithm | None = None,
    progress: Progress = silent,
) -> Trained:
    """Trains a shared model, and a model for each household that has enough data. Uses a GPU if there is one.

    Pass `algorithm` to run your own algorithm in place of the one in the settings.
    """
    run = LocalRun(readings, settings or RunSettings(), agents, algorithm)
    run.run_rounds(progress)
    return run.personalize(progress)


class LocalRun:
    """A `LocalRun` runs the coordinator's and the agents' work in one process, a round at a time."""

    def __init__(
        self,
        readings: Readings,
        settings: RunSettings,
        agents: int = DEFAULT_AGENTS,
        algorithm: Algorithm | None = None,
    ) -> None:
        assignment = assign(readings, settings, agents)
        self.settings = settings = accounting.with_noise_multiplier(assignment.settings, algorithm)
        self._federation = settings.federation(algorithm)
        if not settings.model.is_built_in:
            load_class(settings.model.name)
        self._task, self._trainers = TASKS[settings.task], len(assignment.trainers)
        start = Models.load(settings.start_from).shared if settings.start_from else None
        spec = settings.spec.model_copy(update={"algorithm": algorithm_settings(self._federation.algorithm)})
        self._model = self._task.initial_model(spec, start)
        self.spec = self._model.spec
        candidates = {name: self._task.learner(self.spec, assignment.homes[name]) for name in assignment.trainers}
        self.learners = {name: learner for name, learner in candidates.items() if learner.samples}
        if not self.learners:
            raise ReadingsError("No home has enough readings to train on.")
        roster = {
            name: sum(trainable_days(home)[settings.task] for home in assignment.homes[name]) for name in self.learners
        }
        if settings.privacy and len(roster) < settings.privacy.least_group:
            raise SettingsError(
                f"privacy.min_group is {settings.privacy.min_group}, but only {len(roster)} agents train."
            )
        self._state = _clustered(
            assignment, RunState.initial(self._model.weights, self._federation.algorithm, roster=roster)
        )
        self._states, self._versions = dict.fromkeys(roster, AgentState()), dict.fromkeys(roster, b"")
        self._delta_log = DeltaLog(self._state.shared)
        self.rounds: list[RoundRecord] = []

    def run_rounds(self, progress: Progress = silent, rounds: int | None = None) -> None:
        """Runs rounds until the epochs or the privacy budget are spent, or the run has completed `rounds` rounds."""
        with _workers(self._trainers) as pool:
            while self._state.progress.epochs < self.settings.epochs and len(self.rounds) != rounds:
                if not accounting.can_afford(self.spec, self._state.progress.serial):
                    return
                self.rounds.append(self._run_round(pool))
                progress("Training", self._state.progress.epochs, self.settings.epochs)

    def _run_round(self, pool: Executor) -> RoundRecord:
        """Runs one round and returns its record, which counts the bytes that a deployment would have sent."""
        started, round_, bytes_down = time.monotonic(), Round(self._federation, self._state), 0
        round_.sums.invite(round_.cohorts)
        for name, update in self._exchange(pool, round_):
            deltas = self._delta_log.since(update.cluster, self._versions[name])
            bytes_down += self._state.shared[0].nbytes if deltas is None else sum(map(len, deltas))
            self._versions[name] = self._delta_log.versions[update.cluster]
        self._state = round_.close()
        self._delta_log.extend(round_.deltas, len(self._state.models))
        return round_.record(
            bytes_down, round_.sums.shape.length * len(round_.sums.counted), time.monotonic() - started
        )

    def _exchange(self, pool: Executor, round_: Round) -> Iterator[tuple[str, Update]]:
        """Has each invited agent train, and adds its update to the round. Masks would cancel, so they are left out."""
        names = sorted(round_.sums.missing)
        updates = pool.map(partial(self._update_of, round_), names)
        for name in names:
            try:
                round_.add(name, update := next(updates))
            except (RefusedUpdateError, DivergedError) as error:
                raise SettingsError(f"Training diverged on {name}: {error}. Lower the learning rate.") from error
            yield name, update

    def _update_of(self, round_: Round, name: str, cohort_size: int = 1) -> Update:
        learner, shared, before = self.learners[name], self._state.shared, self._states[name]
        self._states[name], update = local_update(
            self._federation, name, learner, round_.instruction(name), shared, before, cohort_size
        )
        return update

    def models_of(self, agent: str) -> tuple[Weights, Weights]:
        """Returns the shared model of the agent's cluster, and the agent's own model after the final pull toward it."""
        state = self._state
        return final_models(self.learners[agent], state.closing_instruction(agent), state.shared, self._states[agent])

    def personalize(self, progress: Progress = silent) -> Trained:
        """Fine-tunes and scores a model for each household, and returns them with the shared model."""

        def tuned(agent: str, id_: str) -> tuple[HouseholdModel, Evaluation]:
            model, errors = self.learners[agent].personalize(id_, *self.models_of(agent))
            return model, self._task.evaluation(LOCAL_RUN, errors)

        with _workers(self._trainers) as pool:
            jobs = {
                id_: pool.submit(tuned, name, id_) for name, each in self.learners.items() for id_ in each.households
            }
            done = {id_: jobs[id_].result() for id_ in with_progress(jobs, "Fine-tuning homes", progress)}
        households = {id_: household for id_, (household, _) in done.items()}
        performance = Performance.of([evaluation for _, evaluation in done.values()])
        return Trained(
            self._model.with_rows(self._state.models),
            households,
            self.settings,
            self.rounds,
            self._state.progress.clusters(),
            performance,
            accounting.spent(self.spec, len(self.rounds)),
        )


def _clustered(assignment: Assignment, state: RunState) -> RunState:
    """Clusters the agents by attribute or by load, if the settings ask for it. Neither method needs training first."""
    wanted, agents = assignment.settings.clustering, state.progress.roster
    if wanted and wanted.attribute:
        values = {a: declared(assignment.homes[a].households.values(), wanted.attribute) for a in agents}
        return state.split(*clustering.by_attribute(values))
    if wanted and wanted.by == "load":
        profiles = {agent: weekly_profile(assignment.homes[agent]) for agent in agents}
        return state.split(clustering.by_load(profiles, wanted.k, assignment.settings.seed))
    return state


@contextmanager
def _workers(agents: int) -> Iterator[Executor]:
    """Yields a thread pool in which agents train in parallel and share the cores. torch releases the GIL to compute."""
    threads, before = threads_each(agents), torch.get_num_threads()
    torch.set_num_threads(threads)
    workers = min(8, cores() // threads)
    pool = ThreadPoolExecutor(workers, initializer=torch.set_num_threads, initargs=(threads,))
    try:
        yield pool
    finally:
        pool.shutdown(cancel_futures=True)
        torch.set_num_threads(before)
