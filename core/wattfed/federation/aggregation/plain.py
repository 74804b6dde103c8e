"""The plain aggregation is a weighted mean, in which the coordinator sees each agent's update and can clip it."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from statistics import median_low

import numpy as np
from numpy.typing import NDArray

from wattfed.federation.aggregation import Aggregate, Contribution, RoundSetup, Update
from wattfed.federation.aggregation.robust import robust_mean
from wattfed.federation.clustering import sketch
from wattfed.federation.cohorts import Cohort, apart
from wattfed.federation.compression import Codec, Encoded, encode_all
from wattfed.federation.guards import next_usual_norm, norm
from wattfed.federation.learner import Weights
from wattfed.federation.payload import PayloadShape, RefusedUpdateError
from wattfed.federation.records import AgentResult
from wattfed.federation.state import Grid

_Pieces = list[tuple[slice, Weights]]


@dataclass(frozen=True)
class PlainAggregation:
    codec: Codec
    may_regroup = True

    def encode(
        self, contribution: Contribution, grid: Grid | None, residual: Encoded | None
    ) -> tuple[Encoded, Encoded | None]:
        return encode_all(self.codec, contribution.vectors, residual)

    def aggregator(self, setup: RoundSetup) -> PlainAggregator:
        return PlainAggregator(self.codec, setup)


class PlainAggregator:
    """This aggregator adds each update to a running sum, so its memory does not grow with the number of agents.

    The first round's norm limit is computed from that round's own updates, so they are spooled until all have arrived.
    A robust rule needs every update at once.
    """

    grid = None

    def __init__(self, codec: Codec, setup: RoundSetup) -> None:
        self._codec, self._setup = codec, setup
        clusters, self._size = setup.models.shape
        self.shape = PayloadShape(None, setup.vectors * codec.length(self._size))
        # In float64 a sum of float32 terms is practically exact, so the order of arrival does not matter.
        self._sums, self._weights = np.zeros((clusters, setup.vectors, self._size)), np.zeros(clusters)
        self._usual_samples = median_low(setup.roster.values())
        self._max_samples = int(min(setup.guards.max_samples_ratio * self._usual_samples, 2**53))
        self._spooled: list[tuple[str, Update, list[float], Callable[[], Encoded]]] = []
        self._norms: list[list[float]] = []
        self._results: dict[tuple[str, ...], AgentResult] = {}
        self._whole: list[list[Weights]] = [[] for _ in range(clusters)]
        self._sketches: dict[str, NDArray[np.float64]] = {}

    def groups(self, cohorts: Sequence[Cohort]) -> list[list[Cohort]]:
        return apart(cohorts)

    def add(self, agents: Sequence[str], update: Update) -> None:
        (agent,), vectors, setup = agents, self._decoded(update.payload), self._setup
        norms = [norm(piece for _, piece in pieces) for pieces in vectors]
        if not all(map(math.isfinite, [*norms, *update.scores.values()])):
            raise RefusedUpdateError("it holds numbers that are not finite")
        if update.samples < 1:
            raise RefusedUpdateError("it was trained on no samples")
        if setup.usual_norms:
            limits = [setup.guards.norm_limit(usual, setup.epochs) for usual in setup.usual_norms]
            self._sum(agent, update, vectors, norms, limits, self._max_samples)
        else:
            without_payload = replace(update, payload=np.empty(0, np.uint8))
            self._spooled.append((agent, without_payload, norms, setup.spool(update.payload)))

    def finish(self) -> Aggregate:
        setup, model_norm = self._setup, 0.0
        if self._spooled:
            model_norm, by_vector = norm([setup.models[0]]), zip(*(each[2] for each in self._spooled), strict=True)
            limits = [setup.guards.first_norm_limit(norms, model_norm, setup.epochs) for norms in by_vector]
        for agent, update, norms, fetch in self._spooled:
            # There is no earlier round to compare with, so a delta over the limit gets the median sample count at most.
            most = self._usual_samples if norms[0] > limits[0] else self._max_samples
            self._sum(agent, update, self._decoded(fetch()), norms, limits, most)
        means = {cluster: self._mean(cluster) for cluster in np.flatnonzero(self._weights).tolist()}
        before = setup.usual_norms or [0.0] * setup.vectors
        usual_norms = [
            next_usual_norm(usual, norms, setup.epochs, model_norm)
            for usual, norms in zip(before, zip(*self._norms, strict=True), strict=True)
        ]
        return Aggregate(means, self._results, usual_norms, self._sketches)

    def _mean(self, cluster: int) -> Weights:
        if self._setup.guards.is_robust:
            return robust_mean(self._whole[cluster], self._setup.guards)
        mean = np.empty(self._sums.shape[1:], np.float32)
        np.divide(self._sums[cluster], self._weights[cluster], out=mean)
        return mean

    def _decoded(self, payload: Encoded) -> list[_Pieces]:
        return [list(self._codec.pieces(part, self._size)) for part in np.split(payload, self._setup.vectors)]

    def _sum(
        self, agent: str, update: Update, vectors: list[_Pieces], norms: list[float], limits: list[float], most: int
    ) -> None:
        """Add an update, with each vector clipped to its limit, and weighted as `most` samples at most."""
        samples, problems = min(update.samples, most), []
        weight = self._setup.weight(samples)
        for row, (pieces, length, limit) in enumerate(zip(vectors, norms, limits, strict=True)):
            if length > limit:
                pieces[:] = [(span, (piece * np.float64(limit / length)).astype(np.float32)) for span, piece in pieces]
                problems.append(f"norm {length:.3g} clipped to {limit:.3g}")
            for span, piece in pieces:
                term = piece.astype(np.float64)
                term *= weight
                self._sums[update.cluster, row, span] += term
        if samples < update.samples:
            problems.append(f"{update.samples} samples counted as {samples}")
        if self._setup.guards.is_robust:
            self._whole[update.cluster].append(np.stack(list(map(_joined, vectors))))
        if self._setup.sketch_seed is not None:
            self._sketches[agent] = sketch(_joined(vectors[0]), self._setup.sketch_seed)
        self._weights[update.cluster] += weight
        self._norms.append(list(map(min, norms, limits, strict=True)))
        self._results[agent,] = AgentResult(samples=samples, scores=update.scores, problem="; ".join(problems) or None)


def _joined(pieces: _Pieces) -> Weights:
    return np.concatenate([piece for _, piece in pieces])
