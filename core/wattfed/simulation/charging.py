"""This module simulates a car's charging from real drivers' sessions."""

from collections.abc import Sequence

import numpy as np
from numpy.random import Generator

from wattfed.disaggregation.days import Days
from wattfed.disaggregation.rolling import Series
from wattfed.simulation.patterns import log_uniform, on_timer, one_of

_CHARGERS_KW = (1.4, 1.8, 2.3, 2.3, 3.0, 3.6, 3.6, 7.2, 7.2, 9.6, 11.0)
_ON_TIMER, _OTHER_CHARGER = 0.4, 0.15


def charging_kwh(rng: Generator, drivers: Sequence[Days], dates: Series) -> Series:
    """Returns a driver's charging on these dates as (days, 24), perhaps moved to a timer or to another charger."""
    driver = one_of(rng, drivers)
    weeks = len(driver.dates) // 7
    rows = (dates - driver.dates[0] + 7 * rng.integers(weeks)) % (7 * weeks)
    kwh = np.nan_to_num(driver.load_kwh[rows]).clip(min=0)
    kind, power_kw = rng.random(), float(np.nanmax(driver.load_kwh))
    if kind < _ON_TIMER + _OTHER_CHARGER:
        # Count each day from 08:00, so that a night's session stays in one piece.
        from_morning = np.roll(kwh.ravel(), -8).reshape(-1, 24)
        daily_kwh = from_morning.sum(1, keepdims=True) * log_uniform(rng, 0.7, 1.5)
        if kind < _ON_TIMER:
            start_h = rng.choice([21, 22, 23, 23.5, 0, 0, 0.5, 1, 2, 3, 10]) + np.zeros_like(daily_kwh)
        else:
            start_h = (8 + (from_morning > 0).argmax(1)[:, None] + rng.random(daily_kwh.shape)) % 24
        if kind >= _ON_TIMER or rng.random() < 0.3:
            power_kw = rng.choice(_CHARGERS_KW)
        kwh = on_timer(daily_kwh, power_kw, start_h)
    noise = 1 + rng.choice([0, 0.02]) * rng.standard_normal(kwh.shape)
    return np.asarray(kwh * noise * rng.uniform(0.88, 1.12), np.float32)
