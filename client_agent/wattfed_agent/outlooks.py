"""Each home's next forecast, kept on disk whatever it shares."""

from pathlib import Path

import polars as pl
import structlog

from wattfed.errors import ReadingsError
from wattfed.forecasting.forecaster import Forecaster
from wattfed.models import Models
from wattfed.readings.home import Home
from wattfed.results import Forecast
from wattfed_agent.shelf import Shelf

log = structlog.get_logger()


class Outlooks:
    def __init__(self, folder: Path) -> None:
        self._shelf = Shelf(folder / "forecasts")
        self._forecaster: Forecaster | None = None

    def update(self, home: Home, models: Models) -> None:
        if self._forecaster is None or self._forecaster.models is not models:
            self._forecaster = Forecaster(models, fine_tune=False)
        try:
            forecasts = self._forecaster.forecasts(home)
        except ReadingsError as error:
            log.info("no forecast", reason=str(error))
            return
        self._shelf.put(
            home.id, forecasts.table().with_columns(run=pl.lit(models.shared.run), model=pl.lit(forecasts.model))
        )

    def get(self, household: str) -> Forecast | None:
        if (table := self._shelf.get(household)) is None:
            return None
        columns = table.select("forecast_kwh", "p10_kwh", "p90_kwh", starts=pl.col("timestamp").dt.epoch("s"))
        return Forecast(run=table["run"][0], model=table["model"][0], **columns.to_dict(as_series=False))
