"""This module converts breakdown and forecast tables to the models in which they are published and shown."""

from collections.abc import Iterator

import polars as pl

from wattfed.contracts.results import BreakdownMonth, Forecast, SolarColumns
from wattfed.disaggregation.breakdown import Breakdown
from wattfed.names.ids import SOLAR_COLUMNS
from wattfed.names.sharing import RESOLUTIONS
from wattfed.readings.periods import month_of


def all_resolutions(breakdown: Breakdown) -> pl.DataFrame:
    """Returns a breakdown's months, days and hours in one table, with `resolution` and `month` columns."""
    tables = (breakdown.table(each).with_columns(resolution=pl.lit(each)) for each in RESOLUTIONS)
    return pl.concat(tables, how="diagonal").with_columns(month_of(breakdown.timezone))


def months_of(periods: pl.DataFrame) -> Iterator[BreakdownMonth]:
    """Splits rows of `all_resolutions` by resolution and month. The rows also need `run` and `model` columns."""
    for (resolution, month, run, model), rows in periods.partition_by(
        "resolution", "month", "run", "model", as_dict=True
    ).items():
        yield BreakdownMonth(
            resolution=resolution,
            month=month,
            run=run,
            model=model,
            starts=rows["timestamp"].dt.epoch("s").to_list(),
            total_kwh=rows["total_kwh"].to_list(),
            load_kwh=rows["load_kwh"].to_list(),
            solar=_solar(rows),
            hours_covered=rows["hours_covered"].to_list(),
            appliances=_parts(rows, "_kwh"),
            lows=_parts(rows, "_kwh_low"),
            highs=_parts(rows, "_kwh_high"),
        )


def _solar(rows: pl.DataFrame) -> SolarColumns | None:
    """Returns the solar columns, or None if they hold nothing. A month that an earlier release computed has none."""
    if "export_kwh" not in rows.columns or not (rows["export_kwh"].sum() or rows["generation_kwh"].abs().sum()):
        return None
    return SolarColumns(**{name: rows[name].to_list() for name in SOLAR_COLUMNS})


def _parts(rows: pl.DataFrame, suffix: str) -> dict[str, list[float | None]]:
    """Returns the appliance columns with this suffix, except all-null ones (from another model or resolution)."""
    meters = {"total_kwh", "load_kwh", *SOLAR_COLUMNS}
    columns = (rows[name] for name in sorted(rows.columns) if name.endswith(suffix) and name not in meters)
    return {column.name.removesuffix(suffix): column.to_list() for column in columns if column.count()}


def forecast_of(table: pl.DataFrame) -> Forecast:
    """Converts the table of one forecast to a `Forecast`. The table also needs `run` and `model` columns."""
    columns = table.select("forecast_kwh", "p10_kwh", "p90_kwh", starts=pl.col("timestamp").dt.epoch("s"))
    return Forecast(run=table["run"][0], model=table["model"][0], **columns.to_dict(as_series=False))
