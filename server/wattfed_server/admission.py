"""This module decides which cohorts take part in a run. It forms new ones, and has them count their data."""

import time
from collections import Counter, defaultdict
from collections.abc import Sequence, Set
from dataclasses import replace

import structlog

from wattfed.config.spec import TrainingSpec
from wattfed.contracts.v2 import coordinator_pb2 as pb
from wattfed.errors import SettingsError
from wattfed.federation.census import Census
from wattfed.federation.clustering import UNDECLARED
from wattfed.federation.cohorts import MIN_COHORT, Cohort, agents_of, apart, form_cohorts, pack, standing_cohorts
from wattfed.federation.compression import Encoded
from wattfed.federation.group_sums import GroupSums
from wattfed.federation.state import RunState
from wattfed.store import agents
from wattfed.store.runs import Run
from wattfed_server.collector import Collector, some
from wattfed_server.open_round import OpenRound
from wattfed_server.registry import AgentRegistry
from wattfed_server.writer import DatabaseWriter

log = structlog.get_logger()
_SETTLING_S = 60
_OR_EXEMPT = "or pass --allow-unmasked to an agent whose owner accepts that the coordinator sees its updates."
_TOO_FEW = f"A new cohort needs {MIN_COHORT} agents, so that no sum reveals one of them. Add agents, {_OR_EXEMPT}"
_SETTLING = "Cohorts are formed once no more agents are arriving."
_NO_DATA = f"Fewer than {MIN_COHORT} agents of a cohort have readings of this run's appliances or interval."


