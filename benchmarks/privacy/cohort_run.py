"""This module runs a federation in one process with agents that are not exempt, and that may be away or dishonest."""

from collections.abc import Iterator
from concurrent.futures import Executor
from functools import partial
from typing import Literal

import numpy as np

import wattfed
from wattfed.federation.aggregation import Update
from wattfed.federation.cohorts import Declaration, form_cohorts
from wattfed.federation.learner import Learner, LocalWork, Scores, Weights, seed_from
from wattfed.federation.rounds import Round
from wattfed.training.local_run import LocalRun

Attack = Literal["flip", "noise"]
_STRENGTH = 10


class _Dishonest:
    """This learner sends ten times its update reversed, or noise as long. It is then clipped like any other."""

    def __init__(self, honest: Learner, attack: Attack) -> None:
        self._honest, self._attack, self.samples = honest, attack, honest.samples

    def train(self, weights: Weights, work: LocalWork) -> Weights:
        delta = self._honest.train(weights, work) - weights
        if self._attack == "noise":
            delta = delta.std() * np.random.default_rng(work.seed).standard_normal(len(delta), np.float32)
        return weights - _STRENGTH * delta

    def score(self, weights: Weights) -> Scores:
        return {}


class CohortRun(LocalRun):
    """A `CohortRun` puts its agents in cohorts, unless its settings are unmasked. `away` is the chance of absence."""

    def __init__(
        self, readings: wattfed.Readings, settings: wattfed.RunSettings, away: float = 0, attack: Attack | None = None
    ) -> None:
        super().__init__(readings, settings)
        self._away, self._rng = away, np.random.default_rng(seed_from(settings.seed, "away"))
        if not settings.why_unmasked:
            self._state = self._state.with_progress(
                cohorts=tuple(form_cohorts(dict.fromkeys(self.learners, Declaration(""))))
            )
        self.cohorts = self._state.progress.all_cohorts
        self._sizes = {agent: len(cohort.members) for cohort in self.cohorts for agent in cohort.agents}
        for name in self._rng.permutation(sorted(self.learners))[: round(len(self.learners) / 10)] if attack else ():
            self.learners[name] = _Dishonest(self.learners[name], attack)
        self.watch = lambda round_, groups, updates: None
        """This is called in each round with the agents of every group that any attempt had, and with their updates."""

    def update_of(self, round_: Round, name: str) -> Update:
        return self._update_of(round_, name, self._sizes[name])

    def _exchange(self, pool: Executor, round_: Round) -> Iterator[tuple[str, Update]]:
        sums = round_.sums
        present = [name for name in sorted(sums.missing) if self._rng.random() >= self._away]
        trained = pool.map(partial(self.update_of, round_), present)
        updates, groups = dict(zip(present, trained, strict=True)), []
        while sums.missing:
            groups += [[member.agent for member in group.members] for group in dict.fromkeys(sums.groups.values())]
            for name in sorted(sums.missing & updates.keys()):
                round_.add(name, updates[name])
            if sums.missing - updates.keys():
                sums.drop_missing()
        self.watch(round_, groups, updates)
        return iter(updates.items())

    def shared_model(self) -> wattfed.Models:
        return wattfed.Models(self._model.with_rows(self._state.models))
