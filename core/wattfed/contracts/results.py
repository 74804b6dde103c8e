"""This module defines the results that an agent publishes to the API for a household that opts in."""

import hashlib
from collections.abc import Sequence, Sized
from typing import Annotated, Self

from pydantic import BaseModel, Field, model_validator

from wattfed.names.ids import MAX_APPLIANCES, PartName
from wattfed.names.sharing import Resolution, Share
from wattfed.names.tasks import ModelKind, RunId
from wattfed.names.zones import Zone

MONTH_PATTERN = r"^[0-9]{4}-(0[1-9]|1[0-2])$"
Column = Annotated[list[Annotated[float, Field(ge=0, le=1e12)] | None], Field(max_length=750)]
SignedColumn = Annotated[list[Annotated[float, Field(ge=-1e12, le=1e12)] | None], Field(max_length=750)]
Starts = Annotated[
    list[Annotated[int, Field(ge=0, le=2**32)]],
    Field(min_length=1, max_length=750, description="Unix time, ascending."),
]
ApplianceColumns = Annotated[dict[PartName, Column], Field(max_length=MAX_APPLIANCES + 1)]


class Sharing(BaseModel, frozen=True, extra="forbid"):
    share: Share | None = Field(description="Null keeps the level that the server has, which at first is `none`.")
    timezone: Zone | None = Field(None, description="Needed unless the level is `none`, and then not kept.")

    @model_validator(mode="after")
    def _has_zone(self) -> Self:
        if self.share not in {None, "none"} and self.timezone is None:
            raise ValueError("a household that shares needs a timezone")
        return self


class Inventory(BaseModel, frozen=True):
    """An inventory lists the results that the server holds for a household, so that its agent sends only changes."""

    share: Share = "none"
    pages: dict[str, str] = Field(description="The digest of each page, by `resolution/month`.")
    forecast: str | None = Field(description="The digest of the forecast.")
    evaluated_runs: list[str]


class SolarColumns(BaseModel, frozen=True, extra="forbid", strict=True):
    export_kwh: Column
    generation_kwh: SignedColumn
    """From Home Assistant this includes a battery, and is negative while that charges from the grid."""
    generation_estimated: list[bool]


class BreakdownMonth(BaseModel, frozen=True, extra="forbid", strict=True):
    """This holds one month of a breakdown at one resolution, in columns. It is the unit of publishing and storage."""

    resolution: Resolution
    month: str = Field(pattern=MONTH_PATTERN, description="The month, on the household's calendar.")
    run: RunId
    model: ModelKind
    starts: Starts
    total_kwh: Column
    load_kwh: Column
    solar: SolarColumns | None = Field(
        None, exclude_if=lambda solar: solar is None, description="Left out for a month without export or generation."
    )
    hours_covered: list[Annotated[int, Field(ge=0, le=750)]]
    appliances: ApplianceColumns
    lows: ApplianceColumns = Field({}, description="The 80% range of each part, for days and months.")
    highs: ApplianceColumns = {}

    @model_validator(mode="after")
    def _rectangular(self) -> Self:
        columns: list[Sized] = [self.total_kwh, self.load_kwh, self.hours_covered]
        columns += [column for parts in (self.appliances, self.lows, self.highs) for column in parts.values()]
        columns += vars(self.solar).values() if self.solar else ()
        if self.lows.keys() != self.highs.keys():
            raise ValueError("lows and highs must name the same parts")
        _check_rows(self.starts, columns)
        return self

    @property
    def key(self) -> str:
        return f"{self.resolution}/{self.month}"


class Forecast(BaseModel, frozen=True, extra="forbid", strict=True):
    """This holds a household's latest forecast, in columns. The forecast's origin is the first time in `starts`."""

    run: RunId
    model: ModelKind
    starts: Starts
    forecast_kwh: Column
    p10_kwh: Column
    p90_kwh: Column

    @model_validator(mode="after")
    def _rectangular(self) -> Self:
        _check_rows(self.starts, [self.forecast_kwh, self.p10_kwh, self.p90_kwh])
        return self


def _check_rows(starts: list[int], columns: Sequence[Sized]) -> None:
    if any(len(column) != len(starts) for column in columns):
        raise ValueError("every column must be as long as starts")
    if starts != sorted(set(starts)):
        raise ValueError("starts must ascend")


def digest(content: str) -> str:
    return hashlib.sha256(content.encode()).hexdigest()[:32]
