"""These routes return the breakdown of one household, the breakdowns of all households, and monthly totals."""

from collections.abc import Iterator
from datetime import date, datetime
from itertools import chain, islice
from typing import Annotated, Literal

import orjson
from fastapi import APIRouter, Query, Response
from fastapi.responses import StreamingResponse
from pydantic import BeforeValidator

from wattfed.contracts.results import MONTH_PATTERN
from wattfed.names.sharing import Resolution, shared_resolutions
from wattfed.store import households, published, runs
from wattfed.store.database import Database
from wattfed.store.published import Total
from wattfed_api.access import OPERATOR, OwnHousehold, Store
from wattfed_api.paging import Listing, Paged, cursor_after
from wattfed_api.periods import Period, Periods, Row, csv_header, csv_lines

router = APIRouter(prefix="/v1", tags=["breakdowns"])
_HOUSEHOLDS_AT_ONCE = 500


def _iso_8601(text: str) -> date | datetime:
    # A "+" that was not escaped in the URL arrives as a space.
    repaired = f"{text[:-6]}+{text[-5:]}" if len(text) > 16 and text[-6] == " " else text
    return date.fromisoformat(text) if len(text) == 10 else datetime.fromisoformat(repaired)


_Moment = Annotated[datetime | date, BeforeValidator(_iso_8601)] | None
Start = Annotated[_Moment, Query(description="A date or time, on the household's clock unless it has an offset.")]
End = Annotated[_Moment, Query(description="Periods that begin here or later are left out.")]
_Month = Annotated[str, Query(pattern=MONTH_PATTERN, examples=["2025-07"])]
Format = Annotated[Literal["json", "csv"], Query(description="CSV comes whole, without paging.")]


class HouseholdPeriod(Period):
    household: str


@router.get(
    "/households/{id}/breakdown", response_model=Listing[Period], responses={200: {"content": {"text/csv": {}}}}
)
def get_breakdown(
    database: Store,
    id: OwnHousehold,
    window: Paged,
    start: Start = None,
    end: End = None,
    resolution: Annotated[
        Resolution | None, Query(description="By day if not given, or by month if only that is shared.")
    ] = None,
    format: Format = "json",
) -> Response:
    """Returns a household's breakdown. A resolution finer than the household shares is refused, with the reason."""
    with database.read() as connection:
        household = households.get(connection, id)
    resolution = resolution or ("month" if household.share == "month" else "day")
    periods = Periods(database, household, resolution, window.after_time or start, end)
    if format == "csv":
        header = csv_header(periods.appliances(), resolution)
        return StreamingResponse(_as_csv(((id, rows) for rows in periods.batches()), header), media_type="text/csv")
    rows = list(islice(chain.from_iterable(periods.batches()), window.limit + 1))
    cursor = cursor_after(rows.pop()["start"]) if len(rows) > window.limit else None
    return Response(orjson.dumps({"items": rows, "next": cursor}), media_type="application/json")


@router.get(
    "/breakdowns",
    dependencies=OPERATOR,
    response_model=Listing[HouseholdPeriod],
    responses={200: {"content": {"text/csv": {}}}},
)
def stream_breakdowns(
    database: Store, start: Start = None, end: End = None, resolution: Resolution = "month", format: Format = "json"
) -> StreamingResponse:
    """Streams the breakdowns of all households that share this resolution, without paging."""
    breakdown_rows = _all_breakdowns(database, resolution, start, end)
    if format == "json":
        return StreamingResponse(_as_json(breakdown_rows), media_type="application/json")
    with database.read() as connection:
        header = csv_header([*runs.all_appliances(connection), *published.starter_appliances(connection)], resolution)
    return StreamingResponse(_as_csv(breakdown_rows, header), media_type="text/csv")


@router.get("/totals", dependencies=OPERATOR)
def list_totals(database: Store, start: _Month = "0000-01", end: _Month = "9999-12") -> Listing[Total]:
    """Returns the sum over the households that share, for each month from `start` up to but not including `end`.

    Each household's months are in its own time zone.
    """
    with database.read() as connection:
        return Listing(items=published.totals(connection, start, end), next=None)


def _all_breakdowns(
    database: Database, resolution: Resolution, start: _Moment, end: _Moment
) -> Iterator[tuple[str, list[Row]]]:
    after = None
    while True:
        with database.read() as connection:
            batch = households.listed(connection, after, _HOUSEHOLDS_AT_ONCE)
        for household in batch:
            if resolution in shared_resolutions(household.share):
                for rows in Periods(database, household, resolution, start, end).batches():
                    yield household.id, rows
        if len(batch) < _HOUSEHOLDS_AT_ONCE:
            return
        after = batch[-1].id


def _as_json(breakdown_rows: Iterator[tuple[str, list[Row]]]) -> Iterator[bytes]:
    yield b'{"items":['
    separator = b""
    for household, rows in breakdown_rows:
        if rows:
            yield separator + orjson.dumps([{"household": household} | row for row in rows])[1:-1]
            separator = b","
    yield b'],"next":null}'


def _as_csv(breakdown_rows: Iterator[tuple[str, list[Row]]], header: list[str]) -> Iterator[str]:
    yield f"{','.join(header)}\r\n"
    for household, rows in breakdown_rows:
        yield csv_lines(header, household, rows)
