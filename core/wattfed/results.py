"""What an agent publishes to the API for a household that opts in."""

import hashlib
from collections.abc import Sized
from typing import Annotated, Literal, Self

from pydantic import BaseModel, Field, StringConstraints, model_validator

from wattfed.disaggregation.metrics import Tally
from wattfed.vocabulary import MAX_APPLIANCES, PartName, Resolution, Share, Zone

ModelKind = Literal["shared", "household"]
RunId = Annotated[str, StringConstraints(pattern=r"^[a-z0-9]{1,32}$")]
Column = Annotated[list[Annotated[float, Field(ge=0, le=1e12)] | None], Field(max_length=750)]
Parts = Annotated[dict[PartName, Column], Field(max_length=MAX_APPLIANCES + 1)]


class Sharing(BaseModel, frozen=True, extra="forbid"):
    share: Share
    timezone: Zone | None = Field(None, description="Needed unless the level is `none`, and then not kept.")

    @model_validator(mode="after")
    def _has_zone(self) -> Self:
        if self.share != "none" and self.timezone is None:
            raise ValueError("a household that shares needs a timezone")
        return self


class Holdings(BaseModel, frozen=True):
    """What the server has of a household, so that the agent sends only what differs."""

    pages: dict[str, str] = Field(description="The digest of each page, by `resolution/month`.")
    metrics_run: str | None


class Page(BaseModel, frozen=True, extra="forbid"):
    """One month of a breakdown at one resolution, in columns: the unit that is published and stored."""

    resolution: Resolution
    month: str = Field(pattern=r"^[0-9]{4}-(0[1-9]|1[0-2])$", description="On the household's calendar.")
    run: RunId
    model: ModelKind
    starts: list[Annotated[int, Field(ge=0, le=2**32)]] = Field(
        min_length=1, max_length=750, description="Unix time, ascending."
    )
    total_kwh: Column
    load_kwh: Column
    hours_covered: list[Annotated[int, Field(ge=0, le=750)]]
    appliances: Parts
    lows: Parts = Field({}, description="The 80% range of each part, for days and months.")
    highs: Parts = {}

    @model_validator(mode="after")
    def _rectangular(self) -> Self:
        columns: list[Sized] = [self.total_kwh, self.load_kwh, self.hours_covered]
        columns += [column for parts in (self.appliances, self.lows, self.highs) for column in parts.values()]
        if self.lows.keys() != self.highs.keys():
            raise ValueError("lows and highs must name the same parts")
        if any(len(column) != len(self.starts) for column in columns):
            raise ValueError("every column must be as long as starts")
        if self.starts != sorted(set(self.starts)):
            raise ValueError("starts must ascend")
        return self

    @property
    def key(self) -> str:
        return f"{self.resolution}/{self.month}"


def digest(page_json: str) -> str:
    return hashlib.sha256(page_json.encode()).hexdigest()[:32]


class Evaluation(BaseModel, frozen=True, extra="forbid"):
    """A household's errors on its held-out weeks. They are in kWh and by appliance, so need sharing by the hour."""

    run: RunId
    tallies: dict[ModelKind, Annotated[dict[PartName, Tally], Field(max_length=MAX_APPLIANCES)]]
