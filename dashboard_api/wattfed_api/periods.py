"""Stored pages turned into the periods that a caller asked for."""

import csv
import io
from collections.abc import Iterable, Iterator
from datetime import UTC, date, datetime
from typing import Any
from zoneinfo import ZoneInfo

import sqlalchemy as sa
from pydantic import BaseModel, Field
from pydantic_core import from_json

from wattfed.results import ModelKind
from wattfed.store import published
from wattfed.store.households import Household
from wattfed.vocabulary import OTHER, Resolution, inert

_END_OF_TIME = 2**32
_PAGES_AT_ONCE = {"hour": 3, "day": 36, "month": 120}


class Range(BaseModel):
    low_kwh: float | None
    high_kwh: float | None


class Period(BaseModel):
    start: datetime = Field(description="With the household's own offset from UTC.")
    total_kwh: float | None = Field(description="What the meter imported.")
    load_kwh: float | None = Field(description="What the home used in the hours covered. The appliances add up to it.")
    hours_covered: int
    appliances: dict[str, float | None] = Field(description="kWh by appliance, `other` included.")
    ranges: dict[str, Range] = Field(description="For days and months: each part's 80% range. They do not add up.")
    run: str
    model: ModelKind


Row = dict[str, Any]
"""A `Period` as plain data. Pages were checked when they were published, and a year has 8,760 hours."""


def unix_time(moment: date | datetime, zone: ZoneInfo) -> int:
    """A date, or a time without an offset, is on the household's clock."""
    if not isinstance(moment, datetime):
        moment = datetime(moment.year, moment.month, moment.day, tzinfo=zone)
    since = (moment if moment.tzinfo else moment.replace(tzinfo=zone)) - datetime.fromtimestamp(0, UTC)
    return min(max(int(since.total_seconds()), 0), _END_OF_TIME)


def periods(
    connection: sa.Connection,
    household: Household,
    resolution: Resolution,
    start: date | datetime | None,
    end: date | datetime | None,
) -> Iterator[Row]:
    """The periods that begin at or after `start` and before `end`, in order."""
    published.check_shared(household, resolution)
    zone = ZoneInfo(str(household.timezone))
    first, last = unix_time(start, zone) if start else 0, unix_time(end, zone) if end else _END_OF_TIME
    month, last_month = (f"{datetime.fromtimestamp(moment, zone):%Y-%m}" for moment in (first, last))
    limit = _PAGES_AT_ONCE[resolution]
    while True:
        pages = published.get_pages(connection, household.id, resolution, month, last_month, limit)
        for page in map(from_json, pages):
            yield from _rows(page, zone, first, last)
            month = page["month"] + "+"  # Sorts after this month and before the next.
        if len(pages) < limit:
            return


def _rows(page: dict[str, Any], zone: ZoneInfo, first: int, last: int) -> Iterator[Row]:
    parts = page["appliances"].items()
    bounds = [(name, lows, page["highs"][name]) for name, lows in page["lows"].items()]
    for row, start in enumerate(page["starts"]):
        if first <= start < last:
            yield {
                "start": datetime.fromtimestamp(start, zone).isoformat(),
                "total_kwh": page["total_kwh"][row],
                "load_kwh": page["load_kwh"][row],
                "hours_covered": page["hours_covered"][row],
                "appliances": {name: kwh[row] for name, kwh in parts},
                "ranges": {name: {"low_kwh": lows[row], "high_kwh": highs[row]} for name, lows, highs in bounds},
                "run": page["run"],
                "model": page["model"],
            }


def csv_header(appliances: Iterable[str], resolution: Resolution) -> list[str]:
    parts = [f"{name}_kwh" for name in [*sorted(set(appliances) - {OTHER}), OTHER]]
    bounds = [] if resolution == "hour" else [f"{part}_{side}" for part in parts for side in ("low", "high")]
    return ["household", "timestamp", "total_kwh", "load_kwh", *parts, "hours_covered", *bounds, "run", "model"]


def csv_lines(header: list[str], household: str, rows: Iterable[Row]) -> str:
    text = io.StringIO()
    writer = csv.DictWriter(text, header, extrasaction="ignore")
    for row in rows:
        cells = {f"{name}_kwh": kwh for name, kwh in row["appliances"].items()}
        for name, bounds in row["ranges"].items():
            cells[f"{name}_kwh_low"], cells[f"{name}_kwh_high"] = bounds.values()
        writer.writerow(cells | row | {"household": inert(household), "timestamp": row["start"]})
    return text.getvalue()
