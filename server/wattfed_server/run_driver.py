"""This module takes runs from the database one at a time, and drives each from its last committed round."""

import asyncio
import time
from dataclasses import replace
from functools import partial

import sqlalchemy as sa
import structlog

from wattfed.config.run import RunSettings
from wattfed.config.spec import TrainingSpec
from wattfed.contracts.v2 import coordinator_pb2 as pb
from wattfed.errors import SettingsError, WattfedError
from wattfed.federation.clustering import by_attribute
from wattfed.federation.cohorts import agents_of
from wattfed.federation.delta_log import DeltaLog
from wattfed.federation.group_sums import LEFT_OUT
from wattfed.federation.learner import seed_from
from wattfed.federation.records import NO_ANSWER, NO_RESULT, AgentResult, RoundRecord
from wattfed.federation.rounds import Round
from wattfed.federation.setup import Federation
from wattfed.federation.state import RunState
from wattfed.learning import accounting
from wattfed.models.model import Model
from wattfed.names.tasks import TaskName
from wattfed.policy import activation
from wattfed.policy import runs as run_policy
from wattfed.store import agents, runs
from wattfed.store.database import DatabaseError
from wattfed.store.runs import Run, RunEndedError
from wattfed.store.signals import Signals
from wattfed.training.tasks import TASKS
from wattfed_server.active_model import ActiveModel
from wattfed_server.admission import Admission
from wattfed_server.collector import POLL_S, Collector, some
from wattfed_server.gate import Gate
from wattfed_server.open_round import OpenRound
from wattfed_server.registry import AgentRegistry
from wattfed_server.spooling import spooling
from wattfed_server.wakeup import Wakeup
from wattfed_server.writer import DatabaseWriter

log = structlog.get_logger()


