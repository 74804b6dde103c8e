"""This module computes the networks' inputs. Every scale is a constant, and all context comes from the home's meter.

The date enters only as the season, which is reversed in the southern hemisphere.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import reduce

import numpy as np

from wattfed.config.spec import TrainingSpec
from wattfed.disaggregation.days import Days, Grid
from wattfed.disaggregation.rolling import Series, mean, quantiles, rolling_mean, rolling_std, shifted
from wattfed.disaggregation.windows import windows
from wattfed.readings.clock import YEAR_DAYS, is_weekend

_MIDSUMMER_DAY = 200  # This is 20 July, about the warmest day in the north.
_TEMPERATURES_C = np.arange(-10, 36, 3, dtype=np.float32)
_MILD = (_TEMPERATURES_C >= 11) & (_TEMPERATURES_C <= 23)
_HOUR_ANGLE = np.arange(24, dtype=np.float32) * np.float32(np.pi / 12)
_CLOCK = {f"hour_{wave.__name__}_{turns}": wave(turns * _HOUR_ANGLE) for turns in (1, 2) for wave in (np.sin, np.cos)}


class Features:
    """`Features` computes the named features of one window's days, each at most once, for any number of networks."""

    def __init__(self, days: Days) -> None:
        self.days = days
        self._named: dict[str, Series] = {}

    def select(self, names: Sequence[str]) -> Grid:
        for group, its_names in _GROUPS.items():
            if its_names[0] not in self._named and not set(names).isdisjoint(its_names):
                self._named |= group(self.days)
        return stacked(self._named, names, len(self.days.dates))

    def for_model(self, spec: TrainingSpec) -> Grid:
        if spec.model.weather:
            return self.select(spec.features)
        unknown = np.full_like(self.days.load_kwh, np.nan)
        return Features(replace(self.days, temperature_c=unknown, humidity_pct=unknown)).select(spec.features)


def features(days: Days, spec: TrainingSpec) -> Grid:
    """Returns the features that the spec names for a history of any length, as (days, 24, features)."""
    blocks = [Features(days[window.context]).for_model(spec)[window.block] for window in windows(days.dates)]
    return blocks[0] if len(blocks) == 1 else np.concatenate(blocks)


def stacked(named: Mapping[str, Series], names: Sequence[str], days: int) -> Grid:
    """Returns the named series as (days, 24, features). An unknown value becomes zero."""
    planes = np.empty((len(names), days, 24), np.float32)
    for plane, name in zip(planes, names, strict=True):
        plane[:] = np.where(np.isnan(named[name]), 0, named[name])
    return planes.transpose(1, 2, 0)


def season_features(days: Days) -> dict[str, Series]:
    """Returns the season and the distance from the equator, which stand in for the weather where there is none."""
    angle = 2 * np.pi * (days.dates[:, None] - _MIDSUMMER_DAY) / YEAR_DAYS
    return {
        "summer": np.sign(days.latitude) * np.cos(angle),
        "autumn": np.sign(days.latitude) * np.sin(angle),
        "latitude": np.array((abs(days.latitude) - 38) / 15),
        "latitude_unknown": np.array(np.isnan(days.latitude)),
    }


def _power_features(days: Days) -> dict[str, Series]:
    """Returns steps and peaks on a linear scale, on which a charger adds the same amount whatever else is running."""
    load = days.load_kwh
    steps = np.diff(load.ravel(), prepend=np.float32(np.nan)).reshape(load.shape)
    above = load - np.fmin.reduce(load, 1)[:, None]
    peaks = dict(zip(("90", "97", "99"), quantiles(above, [0.9, 0.97, 0.995]), strict=True))
    return {
        "step": (steps / 3).clip(-4, 4),
        "above_day_min_against_peak": (above / (peaks["99"] + 0.1)).clip(max=2),
        **{f"peak_{level}": np.minimum(kwh / 4, 4) for level, kwh in peaks.items()},
    }


def _hourly_features(days: Days) -> dict[str, Series]:
    """Return paper 1's inputs, which need no other day."""
    values = {
        "load": days.load_kwh / 2,
        "temperature": (days.temperature_c - 12) / 10,
        "humidity": (days.humidity_pct - 70) / 30,
    }
    return values | {f"{name}_unknown": np.isnan(series) for name, series in values.items()}


