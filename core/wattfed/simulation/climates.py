"""This module makes up climates from the equator to the Arctic Circle, with the day-to-day weather of real places."""

from dataclasses import dataclass

import numpy as np
from numpy.random import Generator

from wattfed.disaggregation.rolling import Series, rolling_mean
from wattfed.disaggregation.solar_features import declination, sun_height
from wattfed.readings.clock import YEAR_DAYS
from wattfed.simulation.patterns import HOURS

_YEAR = np.arange(365)


def clear_sky(height: Series) -> tuple[Series, Series]:
    """Returns a clear sky's direct normal and diffuse irradiance in kW/m², by Meinel's formula."""
    direct = 1.353 * 0.7 ** (height.clip(min=0.01) ** -0.678) * (height > 0)
    return direct, 0.12 * np.sqrt(height.clip(min=0))


@dataclass(frozen=True)
class Weather:
    """`Weather` holds a real place's year as (365, 24) grids, with its seasons and its latitude taken out."""

    swings_c: Series
    """This is each hour's temperature less the mean of the month around it."""
    direct: Series
    """This is the direct sunshine as a share of a clear sky's, as `diffuse` is of the diffuse light."""
    diffuse: Series

    @classmethod
    def of(cls, latitude: float, temperature_c: Series, direct_kw: Series, diffuse_kw: Series) -> Weather:
        """Takes one year from 1 January, on the place's standard time."""
        noon_h = np.average(HOURS, weights=(direct_kw + diffuse_kw).sum(axis=0))
        height = sun_height(latitude, declination(_YEAR), (HOURS - noon_h) * np.pi / 12)
        high = height > 0.15

        def share(real: Series, clear: Series) -> Series:
            # Longer days elsewhere need a value for hours that are dark here, and take the day's mean.
            of_day = (real * high).sum(1, keepdims=True) / (clear * high).sum(1, keepdims=True)
            return np.asarray(np.where(high, real / clear.clip(min=1e-3), of_day).clip(0, 5))

        direct, diffuse = map(share, (direct_kw, diffuse_kw), clear_sky(height), strict=True)
        return cls(
            temperature_c - rolling_mean(temperature_c.mean(1, keepdims=True), 15), direct.clip(0, 1.15), diffuse
        )


@dataclass(frozen=True)
class Climate:
    """A `Climate` holds a simulated place's weather on a home's dates, as (days, 24) grids."""

    latitude: float
    temperature_c: Series
    direct: Series
    diffuse: Series
    summer_c: float
    """This is the mean temperature of the warmest season, as `winter_c` is of the coldest."""
    winter_c: float


def made_up_climate(rng: Generator, weather: Weather, dates: Series, latitude: float) -> Climate:
    """Returns a climate that could occur at this latitude, which is negative in the southern hemisphere."""
    degrees = abs(latitude)
    mean_c = min(28 - 0.006 * degrees**2 + rng.normal(0, 2.8), 30)
    amplitude_c = 0.5 + degrees * rng.uniform(0.1, 0.36 if degrees < 45 else 0.26)
    # Where a monsoon follows the heat, the hottest weeks come earlier.
    warmest_day = 205 - rng.uniform(0, max(60 - 1.3 * degrees, 10))
    day = (dates + (latitude < 0) * YEAR_DAYS / 2) % YEAR_DAYS
    seasons = np.cos(2 * np.pi * (day - warmest_day) / YEAR_DAYS)[:, None]
    seasons = seasons + rng.uniform(0, 0.25) * (1 - 2 * seasons**2)
    rows = (day.astype(int) + rng.integers(-20, 20)) % 365
    swings_c = weather.swings_c[rows] * rng.uniform(0.6, 1.1) * min(0.45 + degrees / 70, 1)
    temperature_c = mean_c + amplitude_c * seasons + swings_c
    return Climate(
        latitude, temperature_c, weather.direct[rows], weather.diffuse[rows], mean_c + amplitude_c, mean_c - amplitude_c
    )
