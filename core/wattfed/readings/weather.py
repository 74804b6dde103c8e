"""A weather file, and its observations laid onto a home's readings."""

from collections.abc import Collection
from pathlib import Path

import numpy as np
import polars as pl

from wattfed.errors import ReadingsError
from wattfed.readings import cells
from wattfed.readings.clock import HOUR_S, instants
from wattfed.readings.home import WEATHER_COLUMNS, without_empty_columns
from wattfed.readings.sheet import LINE, open_sheet

MAX_GAP_S = 6 * HOUR_S


def _is_header(names: Collection[str]) -> bool:
    return "timestamp" in names and "temperature_c" in names


def read_weather(path: Path, timezone: str | None, date_order: cells.DateOrder | None) -> pl.DataFrame:
    """`timestamp`, `temperature_c` and perhaps `humidity_pct`, in order of time."""
    sheet = open_sheet(path, _is_header, "timestamp and temperature_c")
    columns = [name for name in WEATHER_COLUMNS if name in sheet.columns]
    stamps = cells.Stamps(sheet, "timestamp", date_order)
    batches = [
        stamps.read(batch).with_columns(batch[LINE], *(cells.numbers(sheet, batch, name) for name in columns))
        for batch in sheet.batches()
    ]
    if not any(map(len, batches)):
        raise ReadingsError(f"{path} has headings but no observations.")
    rows = pl.concat(batches)
    sheet.refuse(rows, ~rows["temperature_c"].is_between(-90, 60), "temperature_c", "is not in Celsius.")
    weather = rows.select(instants(sheet, rows, timezone, "--weather-timezone"), *columns)
    weather = weather.group_by("timestamp").mean().sort("timestamp")
    if len(weather) > 1 and np.median(np.diff(weather["timestamp"].dt.epoch("s"))) > MAX_GAP_S:
        raise ReadingsError(f"{path}: observations are over six hours apart. Use hourly weather.")
    return weather


def with_weather(table: pl.DataFrame, weather: pl.DataFrame) -> pl.DataFrame:
    """Fill in the weather that `table` lacks, by interpolation across gaps of up to six hours."""
    wanted = table["timestamp"].dt.epoch("s").to_numpy()
    for name in without_empty_columns(weather).columns[1:]:
        known = weather.drop_nulls(name)
        times = known["timestamp"].dt.epoch("s").to_numpy()
        before = times[np.maximum(np.searchsorted(times, wanted, side="right") - 1, 0)]
        after = times[np.minimum(np.searchsorted(times, wanted), len(times) - 1)]
        near = (after - before <= MAX_GAP_S) & (before - HOUR_S <= wanted) & (wanted <= after + HOUR_S)
        values = pl.Series(name, np.where(near, np.interp(wanted, times, known[name]), np.nan), nan_to_null=True)
        table = table.with_columns(table[name].fill_null(values) if name in table.columns else values)
    return without_empty_columns(table)
