"""This module divides a long history into blocks of days, each with about a year of context around it.

A block's breakdown depends only on its context. So the cost of one more day does not grow with a home's history, and a
heat pump that was removed years ago plays no part in this month's figures.
"""

from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

CONTEXT_DAYS = 400
_BLOCK_MONTHS = 6


@dataclass(frozen=True)
class Window:
    context: slice
    """These are the rows of the days that give context."""
    block: slice
    """These are the rows of the days to compute, counted from the start of `context`."""


def months_of(dates: NDArray[np.integer[Any]]) -> NDArray[np.datetime64]:
    """Returns the month of each date. Dates are in days since 1970."""
    return dates.astype("datetime64[D]").astype("datetime64[M]")


def windows(dates: NDArray[np.int32], first_day: int = 0) -> list[Window]:
    """Returns windows whose blocks cover the consecutive `dates`, from the block that holds row `first_day` on.

    A block is half a calendar year. Its context is centred on it, and shifted where the history ends sooner.
    Neighbouring blocks that have the same context are joined.
    """
    halves = months_of(dates[:1] + np.arange(len(dates))).astype(int) // _BLOCK_MONTHS
    edges = np.append(np.flatnonzero(np.diff(halves, prepend=-1)), len(dates))
    blocks: dict[int, tuple[int, int]] = {}
    for first, end in pairwise(edges.tolist()):
        start = max(min((first + end - CONTEXT_DAYS) // 2, len(dates) - CONTEXT_DAYS), 0)
        blocks[start] = blocks.get(start, (first,))[0], end
    return [
        Window(slice(start, start + CONTEXT_DAYS), slice(first - start, end - start))
        for start, (first, end) in blocks.items()
        if end > first_day
    ]
