"""A household's latest forecast."""

from datetime import datetime
from zoneinfo import ZoneInfo

from fastapi import APIRouter
from pydantic import BaseModel, Field

from wattfed.results import ModelKind
from wattfed.store import households, published
from wattfed_api.access import OwnHousehold, Store
from wattfed_api.paging import Listing

router = APIRouter(prefix="/v1/households/{id}", tags=["forecasts"])


class Step(BaseModel):
    origin: datetime = Field(description="The start of the first interval predicted. Only earlier readings were used.")
    timestamp: datetime = Field(description="The start of this interval.")
    forecast_kwh: float | None = Field(description="Null while solar panels hide the load.")
    p10_kwh: float | None
    p90_kwh: float | None
    run: str
    model: ModelKind


@router.get("/forecast")
def get_forecast(database: Store, id: OwnHousehold) -> Listing[Step]:
    """From the household's last reading on. It needs sharing by the hour, and is empty until a run has made one."""
    with database.read() as connection:
        household = households.get(connection, id)
        forecast = published.get_forecast(connection, household)
    if forecast is None:
        return Listing(items=[], next=None)
    times = [datetime.fromtimestamp(start, ZoneInfo(str(household.timezone))) for start in forecast.starts]
    rows = zip(times, forecast.forecast_kwh, forecast.p10_kwh, forecast.p90_kwh, strict=True)
    made = {"origin": times[0], "run": forecast.run, "model": forecast.model}
    steps = [
        {"timestamp": time, "forecast_kwh": mean, "p10_kwh": low, "p90_kwh": high} for time, mean, low, high in rows
    ]
    return Listing(items=[Step.model_validate(made | step) for step in steps], next=None)