class RunDriver:
    """A `RunDriver` drives one task's runs. It plans each round from the last commit, so a restart loses nothing."""

    _admission: Admission
    """This belongs to the run in progress."""

    def __init__(self, task: TaskName, registry: AgentRegistry, writer: DatabaseWriter, signals: Signals) -> None:
        self._task, self._registry, self._write, self._signals = task, registry, writer, signals
        self.active = ActiveModel(task, registry, writer)
        self._collector = Collector(task, registry, writer)
        self.run_queued = Wakeup()
        """This wakeup is set when a run may have been queued."""

    async def drive(self) -> None:
        while True:
            run = await self._write(runs.next_due, self._task)
            if run is None:
                await self.run_queued.wait(self._signals.poll_s)
                continue
            try:
                await self._drive(run)
            except RunEndedError:
                log.info("run stopped", run=run.id)
            except DatabaseError:
                raise
            except WattfedError as error:
                log.error("run failed", run=run.id, reason=str(error))
                await self._write(run_policy.fail, run.id, str(error))
            except Exception as error:
                log.exception("run failed", run=run.id)
                reason = f"The coordinator met an unexpected {type(error).__name__}. Its log has the details."
                await self._write(run_policy.fail, run.id, reason)

    async def _drive(self, run: Run) -> None:
        self._admission = Admission(run, self._registry, self._write, self._collector)
        if run.started_at and (stored := await self._write(runs.checkpoint, run.id)):
            model, state = stored
        else:
            run, model, state = await self._begin(run)
        log.info("run resumed" if state.progress.rounds else "run started", run=run.id, rounds=state.progress.rounds)
        # The run's settings decide, since a migration may have changed them after its model was stored.
        settings = await asyncio.to_thread(accounting.with_noise_multiplier, run.settings)
        spec = settings.spec.model_copy(update={"features": model.spec.features})
        model, delta_log, federation = replace(model, spec=spec), DeltaLog(state.shared), settings.federation()
        while state.progress.epochs < settings.epochs and not run.active:
            if not accounting.can_afford(spec, state.progress.serial):
                note = f"Training ended after {state.progress.epochs} epochs, since its privacy budget was spent."
                await self._write(runs.amend, run.id, run.settings, note)
                break
            if len(agents_of(state.progress.cohorts)) < _least_agents(run):
                state = await self._save(run, await self._admission.gather(spec, state, _least_agents(run)))
            state, record = await self._run_round(run, federation, spec, state, delta_log)
            state = state.with_progress(epsilon=accounting.spent(spec, state.progress.serial - 1))
            if record:
                await self._write(_commit, run, model, state, record)
                log.info("round closed", run=run.id, round=record.number, epochs=state.progress.epochs, **record.scores)
            admitted = await self._admission.admit(spec, state)
            state = state if record and admitted.progress == state.progress else await self._save(run, admitted)
        if run.active or await self._passes_gate(run, spec, state, delta_log):
            await self._await_adoption(run, state)
        log.info("run finished", run=run.id)

    async def _save(self, run: Run, state: RunState) -> RunState:
        """Commits a change between rounds, so that a restart gives agents the same instructions again."""
        await self._write(runs.save_progress, run.id, state.progress)
        return state

    async def _begin(self, run: Run) -> tuple[Run, Model, RunState]:
        start, admission = await self._write(run_policy.starting_model, run), self._admission

        async def initial(settings: RunSettings) -> Model:
            settings = await asyncio.to_thread(accounting.with_noise_multiplier, settings)
            return await asyncio.to_thread(TASKS[self._task].initial_model, settings.spec, start)

        model = await initial(run.settings)
        is_counted = not run.settings.appliances or await self._write(agents.metered_homes) is not None
        counting = self._task == "disaggregate" and not is_counted and not run.settings.privacy
        needed = max(run.settings.rounds.min_agents, _least_agents(run))
        state = RunState.initial(model.weights, run.settings.algorithm)
        progress = (await admission.gather(model.spec, state, needed, counting=counting)).progress
        if counting:
            (census, whole), learned = await admission.census(), start.spec.appliances if start else ()
            run = await self._write(partial(run_policy.apply_census, whole=whole), run, census, learned)
            model = await initial(run.settings)
        state = replace(RunState.initial(model.weights, run.settings.algorithm), progress=progress)
        if (wanted := run.settings.clustering) and wanted.attribute:
            values = {agent: admission.declared(cohort) for cohort in progress.cohorts for agent in cohort.agents}
            if not any(values.values()):
                raise SettingsError(f"No agent declares {wanted.attribute}. Start them with --declare.")
            state = state.split(*by_attribute(values))
        await self._write(runs.commit, run, model, state, None)
        return run, model, state

    async def _run_round(
        self, run: Run, federation: Federation, spec: TrainingSpec, state: RunState, delta_log: DeltaLog
    ) -> tuple[RunState, RoundRecord | None]:
        """Runs one round. Returns no record if no sum was complete, in which case it must be planned again."""
        started, before, rounds = time.monotonic(), state.progress, run.settings.rounds
        with spooling() as spool:
            round_ = Round(federation, state, spool)
            open_round = OpenRound.of(run.id, spec, state, pb.ACTION_TRAIN, delta_log)
            open_round, planned = replace(open_round, round=round_, sums=round_.sums), set(agents_of(round_.cohorts))
            reserves = [cohort for cohort in before.cohorts if cohort.agents[0] not in planned]
            reserves.sort(key=lambda cohort: seed_from(run.settings.seed, cohort.agents[0], round_.number))
            allowed_s = rounds.deadline_s * round_.plan.epochs
            await self._collector.collect(run, open_round, round_.cohorts, allowed_s, rounds.quorum, reserves)
            self._admission.idle |= open_round.idle
            skipped = before.skipped + max(open_round.next_serial - before.serial - 1, 0)
            if not round_.sums.counted:
                await self._before_repeating(run, open_round, set(round_.sums.problems.values()))
                return state.with_progress(skipped=skipped + open_round.was_sent), None
            duration_s = time.monotonic() - started
            after = await asyncio.to_thread(round_.close)
        delta_log.extend(round_.deltas, len(after.models))
        record = round_.record(open_round.bytes_down, open_round.bytes_up, duration_s)
        return after.with_progress(skipped=skipped), record

    async def _before_repeating(self, run: Run, open_round: OpenRound, problems: set[str]) -> None:
        """Fails the run if a round's agents all declined or sent what cannot be used. Otherwise it pauses."""
        faults = {problem for problem in problems if problem != NO_ANSWER and not problem.startswith(LEFT_OUT)}
        if faults and not open_round.next_serial:
            raise SettingsError(f"No update could be used in round {open_round.key[1]}: {some(faults)}.")
        reason = f"Round {open_round.key[1]} had no whole group, and is repeated. {some(faults)}".strip()
        await self._write(runs.set_waiting, run.id, reason)
        await asyncio.sleep(POLL_S)

    async def _passes_gate(self, run: Run, spec: TrainingSpec, state: RunState, delta_log: DeltaLog) -> bool:
        """Has agents compare the final model with the active one, then activates the run or finishes it held back."""
        await self.active.refresh()
        state = state.with_progress(epsilon=accounting.spent(spec, state.progress.serial - 1, with_gate=True))
        gate, cohorts = Gate(spec), (await self._save(run, state)).progress.cohorts
        if not cohorts:
            cohorts = (await self._admission.gather(spec, state, _least_agents(run))).progress.cohorts
        open_round = replace(OpenRound.of(run.id, spec, state, pb.ACTION_EVALUATE, delta_log), sums=gate.sums)
        open_round.common.active_run = self.active.open_round.common.run if self.active.open_round else ""
        log.info("checking the model", run=run.id, against=open_round.common.active_run)
        await self._collector.collect(run, open_round, cohorts, _closing_s(run), run.settings.rounds.quorum)
        await self._save(run, state.with_progress(final_results=gate.by_group))
        if reason := gate.reason_to_hold_back(cohorts, run.settings.guards.max_samples_ratio):
            log.warning("model held back", run=run.id, reason=reason)
            await self._write(run_policy.finish, run.id, gate.by_agent, activation.held_back(run, reason))
        else:
            await self._write(activation.accept, run, gate.by_agent)
        return reason is None

    async def _await_adoption(self, run: Run, state: RunState) -> None:
        """Waits for agents to apply the model and publish, then finishes the run, so its results are ready to read."""
        await self.active.refresh()
        awaited, deadline = {*state.progress.roster, *self._registry.sessions}, time.monotonic() + _closing_s(run)
        adopted: dict[str, AgentResult] = {}
        # The operator may make another run active in the meantime.
        while (open_round := self.active.open_round) and open_round.common.run == run.id:
            adopted = open_round.adopted
            missing = awaited - adopted.keys() - self._registry.absent - self._registry.revoked
            if not missing or time.monotonic() > deadline:
                break
            await self._collector.wait(run, None)
        scored = await self._write(runs.reports, run.id)
        news = {agent: result for agent, result in adopted.items() if result.problem or agent not in scored}
        await self._write(run_policy.finish, run.id, news)


def _least_agents(run: Run) -> int:
    return run.settings.privacy.least_group if run.settings.privacy else 1


def _closing_s(run: Run) -> float:
    """Returns how many seconds agents get to fine-tune their household models."""
    return run.settings.rounds.deadline_s * (1 + run.settings.training.household_epochs / 10)


def _commit(connection: sa.Connection, run: Run, model: Model, state: RunState, record: RoundRecord) -> None:
    runs.commit(connection, run, model, state, record)
    agents.record_updates(connection, {name: a.problem for name, a in record.agents.items() if a != NO_RESULT})
