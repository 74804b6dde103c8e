"""This module has the random patterns and schedules that the simulated appliances share. Grids are (days, 24)."""

from collections.abc import Sequence

import numpy as np
from numpy.random import Generator

from wattfed.disaggregation.rolling import Series
from wattfed.readings.clock import is_weekend

HOURS = np.arange(24)


def one_of[Item](rng: Generator, items: Sequence[Item]) -> Item:
    return items[int(rng.integers(len(items)))]


def log_uniform(rng: Generator, low: float, high: float) -> float:
    return float(low * (high / low) ** rng.random())


def logistic(x: Series | float) -> Series:
    return np.asarray(0.5 + 0.5 * np.tanh(x / 2))


def lagged(grid: Series, hours: float) -> Series:
    """Returns an exponential moving average with this time constant, as a building's walls apply to the weather."""
    kernel = np.exp(-np.arange(int(4 * hours) + 1) / hours)
    padded = np.pad(grid.ravel(), (len(kernel) - 1, 0), mode="edge")
    return np.convolve(padded, kernel / kernel.sum(), "valid").reshape(grid.shape)


def drift(rng: Generator, days: int, every_days: float) -> Series:
    """Returns noise of about unit size that changes slowly from day to day, as (days, 1)."""
    knots = rng.normal(size=int(days / every_days) + 2)
    return np.interp(np.arange(days) / every_days, np.arange(len(knots)), knots)[:, None]


def between(rng: Generator, dates: Series, start_h: float, length_h: float) -> Series:
    """Returns the part of each hour that lies in a daily span, whose ends vary from day to day and at weekends."""
    wander_h = rng.choice([0.0, 0.5, 1.5])
    starts = start_h + rng.uniform(0, 2) * is_weekend(dates)[:, None] + rng.normal(0, wander_h, (len(dates), 1))
    since = (HOURS - starts + 1) % 24
    return np.asarray(np.minimum(since, length_h + rng.normal(0, wander_h, (len(dates), 1)) + 1 - since).clip(0, 1))


def on_timer(daily_kwh: Series, power_kw: float, start_h: Series | float) -> Series:
    """Delivers each day's energy (days, 1) at a fixed power from `start_h`, which may run past midnight."""
    delivered = (power_kw * (np.arange(49) - np.asarray(start_h))).clip(0, daily_kwh.clip(max=20 * power_kw))
    today, tomorrow = np.split(np.diff(delivered), 2, axis=1)
    return np.asarray(today + np.roll(tomorrow, 1, axis=0))


def cycled(rng: Generator, demand_kw: Series, capacity_kw: float) -> Series:
    """Returns what a thermostat draws to meet a demand: uneven from hour to hour, and never above its capacity."""
    duty = (demand_kw / capacity_kw).clip(0, 1)
    # A machine that switches on and off spreads its hours' energy the most at half its capacity.
    spread = log_uniform(rng, 0.04, 0.5) * np.sqrt(duty * (1 - duty)) + rng.uniform(0.02, 0.1) * duty
    return np.asarray(capacity_kw * (duty + spread * rng.standard_normal(duty.shape)).clip(0, 1.05))
