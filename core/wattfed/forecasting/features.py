"""This module computes the networks' inputs in units of the home's recent mean, so homes of any size look alike."""

import numpy as np
from numpy.typing import NDArray

from wattfed.config.sections import ForecastSettings
from wattfed.config.spec import TrainingSpec
from wattfed.forecasting.series import BASELINE_DAYS, Series, Values, recent_mean
from wattfed.readings.clock import DAY_S, is_weekend

_RECENT_HOURS = (1, 3, 6, 12, 24, 72, 168)
_LAST_STEPS = 4
HISTORY = "history"
"""This feature is the load itself over `forecast.history_hours`. It comes first among the past features."""
_Columns = dict[str, Values]


class Features:
    """This holds each feature's value at each of a home's steps, from which the inputs for any origin are picked.

    A feature whose name starts with `past.` is taken at the origin, and one with `ahead.` at each step ahead.
    """

    def __init__(self, series: Series, spec: TrainingSpec) -> None:
        self._series, self._has_history = series, HISTORY in spec.features
        self._tables: list[_Table] = []
        if set(spec.features) != {HISTORY}:
            in_kwh, others = _columns(series, weather=spec.model.weather)
            self._usual_kwh = in_kwh["ahead.smooth_28d"].astype(np.float32)
            self._tables = [_Table(_on(side, spec), in_kwh, others, len(series.load_kwh)) for side in ("past", "ahead")]

    def at(self, origins: NDArray[np.intp]) -> tuple[Values, Values, Values]:
        """Return the past (origins, features), the steps ahead (origins, horizon, features), and a first guess."""
        series, targets = self._series, self._series.targets(origins)
        level, pasts = series.level_kwh[origins, None], []
        ahead, guess = np.zeros((*targets.shape, 0), np.float32), np.ones(targets.shape, np.float32)
        if self._has_history:
            steps = origins[:, None] + np.arange(-series.settings.history_steps, 0)
            pasts.append(np.nan_to_num(np.where(steps >= 0, series.load_kwh[steps.clip(min=0)], np.nan) / level, nan=1))
        if self._tables:
            guess = np.nan_to_num(self._usual_kwh[targets] / level, nan=1)
            pasts.append(self._tables[0].at(origins, level, 1))
            ahead = self._tables[1].at(targets, level[..., None], guess[..., None])
        return np.concatenate(pasts, -1, dtype=np.float32), ahead, guess


class _Table:
    """This holds some features as (steps, features). Those in kWh are scaled only once the origin is known."""

    def __init__(self, names: list[str], in_kwh: _Columns, others: _Columns, steps: int) -> None:
        self._values = np.empty((steps, len(names)), np.float32)
        for column, name in enumerate(names):
            self._values[:, column] = in_kwh[name] if name in in_kwh else np.nan_to_num(others[name])
        scaled = np.flatnonzero([name in in_kwh for name in names])
        # By default those in kWh come first, and a slice of them needs no copy.
        self._in_kwh = slice(len(scaled)) if (scaled < len(scaled)).all() else scaled

    def at(self, steps: NDArray[np.intp], level_kwh: Values, fallback: Values | float) -> Values:
        values = self._values[steps]
        ratios = values[..., self._in_kwh] / level_kwh
        values[..., self._in_kwh] = 2 * (np.sqrt(np.where(np.isnan(ratios), fallback, ratios)) - 1)
        return values


def widths(spec: TrainingSpec) -> tuple[int, int]:
    """Return how many inputs the spec's features give of the past, and of each step ahead."""
    return len(_on("past", spec)) + (HISTORY in spec.features) * spec.forecast.history_steps, len(_on("ahead", spec))


def _on(side: str, spec: TrainingSpec) -> list[str]:
    return [name for name in spec.features if name.startswith(f"{side}.")]


