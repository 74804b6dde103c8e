"""Takes runs from the database one after another, and drives each from its last committed round."""

import asyncio
import math
import time
from collections.abc import Set
from dataclasses import replace

import sqlalchemy as sa
import structlog

from wattfed.errors import SettingsError, WattfedError
from wattfed.federation.clustering import by_attribute
from wattfed.federation.rounds import NO_ANSWER, Round, RoundRecord
from wattfed.federation.state import Position, RunState
from wattfed.federation.trail import Trail
from wattfed.models import Model
from wattfed.rpc.v1 import coordinator_pb2 as pb
from wattfed.store import agents, runs
from wattfed.store.database import DatabaseError
from wattfed.store.runs import Run, RunEndedError
from wattfed.store.signals import Signals
from wattfed.tasks import TASKS
from wattfed.vocabulary import TaskName
from wattfed_server.lobby import Bell, Lobby, Posting
from wattfed_server.writer import Writer

log = structlog.get_logger()
POLL_S = 0.5


class Conductor:
    """Holds nothing that a restart would miss: each round is planned from what the last one committed."""

    def __init__(self, task: TaskName, lobby: Lobby, writer: Writer, signals: Signals) -> None:
        self._task, self._lobby, self._write, self._signals = task, lobby, writer, signals
        self._final: Posting | None = None
        self._idle: set[str] = set()
        self._checked_at = 0.0
        self.announced = Bell()
        """Rung when a run may have been queued."""

    async def conduct(self) -> None:
        if trained := await self._write(runs.latest_trained, self._task):
            checkpoint = await self._write(runs.checkpoint, trained.id)
            assert checkpoint is not None
            await self._post_final_model(_posting(trained, checkpoint[1], Trail(checkpoint[1].models)))
        while True:
            run = await self._write(runs.next_due, self._task)
            if run is None:
                await self.announced.wait(self._signals.poll_s)
                continue
            try:
                await self._conduct(run)
            except RunEndedError:
                log.info("run stopped", run=run.id)
            except DatabaseError:
                raise
            except WattfedError as error:
                log.error("run failed", run=run.id, reason=str(error))
                await self._write(runs.fail, run.id, str(error))

    async def _conduct(self, run: Run) -> None:
        self._idle.clear()
        stored = await self._write(runs.checkpoint, run.id) if run.started_at else None
        model, state = stored or await self._begin(run)
        log.info(
            "run started" if not state.position.rounds else "run resumed", run=run.id, rounds=state.position.rounds
        )
        trail = Trail(state.models)
        while state.position.epochs < run.settings.epochs:
            if not state.position.roster:
                state = await self._gather(run, state, 1)
            state, record = await self._play(run, state, trail)
            await self._write(_commit, run, model, state, record)
            log.info("round closed", run=run.id, round=record.number, epochs=state.position.epochs, **record.scores)
        await self._hand_out(run, state, trail)
        log.info("run finished", run=run.id)

    async def _begin(self, run: Run) -> tuple[Model, RunState]:
        start = await self._write(runs.starting_model, run)
        model = await asyncio.to_thread(TASKS[self._task].initial_model, run.settings, start)
        state = await self._gather(run, RunState(Position(), model.weights[None]), run.settings.rounds.min_agents)
        if run.settings.clustering and run.settings.clustering.attribute:
            values = {agent: self._declared(run, agent) for agent in state.position.roster}
            if not any(values.values()):
                raise SettingsError(
                    f"No agent declares {run.settings.clustering.attribute}. Start them with --declare."
                )
            state = state.split(*by_attribute(values))
        await self._write(runs.commit, run, model, state, None)
        return model, state

    async def _gather(self, run: Run, state: RunState, needed: int) -> RunState:
        while len((state := self._with_roster(run, state, {})).position.roster) < needed:
            count = len(state.position.roster)
            await self._wait(run, f"Waiting for agents that can train: {count} of {needed} are connected.")
        return state

    def _with_roster(self, run: Run, state: RunState, before: dict[str, int]) -> RunState:
        """Agents join between rounds, and leave only by revocation or by having nothing to train on."""
        gone = self._idle | self._lobby.revoked
        roster = {name: n for name, n in (before | self._lobby.trainers(self._task)).items() if name not in gone}
        # One that declares a known value joins that cluster. Any other newcomer chooses for itself.
        names = state.position.cluster_names
        known = {agent: names.index(value) for agent in roster if (value := self._declared(run, agent)) in names}
        return state.with_position(roster=roster, labels=known | state.position.labels)

    def _declared(self, run: Run, agent: str) -> str | None:
        seat, wanted = self._lobby.seats.get(agent), run.settings.clustering
        return seat.attributes.get(wanted.attribute) if seat and wanted and wanted.attribute else None

    async def _play(self, run: Run, state: RunState, trail: Trail) -> tuple[RunState, RoundRecord]:
        started, limits = time.monotonic(), run.settings.rounds
        round_ = Round(run.settings.federation, state)
        posting = replace(_posting(run, state, trail), round=round_, answers=round_.answers)
        deadline = started + limits.deadline_s * round_.plan.epochs
        self._lobby.post(posting)
        try:
            while missing := round_.invited - posting.answers.keys() - self._lobby.revoked:
                able = len(round_.invited - posting.idle - self._lobby.revoked)
                quorum = math.ceil(limits.quorum * able)
                overdue = time.monotonic() > deadline or missing <= self._lobby.absent
                if overdue and round_.counted >= quorum:
                    break
                shortfall = f"Round {round_.number} has {round_.counted} of the {quorum} updates that it needs."
                await self._wait(run, f"{shortfall} Missing: {_some(missing)}." if overdue else None)
        finally:
            self._lobby.withdraw(posting)
        self._lobby.absent |= missing
        self._idle |= posting.idle
        if not round_.counted:
            reasons = {answer.problem or "" for answer in posting.answers.values()} or {"its agents were revoked"}
            raise SettingsError(f"No update could be used in round {round_.number}: {_some(reasons)}.")
        record = round_.record(posting.bytes_down, posting.bytes_up, time.monotonic() - started)
        after = await asyncio.to_thread(round_.close)
        trail.extend(round_.steps, len(after.models))
        return self._with_roster(run, after, state.position.roster), record

    async def _hand_out(self, run: Run, state: RunState, trail: Trail) -> None:
        """The run is finished once agents have applied the model and published, so results are there to read."""
        await self._post_final_model(_posting(run, state, trail))
        assert self._final is not None
        awaited = {*state.position.roster, *self._lobby.seats}
        allowed_s = run.settings.rounds.deadline_s * (1 + run.settings.training.household_epochs / 10)
        deadline = time.monotonic() + allowed_s
        while awaited - self._final.answers.keys() - self._lobby.absent - self._lobby.revoked:
            if time.monotonic() > deadline:
                break
            await self._wait(run, None)
        await self._write(runs.finish, run.id, dict(self._final.answers))

    async def _post_final_model(self, posting: Posting) -> None:
        """It stays posted, so an agent that joins later gets it at once."""
        if self._final and self._final.key == posting.key:
            return
        if recomputing := await self._write(runs.latest_trained, self._task, recomputing=True):
            posting.run.recompute_run = recomputing.id
        if self._final:
            self._lobby.withdraw(self._final)
        self._final = posting
        self._lobby.post(posting)

    async def _wait(self, run: Run, reason: str | None) -> None:
        """Wait for news. Now and then say why the run is held up, if it is, and learn whether it was stopped."""
        if time.monotonic() - self._checked_at < POLL_S:
            await self._lobby.bells[self._task].wait(POLL_S)
        else:
            await self._write(runs.set_waiting, run.id, reason)
            self._checked_at = time.monotonic()


def _posting(run: Run, state: RunState, trail: Trail) -> Posting:
    return Posting(pb.Order(run=run.id, settings=run.settings.model_dump_json()), state, trail)


def _commit(connection: sa.Connection, run: Run, model: Model, state: RunState, record: RoundRecord) -> None:
    runs.commit(connection, run, model, state, record)
    agents.record_updates(connection, {name: a.problem for name, a in record.agents.items() if a != NO_ANSWER})


def _some(names: Set[str]) -> str:
    return ", ".join(sorted(names)[:5]) + (f" and {len(names) - 5} more" if len(names) > 5 else "")
