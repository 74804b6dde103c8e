"""This module simulates electric heating, heat pumps and air conditioning, in kWh as (days, 24) grids."""

import numpy as np
from numpy.random import Generator

from wattfed.disaggregation.rolling import Series
from wattfed.simulation.climates import Climate
from wattfed.simulation.patterns import between, cycled, drift, lagged, log_uniform, logistic, on_timer


def _habits(rng: Generator, days: int) -> Series:
    """Returns each day's factor for sunshine, wind, guests and moods."""
    return np.asarray(
        np.exp(rng.uniform(0.05, 0.25) * drift(rng, days, 1) + rng.uniform(0, 0.2) * drift(rng, days, 14))
    )


def _heat_demand_kw(rng: Generator, climate: Climate, dates: Series, loss_kw_per_c: float, setback: float) -> Series:
    """Returns the heat that the home needs. `setback` is how far it is turned down outside its comfort hours."""
    degrees = rng.uniform(11, 18) + drift(rng, len(dates), 10) - lagged(climate.temperature_c, log_uniform(rng, 2, 16))
    morning_h = rng.uniform(4.5, 8)
    if rng.random() < 0.5:
        comfort = between(rng, dates, morning_h, rng.uniform(13, 17))
    else:
        comfort = np.maximum(between(rng, dates, morning_h, 2.5), between(rng, dates, rng.uniform(15, 18), 5.5))
    # After a setback, the home must be warmed up again.
    schedule = 1 - setback * (1 - comfort) + setback * rng.uniform(0, 2) * (comfort - lagged(comfort, 2)).clip(min=0)
    return np.asarray(loss_kw_per_c * degrees.clip(min=0) * schedule * _habits(rng, len(dates)))


def resistive_heating(rng: Generator, climate: Climate, dates: Series, size: float) -> Series:
    """Returns the use of a whole-home system, of storage heaters on a night timer, or of one portable heater."""
    kind, loss = rng.random(), size * log_uniform(rng, 0.04, 0.3)
    if kind < 0.25:
        cold = logistic((rng.uniform(3, 12) - climate.temperature_c.mean(1, keepdims=True)) / 2.5)
        in_use = between(rng, dates, rng.uniform(5, 19), rng.uniform(2, 8)) * (rng.random(cold.shape) < cold)
        return cycled(rng, in_use * (power_kw := rng.uniform(0.8, 2.4)) * rng.uniform(0.5, 1), power_kw)
    demand_kw = _heat_demand_kw(rng, climate, dates, loss, rng.choice([0, rng.uniform(0.2, 1)]))
    capacity_kw = loss * max(22 - climate.winter_c, 12) * rng.uniform(1.2, 3)
    if kind < 0.37:
        daily_kwh, start_h = demand_kw.sum(1, keepdims=True), rng.uniform(22, 25) % 24
        heaters = (on_timer(daily_kwh * rng.uniform(0.2, 0.45), capacity_kw / 2.5, start_h) for _ in range(3))
        return np.asarray(sum(heaters))
    return cycled(rng, demand_kw, capacity_kw)


def heat_pump(rng: Generator, climate: Climate, dates: Series, size: float, *, ducted: bool) -> tuple[Series, Series]:
    """Returns the use of a heat pump and of its resistive backup.

    A ducted one, as in North America, also cools. The other kind warms radiators steadily, and often the hot water too.
    """
    loss = max(size, 0.5) * log_uniform(rng, 0.08, 0.35)
    demand_kw = _heat_demand_kw(rng, climate, dates, loss, rng.uniform(0, 0.8 if ducted else 0.5))
    performance = (rng.uniform(2.8, 4.2) + rng.uniform(0.03, 0.1) * (climate.temperature_c - 7)).clip(1.5, 6)
    capacity_kw = max(loss * max(20 - climate.winter_c, 10) / 3 * rng.uniform(0.9, 2.2), 0.8)
    backup_kw = (demand_kw - capacity_kw * performance * (0.75 if ducted else 1)).clip(min=0)
    used = cycled(rng, demand_kw / performance, capacity_kw) + rng.uniform(0.005, 0.06)
    if ducted:
        return np.maximum(used, central_cooling(rng, climate, dates, size)), cycled(rng, backup_kw, 10)
    if rng.random() < 0.75:
        runs, wander_h = rng.integers(1, 4), rng.choice([0, 1, 4])
        for start_h in rng.uniform(0, 24) + np.arange(runs) * 24 / runs:
            starts_h = (start_h + rng.normal(0, wander_h, (len(dates), 1))) % 24
            daily_kwh = rng.uniform(6, 14) / runs / performance.mean(1, keepdims=True) * _habits(rng, len(dates))
            used = used + on_timer(daily_kwh, capacity_kw, starts_h)
    return used + backup_kw, 0 * used


def _felt_c(rng: Generator, climate: Climate) -> Series:
    felt_c = lagged(climate.temperature_c, log_uniform(rng, 1, 10)) + 1.2 * drift(rng, len(climate.direct), 8)
    return np.asarray(felt_c + rng.uniform(0, 3) * (climate.direct.mean(1, keepdims=True) - 0.5))


def central_cooling(rng: Generator, climate: Climate, dates: Series, size: float) -> Series:
    """Returns the use of an air conditioner that a thermostat controls."""
    away = between(rng, dates, rng.choice([8.0, 23.0]), rng.uniform(6, 10)) * rng.choice([0, rng.uniform(1, 5)])
    degrees = _felt_c(rng, climate) - rng.uniform(18, 24) - max(climate.summer_c - 26, 0) / 2 - away
    slope = max(size, 0.4) * log_uniform(rng, 0.08, 0.4)
    return cycled(rng, slope * degrees.clip(min=0) * _habits(rng, len(dates)), slope * rng.uniform(8, 18))


def room_cooling(rng: Generator, climate: Climate, dates: Series) -> Series:
    """Returns the use of air conditioners that people switch on in a room, at night or for a part of the day."""
    felt_c, used = _felt_c(rng, climate), np.zeros_like(climate.temperature_c)
    threshold_c = min(rng.uniform(21, 27) + max(climate.summer_c - 26, 0) * 0.6, climate.summer_c + 2)
    for _ in range(1 + rng.poisson(1.6 if climate.summer_c > 27 else 0.4)):
        power_kw, start_h = log_uniform(rng, 0.6, 2.4), rng.choice([12.0, 15.0, 18.0, 22.0, 22.5]) + rng.normal(0, 1.2)
        wanted = logistic((felt_c.mean(1, keepdims=True) - threshold_c - rng.normal(0, 1.5)) / rng.uniform(0.7, 2))
        on_days = np.repeat(rng.random(len(dates)) < wanted[:, 0] * rng.uniform(0.6, 1.2), 24)
        in_use = between(rng, dates, start_h, log_uniform(rng, 3, 12 if rng.random() < 0.85 else 22))
        in_use = in_use * np.roll(on_days, int(start_h) - 3).reshape(-1, 24)
        duty = (rng.uniform(0.35, 0.9) + 0.04 * (felt_c - threshold_c)) * _habits(rng, len(dates))
        used += in_use * cycled(rng, power_kw * duty.clip(min=0.15), power_kw)
    return used


def fans(rng: Generator, climate: Climate) -> Series:
    """Returns the use of ceiling fans, which are not counted as cooling."""
    wanted = logistic((_felt_c(rng, climate) - rng.uniform(22, 27)) / 2)
    return np.asarray(rng.uniform(0.02, 0.3) * wanted * rng.gamma(12, 1 / 12, wanted.shape))
