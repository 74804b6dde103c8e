"""This module defines the sections that a run's settings and the training spec have in common."""

import math
from functools import cache
from itertools import chain
from pathlib import Path
from typing import Annotated, Literal, get_args

from pydantic import Field

from wattfed.federation.baselines import Centralized, LocalOnly
from wattfed.federation.fedavg import FedAvg
from wattfed.federation.fedprox import FedProx
from wattfed.federation.l2gd import L2GD
from wattfed.federation.scaffold import Scaffold
from wattfed.names.tasks import TASK_NAMES, TaskName
from wattfed.names.validation import StrictModel

IntervalMinutes = Literal[5, 10, 15, 20, 30, 60]
INTERVALS_MINUTES: tuple[int, ...] = get_args(IntervalMinutes)
AnyAlgorithm = Annotated[L2GD | FedAvg | FedProx | Scaffold | LocalOnly | Centralized, Field(discriminator="name")]


@cache
def built_in_networks(task: TaskName) -> list[str]:
    """Returns the names of a task's networks. It lists their files, so that torch need not be imported."""
    folder = (
        Path(__file__).parents[1] / {"disaggregate": "disaggregation", "forecast": "forecasting"}[task] / "networks"
    )
    return sorted(path.stem for path in folder.glob("[a-z]*.py"))


class ModelSettings(StrictModel, frozen=True):
    name: str = Field(
        "compact",
        pattern=r"^[\w.]+(:\w+)?$",
        max_length=200,
        description="A built-in network, or for `train` and `study`, `module:Class`.",
        examples=sorted(chain.from_iterable(map(built_in_networks, TASK_NAMES))),
    )
    layers: int = Field(5, ge=1, le=8)
    units: int = Field(64, ge=1, le=256)
    weather: bool = Field(True, description="Whether temperature and humidity are inputs.")

    @property
    def is_built_in(self) -> bool:
        return ":" not in self.name


class TrainingSettings(StrictModel, frozen=True):
    learning_rate: float = Field(0.003, gt=0, le=1)
    schedule: Literal["cosine", "constant"] = "cosine"
    batch_size: int = Field(64, ge=1, le=65536)
    min_batches: int = Field(8, ge=1, description="An agent with little data makes its batches smaller.")
    bill_weight: float = Field(0.2, ge=0, le=100, description="The weight of the error over several days.")
    poisson_weight: float = Field(0.2, ge=0, le=100, description="The weight of the Poisson term in the loss.")
    dropout: float | None = Field(
        None, ge=0, le=0.9, exclude_if=lambda rate: rate is None, description="The share of channels that are dropped."
    )
    household_noise: float = Field(0.15, ge=0, le=10, description="The noise added to the features in fine-tuning.")
    remix: bool = Field(True, description="Whether agents make new homes out of their own homes' appliances.")
    household_learning_rate: float = Field(0.002, gt=0, le=1)
    household_epochs: int = Field(40, ge=0, le=1000, description="Epochs of fine-tuning on each home.")
    precision: Literal["auto", "float32"] = Field("auto", description="`auto` lets LSTMs train in bfloat16.")
    holdout_every_weeks: int = Field(10, ge=0, description="One week in this many is held out; 0 for none.")


class ForecastSettings(StrictModel, frozen=True):
    interval_minutes: IntervalMinutes | None = Field(
        None, description="`train` and `up` take the data's own; a deployment takes the last run's, or an hour."
    )
    horizon_hours: float = Field(6, gt=0, le=48)
    history_hours: float = Field(72, gt=0, le=24 * 28, description="How much history the LSTM reads.")
    future_weather: bool = Field(False, description="Whether the weather of the hours predicted is an input.")
    holdout_last: float = Field(0, ge=0, lt=1, description="Hold out this share of the time, in place of weeks.")

    @property
    def step_s(self) -> int:
        return 60 * (self.interval_minutes or 60)

    @property
    def steps_per_day(self) -> int:
        return 86_400 // self.step_s

    @property
    def horizon_steps(self) -> int:
        return math.ceil(self.horizon_hours * 3600 / self.step_s)

    @property
    def history_steps(self) -> int:
        return math.ceil(self.history_hours * 3600 / self.step_s)