class Admission:
    """An `Admission` keeps one run's roster up to date. Agents join and leave between rounds, in whole cohorts."""

    def __init__(self, run: Run, registry: AgentRegistry, writer: DatabaseWriter, collector: Collector) -> None:
        self._run, self._registry, self._write, self._collector = run, registry, writer, collector
        self._declarations = registry.declarations[run.task]
        self.idle: dict[str, str] = {}
        """This maps each agent that declined the run, or has nothing to train on, to its reason."""
        self._counts: dict[tuple[str, ...], Census] = {}
        self._excluded: dict[str, str] = {}
        """This maps each connected agent that is not in the roster to the reason."""
        self._ask_again_at: dict[Cohort, float] = {}
        self._newcomers: tuple[Set[str], float] = set(), 0.0

    async def gather(self, spec: TrainingSpec, state: RunState, needed: int, *, counting: bool = False) -> RunState:
        """Waits until the roster has `needed` agents. With `counting`, exempt agents count their homes too."""
        while True:
            count = len(self._registry.trainers(self._run.task) | state.progress.roster.keys())
            if count >= needed:
                state = await self.admit(spec, state, counting=counting)
                if (count := len(state.progress.roster)) >= needed and _SETTLING not in self._excluded.values():
                    return state
            by_reason = defaultdict(list)
            for agent, reason in self._excluded.items():
                by_reason[reason].append(agent)
            reasons = "".join(f" Left out: {some(names)}. {reason}" for reason, names in sorted(by_reason.items())[:3])
            text = f"{count} of {needed} {'can take part' if reasons else 'are connected'}.{reasons}"
            await self._collector.wait(self._run, f"Waiting for agents that can train: {text}")

    async def admit(self, spec: TrainingSpec, state: RunState, *, counting: bool = False) -> RunState:
        """Returns the state without the cohorts that have ended or declined, and with those that can join."""
        registry, before = self._registry, state.progress
        kept = [
            cohort
            for cohort in before.cohorts
            if self.idle.keys().isdisjoint(cohort.agents) and not registry.has_ended(self._run.task, cohort)
        ]
        roster, self._excluded = {agent: before.roster[agent] for agent in agents_of(kept)}, {}
        if outsiders := registry.trainers(self._run.task) - roster.keys() - self.idle.keys():
            joining = await self._candidates(outsiders, roster.keys())
            for cohort, samples in (await self._count(spec, state, joining, counting=counting)).items():
                kept.append(cohort)
                roster |= dict.fromkeys(cohort.agents, samples)
        roster |= {agent: own.samples for agent in roster if (own := self._declarations.get(agent)) and own.is_exempt}
        for agent, reason in self._excluded.items():
            registry.tell(agent, self._run.id, reason)
        kept.sort(key=lambda cohort: cohort.agents)
        return state.with_progress(roster=roster, cohorts=tuple(kept), labels=self._labels(state, kept))

    async def _candidates(self, outsiders: Set[str], taken: Set[str]) -> list[Cohort]:
        """Returns the cohorts that could join now, and notes why the other `outsiders` cannot."""
        cohorts, newcomers = standing_cohorts(self._declarations, self._registry.is_gone)
        cohorts = [each for each in cohorts if taken.isdisjoint(each.agents) and not outsiders.isdisjoint(each.agents)]
        if why := self._run.settings.why_unmasked:
            exempt = [cohort for cohort in cohorts if cohort.is_exempt]
            reason = f"The run needs each agent's own update, since {why}. Change that, {_OR_EXEMPT}"
            self._excluded |= dict.fromkeys(outsiders - set(agents_of(exempt)), reason)
            return exempt
        ready = []
        for cohort in [*cohorts, *await self._new_cohorts(outsiders & set(newcomers))]:
            if declined := self.idle.keys() & cohort.agents:
                reason = f"Its cohort sits this run out with {min(declined)}: {self.idle[min(declined)]}."
            elif time.monotonic() < self._ask_again_at.get(cohort, 0):
                reason = _NO_DATA
            elif not cohort.is_exempt and not self._registry.is_ready(cohort):
                away = [agent for agent in cohort.agents if not self._registry.is_ready(Cohort.alone(agent))]
                reason = f"Its cohort waits for {some(away)}. Revoke an agent that is gone for good."
            else:
                ready.append(cohort)
                continue
            self._excluded |= dict.fromkeys(outsiders & set(cohort.agents), reason)
        return ready

    async def _new_cohorts(self, newcomers: Set[str]) -> list[Cohort]:
        """Forms cohorts once no more agents are arriving, since one that comes later can never join them."""
        if newcomers != self._newcomers[0]:
            self._newcomers = newcomers, time.monotonic() + min(self._run.settings.rounds.deadline_s, _SETTLING_S)
        if len(newcomers) < MIN_COHORT:
            self._excluded |= dict.fromkeys(newcomers, _TOO_FEW)
            return []
        declared = {agent: each for agent in newcomers if (each := self._declarations[agent])}
        if time.monotonic() < self._newcomers[1] and not await self._all_have_connected(among=len(self._declarations)):
            self._excluded |= dict.fromkeys(newcomers, _SETTLING)
            return []
        for cohort in (cohorts := form_cohorts(declared)):
            log.info("cohort formed", task=self._run.task, agents=",".join(cohort.agents))
            # An agent that has connected again in the meantime keeps what it declared then.
            unchanged = (agent for agent in cohort.agents if self._declarations[agent] is declared[agent])
            self._declarations.update({agent: replace(declared[agent], cohort=cohort) for agent in unchanged})
        return cohorts

    async def _all_have_connected(self, among: int) -> bool:
        """Returns whether every enrolled or invited agent is among the first that have connected."""
        return await self._write(agents.expected) <= set(list(self._declarations)[:among])

    async def _count(
        self, spec: TrainingSpec, state: RunState, cohorts: Sequence[Cohort], *, counting: bool
    ) -> dict[Cohort, int]:
        """Has cohorts count their data under masks. Returns those that can join, with their members' mean samples."""
        run, found = self._run, dict[tuple[str, ...], Census]()

        def groups(some_cohorts: Sequence[Cohort]) -> list[list[Cohort]]:
            exempt = [cohort for cohort in some_cohorts if cohort.is_exempt and not run.settings.why_unmasked]
            return pack(exempt) + apart([cohort for cohort in some_cohorts if cohort not in exempt])

        def consume(members: list[str], total: Encoded) -> None:
            found[tuple(members)] = Census.from_payload(total, spec.appliances)

        if asked := [cohort for cohort in cohorts if counting or not cohort.is_exempt]:
            sums = GroupSums(Census.shape(spec.appliances), groups, consume)
            open_round = replace(OpenRound.of(run.id, spec, state, pb.ACTION_COUNT), sums=sums)
            await self._collector.collect(run, open_round, asked, run.settings.rounds.deadline_s, quorum=0)
            self.idle |= open_round.idle
            if open_round.idle and self._registry.trainers(run.task) <= self.idle.keys() and not run.started_at:
                raise SettingsError(f"No agent takes part: {some(set(self.idle.values()))}.")
        for members, census in found.items():
            self._counts = {others: c for others, c in self._counts.items() if set(others).isdisjoint(members)}
            self._counts[members] = census
        joining = {cohort: 1 for cohort in cohorts if cohort.is_exempt and cohort.agents[0] not in self.idle}
        for cohort in (cohort for cohort in cohorts if not cohort.is_exempt):
            # Under differential privacy the counts are all zero, since the noise protects even a lone home.
            if (counted := found.get(cohort.agents)) and (counted.with_data >= MIN_COHORT or spec.privacy):
                joining[cohort] = max(counted.samples // max(counted.with_data, 1), 1)
            elif self.idle.keys().isdisjoint(cohort.agents) and self._registry.is_ready(cohort):
                self._ask_again_at[cohort] = time.monotonic() + run.settings.rounds.deadline_s
                self._excluded |= dict.fromkeys(cohort.agents, _NO_DATA)
                self._counts.pop(cohort.agents, None)
        return joining

    async def census(self) -> tuple[Census, bool]:
        """Returns the sum of the counts so far, and whether it covers every agent that could train."""
        complete = {members: census for members, census in self._counts.items() if not census.withheld}
        able = {agent for agent, each in self._declarations.items() if each and not self._registry.is_gone(agent)}
        whole = able <= {agent for members in complete for agent in members}
        return Census.total(self._counts.values()), whole and await self._all_have_connected(len(self._declarations))

    def declared(self, cohort: Cohort) -> str | None:
        """Returns the most common value among the cohort's members of the attribute that the run clusters by."""
        wanted = self._run.settings.clustering
        declarations = filter(None, map(self._declarations.get, cohort.agents))
        values = [each.attributes.get(wanted.attribute) for each in declarations] if wanted and wanted.attribute else []
        return next((value for value, _ in Counter(filter(None, values)).most_common(1)), None)

    def _labels(self, state: RunState, cohorts: Sequence[Cohort]) -> dict[str, int]:
        """Puts each new cohort in the cluster of its attribute. Failing that, only an exempt agent chooses its own."""
        labels, names = dict(state.progress.labels), state.progress.cluster_names
        for cohort in cohorts if labels else ():
            if len(known := {labels.get(agent) for agent in cohort.agents}) == 1 and None not in known:
                continue
            if (value := self.declared(cohort)) in names:
                labels |= dict.fromkeys(cohort.agents, names.index(value))
            elif not cohort.is_exempt or self._run.settings.privacy:
                usual = (
                    names.index(UNDECLARED) if UNDECLARED in names else Counter(labels.values()).most_common(1)[0][0]
                )
                labels |= dict.fromkeys(cohort.agents, usual)
        return labels
