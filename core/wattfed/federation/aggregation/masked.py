"""The masked aggregation is a weighted mean, in which the coordinator sees only the sum of each group of cohorts."""

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import median_low
from typing import Any

import numpy as np
from numpy.typing import NDArray

from wattfed.federation.aggregation import Aggregate, Contribution, RoundSetup, Update
from wattfed.federation.aggregation import grid as grids
from wattfed.federation.aggregation.robust import robust_mean
from wattfed.federation.cohorts import Cohort, apart, pack
from wattfed.federation.compression import Encoded, spans
from wattfed.federation.guards import norm
from wattfed.federation.learner import ROUND_SCORES, Weights
from wattfed.federation.payload import RefusedUpdateError
from wattfed.federation.privacy import Privacy
from wattfed.federation.records import AgentResult, summed_result
from wattfed.federation.state import Grid


@dataclass(frozen=True)
class MaskedAggregation:
    privacy: Privacy | None = None

    @property
    def may_regroup(self) -> bool:
        return self.privacy is None or self.privacy.may_regroup

    def encode(
        self, contribution: Contribution, grid: Grid | None, residual: Encoded | None
    ) -> tuple[Encoded, Encoded | None]:
        assert grid is not None
        if self.privacy:
            return grids.encode_with_noise(contribution, grid, self.privacy), None
        return grids.encode(contribution, grid, residual)

    def aggregator(self, setup: RoundSetup) -> MaskedAggregator:
        return MaskedAggregator(setup, self.privacy)


@dataclass(frozen=True)
class _Sum:
    cluster: int
    words: NDArray[np.signedinteger[Any]]
    """These are the summed steps, as (vectors, weights)."""
    weight: float
    rms_norms: list[float]
    """These are the root mean squares of the members' norms, as the members report them."""
    mean_norms: list[float]
    """These are the norms of the members' weighted mean."""
    result: AgentResult


class MaskedAggregator:
    """This aggregator keeps each group's sum until the round closes, which takes one byte a weight for 16 agents."""

    def __init__(self, setup: RoundSetup, privacy: Privacy | None) -> None:
        self._setup, self._privacy, size = setup, privacy, setup.models.shape[1]
        self._model_norm = 0.0 if setup.usual_norms else norm([setup.models[0]]) or 1.0
        self._usual_norms = setup.usual_norms or [self._model_norm] * setup.vectors
        self.grid = Grid(
            norms=tuple(usual * math.sqrt(setup.epochs) for usual in self._usual_norms),
            fine=privacy is not None or not setup.usual_norms,
            reference_weight=setup.weight(median_low(setup.roster.values())),
            max_weight=setup.guards.max_samples_ratio,
        )
        self.shape, self._steps = grids.shape_of(self.grid, size, privacy), grids.steps_of(self.grid, size, privacy)
        self._sums: dict[tuple[str, ...], _Sum] = {}

    def groups(self, cohorts: Sequence[Cohort]) -> list[list[Cohort]]:
        least = self._privacy.least_group if self._privacy else 1
        return apart(cohorts) if self._setup.guards.is_robust and least == 1 else pack(cohorts, least)

    def add(self, agents: Sequence[str], update: Update) -> None:
        numbers, count = self.shape.numbers_of(update.payload), len(agents)
        words = self.shape.parts(update.payload)[1].reshape(self._setup.vectors, -1)
        if self._privacy:
            self._sums[tuple(agents)] = _Sum(update.cluster, words, count, [], [], AgentResult())
            return
        weight, scores, squares = numbers[0], numbers[1 : -len(words)], numbers[-len(words) :]
        most = 2 * grids.FINE_LEVELS * count if self.grid.fine else grids.LEVELS * count
        if not (
            0 < weight <= count * max(self.grid.max_weight, grids.MAX_WEIGHT)
            and all(0 <= square <= count * grids.NORM_RATIO**2 for square in squares)
            and -most <= int(words.min()) <= int(words.max()) <= most
        ):
            raise RefusedUpdateError("it holds numbers that no honest agent sends")
        rms = [usual * math.sqrt(square / count) for usual, square in zip(self.grid.norms, squares, strict=True)]
        lengths = (norm(row[span].astype(np.float32) for _, span in spans(len(row))) for row in words)
        norms = [length * step / weight for length, step in zip(lengths, self._steps, strict=True)]
        self._sums[tuple(agents)] = _Sum(update.cluster, words, weight, rms, norms, summed_result(scores, ROUND_SCORES))

    def finish(self) -> Aggregate:
        scaled: dict[int, list[tuple[_Sum, list[float]]]] = defaultdict(list)
        results, limits = {}, self._limits()
        for agents, each in sorted(self._sums.items()):
            steps, problems = list(self._steps), []
            for row, (length, (usual, limit)) in enumerate(zip(each.mean_norms, limits, strict=False)):
                # The mean may be as long as if one member were at the limit, and the others all agreed with it.
                if length > (most := (limit + (len(agents) - 1) * usual) / len(agents)):
                    steps[row] *= most / length
                    whose = "norm" if len(agents) == 1 else "its group's norm"
                    problems.append(f"{whose} {length:.3g} clipped to {most:.3g}")
            scaled[each.cluster].append((each, steps))
            results[agents] = each.result.model_copy(update={"problem": "; ".join(problems) or None})
        return Aggregate({cluster: self._mean(sums) for cluster, sums in scaled.items()}, results, self._next_norms())

    def _limits(self) -> list[tuple[float, float]]:
        """Returns the usual norm of one agent's vector in this round, and the limit on it."""
        guards, epochs = self._setup.guards, self._setup.epochs
        if self._setup.usual_norms:
            return [(usual, guards.norm_limit(usual, 1)) for usual in self.grid.norms]
        by_vector = zip(*(each.mean_norms for each in self._sums.values()), strict=True)
        limits = (guards.first_norm_limit(norms, self._model_norm, epochs) for norms in by_vector)
        return [(limit, limit) for limit in limits]

    def _mean(self, sums: list[tuple[_Sum, list[float]]]) -> Weights:
        def divided(each: _Sum, steps: list[float], weight: float) -> Weights:
            scales = (np.array(steps)[:, None] / weight).astype(np.float32)
            return np.asarray(np.multiply(each.words, scales, dtype=np.float32))

        if self._setup.guards.is_robust:
            return robust_mean([divided(each, steps, each.weight) for each, steps in sums], self._setup.guards)
        weight = sum(each.weight for each, _ in sums)
        mean = divided(*sums[0], weight)
        for each, steps in sums[1:]:
            mean += divided(each, steps, weight)
        return mean

    def _next_norms(self) -> Sequence[float]:
        """Returns the median of the groups' norms for one epoch. After the first round it at most doubles or halves."""
        if self._privacy or not self._sums:
            return self._usual_norms
        by_vector = zip(*(each.rms_norms for each in self._sums.values()), strict=True)
        medians = (median_low(norms) / math.sqrt(self._setup.epochs) for norms in by_vector)
        least = 0.5 if self._setup.usual_norms else 1e-3
        return [min(max(new, least * old), 2 * old) for new, old in zip(medians, self._usual_norms, strict=True)]
