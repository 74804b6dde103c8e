"""The routes that agents call, with their own credential."""

from typing import Annotated

from fastapi import APIRouter, Body

from wattfed.results import Evaluation, Forecast, Holdings, Page, Sharing
from wattfed.store import households, published
from wattfed_api.access import CallingAgent, Id, Store

router = APIRouter(prefix="/v1/households/{id}", tags=["publishing"])


@router.put("")
def declare_household(database: Store, agent: CallingAgent, id: Id, sharing: Sharing) -> Holdings:
    """Registers a household, or sets its sharing level. Results finer than the level are erased."""
    with database.write() as connection:
        households.declare(connection, id, agent, sharing)
        return published.holdings(connection, id)


@router.post("/breakdown", status_code=204)
def publish_breakdown(
    database: Store, agent: CallingAgent, id: Id, pages: Annotated[list[Page], Body(min_length=1, max_length=100)]
) -> None:
    """Each page replaces the one for its resolution and month."""
    with database.write() as connection:
        published.put_pages(connection, households.for_writing(connection, id, agent), pages)


@router.put("/forecast", status_code=204)
def publish_forecast(database: Store, agent: CallingAgent, id: Id, forecast: Forecast) -> None:
    with database.write() as connection:
        published.put_forecast(connection, households.for_writing(connection, id, agent), forecast)


@router.put("/metrics", status_code=204)
def publish_metrics(database: Store, agent: CallingAgent, id: Id, evaluation: Evaluation) -> None:
    with database.write() as connection:
        published.put_evaluation(connection, households.for_writing(connection, id, agent), evaluation)
