"""This module stores each household's breakdown, and recomputes the months that are out of date."""

import hashlib
from collections.abc import Callable, Set
from dataclasses import dataclass
from datetime import date
from pathlib import Path

import numpy as np
import polars as pl
from pydantic import BaseModel

from wattfed.readings.home import WEATHER_COLUMNS, Home
from wattfed.readings.load import load_kwh
from wattfed.readings.periods import calendar_of
from wattfed_agent.storage.parquet import ParquetStore

_MORE_WEATHER_HOURS = 24
_OTHER_WEATHER_C = 2


class MonthInputs(BaseModel, frozen=True):
    """`MonthInputs` summarizes the data that one month was computed from."""

    digest: str
    weather_hours: int
    temperature_c: float

    def outdated_by(self, new: "MonthInputs") -> bool:
        """Returns whether to recompute. For a finished month, new weather counts if it fills a gap or differs a lot."""
        gained = new.weather_hours - self.weather_hours
        corrected = gained >= 0 and abs(new.temperature_c - self.temperature_c) > _OTHER_WEATHER_C
        return new.digest != self.digest or gained >= _MORE_WEATHER_HOURS or corrected


class Header(BaseModel):
    timezone: str = ""
    inputs: dict[str, MonthInputs] = {}
    """This maps each month to its inputs."""
    withdrawn: set[str] = set()
    """These months were computed once, and then removed because their readings were retracted."""


@dataclass(frozen=True)
class StoredBreakdown:
    table: pl.DataFrame | None
    header: Header


@dataclass(frozen=True)
class BreakdownJob:
    """A `BreakdownJob` holds everything besides the readings that determines a household's breakdown."""

    finished: Set[str]
    """These are the months that are over."""
    run: str
    recompute_id: str
    compute: Callable[[Home, int], pl.DataFrame]
    """Computes the breakdown at every resolution, starting from the hour with the given index."""


class BreakdownStore:
    """A `BreakdownStore` keeps breakdowns on disk, and recomputes a month when its readings change.

    A new model also recomputes the month in progress. It recomputes finished months only if the operator asks, since
    people have read those figures or been billed on them.
    """

    def __init__(self, folder: Path) -> None:
        self._files = ParquetStore(folder, version=2)

    def get(self, household: str) -> StoredBreakdown:
        return StoredBreakdown(self._files.get(household), self.header(household))

    def header(self, household: str) -> Header:
        return Header.model_validate_json(self._files.header(household))

    def update(
        self,
        hours: Home,
        job: BreakdownJob,
        old: StoredBreakdown,
        removed_days: Set[date] | None,
        copy_from: StoredBreakdown | None = None,
    ) -> tuple[StoredBreakdown, set[str]]:
        """Updates the breakdown of a home that `hourly` has resampled. Returns it and the months that changed.

        A month that no longer has readings is removed if they were retracted on `removed_days`, or always if
        `removed_days` is None. A month that `copy_from` has computed from the same inputs is copied.
        """
        wanted = _inputs(hours, job)
        known = old.header.inputs or _of_version_1(old.table, hours, job, wanted)
        stale = {month for month in wanted if month not in known or known[month].outdated_by(wanted[month])}
        retracted = _retracted_months(old.table, wanted.keys(), hours, removed_days)
        inputs = {month: wanted[month] if month in stale else known[month] for month in wanted}
        tables = [] if old.table is None else [old.table.filter(~pl.col("month").is_in(stale | retracted))]
        theirs = copy_from.header.inputs if copy_from else {}
        copied = {month for month in stale if month in theirs and not theirs[month].outdated_by(wanted[month])}
        if copy_from and copy_from.table is not None and copied:
            tables.append(copy_from.table.filter(pl.col("month").is_in(copied)))
            inputs |= {month: theirs[month] for month in copied}
        if computed := stale - copied:
            months = calendar_of(hours).months
            first_hour = int(months.firsts[months.names.index(min(computed))])
            tables.append(job.compute(hours, first_hour).filter(pl.col("month").is_in(computed)))
        header = Header(timezone=hours.timezone, inputs=inputs, withdrawn=old.header.withdrawn | retracted)
        if not tables or not (stale or retracted or header != old.header):
            return old, set()
        table = pl.concat(tables, how="diagonal").drop("stamp", "finished", strict=False)
        table = table.sort("resolution", "timestamp")
        self._files.put(hours.id, table, header.model_dump_json())
        return StoredBreakdown(table, header), stale | retracted


def _retracted_months(
    table: pl.DataFrame | None, wanted: Set[str], hours: Home, removed_days: Set[date] | None
) -> set[str]:
    """Returns the months whose readings were retracted. Readings that were lost, as in a damaged file, do not count."""
    if table is None or not (unwanted := set(table["month"].unique()) - wanted):
        return set()
    if removed_days is None:
        return unwanted
    was_known = table.filter(pl.col("month").is_in(unwanted), resolution="hour").drop_nulls("total_kwh")
    lost = was_known.join(hours.table.drop_nulls("total_kwh"), "timestamp", "anti")
    return unwanted - set(lost.filter(~pl.col("timestamp").dt.date().is_in(list(removed_days)))["month"])


def _inputs(hours: Home, job: BreakdownJob, *, all_weather: bool = False) -> dict[str, MonthInputs]:
    """Returns the inputs of each month that has readings. A finished month's digest omits the weather and the run."""
    if hours.table.is_empty():
        return {}
    weather = [name for name in WEATHER_COLUMNS if name in hours.table.columns]
    columns = hours.table.select(pl.col("timestamp").dt.epoch("s"), "total_kwh", load_kwh(hours), *weather)
    months, inputs = calendar_of(hours).months, {}
    for month, rows in zip(months.names, np.split(columns.to_numpy().astype("<f8"), months.firsts[1:]), strict=True):
        if np.isnan(rows[:, 1]).all():
            continue
        finished = month in job.finished
        facts = (hours.timezone, sorted(hours.household.owns.items()), job.recompute_id, None if finished else job.run)
        counted = rows[:, :3] if finished and not all_weather else rows
        # A column that the month lacks is left out, so that its arrival in a later month changes nothing here.
        present = ~np.isnan(counted).all(axis=0) | (np.arange(counted.shape[1]) < 2)
        numbers = np.nan_to_num(counted[:, present], nan=-1e9)
        degrees = rows[np.isfinite(rows[:, 3]), 3] if "temperature_c" in weather else np.empty(0)
        inputs[month] = MonthInputs(
            digest=hashlib.sha256(repr(facts).encode() + numbers.tobytes()).hexdigest()[:16],
            weather_hours=len(degrees),
            temperature_c=float(degrees.mean()) if len(degrees) else 0,
        )
    return inputs


def _of_version_1(
    table: pl.DataFrame | None, hours: Home, job: BreakdownJob, wanted: dict[str, MonthInputs]
) -> dict[str, MonthInputs]:
    """Returns the inputs of a version 1 file's up-to-date months. That version's digest column included weather."""
    if table is None or "stamp" not in table.columns:
        return {}
    stamps = dict(table.select("month", "stamp").unique().iter_rows())
    as_then = _inputs(hours, job, all_weather=True)
    return {month: wanted[month] for month in wanted if stamps.get(month) == as_then[month].digest}
