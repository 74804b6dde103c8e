"""This module has the coordinator's half of a round, which turns one `RunState` into the next."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from wattfed.federation.aggregation import RoundSetup, SpoolUpdate, Update
from wattfed.federation.algorithm import Situation
from wattfed.federation.clustering import k_means
from wattfed.federation.cohorts import Cohort, agents_of
from wattfed.federation.compression import Encoded, apply_deltas, encode_all
from wattfed.federation.group_sums import GroupSums
from wattfed.federation.learner import Weights
from wattfed.federation.payload import RefusedUpdateError
from wattfed.federation.records import NO_ANSWER, AgentResult, RoundRecord, mean_scores
from wattfed.federation.setup import Federation
from wattfed.federation.state import RoundInstruction, RunState


class Round:
    """A round plans who trains, hands their updates to an aggregator, and moves the shared vectors by the result."""

    def __init__(self, federation: Federation, state: RunState, spool: SpoolUpdate = lambda data: lambda: data) -> None:
        progress, algorithm, clustering = state.progress, federation.algorithm, federation.clustering
        self._federation, self._state, self.number = federation, state, progress.rounds + 1
        cohorts = progress.all_cohorts
        self.plan = algorithm.plan(
            Situation(
                seed=federation.seed,
                round=self.number,
                coins_tossed=progress.coins_tossed,
                epochs_left=federation.epochs - progress.epochs,
                learning_rate=federation.learning_rate,
                agents=tuple(sorted(progress.roster)),
                cohorts=tuple(cohort.agents for cohort in cohorts),
            )
        )
        planned = set(self.plan.agents)
        self.cohorts = [cohort for cohort in cohorts if not planned.isdisjoint(cohort.agents)]
        """These cohorts are to train. The caller invites them to `sums`."""
        self._epochs = range(progress.epochs, progress.epochs + self.plan.epochs)
        self._warming_up = clustering is not None and clustering.by == "updates" and not progress.labels
        self._aggregator = federation.aggregation.aggregator(
            RoundSetup(
                models=state.models,
                vectors=1 + len(algorithm.uploads),
                epochs=self.plan.epochs,
                roster=progress.roster,
                usual_norms=[progress.usual_norm, *progress.upload_norms] if progress.usual_norm else [],
                weight=algorithm.weight,
                guards=federation.guards,
                sketch_seed=federation.seed if self._warming_up else None,
                spool=spool,
            )
        )
        self.sums = GroupSums(
            self._aggregator.shape, self._groups, self._count, may_regroup=federation.aggregation.may_regroup
        )
        self._reports: dict[str, Update] = {}
        """This holds what each agent sent beside its payload."""
        self._results: dict[tuple[str, ...], AgentResult] = {}
        self.deltas: dict[int, Encoded] = {}
        """This holds the encoded deltas of each cluster's vectors, once the round is closed."""

    def instruction(self, agent: str) -> RoundInstruction:
        progress = self._state.progress
        return RoundInstruction(
            round=self.number,
            epochs=self._epochs,
            pull=progress.pull,
            cluster=progress.cluster_of(agent),
            serial=progress.serial,
            counted_serial=progress.counted.get(agent, 0),
            grid=self._aggregator.grid,
        )

    def _groups(self, cohorts: Sequence[Cohort]) -> list[list[Cohort]]:
        """Groups cohorts within their clusters. An exempt agent that has yet to choose its cluster stays alone."""
        alike: dict[int | str, list[Cohort]] = defaultdict(list)
        for cohort in cohorts:
            cluster = self._state.progress.cluster_of(first := cohort.agents[0])
            alike[first if cluster is None else cluster].append(cohort)
        return [group for each in alike.values() for group in self._aggregator.groups(each)]

    def add(self, agent: str, update: Update) -> None:
        """Adds an invited agent's update to its group's sum, or raises `RefusedUpdateError`."""
        cluster = update.cluster if (given := self._state.progress.cluster_of(agent)) is None else given
        self._reports[agent] = replace(update, payload=np.empty(0, np.uint8), cluster=cluster)
        self.sums.add(agent, update.payload)

    def _count(self, agents: list[str], total: Encoded) -> None:
        report = self._reports[agents[0]]
        if not 0 <= report.cluster < len(self._state.shared):
            raise RefusedUpdateError(f"there is no cluster {report.cluster}")
        self._aggregator.add(agents, replace(report, payload=total))

    def close(self) -> RunState:
        """Return the state after this round. Each cluster's mean is over those of its agents that answered."""
        state, before, codec = self._state, self._state.progress, self._federation.downlink
        aggregate, count = self._aggregator.finish(), len(state.shared)
        self._results = aggregate.results
        clusters = {agent: self._reports[agent].cluster for agent in sorted(self.sums.counted)}
        labels = before.labels | clusters if before.labels else {}
        members, counted = Counter(labels.get(agent, 0) for agent in before.roster), Counter(clusters.values())
        shared: dict[int, Weights | None] = {}
        memory: dict[int, Weights | None] = {}
        residuals: dict[int, Encoded | None] = {}
        for cluster, means in aggregate.means.items():
            deltas, memory[cluster] = self._deltas(cluster, means, counted[cluster] / members[cluster])
            self.deltas[cluster], residuals[cluster] = encode_all(codec, deltas, _row(state.residuals, cluster))
            # Apply the deltas as the agents will decode them, so that coordinator and agents hold identical vectors.
            shared[cluster] = apply_deltas(state.shared[cluster], codec, self.deltas[cluster])
        sketches = {a: (new + before.sketches.get(a, 0)).round(6).tolist() for a, new in aggregate.sketches.items()}
        after = RunState(
            before,
            _with_rows(state.shared, shared, count),
            _with_rows(state.memory, memory, count),
            _with_rows(state.residuals, residuals, count),
        ).with_progress(
            rounds=self.number,
            epochs=self._epochs.stop,
            coins_tossed=before.coins_tossed + len(self.plan.coins),
            pull=self.plan.pull,
            usual_norm=aggregate.usual_norms[0],
            upload_norms=tuple(aggregate.usual_norms[1:]),
            counted=before.counted | dict.fromkeys(clusters, before.serial),
            labels=labels,
            sketches=before.sketches | sketches,
        )
        clustering = self._federation.clustering
        if clustering and self._warming_up and self.number >= clustering.warmup_rounds:
            return after.split(k_means(after.progress.sketches, clustering.k, self._federation.seed))
        return after

    def _deltas(self, cluster: int, means: Weights, participation: float) -> tuple[list[Weights], Weights | None]:
        """Return the algorithm's change to each of a cluster's vectors, and its new memory."""
        algorithm, (model, *downloads) = self._federation.algorithm, self._state.shared[cluster]
        delta, memory = algorithm.step(model, means[0], _row(self._state.memory, cluster))
        held = dict(zip(algorithm.downloads, downloads, strict=True))
        changes = algorithm.step_downloads(held, dict(zip(algorithm.uploads, means[1:], strict=True)), participation)
        return [delta, *(changes.get(name, np.zeros_like(model)) for name in held)], memory

    def record(self, bytes_down: int, bytes_up: int, duration_s: float) -> RoundRecord:
        """Return the record of the round, which must be closed."""
        problems = dict.fromkeys([*agents_of(self.cohorts), *self.sums.groups], NO_ANSWER) | self.sums.problems
        results = {agent: AgentResult(problem=problem) for agent, problem in problems.items()}
        for agents, result in self._results.items():
            for agent in agents:
                shown = result if self._aggregator.grid is None else self._reports[agent]
                results[agent] = AgentResult(samples=shown.samples, scores=shown.scores, problem=result.problem)
        return RoundRecord(
            number=self.number,
            coins=self.plan.coins,
            epochs=self.plan.epochs,
            masked=self.sums.masked,
            agents=dict(sorted(results.items())),
            scores=mean_scores(self._results.values()),
            bytes_down=bytes_down,
            bytes_up=bytes_up,
            duration_s=duration_s,
        )


def _row(rows: NDArray[Any] | None, cluster: int) -> Any:
    return None if rows is None else rows[cluster]


def _with_rows(rows: NDArray[Any] | None, changed: Mapping[int, NDArray[Any] | None], clusters: int) -> Any:
    """Returns `rows` with the `changed` ones replaced. A cluster that never had a row gets zeros."""
    new = {cluster: row for cluster, row in changed.items() if row is not None}
    if not new:
        return rows
    if clusters == 1:
        return new[0][None]
    old = [np.zeros_like(next(iter(new.values())))] * clusters if rows is None else rows
    return np.stack([new.get(cluster, old[cluster]) for cluster in range(clusters)])
