"""This module gathers one home's breakdown and forecast into the HTML file of `wattfed disaggregate --report`."""

from pathlib import Path

import polars as pl

from wattfed.contracts.publishing import all_resolutions, forecast_of, months_of
from wattfed.disaggregation.breakdown import Breakdown
from wattfed.disaggregation.warnings import data_warnings
from wattfed.errors import ReadingsError
from wattfed.files import atomic
from wattfed.models.appliances import possible_appliances
from wattfed.models.model import Models
from wattfed.names.tasks import LOCAL_RUN
from wattfed.progress import Progress
from wattfed.readings.collection import Readings
from wattfed.readings.home import Home
from wattfed.training.forecasts import forecaster_for
from wattfed_api.report import report


def write_report(path: Path, home: Home, breakdown: Breakdown, models: Models, progress: Progress) -> None:
    """Writes the report. Its forecast comes from a model trained on this home alone, as in `wattfed forecast`."""
    shared = models.shared
    notes = [warning.sentence for warning in data_warnings(home, breakdown, shared.card)]
    periods = all_resolutions(breakdown).with_columns(
        run=pl.lit(shared.run or LOCAL_RUN),
        model=pl.lit("household" if home.id in models.households else "shared"),
    )
    try:
        made = forecaster_for(Readings.of([home]), None, None, progress).forecasts(home)
        forecast = forecast_of(made.table().with_columns(run=pl.lit(LOCAL_RUN), model=pl.lit(made.model)))
    except ReadingsError as error:
        forecast = None
        notes.append(f"There is no forecast. {error}")
    appliances = possible_appliances(shared.spec)
    atomic.write(path, report(home.id, home.timezone, appliances, months_of(periods), forecast, notes))
