"""This module stores the breakdowns, forecasts and evaluations that households have chosen to publish."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress

import sqlalchemy as sa
from pydantic import BaseModel, Field, ValidationError
from pydantic_core import from_json

from wattfed.contracts.results import BreakdownMonth, Forecast, Inventory, digest
from wattfed.names.sharing import Resolution
from wattfed.store import households
from wattfed.store.database import upsert
from wattfed.store.tables import evaluations, forecasts, pages
from wattfed.training.evaluation import Evaluation


class Total(BaseModel):
    month: str
    households: int = 0
    hours_covered: int = 0
    load_kwh: float = 0
    export_kwh: float = 0
    generation_kwh: float = Field(0, description="Measured and estimated together.")
    appliances: dict[str, float] = Field(description="kWh by appliance, `other` included. Ranges do not add up.")


def inventory(connection: sa.Connection, household: str) -> Inventory:
    held = sa.select(pages.c.resolution, pages.c.month, pages.c.digest).where(pages.c.household == household)
    evaluated = sa.select(evaluations.c.run).where(evaluations.c.household == household)
    forecast = _forecast_json(connection, household)
    return Inventory(
        share=households.get(connection, household).share,
        pages={f"{row.resolution}/{row.month}": row.digest for row in connection.execute(held)},
        forecast=digest(forecast) if forecast else None,
        evaluated_runs=list(connection.scalars(evaluated)),
    )


def put_months(connection: sa.Connection, household: str, new: Sequence[BreakdownMonth]) -> None:
    rows = {}
    for page in new:
        content = page.model_dump_json()
        key = {"household": household, "resolution": page.resolution, "month": page.month}
        rows[page.key] = key | {"digest": digest(content), "content": content}
    upsert(connection, pages, *rows.values())


def delete_month(connection: sa.Connection, household: str, resolution: Resolution, month: str) -> None:
    key = pages.c.household == household, pages.c.resolution == resolution, pages.c.month == month
    connection.execute(pages.delete().where(*key))


def delete_months_except(connection: sa.Connection, household: str, resolutions: Sequence[Resolution]) -> None:
    connection.execute(pages.delete().where(pages.c.household == household, pages.c.resolution.not_in(resolutions)))


def delete_forecast_and_evaluations(connection: sa.Connection, household: str) -> None:
    for table in (evaluations, forecasts):
        connection.execute(table.delete().where(table.c.household == household))


_PAGES = (
    sa.select(pages.c.content)
    .where(
        pages.c.household == sa.bindparam("household"),
        pages.c.resolution == sa.bindparam("resolution"),
        pages.c.month.between(sa.bindparam("first"), sa.bindparam("last")),
    )
    .order_by(pages.c.month)
    .limit(sa.bindparam("limit"))
)


def get_months(
    connection: sa.Connection, household: str, resolution: Resolution, first: str, last: str, limit: int
) -> Sequence[str]:
    """Returns up to `limit` months of a household's breakdown as JSON, from `first` to `last` inclusive."""
    wanted = {"household": household, "resolution": resolution, "first": first, "last": last, "limit": limit}
    return connection.scalars(_PAGES, wanted).all()


def totals(connection: sa.Connection, start: str, end: str) -> list[Total]:
    """Returns monthly sums over the households with known load, from `start` up to but not including `end`."""
    wanted = pages.c.resolution == "month", pages.c.month >= start, pages.c.month < end
    sums: dict[str, Counter[str]] = defaultdict(Counter)
    parts: dict[str, Counter[str]] = defaultdict(Counter)
    for content in connection.scalars(sa.select(pages.c.content).where(*wanted).execution_options(yield_per=2000)):
        page = from_json(content)
        if hours := page["hours_covered"][0]:
            sums[page["month"]].update(households=1, hours_covered=hours, load_kwh=page["load_kwh"][0] or 0)
            if solar := page.get("solar"):
                sums[page["month"]].update({name: solar[name][0] or 0 for name in ("export_kwh", "generation_kwh")})
            parts[page["month"]].update({name: kwh[0] or 0 for name, kwh in page["appliances"].items()})
    return [Total(month=month, appliances=dict(parts[month]), **sums[month]) for month in sorted(sums)]


def put_forecast(connection: sa.Connection, household: str, forecast: Forecast) -> None:
    upsert(connection, forecasts, {"household": household, "content": forecast.model_dump_json()})


def get_forecast(connection: sa.Connection, household: str) -> Forecast | None:
    content = _forecast_json(connection, household)
    return Forecast.model_validate_json(content) if content else None


def _forecast_json(connection: sa.Connection, household: str) -> str | None:
    content: str | None = connection.scalar(sa.select(forecasts.c.content).where(forecasts.c.household == household))
    return content


def put_evaluation(connection: sa.Connection, household: str, evaluation: Evaluation) -> None:
    row = {"household": household, "run": evaluation.run, "content": evaluation.model_dump_json()}
    upsert(connection, evaluations, row)


def get_evaluations(connection: sa.Connection, run: str) -> Iterator[Evaluation]:
    query = sa.select(evaluations.c.content).where(evaluations.c.run == run).order_by(evaluations.c.household)
    for content in connection.scalars(query).all():
        with suppress(ValidationError):  # Earlier releases stored figures that are too large to add up.
            yield Evaluation.model_validate_json(content)


def starter_appliances(connection: sa.Connection) -> list[str]:
    """Returns the starter model's appliances if any published month is by that model, which belongs to no run."""
    by_starter = pages.c.resolution == "month", pages.c.content.contains('"run":"starter"')
    content = connection.scalar(sa.select(pages.c.content).where(*by_starter).limit(1))
    return list(BreakdownMonth.model_validate_json(content).appliances) if content else []
