"""The networks' inputs. Every scale is a constant: none is a statistic pooled from homes' readings."""

import numpy as np

from wattfed.disaggregation.days import Days, Grid
from wattfed.settings import ModelSettings


def feature_count(model: ModelSettings) -> int:
    return 6 if model.weather else 2


def features(days: Days, model: ModelSettings) -> Grid:
    """(days, 24, features): paper 1's load, temperature and humidity, each beside a flag for unknown."""
    series = [days.load_kwh / 2]
    if model.weather:
        series += [(days.temperature_c - 12) / 10, (days.humidity_pct - 70) / 30]
    values = np.stack(series, axis=-1)
    return np.concatenate([np.nan_to_num(values), np.isnan(values)], axis=-1, dtype=np.float32)
