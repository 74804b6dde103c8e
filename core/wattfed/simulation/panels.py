"""This module simulates solar panels of random size, tilt, direction, shade and inverter limit."""

import numpy as np
from numpy.random import Generator

from wattfed.disaggregation.rolling import Series
from wattfed.disaggregation.solar_features import declination, sun_height
from wattfed.simulation.climates import Climate, clear_sky
from wattfed.simulation.patterns import HOURS, drift, log_uniform


def generation_kwh(rng: Generator, climate: Climate, dates: Series, mean_load_kw: float) -> Series:
    """Returns each hour's generation as (days, 24). The panels' size is random, in proportion to the load."""
    tilt_of_sun = declination(dates) * np.sign(climate.latitude)
    summer_time = (tilt_of_sun > rng.uniform(-0.25, 0.05)) * (rng.random() < 0.6)
    angle = (HOURS - 11.5 - rng.uniform(-0.7, 1.2) - summer_time) * np.pi / 12
    latitude = abs(climate.latitude)
    up, west = sun_height(latitude, tilt_of_sun, angle), np.cos(tilt_of_sun) * np.sin(angle)
    toward_equator = sun_height(latitude - 90, tilt_of_sun, angle)
    direct, diffuse = clear_sky(up)
    # A sunnier or duller place than the real one is made by blending in a clear or an overcast sky.
    blend, other_sky = rng.uniform(0, 0.6) * (rng.random() < 0.5), rng.choice([0.0, 1.0])
    direct = direct * ((1 - blend) * climate.direct + blend * other_sky)
    diffuse = diffuse * ((1 - blend) * climate.diffuse + blend)
    horizon = np.where(west > 0, *(rng.exponential(0.07, 2)))
    direct = direct * ((up - horizon) / 0.1 + 0.5).clip(0, 1)
    light = np.zeros_like(up)
    for _ in range(rng.integers(1, 3)):
        tilt, facing = np.radians(rng.uniform(5, 20 + latitude / 2)), np.radians(rng.normal(0, 45))
        incidence = up * np.cos(tilt) + np.sin(tilt) * (toward_equator * np.cos(facing) + west * np.sin(facing))
        light += direct * incidence.clip(min=0) + diffuse * (1 + np.cos(tilt)) / 2
    power = light / light.max() if light.any() else light
    power = power * (1 - 0.004 * (climate.temperature_c + 25 * power - 25)) * (1 + 0.03 * drift(rng, len(dates), 20))
    power = (power.clip(max=rng.uniform(0.7, 1.2) * power.max()) - 0.005).clip(min=0)
    peak_kw = np.clip(mean_load_kw * log_uniform(rng, 1.3, 16), 0.5, 20)
    return np.asarray(peak_kw * power, np.float32)
