"""This module is the agent's half of a masked round. It rounds an update to a grid that all agents share.

Whole numbers add up exactly under masks. An agent sends −7 to 7 steps for each weight, so that the sum of 16 agents
fits one byte. A run's first round does not know the size of an update yet, and uses a fine grid with 32-bit words.
"""

import math

import numpy as np
from numpy.typing import NDArray

from wattfed.errors import SettingsError
from wattfed.federation.aggregation import Contribution
from wattfed.federation.compression import Encoded, spans
from wattfed.federation.guards import norm
from wattfed.federation.learner import ROUND_SCORES, Weights
from wattfed.federation.payload import PayloadShape
from wattfed.federation.privacy import Privacy
from wattfed.federation.records import weighted_scores
from wattfed.federation.state import Grid

LEVELS, FINE_LEVELS = 7, 2**26
NORM_RATIO = 3
"""An agent clips its update at this many times the usual norm. A setting for it could single an agent out."""
MAX_WEIGHT = 10
_RMS_IN_RANGE = 4
_NOISY_STEPS = 2**14
# The residual is kept in 256ths of a step, as int16. This bound leaves room to round it.
_FRACTION_BITS, _MOST_KEPT = 8, 32_000


def shape_of(grid: Grid, weights: int, privacy: Privacy | None) -> PayloadShape:
    """Returns the payload's shape. Its numbers are the weight, the samples, the scores and each vector's norm."""
    vectors = len(grid.norms)
    return PayloadShape(0 if privacy else 2 + 2 * len(ROUND_SCORES) + vectors, vectors * weights, 4 if grid.fine else 1)


def steps_of(grid: Grid, weights: int, privacy: Privacy | None) -> list[float]:
    """Returns each vector's step."""
    if privacy:
        return [privacy.max_norm / _NOISY_STEPS] * len(grid.norms)
    in_norms = NORM_RATIO / FINE_LEVELS if grid.fine else _RMS_IN_RANGE / LEVELS / math.sqrt(weights)
    return [usual * in_norms for usual in grid.norms]


def encode(contribution: Contribution, grid: Grid, residual: Encoded | None) -> tuple[Encoded, Encoded | None]:
    """Clips, weights and rounds an update. Returns the payload, and the residual for error feedback.

    The residual holds each vector's step, and then what the agent wanted to send. What it did send follows from that.
    """
    vectors, size = contribution.vectors, len(contribution.vectors[0])
    most = grid.max_weight if contribution.cohort_size == 1 else MAX_WEIGHT
    weight, steps = min(contribution.weight / grid.reference_weight, most), steps_of(grid, size, None)
    ratios = [weight * _finite_norm(vector) / usual for vector, usual in zip(vectors, grid.norms, strict=True)]
    scales = [weight * NORM_RATIO / max(ratio, NORM_RATIO) / step for ratio, step in zip(ratios, steps, strict=True)]
    squares = [min(ratio, NORM_RATIO) ** 2 for ratio in ratios]
    shape, scores = shape_of(grid, size, None), weighted_scores(contribution.scores, contribution.samples, ROUND_SCORES)
    payload = shape.new([weight, *scores, *squares])
    words = shape.parts(payload)[1].reshape(-1, size)
    if grid.fine:
        for row, (vector, scale) in enumerate(zip(vectors, scales, strict=True)):
            words[row] = np.rint(vector * np.float32(scale))
        return payload, None
    kept = np.empty(len(vectors) * (8 + 2 * size), np.uint8)
    kept_steps, kept_rows = _unpacked(kept, len(vectors))
    kept_steps[:] = steps
    old_steps, old_rows = _unpacked(kept if residual is None else residual, len(vectors))
    for row, (vector, scale) in enumerate(zip(vectors, scales, strict=True)):
        for _, span in spans(size):
            wanted = vector[span] * np.float32(scale * 2**_FRACTION_BITS)
            if residual is not None:
                left = old_rows[row, span]
                if not contribution.carries_forward:
                    left = left - (_rounded(left) << _FRACTION_BITS)
                wanted += left * np.float32(old_steps[row] / steps[row])
            kept_rows[row, span] = wanted.clip(-_MOST_KEPT, _MOST_KEPT, out=wanted)
            words[row, span] = _rounded(kept_rows[row, span])
    return payload, kept


def encode_with_noise(contribution: Contribution, grid: Grid, privacy: Privacy) -> Encoded:
    """Clips an update and adds the agent's noise. There is no residual or weight, as the accountant models neither."""
    update, size = np.concatenate(contribution.vectors, dtype=np.float64), len(contribution.vectors[0])
    update /= max(math.hypot(*map(_finite_norm, contribution.vectors)), privacy.max_norm)
    update += privacy.noise(len(update), privacy.multiplier, contribution.cohort_size)
    payload = (shape := shape_of(grid, size, privacy)).new([])
    shape.parts(payload)[1][:] = np.rint(update * _NOISY_STEPS).astype(np.int64)
    return payload


class DivergedError(SettingsError):
    """The agent's own update is not finite. Under masks, only the agent can notice."""


def _finite_norm(vector: Weights) -> float:
    if not math.isfinite(length := norm([vector])):
        raise DivergedError("its update holds numbers that are not finite")
    return length


def _rounded(fixed: NDArray[np.int16]) -> NDArray[np.int16]:
    whole = fixed + np.int16(1 << _FRACTION_BITS - 1)
    whole >>= _FRACTION_BITS
    return whole.clip(np.int16(-LEVELS), np.int16(LEVELS), out=whole)


def _unpacked(residual: Encoded, vectors: int) -> tuple[NDArray[np.float64], NDArray[np.int16]]:
    return residual[: 8 * vectors].view("<f8"), residual[8 * vectors :].view("<i2").reshape(vectors, -1)
