"""wattfed estimates each appliance's electricity use from a household's meter readings, and forecasts its load.

>>> import wattfed
>>> readings = wattfed.read("readings.csv", timezone="Europe/Dublin")
>>> trained = wattfed.train(readings)
>>> months = wattfed.disaggregate(readings, trained, resolution="month")
"""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from wattfed.config.run import RunSettings
    from wattfed.disaggregation.detection import detect
    from wattfed.disaggregation.disaggregator import disaggregate
    from wattfed.disaggregation.evaluation import evaluate
    from wattfed.errors import WattfedError
    from wattfed.models.model import Models
    from wattfed.readings.collection import Readings
    from wattfed.readings.reading import read
    from wattfed.readings.simulated import simulate
    from wattfed.training.forecasts import forecast
    from wattfed.training.local_run import train

__all__ = [
    "Models",
    "Readings",
    "RunSettings",
    "WattfedError",
    "detect",
    "disaggregate",
    "evaluate",
    "forecast",
    "read",
    "simulate",
    "train",
]

# These are imported on first use, since the dashboard API must run without torch and `wattfed --help` must start fast.
_MODULES = {
    "Models": "models.model",
    "Readings": "readings.collection",
    "RunSettings": "config.run",
    "WattfedError": "errors",
    "detect": "disaggregation.detection",
    "disaggregate": "disaggregation.disaggregator",
    "evaluate": "disaggregation.evaluation",
    "forecast": "training.forecasts",
    "read": "readings.reading",
    "simulate": "readings.simulated",
    "train": "training.local_run",
}

if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        if name not in _MODULES:
            raise AttributeError(f"module 'wattfed' has no attribute {name!r}")
        return getattr(import_module(f"wattfed.{_MODULES[name]}"), name)
