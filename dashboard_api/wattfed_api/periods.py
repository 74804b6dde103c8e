"""This module turns stored breakdown months and forecasts into the API's JSON and CSV rows."""

import csv
import io
from bisect import bisect_left
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from datetime import UTC, date, datetime, timedelta
from functools import lru_cache
from itertools import repeat
from typing import Any
from zoneinfo import ZoneInfo

import orjson
from pydantic import BaseModel, Field

from wattfed.contracts.results import Forecast
from wattfed.names.ids import OTHER, SOLAR_COLUMNS, escape_formula
from wattfed.names.sharing import Resolution
from wattfed.names.tasks import ModelKind
from wattfed.policy import sharing as sharing_policy
from wattfed.store import published
from wattfed.store.database import Database
from wattfed.store.households import Household

_END_OF_TIME = 2**32
_LAST_COLUMNS = ("run", "model", "hours_in_period")
_PAGES_AT_ONCE = {"hour": 3, "day": 36, "month": 120}


class Range(BaseModel):
    low_kwh: float | None
    high_kwh: float | None


class Period(BaseModel):
    start: datetime = Field(description="With the household's own offset from UTC.")
    total_kwh: float | None = Field(description="What the meter imported.")
    load_kwh: float | None = Field(description="What the home used in the hours covered. The appliances add up to it.")
    export_kwh: float | None = Field(description="What the meter exported.")
    generation_kwh: float | None = Field(description="What solar panels made. The load is total + generation − export.")
    generation_estimated: bool = Field(description="Whether any of the generation is an estimate, not a reading.")
    hours_covered: int = Field(description="The hours whose load is known. Sums leave out the rest.")
    hours_in_period: int = Field(description="On the household's clock, where a day may have 23 or 25.")
    appliances: dict[str, float | None] = Field(description="kWh by appliance, `other` included.")
    ranges: dict[str, Range] = Field(description="For days and months: each part's 80% range. They do not add up.")
    run: str
    model: ModelKind


class ForecastInterval(BaseModel):
    origin: datetime = Field(description="The start of the first interval predicted. Only earlier readings were used.")
    timestamp: datetime = Field(description="The start of this interval.")
    forecast_kwh: float | None = Field(description="Null while solar panels hide the load.")
    p10_kwh: float | None
    p90_kwh: float | None
    run: str
    model: ModelKind


Row = dict[str, Any]
"""A `Row` is a `Period` as an unvalidated dict, for speed. Its month was validated when the agent published it."""


def unix_time(moment: date | datetime, zone: ZoneInfo) -> int:
    """Returns `moment` in Unix seconds. A date, or a time without an offset, is taken to be in `zone`."""
    if not isinstance(moment, datetime):
        moment = datetime(moment.year, moment.month, moment.day, tzinfo=zone)
    since = (moment if moment.tzinfo else moment.replace(tzinfo=zone)) - datetime.fromtimestamp(0, UTC)
    return min(max(int(since.total_seconds()), 0), _END_OF_TIME)


@dataclass(frozen=True)
class Periods:
    """Reads, in order, a household's periods that begin at or after `start` and before `end`.

    It fetches a batch of months at a time, so a slow caller holds no database connection between batches.
    """

    database: Database
    household: Household
    resolution: Resolution
    start: date | datetime | None
    end: date | datetime | None

    def __post_init__(self) -> None:
        sharing_policy.check_shared(self.household, self.resolution)

    def batches(self) -> Iterator[list[Row]]:
        zone, first, last = self._span()
        for pages in self._pages():
            yield [row for page in pages for row in rows_of(page, zone, first, last)]

    def appliances(self) -> set[str]:
        _, first, last = self._span()
        pages = (page for batch in self._pages() for page in batch)
        return {
            name
            for page in pages
            if page["starts"][0] < last and page["starts"][-1] >= first
            for name in page["appliances"]
        }

    def _span(self) -> tuple[ZoneInfo, int, int]:
        zone = ZoneInfo(str(self.household.timezone))
        return (
            zone,
            unix_time(self.start, zone) if self.start else 0,
            unix_time(self.end, zone) if self.end else _END_OF_TIME,
        )

    def _pages(self) -> Iterator[list[dict[str, Any]]]:
        zone, *span = self._span()
        month, last_month = (f"{datetime.fromtimestamp(moment, zone):%Y-%m}" for moment in span)
        limit = _PAGES_AT_ONCE[self.resolution]
        while True:
            with self.database.read() as connection:
                texts = published.get_months(connection, self.household.id, self.resolution, month, last_month, limit)
            yield (pages := list(map(orjson.loads, texts)))
            if len(pages) < limit:
                return
            month = pages[-1]["month"] + "+"  # This key sorts after that month and before the next.


