"""This module computes the solar network's inputs from a home's net flow, which is its import less its export.

Energies are in units of the home's own size, and hours count from its own solar noon, so that neither the size of its
panels nor its place in its time zone matters.
"""

from functools import reduce

import numpy as np

from wattfed.disaggregation.days import Days, Grid
from wattfed.disaggregation.features import ONE_DAY, stacked
from wattfed.disaggregation.rolling import Series, mean, quantiles, rolling_mean, rolling_std, shifted
from wattfed.readings.clock import YEAR_DAYS, is_weekend

_HOUR_ANGLE = np.arange(24) * np.pi / 12
_NEARBY_DAYS = 12
_SOLSTICE_DAY = 171
_EARTH_TILT = np.radians(23.44)


def declination(dates: Series) -> Series:
    """Returns the sun's angle north of the equator, in radians, as (days, 1)."""
    return np.asarray(_EARTH_TILT * np.cos(2 * np.pi * (dates[:, None] - _SOLSTICE_DAY) / YEAR_DAYS))


def sun_height(latitude: float, declination: Series, hour_angle: Series) -> Series:
    """Returns the sine of the sun's elevation."""
    place = np.radians(latitude)
    return np.asarray(np.sin(place) * np.sin(declination) + np.cos(place) * np.cos(declination) * np.cos(hour_angle))


def hour_angle(exported_kwh: Grid) -> Series:
    """Returns each hour's angle from the time of day around which the exports are centred, as (24,)."""
    return np.asarray(_HOUR_ANGLE - np.angle(np.nansum(exported_kwh, axis=0) @ np.exp(1j * _HOUR_ANGLE)))


def size_kwh(net_kwh: Grid) -> float:
    return float(np.nansum(np.abs(net_kwh)) / np.isfinite(net_kwh).sum().clip(min=1)) + 0.02


@np.errstate(invalid="ignore", divide="ignore")
def _named(days: Days, net_kwh: Grid) -> dict[str, Series]:
    net = net_kwh / np.float32(size_kwh(net_kwh))
    exported = (-net).clip(min=0)
    angle = hour_angle(exported)
    dark = net[:, np.argsort(np.cos(angle))[:10]]
    night, base = mean(dark, 1), np.fmin.reduce(dark, 1)[:, None]
    lowest, day_export = np.fmin.reduce(net, 1)[:, None], mean(exported, 1)
    nearby, usual = shifted(net, _NEARBY_DAYS), rolling_mean(net, _NEARBY_DAYS)
    best_export = reduce(np.fmax, shifted(day_export, _NEARBY_DAYS))
    energies = {
        "net": net,
        "above_base": net - base,
        "nearby_hour_mean": usual,
        "nearby_hour_min": reduce(np.fmin, nearby),
        "nearby_hour_max": reduce(np.fmax, nearby),
        "nearby_hour_std": rolling_std(net, usual, _NEARBY_DAYS),
        "year_hour_min": np.fmin.reduce(net, 0)[None],
        "year_hour_mean": mean(net, 0),
        "night": night,
        "base": base,
        "nearby_night": rolling_mean(night, _NEARBY_DAYS),
        "nearby_base": rolling_mean(base, _NEARBY_DAYS),
        "year_night": mean(night, 0),
        "day_min": lowest,
        "day_mean": mean(net, 1),
        "best_export": best_export,
        "peak_export": quantiles(-lowest, [0.97]),
        "quiet_night": quantiles(night, [0.15]),
    }
    return {name: np.arcsinh(2 * series) / 2 for name, series in energies.items()} | {
        "linear_net": (net / 2).clip(-4, 4),
        "linear_hour_min": (energies["nearby_hour_min"] / 2).clip(-4, 4),
        "linear_year_hour_min": (energies["year_hour_min"] / 2).clip(-4, 4),
        "against_best_day": day_export / (best_export + 0.01),
        "exporting_days": rolling_mean((day_export > 0) + 0 * day_export, _NEARBY_DAYS),
        "log_size": np.log(np.array(size_kwh(net_kwh))),
        "sun_height": sun_height(days.latitude, declination(days.dates), angle),
        "declination": declination(days.dates) * np.sign(days.latitude) / _EARTH_TILT,
        "latitude_unknown": np.array(np.isnan(days.latitude)),
        "hour_cos": np.cos(angle),
        "hour_sin": np.sin(angle),
        "weekend": is_weekend(days.dates[:, None]),
        "unknown": np.isnan(net),
        "history_length": np.array(min(np.isfinite(night).sum() / 200, 1)),
    }


def solar_features(days: Days, net_kwh: Grid) -> Grid:
    """Returns the features as (days, 24, features). Of `days`, only the dates and the latitude are used."""
    return stacked(_named(days, net_kwh), SOLAR_FEATURES, len(days.dates))


SOLAR_FEATURES = tuple(_named(ONE_DAY, ONE_DAY.load_kwh))