@np.errstate(invalid="ignore", divide="ignore")
def _context_features(days: Days) -> dict[str, Series]:
    load, temperature_c = days.load_kwh, days.temperature_c
    day_mean, day_min, day_max = mean(load, 1), np.fmin.reduce(load, 1)[:, None], np.fmax.reduce(load, 1)[:, None]
    rise = np.diff(load.ravel(), prepend=np.float32(np.nan)).reshape(load.shape)
    usual, day_c, nearby = rolling_mean(load), mean(temperature_c, 1), shifted(load)
    yesterday, _, tomorrow = shifted(load, 1)
    return {
        "log_load": _level(load),
        "load_yesterday": _level(yesterday),
        "load_tomorrow": _level(tomorrow),
        "above_day_min": _level(load - day_min),
        "day_mean": _level(day_mean),
        "day_min": _level(day_min),
        "day_max": _level(day_max),
        "fortnight_hour_mean": _level(usual),
        "fortnight_hour_std": _level(rolling_std(load, usual)),
        "fortnight_hour_min": _level(reduce(np.fmin, nearby)),
        "fortnight_day_min": _level(rolling_mean(day_min)),
        "fortnight_day_mean": _level(rolling_mean(day_mean)),
        "rise": _change(rise),
        "next_rise": _change(np.append(rise.ravel()[1:], np.float32(np.nan)).reshape(load.shape)),
        "above_fortnight": _change(load - usual),
        "capped_load": (load / 3).clip(max=5),
        "load_unknown": np.isnan(load),
        **_CLOCK,
        "weekend": is_weekend(days.dates[:, None]),
        "hour_temperature": (temperature_c - 12) / 8,
        "day_temperature": (day_c - 12) / 8,
        "fortnight_temperature": (rolling_mean(day_c) - 12) / 8,
        "temperature_unknown": np.isnan(temperature_c),
        **_against_quiet_days(load, usual, day_mean, {"min": day_min, "max": day_max, "rise": mean(np.abs(rise), 1)}),
        **_against_temperature(load, day_c),
    }


def _against_quiet_days(load: Series, usual: Series, day_mean: Series, shape: dict[str, Series]) -> dict[str, Series]:
    """Describes the home's load in its quiet season, with no heating or cooling, and how far above that each day is.

    The very quietest weeks are left out, since the household was probably away.
    """
    weekly = rolling_mean(day_mean, 3)[:, 0] + 0 * day_mean[:, 0]
    away, quiet, busy = quantiles(weekly, [0.05, 0.35, 0.8])
    rows = (weekly >= away) & (weekly <= quiet)
    profile = mean(load[rows], 0)
    base = mean(profile, 1)
    return {
        "quiet_hour_mean": _level(profile),
        "quiet_day_mean": _level(base),
        **{f"quiet_day_{name}": _level(mean(series[rows], 0)) for name, series in shape.items()},
        "day_above_quiet": _change(day_mean - base),
        "fortnight_above_quiet": _change(usual - profile),
        "busy_above_quiet": _change(busy - base),
        "history_length": np.array(min(np.isfinite(weekly).sum() / 200, 1), np.float32),
    }


def _against_temperature(load: Series, day_c: Series) -> dict[str, Series]:
    """Describes the load-temperature curve: the lowest load in mild weather, and what each day's temperature adds."""
    nearness = np.nan_to_num(np.exp(-0.5 * ((day_c - _TEMPERATURES_C) / 2) ** 2))  # (days, temperatures)
    seen = nearness.T @ np.isfinite(load).astype(np.float32)
    curve = np.where(seen > 3, nearness.T @ np.nan_to_num(load) / seen, np.nan)  # (temperatures, 24)
    heights = np.where(_MILD, np.nan_to_num(curve.mean(axis=1), nan=np.inf), np.inf)
    mild = curve[None, heights.argmin()] if np.isfinite(heights.min()) else np.full((1, 24), np.nan, np.float32)
    extra = nearness @ np.nan_to_num(curve) / (nearness @ np.isfinite(curve).astype(np.float32)) - mild
    return {
        "mild_hour_mean": _level(mild),
        "mild_unknown": np.isnan(mild),
        "hour_above_mild": _change(extra),
        "day_above_mild": _change(mean(extra, 1)),
    }


def _level(kwh: Series) -> Series:
    return np.asarray(np.log(kwh + 0.1))


def _change(kwh: Series) -> Series:
    return np.asarray(np.arcsinh(2 * kwh))


_HOURS = np.ones((1, 24), np.float32)
ONE_DAY = Days(np.zeros(1, np.int32), _HOURS, _HOURS, _HOURS, _HOURS[..., None], _HOURS[0, :1])
_GROUPS = {
    group: tuple(group(ONE_DAY)) for group in (_hourly_features, _context_features, season_features, _power_features)
}
DEFAULT_FEATURES, SEASON_FEATURES, POWER_FEATURES = (
    _GROUPS[group] for group in (_context_features, season_features, _power_features)
)
ALL_FEATURES = frozenset(name for names in _GROUPS.values() for name in names)
