"""This module tracks connected agents and open instructions. All of it is in memory and safe to lose."""

import asyncio
import time
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field

from wattfed.contracts.v2 import coordinator_pb2 as pb
from wattfed.federation.cohorts import Cohort, Declaration, has_ended
from wattfed.names.tasks import TASK_NAMES
from wattfed_server.open_round import OpenRound
from wattfed_server.wakeup import Wakeup

ABSENCE_S = 7 * 24 * 3600
"""An agent's cohort ends when it has been away for this long while the coordinator was up."""


@dataclass
class AgentSession:
    declarations: Mapping[str, Declaration]
    """This has an entry for each task that the agent can train."""
    instructions: asyncio.Queue[pb.RoundInstruction | None] = field(default_factory=asyncio.Queue)
    """This queue feeds the agent's stream. None ends the stream."""
    notices: set[tuple[str, str]] = field(default_factory=set)


class AgentRegistry:
    def __init__(self) -> None:
        self.sessions: dict[str, AgentSession] = {}
        self.declarations: dict[str, dict[str, Declaration | None]] = {task: {} for task in TASK_NAMES}
        """For each task, this holds what each agent last declared, even if it is no longer connected."""
        self.revoked: set[str] = set()
        self._long_away: set[str] = set()
        self._started_at = time.monotonic()
        self.version = 0
        """This changes whenever a cohort may have ended."""
        self.absent: set[str] = set()
        """These agents missed a deadline. No round waits for them until they make contact again."""
        self.late: set[str] = set()
        """These agents sent a late update that is not yet recorded in the database."""
        self._open_rounds: dict[tuple[str, int], OpenRound] = {}
        self.wakeups = {task: Wakeup() for task in TASK_NAMES}
        """Each task's driver waits on its wakeup, which is set when an agent connects or submits a result."""
        self.active_tasks: set[str] = set()

    @contextmanager
    def connected(self, agent: str, session: AgentSession) -> Iterator[None]:
        """Registers a session and sends it the open instructions. It replaces any older one, which may be dead."""
        self.disconnect([agent])
        self.sessions[agent] = session
        for task, declarations in self.declarations.items():
            declarations[agent] = session.declarations.get(task)
        for each in (self.absent, self.revoked, self._long_away):
            each.discard(agent)
        self.version += 1
        for open_round in sorted(self._open_rounds.values(), key=lambda open_round: open_round.sums is not None):
            if open_round.awaits(agent):
                session.instructions.put_nowait(open_round.instruction_for(agent))
        self.notify()
        try:
            yield
        finally:
            if self.sessions.get(agent) is session:
                del self.sessions[agent]

    def set_gone(self, revoked: set[str], long_away: set[str]) -> None:
        self.disconnect(revoked)
        if (gone := (revoked, long_away - self.sessions.keys())) != (self.revoked, self._long_away):
            (self.revoked, self._long_away), self.version = gone, self.version + 1

    def is_gone(self, agent: str) -> bool:
        """Returns whether an agent is revoked or long away. One that a restored backup lacks is away from the start."""
        is_unseen = agent not in self.declarations[TASK_NAMES[0]] and time.monotonic() - self._started_at > ABSENCE_S
        return is_unseen or agent in self.revoked or agent in self._long_away

    def has_ended(self, task: str, cohort: Cohort) -> bool:
        return has_ended(cohort, self.declarations[task], self.is_gone)

    def is_ready(self, cohort: Cohort) -> bool:
        return all(agent in self.sessions and agent not in self.absent for agent in cohort.agents)

    def disconnect(self, agents: Collection[str]) -> None:
        for agent in self.sessions.keys() & agents:
            self.sessions.pop(agent).instructions.put_nowait(None)

    def trainers(self, task: str) -> set[str]:
        return {agent for agent, session in self.sessions.items() if task in session.declarations}

    def open(self, open_round: OpenRound) -> None:
        self._open_rounds[open_round.key] = open_round

    def send(self, open_round: OpenRound, agents: Collection[str]) -> None:
        for agent in self.sessions.keys() & agents:
            self.sessions[agent].instructions.put_nowait(open_round.instruction_for(agent))

    def cancel(self, run: str, agents: Collection[str]) -> None:
        for agent in self.sessions.keys() & agents:
            self.sessions[agent].instructions.put_nowait(pb.RoundInstruction(run=run, action=pb.ACTION_CANCEL))

    def withdraw(self, open_round: OpenRound) -> None:
        self._open_rounds.pop(open_round.key, None)

    def tell(self, agent: str, run: str, notice: str) -> None:
        """Tells a connected agent, once, why it is not part of a run."""
        if (session := self.sessions.get(agent)) and (run, notice) not in session.notices:
            session.notices.add((run, notice))
            session.instructions.put_nowait(pb.RoundInstruction(run=run, action=pb.ACTION_WAIT, notice=notice))

    def find(self, run: str, round_: int) -> OpenRound | None:
        return self._open_rounds.get((run, round_))

    def notify(self) -> None:
        for wakeup in self.wakeups.values():
            wakeup.set()
