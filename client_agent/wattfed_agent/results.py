"""This module keeps breakdowns and forecasts up to date, and selects what each sharing level may publish."""

from collections.abc import Mapping, Set
from dataclasses import dataclass
from datetime import UTC, date, datetime
from functools import partial
from pathlib import Path

import polars as pl

from wattfed.contracts.publishing import all_resolutions
from wattfed.disaggregation.disaggregator import Disaggregator
from wattfed.models.model import Models
from wattfed.names.sharing import Share, shared_resolutions
from wattfed.readings.home import Home, until_last_reading
from wattfed.readings.intervals import hourly
from wattfed_agent.disclosure import finished_months, shareable_hours
from wattfed_agent.storage.breakdowns import BreakdownJob, BreakdownStore, StoredBreakdown
from wattfed_agent.storage.forecasts import ForecastStore


@dataclass(frozen=True)
class PublishableBreakdown:
    periods: pl.DataFrame | None
    """These are the rows of the breakdown that may be published."""
    months: Set[str]
    """These are the months that this agent is responsible for. For them, the server should hold only `periods`."""


class Results:
    """`Results` stores each household's full breakdown in `breakdowns/`, and its forecast in `forecasts/`.

    A household that shares by the day or month has a second breakdown in `shared/`. That one is computed only from the
    released hours, so that no other reading can affect the published figures.
    """

    def __init__(self, folder: Path) -> None:
        self._own, self._shared = BreakdownStore(folder / "breakdowns"), BreakdownStore(folder / "shared")
        self.forecasts = ForecastStore(folder)
        self._disaggregator: Disaggregator | None = None
        self._ready: dict[str, tuple[Share | None, Set[str]]] = {}
        """This maps each household to the sharing level that its breakdown is ready for, and its finished months."""

    def break_down(
        self, home: Home, models: Models, recompute_id: str, share: Share | None, removed_days: Set[date]
    ) -> set[str]:
        """Bring the home's breakdown up to date, and return the months that changed."""
        self._ready.pop(home.id, None)
        hours, now = until_last_reading(hourly(home)), datetime.now(UTC)
        run = str(models.shared.run)
        job = BreakdownJob(finished_months(hours, now), run, recompute_id, partial(self._periods, models))
        own, months = self._own.update(hours, job, self._own.get(home.id), removed_days)
        if share == "day" or share == "month":
            old = self._shared.get(home.id)
            view = shareable_hours(hours, share, _known_hours(old, home.timezone), now)
            months |= self._shared.update(view, job, old, None, copy_from=own)[1]
        self._ready[home.id] = share, job.finished
        return months

    def _periods(self, models: Models, hours: Home, first_hour: int) -> tuple[pl.DataFrame, Mapping[str, int]]:
        if self._disaggregator is None or self._disaggregator.models is not models:
            self._disaggregator = Disaggregator(models)
        breakdown = self._disaggregator.breakdown(hours, first_hour)
        kind = "household" if hours.id in models.households else "shared"
        table = all_resolutions(breakdown).with_columns(run=pl.lit(models.shared.run), model=pl.lit(kind))
        return table, breakdown.findings.car_days

    def hours(self, household: str) -> pl.DataFrame | None:
        table = self._own.get(household).table
        return None if table is None else table.filter(resolution="hour")

    def shareable(self, household: str, share: Share) -> PublishableBreakdown:
        """Returns what may be published at this level, which is nothing until the breakdown is ready for the level."""
        level, finished = self._ready.get(household, (None, set()))
        if level != share or share == "none":
            return PublishableBreakdown(None, set())
        table, own = (self._own if share == "hour" else self._shared).get(household).table, self._own.header(household)
        if table is not None:
            in_progress = (pl.col("resolution") == "month") & ~pl.col("month").is_in(list(finished))
            table = table.filter(
                pl.col("resolution").is_in(shared_resolutions(share)),
                ~in_progress | (share == "hour"),
            )
        return PublishableBreakdown(table, own.inputs.keys() | own.withdrawn)


def _known_hours(stored: StoredBreakdown, timezone: str) -> pl.Series:
    """Returns the hours released so far, or none after a change of time zone, which shifts every period."""
    if stored.table is None or stored.header.timezone != timezone:
        return pl.Series(dtype=pl.Datetime("us", "UTC"))
    return stored.table.filter(resolution="hour").drop_nulls("total_kwh")["timestamp"]
