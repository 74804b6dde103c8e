"""This module defines units of time, converts epoch seconds to timestamps, and finds weeks and weekends."""

import numpy as np
import polars as pl
from numpy.typing import NDArray

HOUR_S = 3600
DAY_S = 24 * HOUR_S
YEAR_DAYS = 365.2425
Seconds = NDArray[np.int64]


def as_times(seconds: Seconds) -> pl.Series:
    return pl.Series("timestamp", seconds * 1_000_000).cast(pl.Datetime("us", "UTC"))


def week_of(dates: NDArray[np.integer]) -> NDArray[np.integer]:
    """Returns each date's week number, with weeks starting on Monday. `dates` are days since Thursday 1970-01-01."""
    return np.asarray((dates + 3) // 7)


def is_weekend(dates: NDArray[np.integer]) -> NDArray[np.bool_]:
    return np.asarray((dates + 3) % 7 >= 5)
