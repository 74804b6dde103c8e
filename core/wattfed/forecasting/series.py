"""This module resamples a home's load to a run's interval, and computes statistics of the time before each step.

An origin is the first step of a forecast. Every feature at index t is made from readings before t, which keeps the
future out of a forecast.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from wattfed.config.sections import ForecastSettings
from wattfed.errors import ReadingsError
from wattfed.readings.home import Home
from wattfed.readings.intervals import hourly, interval_s
from wattfed.readings.load import load_kwh
from wattfed.readings.periods import wall_clock
from wattfed.readings.weather.alignment import with_weather

Values = NDArray[Any]
MIN_HISTORY_DAYS = 1
BASELINE_DAYS = 28
SCORED_ORIGINS = 400


@dataclass(frozen=True)
class Series:
    """A `Series` holds a home's steps, from its first reading to one horizon past its last. NaN means unknown."""

    settings: ForecastSettings
    start_s: NDArray[np.int64]
    clock_s: NDArray[np.int64]
    """These are the times of `start_s` on the household's local clock."""
    load_kwh: NDArray[np.float32]
    temperature_c: NDArray[np.float32]
    trainable: NDArray[np.bool_]
    """This marks the steps whose load is known and is not the utility's estimate."""
    hidden: NDArray[np.bool_]
    """This marks a step if solar panels hid the load at that time on the last day before any origin for the step."""

    @property
    def end(self) -> int:
        """Returns the origin of the next forecast, which is the step after the last reading."""
        return len(self.load_kwh) - self.settings.horizon_steps

    @cached_property
    def origins(self) -> NDArray[np.intp]:
        """Returns the steps up to `end` with a day of history, and half a day of known load in the last four weeks."""
        day = self.settings.steps_per_day
        _, count = window_sums(self.load_kwh, BASELINE_DAYS * day)
        # Half a day is enough, since a solar home's load may be known only at night.
        enough = (count >= MIN_HISTORY_DAYS * day / 2) & (np.arange(len(count)) >= MIN_HISTORY_DAYS * day)
        return np.flatnonzero(enough[: self.end + 1])

    @cached_property
    def level_kwh(self) -> Values:
        """Returns the home's scale at each step, which is its mean load over the previous four weeks."""
        return np.maximum(recent_mean(self.load_kwh, BASELINE_DAYS * self.settings.steps_per_day), 1e-3)

    def targets(self, origins: NDArray[np.intp]) -> NDArray[np.intp]:
        """Returns the steps that each origin forecasts, as (origins, horizon)."""
        return origins[:, None] + np.arange(self.settings.horizon_steps)

    def same_slot(self, values: Values, days: int, every_days: int = 1, reach: int = 0) -> Values:
        """Returns each step's mean at the same time of day, over the last `days` days before any origin for that step.

        `reach` is how many steps ahead of its own index each of `values` looks.
        """
        period = self.settings.steps_per_day * every_days
        skipped = -(-(self.settings.horizon_steps + reach) // period) - 1
        rows = np.full((-(-len(values) // period) + skipped, period), np.nan, np.float32)
        rows.ravel()[skipped * period :][: len(values)] = values
        return recent_mean(rows, days).ravel()[: len(values)]

    @cached_property
    def baselines(self) -> dict[str, Values]:
        """Returns the naive forecasts that any model must beat."""
        return {
            "yesterday": self.same_slot(self.load_kwh, 1),
            "mean_28_days": self.same_slot(self.load_kwh, BASELINE_DAYS),
        }


def window_sums(values: Values, length: int) -> tuple[Values, Values]:
    """Returns the sum and the count of the known values in the `length` rows before each row."""
    known = np.isfinite(values)
    sums = np.zeros((2, len(values) + length, *values.shape[1:]))
    sums[0, length + 1 :], sums[1, length + 1 :] = np.where(known, values, 0)[:-1], known[:-1]
    sums = sums.cumsum(axis=1)
    total, count = sums[:, length:] - sums[:, : len(values)]
    return total, count


def recent_mean(values: Values, length: int) -> Values:
    total, count = window_sums(values, length)
    return np.asarray(np.where(count > 0, total / count.clip(min=1), np.nan), np.float32)


def series_of(home: Home, settings: ForecastSettings) -> Series:
    step_s = settings.step_s
    if interval_s(home) > step_s:
        raise ReadingsError(
            f"{home.id} has a reading every {interval_s(home) // 60} minutes, and the model needs one every "
            f"{step_s // 60}. Train with a longer forecast.interval_minutes."
        )
    home = hourly(home, step_s)
    table = home.table.with_columns(load_kwh(home, causal=True))
    known = table["total_kwh"].is_not_null().arg_true()
    first, count = table["timestamp"][0], (known[-1] + 1 if len(known) else 0)
    steps = pl.select(
        timestamp=pl.lit(first) + pl.duration(seconds=step_s) * pl.int_range(count + settings.horizon_steps)
    )
    table = steps.join(table, on="timestamp", how="left", maintain_order="left")
    if home.weather is not None:
        table = with_weather(table, home.weather)

    def column(name: str) -> NDArray[np.float32]:
        values = table.get_column(name, default=None)
        return np.full(len(table), np.nan, np.float32) if values is None else values.to_numpy().astype(np.float32)

    lag = -(-settings.horizon_steps // settings.steps_per_day) * settings.steps_per_day
    sunlit = np.isfinite(column("total_kwh")) & np.isnan(column("load_kwh"))
    return Series(
        settings=settings,
        start_s=table["timestamp"].dt.epoch("s").to_numpy(),
        clock_s=table.select(wall_clock(pl.col("timestamp"), home.timezone).dt.epoch("s")).to_series().to_numpy(),
        load_kwh=column("load_kwh"),
        temperature_c=column("temperature_c"),
        trainable=np.isfinite(column("load_kwh")) & ~(column("estimated") > 0),
        hidden=np.append(np.zeros(lag, bool), sunlit)[: len(sunlit)],
    )


def forecast_days(hours: Home) -> int:
    """Returns roughly how many days a home has to train on. The first day serves only as history."""
    return max(hours.table["total_kwh"].count() // 24 - MIN_HISTORY_DAYS, 0)


def subsample(origins: NDArray[np.intp], count: int = SCORED_ORIGINS) -> NDArray[np.intp]:
    """Returns about `count` evenly spaced origins. The stride is odd, so that they cover different times of day."""
    return origins[:: len(origins) // count | 1]
