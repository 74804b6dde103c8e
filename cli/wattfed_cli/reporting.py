"""`wattfed disaggregate --report`: one home's figures, gathered for the web page."""

from pathlib import Path

import polars as pl

from wattfed import atomic
from wattfed.disaggregation.advice import cautions
from wattfed.disaggregation.breakdown import Breakdown
from wattfed.disaggregation.pages import every_period, pages_of
from wattfed.errors import ReadingsError
from wattfed.forecasting.forecaster import forecaster_for, published
from wattfed.models import Models
from wattfed.progress import Progress
from wattfed.readings.home import Home
from wattfed.readings.source import Readings
from wattfed.results import LOCAL_RUN
from wattfed_api.report import report


def write_report(path: Path, home: Home, breakdown: Breakdown, models: Models, progress: Progress) -> None:
    """The forecast comes from a model trained on the home itself, as that of `wattfed forecast` does."""
    shared = models.shared
    notes = [caution.sentence for caution in cautions(home, breakdown, shared.card)]
    periods = every_period(breakdown).with_columns(
        run=pl.lit(shared.run or LOCAL_RUN),
        model=pl.lit("household" if home.id in models.households else "shared"),
    )
    try:
        made = forecaster_for(Readings.of([home]), None, None, progress).forecasts(home)
        forecast = published(made.table().with_columns(run=pl.lit(LOCAL_RUN), model=pl.lit(made.model)))
    except ReadingsError as error:
        forecast = None
        notes.append(f"There is no forecast. {error}")
    atomic.write(path, report(home.id, home.timezone, shared.settings.appliances, pages_of(periods), forecast, notes))