def _columns(series: Series, *, weather: bool) -> tuple[_Columns, _Columns]:
    """Return every feature: those that are in kWh, and the others."""
    load, day, same_slot = series.load_kwh, series.settings.steps_per_day, series.same_slot
    reach = max(day // 48, 1)
    # This mean is centred on each step, since a household's routine shifts a little from day to day.
    smooth = np.append(recent_mean(load, 2 * reach + 1)[reach + 1 :], np.full(reach + 1, np.nan))
    usual, weekend = same_slot(load, BASELINE_DAYS), is_weekend(series.clock_s // DAY_S)
    like_days = [same_slot(np.where(weekend == each, smooth, np.nan), 42, reach=reach) for each in (False, True)]
    spans = {hours: max(hours * day // 24, 1) for hours in _RECENT_HOURS}
    change, deviation, log_load = np.abs(load - _lagged(load, 1)), np.abs(load - usual), np.log(load + 0.01)
    in_kwh = {
        **{f"past.lag_{steps}": _lagged(load, steps) for steps in range(1, _LAST_STEPS + 1)},
        **{f"past.mean_{hours}h": recent_mean(load, span) for hours, span in spans.items()},
        "past.usual_lag_1": recent_mean(usual, 1),
        **{f"past.usual_{hours}h": recent_mean(usual, spans[hours]) for hours in (1, 3, 6)},
        "past.change_6h": recent_mean(change, spans[6]),
        "past.deviation_24h": recent_mean(deviation, spans[24]),
        "past.deviation_14d": recent_mean(deviation, 14 * day),
        "past.geometric_24h": np.exp(recent_mean(log_load, day)),
        # These describe the same time of day on earlier days.
        "ahead.smooth_28d": same_slot(smooth, BASELINE_DAYS, reach=reach),
        "ahead.mean_28d": usual,
        **{f"ahead.mean_{days}d": same_slot(load, days) for days in (1, 7, 84)},
        **{f"ahead.smooth_{days}d": same_slot(smooth, days, reach=reach) for days in (1, 3, 10)},
        **{f"ahead.weekday_{weeks}w": same_slot(smooth, weeks, every_days=7, reach=reach) for weeks in (1, 6)},
        "ahead.like_days_42d": np.where(weekend, like_days[1], like_days[0]),
        "ahead.std_28d": np.sqrt(np.maximum(same_slot(load * load, BASELINE_DAYS) - usual * usual, 0)),
        "ahead.geometric_14d": np.exp(same_slot(np.log(load + 0.01), 14)),
    }
    angle = 2 * np.pi * (series.clock_s % DAY_S) / DAY_S
    calendar = {f"{wave.__name__}_{n}": wave(n * angle) for n in (1, 2, 3) for wave in (np.sin, np.cos)}
    temperature = (series.temperature_c - 15) / 8 if weather else load * np.nan
    seasonal = recent_mean(temperature, BASELINE_DAYS * day)
    coming = temperature if series.settings.future_weather else load * np.nan
    return in_kwh, {
        **{
            f"{side}.{name}": each
            for side in ("past", "ahead")
            for name, each in (calendar | {"weekend": weekend}).items()
        },
        **{f"past.temperature_{hours}h": recent_mean(temperature, spans[hours]) for hours in (1, 24)},
        "past.temperature_28d": seasonal,
        "past.temperature_unknown": np.isnan(seasonal),
        "past.history_length": np.minimum(np.cumsum(np.isfinite(_lagged(load, 1))) / (BASELINE_DAYS * day), 1),
        "ahead.temperature_1d": same_slot(temperature, 1),
        "ahead.temperature": coming,
        "ahead.temperature_unknown": np.isnan(coming),
    }


def _lagged(values: Values, steps: int) -> Values:
    return np.append(np.full(steps, np.nan, np.float32), values)[: len(values)]


_STEPS, _ONES = np.arange(48), np.ones(48, np.float32)
_TWO_DAYS = Series(ForecastSettings(), 3600 * _STEPS, 3600 * _STEPS, _ONES, _ONES, _ONES > 0, _ONES < 0)
DEFAULT_FEATURES = tuple(name for columns in _columns(_TWO_DAYS, weather=True) for name in columns)
ALL_FEATURES = frozenset({*DEFAULT_FEATURES, HISTORY})
