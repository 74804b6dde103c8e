"""The homes' latest breakdowns, kept on disk by month whatever they share."""

import hashlib
from collections.abc import Collection, Iterator
from datetime import timedelta
from pathlib import Path

import numpy as np
import polars as pl

from wattfed.disaggregation.breakdown import Breakdown
from wattfed.disaggregation.disaggregator import Disaggregator
from wattfed.disaggregation.pages import every_period, pages_of
from wattfed.models import STARTER, Models
from wattfed.readings.home import WEATHER_COLUMNS, Home
from wattfed.readings.intervals import hourly
from wattfed.readings.load import load_kwh
from wattfed.readings.periods import month_of, period_start
from wattfed.results import Page
from wattfed.vocabulary import RESOLUTIONS, Resolution, Share, shared_resolutions
from wattfed_agent.shelf import Shelf

_TIME = pl.col("timestamp")


class Books:
    """A month is computed again when its inputs change. A new model also redoes the month in progress,
    but finished months only if its run says `recompute`: people have read those figures, or been billed on them.
    """

    def __init__(self, folder: Path) -> None:
        self._shelf = Shelf(folder / "breakdowns")
        self._disaggregator: Disaggregator | None = None

    def update(self, home: Home, models: Models, recompute_run: str) -> set[str]:
        """Bring the home's breakdown up to date, and return the months that were computed."""
        home = _until_last_reading(hourly(home))
        if home.table.is_empty():
            return set()
        stamps = _stamps(home, str(models.shared.run), recompute_run)
        old = self._shelf.get(home.id)
        kept = {} if old is None else dict(old.select("month", "stamp").unique().iter_rows())
        stale = {month for month, stamp in stamps.items() if kept.get(month) != stamp}
        if not stale:
            return stale
        first_hour = home.table.select(month_of(home.timezone).is_in(stale).arg_max()).item()
        new = every_period(self._breakdown(home, models, first_hour)).filter(pl.col("month").is_in(stale))
        new = new.with_columns(
            finished=pl.any_horizontal((pl.col("resolution") == r) & _is_finished(home, r) for r in RESOLUTIONS),
            stamp=pl.col("month").replace_strict(stamps),
            run=pl.lit(models.shared.run),
            model=pl.lit("household" if home.id in models.households else "shared"),
        )
        tables = [new] if old is None else [new, old.filter(~pl.col("month").is_in(stale))]
        self._shelf.put(home.id, pl.concat(tables, how="diagonal").sort("resolution", "timestamp"))
        return stale

    def _breakdown(self, home: Home, models: Models, first_hour: int) -> Breakdown:
        """Finished days are worked out without the day in progress. Otherwise each new reading would
        nudge their figures, and the nudges would tell of it to someone who may only see days.
        """
        if self._disaggregator is None or self._disaggregator.models is not models:
            self._disaggregator = Disaggregator(models)
        finished = home.table.filter(_is_finished(home, "day"))
        whole = self._disaggregator.breakdown(home, first_hour)
        if first_hour < len(finished) < len(home.table):
            return self._disaggregator.breakdown(Home(home.household, finished), first_hour).then(whole)
        return whole

    def hours(self, household: str) -> pl.DataFrame | None:
        table = self._shelf.get(household)
        return None if table is None else table.filter(resolution="hour")

    def pages(self, household: str, share: Share, months: Collection[str] | None) -> Iterator[Page]:
        """What may be published at this level, of these months or of all. Below `hour`, only finished periods.

        The starter model's figures belong to no run, and are never published.
        """
        table = self._shelf.get(household) if share != "none" else None
        if table is None:
            return
        table = table.filter(
            pl.col("resolution").is_in(shared_resolutions(share)),
            pl.col("run") != STARTER,
            pl.col("finished") | (share == "hour"),
            pl.lit(True) if months is None else pl.col("month").is_in(list(months)),
        )
        yield from pages_of(table)


def _until_last_reading(home: Home) -> Home:
    last = _TIME.filter(pl.col("total_kwh").is_not_null()).max()
    return Home(home.household, home.table.filter(last >= _TIME))


def _is_finished(home: Home, resolution: Resolution) -> pl.Expr:
    """Whether the readings reach the end of the period in which a row lies."""
    end = pl.lit(home.table["timestamp"][-1] + timedelta(hours=1))
    return (period_start(end, home.timezone, resolution) > _TIME).alias("finished")


def _stamps(home: Home, run: str, recompute_run: str) -> dict[str, str]:
    """For each month, a digest of all that should make it be computed again. It never leaves the agent."""
    weather = (name for name in WEATHER_COLUMNS if name in home.table.columns)
    inputs = home.table.select(_TIME.dt.epoch("s"), "total_kwh", load_kwh(home), *weather).to_numpy().astype("<f8")
    months = home.table.select(month_of(home.timezone), _is_finished(home, "month")).with_row_index("first")
    stamps, firsts = {}, months.unique("month", keep="first", maintain_order=True)
    for (_, month, finished), rows in zip(firsts.rows(), np.split(inputs, firsts["first"].to_list()[1:]), strict=True):
        facts = (home.timezone, sorted(home.household.owns.items()), recompute_run, None if finished else run)
        # A column that the month lacks is left out, so that its arrival in a later month changes nothing here.
        present = ~np.isnan(rows).all(axis=0) | (np.arange(rows.shape[1]) < 2)
        numbers = np.nan_to_num(rows[:, present], nan=-1e9)
        stamps[month] = hashlib.sha256(repr(facts).encode() + numbers.tobytes()).hexdigest()[:16]
    return stamps
