"""The results that households have chosen to publish."""

from collections.abc import Iterator, Sequence

import sqlalchemy as sa

from wattfed.errors import ForbiddenError
from wattfed.results import Evaluation, Forecast, Holdings, Page, digest
from wattfed.store import runs
from wattfed.store.database import upsert
from wattfed.store.households import Household
from wattfed.store.tables import evaluations, forecasts, pages
from wattfed.vocabulary import Resolution, shared_resolutions


def check_shared(household: Household, resolution: Resolution) -> None:
    if resolution not in shared_resolutions(household.share):
        shares = (
            "no results" if household.share == "none" else f"results by the {household.share}, not the {resolution}"
        )
        raise ForbiddenError(
            f"{household.id} shares {shares}. That is the household's choice, made with its agent's --share."
        )


def holdings(connection: sa.Connection, household: str) -> Holdings:
    held = sa.select(pages.c.resolution, pages.c.month, pages.c.digest).where(pages.c.household == household)
    evaluated = sa.select(evaluations.c.run).where(evaluations.c.household == household)
    forecast = _forecast_json(connection, household)
    return Holdings(
        pages={f"{row.resolution}/{row.month}": row.digest for row in connection.execute(held)},
        forecast=digest(forecast) if forecast else None,
        evaluated_runs=list(connection.scalars(evaluated)),
    )


def put_pages(connection: sa.Connection, household: Household, new: Sequence[Page]) -> None:
    rows = {}
    for page in new:
        check_shared(household, page.resolution)
        content = page.model_dump_json()
        key = {"household": household.id, "resolution": page.resolution, "month": page.month}
        rows[page.key] = key | {"digest": digest(content), "content": content}
    upsert(connection, pages, *rows.values())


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


def get_pages(
    connection: sa.Connection, household: str, resolution: Resolution, first: str, last: str, limit: int
) -> Sequence[str]:
    """Up to `limit` pages as JSON, from month `first` to month `last`."""
    wanted = {"household": household, "resolution": resolution, "first": first, "last": last, "limit": limit}
    return connection.scalars(_PAGES, wanted).all()


def put_forecast(connection: sa.Connection, household: Household, forecast: Forecast) -> None:
    check_shared(household, "hour")
    upsert(connection, forecasts, {"household": household.id, "content": forecast.model_dump_json()})


def get_forecast(connection: sa.Connection, household: Household) -> Forecast | None:
    check_shared(household, "hour")
    content = _forecast_json(connection, household.id)
    return Forecast.model_validate_json(content) if content else None


def _forecast_json(connection: sa.Connection, household: str) -> str | None:
    content: str | None = connection.scalar(sa.select(forecasts.c.content).where(forecasts.c.household == household))
    return content


def put_evaluation(connection: sa.Connection, household: Household, evaluation: Evaluation) -> None:
    check_shared(household, "hour")
    runs.get(connection, evaluation.run)
    row = {"household": household.id, "run": evaluation.run, "content": evaluation.model_dump_json()}
    upsert(connection, evaluations, row)


def get_evaluations(connection: sa.Connection, run: str) -> Iterator[Evaluation]:
    query = sa.select(evaluations.c.content).where(evaluations.c.run == run).order_by(evaluations.c.household)
    return map(Evaluation.model_validate_json, connection.scalars(query))
