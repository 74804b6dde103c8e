"""This module lists the settings that each task and preset supply, where they differ from the fields' defaults."""

from typing import Any

_PAPER_TRAINING = {"learning_rate": 0.001, "schedule": "constant", "min_batches": 1, "household_epochs": 0}
_PAPER_FORECAST: dict[str, Any] = {
    "epochs": 45,
    "model": {"name": "lstm", "layers": 2, "units": 64, "weather": False},
    "training": _PAPER_TRAINING,
    "forecast": {"interval_minutes": 30, "history_hours": 72, "horizon_hours": 6, "holdout_last": 0.2},
}

PRESETS: dict[tuple[str, str], dict[str, Any]] = {
    ("disaggregate", "default"): {"use_starter": True},
    ("disaggregate", "paper"): {
        "epochs": 45,
        "model": {"name": "seq2seq", "layers": 5, "units": 128},
        "training": _PAPER_TRAINING | {"bill_weight": 0, "poisson_weight": 0, "remix": False},
        "rounds": {"deadline_s": 900},
    },
    ("forecast", "default"): {
        "epochs": 80,
        "model": {"name": "residual", "layers": 2, "units": 48},
        "training": {
            "batch_size": 128,
            "learning_rate": 0.002,
            "household_learning_rate": 0.0015,
            "household_epochs": 30,
        },
    },
    ("forecast", "paper"): _PAPER_FORECAST,
    ("forecast", "paper-one-step"): _PAPER_FORECAST
    | {"forecast": _PAPER_FORECAST["forecast"] | {"history_hours": 11, "horizon_hours": 0.5}},
}

PAPER_ALGORITHM = {"disaggregate": "l2gd", "forecast": "fedavg"}
PAPER_ALGORITHM_SETTINGS: dict[str, dict[str, Any]] = {"l2gd": {"p": 0.33, "momentum": 0}, "fedprox": {"mu": 1e-4}}

# Paper 1's networks end in a linear layer, and the Poisson term is unstable on an output that can reach zero.
NETWORK_SETTINGS: dict[str, dict[str, Any]] = {
    name: {"training": {"poisson_weight": 0}} for name in ("seq2seq", "bilstm", "gru")
}
