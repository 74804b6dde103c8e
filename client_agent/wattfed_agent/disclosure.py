"""This module decides which of a household's hours may go into figures that are shared by the day or by the month.

Whenever a shared figure changes, the difference reveals the usage of the added hours. So hours are released only after
their period is over, and only several at a time.
"""

from datetime import datetime

import numpy as np
import polars as pl
from numpy.typing import NDArray

from wattfed.names.sharing import Resolution
from wattfed.readings.clock import HOUR_S
from wattfed.readings.home import Home, until_last_reading
from wattfed.readings.periods import Periods, calendar_of

_FIRST_HOURS = 6
_LATE_HOURS = {"day": 6, "month": 7 * 24}
_HOURS_AFTER = 24


def finished_months(hours: Home, now: datetime) -> set[str]:
    if hours.table.is_empty():
        return set()
    months = calendar_of(hours).months
    return set(np.array(months.names)[_finished(hours, months, now)].tolist())


def shareable_hours(hours: Home, resolution: Resolution, before: pl.Series, now: datetime) -> Home:
    """Returns the home with only the readings that may be shared. `before` lists the hours released earlier."""
    if hours.table.is_empty():
        return hours
    periods = calendar_of(hours).days if resolution == "day" else calendar_of(hours).months
    known = hours.table["total_kwh"].is_not_null().to_numpy()
    was_released = known & hours.table["timestamp"].is_in(before.implode()).to_numpy()
    old, new = (np.add.reduceat(each, periods.firsts, dtype=int) for each in (was_released, known & ~was_released))
    enough = new >= np.where(old > 0, _LATE_HOURS[resolution], _FIRST_HOURS)
    finished, enough = np.repeat([_finished(hours, periods, now), enough], periods.lasts - periods.firsts + 1, axis=1)
    released = pl.Series(finished & (was_released | enough))
    table = hours.table.with_columns(pl.when(released).then(pl.col("^.*_kwh$")).name.keep())
    return until_last_reading(Home(hours.household, table))


def _finished(hours: Home, periods: Periods, now: datetime) -> NDArray[np.bool_]:
    """Returns whether each period is finished.

    A period is finished once it is in the past and either its last hour or 24 later hours have readings. One later
    reading is not enough, since its date may be wrong.
    """
    ends_s = hours.table["timestamp"].dt.epoch("s").to_numpy() + HOUR_S
    past = hours.table["total_kwh"].is_not_null().to_numpy() & (ends_s <= now.timestamp())
    finished: NDArray[np.bool_] = (past | (past.sum() - past.cumsum() >= _HOURS_AFTER))[periods.lasts]
    finished[-1] &= periods.ends_whole
    return finished