def rows_of(page: dict[str, Any], zone: ZoneInfo, first: int = 0, last: int = _END_OF_TIME) -> list[Row]:
    """Returns the rows of one stored month that start in [`first`, `last`).

    It works by column and loops inside `zip` for speed, since a year by day has 15,000 numbers.
    """
    span = slice(bisect_left(page["starts"], first), bisect_left(page["starts"], last))

    def by_row(columns: dict[str, list[Any]]) -> Iterator[dict[str, Any]]:
        return (
            map(dict, map(zip, repeat(list(columns)), zip(*columns.values(), strict=True))) if columns else repeat({})
        )

    ranges = {
        name: [
            {"low_kwh": low, "high_kwh": high} for low, high in zip(lows[span], page["highs"][name][span], strict=True)
        ]
        for name, lows in page["lows"].items()
    }
    columns = (
        [_start_and_hours(start, zone, page["resolution"]) for start in page["starts"][span]],
        *(page[name][span] for name in ("total_kwh", "load_kwh", "hours_covered")),
        _solar_rows(page, span),
        by_row({name: kwh[span] for name, kwh in page["appliances"].items()}),
        by_row(ranges),
    )
    return [
        {
            "start": start,
            "total_kwh": total_kwh,
            "load_kwh": load_kwh,
            "export_kwh": solar[0],
            "generation_kwh": solar[1],
            "generation_estimated": solar[2],
            "hours_covered": hours_covered,
            "hours_in_period": hours_in_period,
            "appliances": appliances,
            "ranges": its_ranges,
            "run": page["run"],
            "model": page["model"],
        }
        for (start, hours_in_period), total_kwh, load_kwh, hours_covered, solar, appliances, its_ranges in zip(
            *columns, strict=False
        )
    ]


def _solar_rows(page: dict[str, Any], span: slice) -> Iterable[tuple[float | None, float | None, bool]]:
    if solar := page.get("solar"):
        return zip(*(solar[name][span] for name in SOLAR_COLUMNS), strict=True)
    # Without those columns, both flows are zero wherever the load is what the meter imported, and unknown elsewhere.
    return [
        (0.0, 0.0, False) if total == load is not None else (None, None, False)
        for total, load in zip(page["total_kwh"][span], page["load_kwh"][span], strict=True)
    ]


@lru_cache(1 << 15)
def _start_and_hours(start_s: int, zone: ZoneInfo, resolution: Resolution) -> tuple[str, int]:
    """Returns a period's local start as text and its length in hours. Households in one zone share the cache."""
    start = datetime.fromtimestamp(start_s, zone)
    if resolution == "hour":
        return start.isoformat(), 1
    later = start + timedelta(days=1) if resolution == "day" else (start + timedelta(days=31)).replace(day=1)
    return start.isoformat(), round((later.replace(hour=0, minute=0).timestamp() - start_s) / 3600)


def intervals_of(forecast: Forecast | None, zone: ZoneInfo) -> list[ForecastInterval]:
    if forecast is None:
        return []
    times = [datetime.fromtimestamp(start, zone) for start in forecast.starts]
    rows = zip(times, forecast.forecast_kwh, forecast.p10_kwh, forecast.p90_kwh, strict=True)
    made: dict[str, Any] = {"origin": times[0], "run": forecast.run, "model": forecast.model}
    return [
        ForecastInterval(timestamp=time, forecast_kwh=kwh, p10_kwh=low, p90_kwh=high, **made)
        for time, kwh, low, high in rows
    ]


def csv_header(appliances: Iterable[str], resolution: Resolution) -> list[str]:
    parts = [f"{name}_kwh" for name in [*sorted(set(appliances) - {OTHER}), OTHER]]
    bounds = [] if resolution == "hour" else [f"{part}_{side}" for part in parts for side in ("low", "high")]
    flows = ["total_kwh", "load_kwh", *SOLAR_COLUMNS]
    return ["household", "timestamp", *flows, *parts, "hours_covered", *bounds, *_LAST_COLUMNS]


def csv_lines(header: list[str], household: str, rows: Iterable[Row]) -> str:
    text = io.StringIO()
    writer = csv.DictWriter(text, header, extrasaction="ignore")
    for row in rows:
        cells = {f"{name}_kwh": kwh for name, kwh in row["appliances"].items()}
        for name, bounds in row["ranges"].items():
            cells[f"{name}_kwh_low"], cells[f"{name}_kwh_high"] = bounds.values()
        texts = {"household": escape_formula(household), "timestamp": row["start"]}
        writer.writerow(cells | row | texts | {"generation_estimated": str(row["generation_estimated"]).lower()})
    return text.getvalue()


def csv_table(household: str, rows: list[Row], resolution: Resolution) -> str:
    header = csv_header((name for row in rows for name in row["appliances"]), resolution)
    return f"{','.join(header)}\r\n{csv_lines(header, household, rows)}"
