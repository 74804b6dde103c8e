"""A run's settings: one validated model, the same in TOML, in Python and in `POST /v1/runs`."""

import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, Field, PositiveInt, ValidationError, model_validator

from wattfed.errors import SettingsError, explain
from wattfed.federation.baselines import Centralized, LocalOnly
from wattfed.federation.fedavg import FedAvg
from wattfed.federation.fedprox import FedProx
from wattfed.federation.l2gd import L2GD
from wattfed.federation.rounds import Federation, Guards
from wattfed.vocabulary import MAX_APPLIANCES, ApplianceName

AnyAlgorithm = Annotated[L2GD | FedAvg | FedProx | LocalOnly | Centralized, Field(discriminator="name")]


class _Section(BaseModel, frozen=True, extra="forbid", allow_inf_nan=False):
    pass


class ModelSettings(_Section, frozen=True):
    name: Literal["compact", "seq2seq", "bilstm", "gru"] = "compact"
    layers: int = Field(5, ge=1, le=8)
    units: int = Field(64, ge=1, le=256)
    weather: bool = Field(True, description="Whether temperature and humidity are inputs.")


class TrainingSettings(_Section, frozen=True):
    learning_rate: float = Field(0.003, gt=0, le=1)
    schedule: Literal["cosine", "constant"] = "cosine"
    batch_size: int = Field(64, ge=1, le=65536)
    min_batches: int = Field(8, ge=1, description="An agent with little data makes its batches smaller.")
    bill_weight: float = Field(0.3, ge=0, le=100, description="The weight of the error over several days.")
    poisson_weight: float = Field(0.3, ge=0, le=100, description="The weight of the term that learns means.")
    remix: bool = Field(True, description="Whether agents make new homes out of their own homes' appliances.")
    household_learning_rate: float = Field(0.002, gt=0, le=1)
    household_epochs: int = Field(40, ge=0, le=1000, description="Fine-tuning on each sub-metered home.")
    holdout_every_weeks: int = Field(10, ge=0, description="One week in this many is held out; 0 for none.")


class RoundSettings(_Section, frozen=True):
    min_agents: int = Field(1, ge=1, le=10**6, description="The run waits for this many agents that can train.")
    deadline_s: float = Field(120, gt=0, le=10**6, description="How long a round waits, for each of its epochs.")
    quorum: float = Field(0.5, gt=0, le=1, description="The share of its agents that a round needs to close.")


_PAPER: dict[str, Any] = {
    "epochs": 45,
    "model": {"name": "seq2seq", "layers": 5, "units": 128},
    "training": {
        "learning_rate": 0.001,
        "schedule": "constant",
        "min_batches": 1,
        "bill_weight": 0,
        "poisson_weight": 0,
        "remix": False,
        "household_epochs": 0,
    },
    "rounds": {"deadline_s": 900},
}
_PAPER_ALGORITHMS: dict[str, dict[str, Any]] = {"l2gd": {"p": 0.33, "momentum": 0}, "fedprox": {"mu": 1e-4}}


def merged(under: Mapping[str, Any], over: Mapping[str, Any]) -> dict[str, Any]:
    """Settings `over` laid on `under`, section by section."""
    both = {**under, **over}
    for name in under.keys() & over.keys():
        if isinstance(under[name], Mapping) and isinstance(over[name], Mapping):
            # One algorithm's settings mean nothing to another.
            another = name == "algorithm" and over[name].get("name") not in (None, under[name].get("name"))
            both[name] = over[name] if another else {**under[name], **over[name]}
    return both


class RunSettings(_Section, frozen=True):
    task: Literal["disaggregate"] = "disaggregate"
    preset: Literal["default", "paper"] = Field("default", description="Supplies whatever is not given.")
    seed: int = Field(0, ge=0, lt=2**53)
    epochs: int = Field(80, ge=1, le=100_000, description="The run's budget: local epochs of each agent.")
    appliances: tuple[ApplianceName, ...] = Field(
        (), max_length=MAX_APPLIANCES, description="`train` and `up` take them from the readings if not given."
    )
    metered_homes: dict[ApplianceName, PositiveInt] = Field(
        {}, max_length=MAX_APPLIANCES, description="How many homes meter each appliance. `train` and `up` count them."
    )
    start_from: str | None = Field(
        None, max_length=4096, description="`starter`, a run's id, `latest`, or for the commands a model folder."
    )
    repeat_every_hours: float | None = Field(
        None, gt=0, le=87_600, description="Each repeat starts from the last model."
    )
    recompute: bool = Field(False, description="Whether agents compute finished months again with this run's model.")
    model: ModelSettings = ModelSettings()
    algorithm: AnyAlgorithm = L2GD()
    training: TrainingSettings = TrainingSettings()
    rounds: RoundSettings = RoundSettings()
    guards: Guards = Guards()

    @model_validator(mode="before")
    @classmethod
    def _apply_preset(cls, given: Any) -> Any:
        if not isinstance(given, Mapping):
            return given
        given = merged({"algorithm": {"name": "l2gd"}}, given)
        if given.get("preset") != "paper":
            return given
        name = given["algorithm"]["name"] if isinstance(given["algorithm"], Mapping) else None
        return merged(_PAPER | {"algorithm": {"name": name, **_PAPER_ALGORITHMS.get(str(name), {})}}, given)

    @model_validator(mode="after")
    def _distinct_appliances(self) -> Self:
        if len(set(self.appliances)) < len(self.appliances):
            raise ValueError("appliances: each may be named only once")
        return self

    @classmethod
    def load(cls, path: Path | None = None, **overrides: Any) -> Self:
        """The settings in a TOML file, if there is one, under `overrides`."""
        try:
            given = tomllib.loads(path.read_text("utf-8-sig")) if path else {}
            return cls.model_validate(merged(given, overrides))
        except OSError as error:
            raise SettingsError(f"{path} cannot be read: {error.strerror}.") from error
        except ValidationError as error:
            raise SettingsError(f"{path or 'Settings'}: {explain(error)}.") from error
        except ValueError as error:
            raise SettingsError(f"{path} is not TOML: {error}.") from error

    def replace(self, **changes: Any) -> "RunSettings":
        """A checked copy. A dictionary changes only those keys of its section."""
        return RunSettings.load(None, **merged(self.model_dump(), changes))

    @property
    def federation(self) -> Federation:
        return Federation(self.algorithm, self.seed, self.epochs, self.training.learning_rate, self.guards)
