"""This module derives a spec from a version 1 model file, which held all of a run's settings but no feature names."""

from typing import Any

from wattfed.config.run import RunSettings, merged
from wattfed.config.spec import TrainingSpec

_FEATURES = {
    "compact": """
        log_load load_yesterday load_tomorrow above_day_min day_mean day_min day_max fortnight_hour_mean
        fortnight_hour_std fortnight_hour_min fortnight_day_min fortnight_day_mean rise next_rise above_fortnight
        capped_load load_unknown hour_sin_1 hour_cos_1 hour_sin_2 hour_cos_2 weekend hour_temperature day_temperature
        fortnight_temperature temperature_unknown quiet_hour_mean quiet_day_mean quiet_day_min quiet_day_max
        quiet_day_rise day_above_quiet fortnight_above_quiet busy_above_quiet history_length mild_hour_mean
        mild_unknown hour_above_mild day_above_mild
    """,
    "residual": """
        past.lag_1 past.lag_2 past.lag_3 past.lag_4 past.mean_1h past.mean_3h past.mean_6h past.mean_12h past.mean_24h
        past.mean_72h past.mean_168h past.usual_lag_1 past.usual_1h past.usual_3h past.usual_6h past.change_6h
        past.deviation_24h past.deviation_14d past.geometric_24h ahead.smooth_28d ahead.mean_28d ahead.mean_1d
        ahead.mean_7d ahead.mean_84d ahead.smooth_1d ahead.smooth_3d ahead.smooth_10d ahead.weekday_1w
        ahead.weekday_6w ahead.like_days_42d ahead.std_28d ahead.geometric_14d past.sin_1 past.cos_1 past.sin_2
        past.cos_2 past.sin_3 past.cos_3 past.weekend ahead.sin_1 ahead.cos_1 ahead.sin_2 ahead.cos_2 ahead.sin_3
        ahead.cos_3 ahead.weekend past.temperature_1h past.temperature_24h past.temperature_28d
        past.temperature_unknown past.history_length ahead.temperature_1d ahead.temperature ahead.temperature_unknown
    """,
    "lstm": "history",
}
_PAPER_FEATURES = {
    True: "load temperature humidity load_unknown temperature_unknown humidity_unknown",
    False: "load load_unknown",
}


def spec_of_version_1(stored: dict[str, Any]) -> TrainingSpec:
    spec = RunSettings.model_validate(merged(stored, {"use_starter": False, "training": {"dropout": 0}})).spec
    names = _FEATURES.get(spec.model.name, _PAPER_FEATURES[spec.model.weather])
    return spec.model_copy(update={"features": tuple(names.split())})
