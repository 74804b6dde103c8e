"""This module stores each household's breakdown, and recomputes the months that are out of date."""

import hashlib
from collections.abc import Callable, Mapping, Set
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
_OTHER_CAR_DAYS = 5


class MonthInputs(BaseModel, frozen=True):
    """`MonthInputs` summarizes the data that one month was computed from."""

    digest: str
    weather_hours: int
    temperature_c: float
    solar_digest: str | None = None
    """This covers the export and generation readings. It is None in a month that an earlier release computed."""
    car_days: int | None = None
    """This is how many of the month's days were found to have a car, or None if no car was looked for."""

    def outdated_by(self, new: MonthInputs) -> bool:
        """Returns whether to recompute. For a finished month, new weather counts if it fills a gap or differs a lot."""
        gained = new.weather_hours - self.weather_hours
        corrected = gained >= 0 and abs(new.temperature_c - self.temperature_c) > _OTHER_WEATHER_C
        other_readings = new.digest != self.digest or self.solar_digest not in {None, new.solar_digest}
        return other_readings or gained >= _MORE_WEATHER_HOURS or corrected

    def has_other_car_days(self, car_days: int | None) -> bool:
        """Returns whether later readings have shown that the month had a car after all, or had none."""
        return self.car_days is not None and car_days is not None and abs(car_days - self.car_days) > _OTHER_CAR_DAYS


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
    compute: Callable[[Home, int], tuple[pl.DataFrame, Mapping[str, int]]]
    """Computes the breakdown at every resolution from the hour with the given index on, and `Findings.car_days`."""


class BreakdownStore:
    """A `BreakdownStore` keeps breakdowns on disk, and recomputes a month when its readings change.

    A new model also recomputes the month in progress. It recomputes finished months only if the operator asks, since
    people have read those figures or been billed on them. A car can take weeks to recognize, so a finished month is
    also recomputed if later readings show that the car was already there.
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
        tables, fresh = _fresh_months(hours, job, wanted, known, copy_from or StoredBreakdown(None, Header()))
        stale, retracted = set(fresh), _retracted_months(old.table, wanted.keys(), hours, removed_days)
        inputs = {month: fresh.get(month) or known[month] for month in wanted}
        if old.table is not None:
            tables.append(old.table.filter(~pl.col("month").is_in(stale | retracted)))
        header = Header(timezone=hours.timezone, inputs=inputs, withdrawn=old.header.withdrawn | retracted)
        if not tables or not (stale or retracted or header != old.header):
            return old, set()
        table = pl.concat(tables, how="diagonal").drop("stamp", "finished", strict=False)
        table = table.sort("resolution", "timestamp")
        self._files.put(hours.id, table, header.model_dump_json())
        return StoredBreakdown(table, header), stale | retracted


def _fresh_months(
    hours: Home,
    job: BreakdownJob,
    wanted: Mapping[str, MonthInputs],
    known: Mapping[str, MonthInputs],
    other: StoredBreakdown,
) -> tuple[list[pl.DataFrame], dict[str, MonthInputs]]:
    """Copies from `other`, or else computes, the months that are out of date. Returns their rows and their inputs."""
    stale, theirs = _outdated(known, wanted), other.header.inputs
    alike = wanted.keys() - _outdated(theirs, wanted)
    if stale:  # Nothing else changes unless some readings did, so that the time of a change reveals nothing.
        stale |= {month for month in alike - stale if known[month].has_other_car_days(theirs[month].car_days)}
    inputs = {month: theirs[month] for month in stale & alike}
    tables = [other.table.filter(pl.col("month").is_in(list(inputs)))] if inputs and other.table is not None else []
    if stale - alike:
        table, car_days = _computed(hours, job, stale - alike, {month: known[month] for month in wanted.keys() - stale})
        tables.append(table)
        inputs |= {month: wanted[month].model_copy(update={"car_days": days}) for month, days in car_days.items()}
    return tables, inputs


def _outdated(known: Mapping[str, MonthInputs], wanted: Mapping[str, MonthInputs]) -> set[str]:
    return {month for month in wanted if month not in known or known[month].outdated_by(wanted[month])}


def _computed(
    hours: Home, job: BreakdownJob, stale: Set[str], kept: Mapping[str, MonthInputs]
) -> tuple[pl.DataFrame, dict[str, int | None]]:
    """Computes the stale months, and those of `kept` whose car has changed. Returns them with their days with a car."""
    months = calendar_of(hours).months

    def starting_at(month: str) -> tuple[pl.DataFrame, Mapping[str, int]]:
        return job.compute(hours, int(months.firsts[months.names.index(month)]))

    table, car_days = starting_at(min(stale))
    names = {*stale, *(month for month in kept if kept[month].has_other_car_days(car_days.get(month)))}
    if min(names) < min(stale):
        table, car_days = starting_at(min(names))
    return table.filter(pl.col("month").is_in(names)), {month: car_days.get(month) for month in names}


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
    flows = hours.table.select(pl.col("total_kwh", "^export_kwh$", "^generation_kwh$").fill_null(0)).to_numpy()[:, 1:]
    pieces = (np.split(each.astype("<f8"), months.firsts[1:]) for each in (columns.to_numpy(), flows))
    for month, rows, solar in zip(months.names, *pieces, strict=True):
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
            solar_digest=hashlib.sha256(solar[:, solar.any(axis=0)].tobytes()).hexdigest()[:16],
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
