"""This module sends an instruction to cohorts, and waits for their sums through drop-outs and retries."""

import math
import time
from collections.abc import Collection, Sequence

from wattfed.federation.cohorts import Cohort, agents_of, size_of
from wattfed.federation.group_sums import GroupSums
from wattfed.federation.records import NO_ANSWER
from wattfed.names.tasks import TaskName
from wattfed.store import runs
from wattfed.store.runs import Run, RunEndedError
from wattfed_server.open_round import OpenRound
from wattfed_server.registry import AgentRegistry
from wattfed_server.writer import DatabaseWriter

POLL_S = 0.5


def some(names: Collection[str]) -> str:
    return ", ".join(sorted(names)[:5]) + (f" and {len(names) - 5} more" if len(names) > 5 else "")


class Collector:
    def __init__(self, task: TaskName, registry: AgentRegistry, writer: DatabaseWriter) -> None:
        self._task, self._registry, self._write = task, registry, writer
        self._checked_at = 0.0

    async def collect(
        self,
        run: Run,
        open_round: OpenRound,
        cohorts: Sequence[Cohort],
        allowed_s: float,
        quorum: float,
        reserves: Sequence[Cohort] = (),
    ) -> None:
        """Instructs the cohorts, and waits for all their sums, or for a quorum once the rest are overdue.

        A cohort with a member that is known to be absent is invited only if the quorum needs it, as are `reserves`.
        """
        registry, sums = self._registry, open_round.sums
        assert sums is not None
        absent = [cohort for cohort in cohorts if not registry.absent.isdisjoint(cohort.agents)]
        sums.invite([cohort for cohort in cohorts if registry.absent.isdisjoint(cohort.agents)])
        living, waiting, deadline, version = [*cohorts, *reserves], [*absent, *reserves], 0.0, None
        registry.open(open_round)
        try:
            while True:
                if version != registry.version or time.monotonic() > deadline:
                    living, version = self._without_ended(sums, living), registry.version
                if sums.unsent:
                    registry.send(open_round, sums.unsent)
                    sums.unsent.clear()
                    deadline, open_round.was_sent = time.monotonic() + allowed_s, True
                if not sums.missing <= registry.absent and time.monotonic() <= deadline:
                    await self.wait(run, None)
                    continue
                registry.absent |= sums.missing
                able = {cohort for cohort in living if open_round.idle.keys().isdisjoint(cohort.agents)}
                waiting = [cohort for cohort in waiting if cohort in able]
                wanted = math.ceil(quorum * min(size_of(cohorts), size_of(able)))
                if (needed := wanted - (answered := len(sums.counted) + sums.recoverable)) <= 0:
                    sums.drop_missing()
                    if not sums.missing:
                        return
                elif ready := _enough(list(filter(registry.is_ready, waiting)), needed):
                    sums.invite(ready)
                    waiting = [cohort for cohort in waiting if cohort not in ready]
                elif not sums.missing and set(absent).isdisjoint(waiting) and (sums.counted or not waiting):
                    return
                else:
                    away = sums.missing | {a for a in agents_of(waiting) if not registry.is_ready(Cohort.alone(a))}
                    await self.wait(run, _shortfall(open_round, answered, wanted, away))
        except RunEndedError:
            registry.cancel(run.id, sums.missing)
            raise
        finally:
            registry.withdraw(open_round)

    def _without_ended(self, sums: GroupSums, cohorts: list[Cohort]) -> list[Cohort]:
        """Returns the cohorts that have not ended. The others are left out of the sums that are still open."""
        ended = {cohort for cohort in cohorts if self._registry.has_ended(self._task, cohort)}
        for cohort in sorted(ended, key=lambda cohort: cohort.agents):
            if (agent := max(cohort.agents, key=self._registry.is_gone)) in sums.groups:
                sums.leave_out(agent, NO_ANSWER)
        return [cohort for cohort in cohorts if cohort not in ended] if ended else cohorts

    async def wait(self, run: Run, reason: str | None) -> None:
        """Waits for agent activity. It periodically records why the run waits, and raises if it was stopped."""
        if time.monotonic() - self._checked_at < POLL_S:
            await self._registry.wakeups[self._task].wait(POLL_S)
        else:
            await self._write(runs.set_waiting, run.id, reason)
            self._checked_at = time.monotonic()


def _enough(cohorts: Sequence[Cohort], agents: int) -> list[Cohort]:
    """Returns the first few cohorts that together have this many agents, or all of them."""
    chosen = []
    for cohort in cohorts:
        if agents > 0:
            chosen.append(cohort)
            agents -= len(cohort.members)
    return chosen


def _shortfall(open_round: OpenRound, answered: int, wanted: int, missing: Collection[str]) -> str:
    what, parts = (f"Round {open_round.key[1]}", "updates") if open_round.round else ("The check", "scores")
    text = f"{what} has {answered} of the {wanted} {parts} that it needs. Missing: {some(missing)}."
    if all(cohort.is_exempt for cohort in open_round.state.progress.cohorts):
        return text
    return f"{text} A cohort counts only when all its members answer. Revoke an agent that is gone for good."
