"""This module defines a run's settings as one validated model, the same in TOML, in Python and in `POST /v1/runs`."""

from collections.abc import Collection, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import Field, model_validator

from wattfed.config.presets import NETWORK_SETTINGS, PAPER_ALGORITHM, PAPER_ALGORITHM_SETTINGS, PRESETS
from wattfed.config.sections import AnyAlgorithm, ForecastSettings, ModelSettings, TrainingSettings, built_in_networks
from wattfed.config.spec import TrainingSpec
from wattfed.config.toml import from_toml
from wattfed.errors import SettingsError
from wattfed.federation.algorithm import Algorithm
from wattfed.federation.clustering import Clustering
from wattfed.federation.compression import Compression
from wattfed.federation.guards import Guards
from wattfed.federation.l2gd import L2GD
from wattfed.federation.privacy import Privacy
from wattfed.federation.setup import Federation
from wattfed.names.ids import MAX_APPLIANCES, ApplianceName, column_name
from wattfed.names.tasks import TaskName
from wattfed.names.validation import Printable, StrictModel


class RoundSettings(StrictModel, frozen=True):
    min_agents: int = Field(1, ge=1, le=10**6, description="The run waits for this many agents that can train.")
    deadline_s: float = Field(120, gt=0, le=10**6, description="How long a round waits, for each of its epochs.")
    quorum: float = Field(0.5, gt=0, le=1, description="The share of its agents that a round needs to close.")
    compression: Compression = Field("4bit", description="How updates and the shared model's deltas are encoded.")
    masking: Literal["auto", "off"] = Field(
        "auto", description="`auto` sums updates under masks. `off` takes only agents that are exempt from masking."
    )


def merged(under: Mapping[str, Any], over: Mapping[str, Any]) -> dict[str, Any]:
    """Merges two sets of settings, section by section. Values in `over` replace those in `under`."""
    both = {**under, **over}
    for name in under.keys() & over.keys():
        if isinstance(under[name], Mapping) and isinstance(over[name], Mapping):
            # If the algorithm changes, the old algorithm's settings are dropped.
            another = name == "algorithm" and over[name].get("name") not in (None, under[name].get("name"))
            both[name] = over[name] if another else {**under[name], **over[name]}
    return both


class RunSettings(StrictModel, frozen=True):
    task: TaskName = "disaggregate"
    preset: Literal["default", "paper", "paper-one-step"] = Field(
        "default", description="The preset supplies every setting that is not given."
    )
    seed: int = Field(0, ge=0, lt=2**53)
    epochs: int = Field(80, ge=1, le=100_000, description="The run's budget: local epochs of each agent.")
    appliances: tuple[ApplianceName, ...] = Field(
        (), max_length=MAX_APPLIANCES, description="`train` and `up` take them from the readings if not given."
    )
    metered_homes: dict[ApplianceName, Annotated[int, Field(ge=0, le=10**9, strict=True)]] = Field(
        {}, max_length=MAX_APPLIANCES, description="How many homes meter each appliance. The run counts them."
    )
    homes_per_agent: float = Field(
        1, ge=1, description="Sub-metered homes on each agent that trains. Fewer give wider ranges."
    )
    start_from: Printable | None = Field(
        None, max_length=4096, description="`starter`, a run's id, `latest`, or for the commands a model folder."
    )
    repeat_every_hours: float | None = Field(
        None, gt=0, le=87_600, description="Each repeat starts from the last model."
    )
    recompute: bool = Field(False, description="Whether agents compute finished months again with this run's model.")
    use_starter: bool | None = Field(
        None,
        exclude_if=lambda used: used is None,
        description="Whether the starter model finds cars and cooling that too few homes meter, and answers the "
        "ownership questions that a household has not. The default preset turns it on.",
    )
    model: ModelSettings = ModelSettings()
    algorithm: AnyAlgorithm = L2GD()
    training: TrainingSettings = TrainingSettings()
    rounds: RoundSettings = RoundSettings()
    guards: Guards = Guards()
    forecast: ForecastSettings = ForecastSettings()
    clustering: Clustering | None = None
    privacy: Privacy | None = None

    @model_validator(mode="before")
    @classmethod
    def _apply_preset(cls, given: Any) -> Any:
        if not isinstance(given, Mapping):
            return given
        task, preset = str(given.get("task", "disaggregate")), str(given.get("preset", "default"))
        usual = "l2gd" if preset == "default" else PAPER_ALGORITHM.get(task)
        name = given["algorithm"].get("name", usual) if isinstance(given.get("algorithm"), Mapping) else usual
        algorithm = {"name": name, **({} if preset == "default" else PAPER_ALGORITHM_SETTINGS.get(str(name), {}))}
        network = given["model"].get("name") if isinstance(given.get("model"), Mapping) else None
        under = merged(PRESETS.get((task, preset), {}), NETWORK_SETTINGS.get(str(network), {}))
        return merged(under | {"algorithm": algorithm}, given)

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if len(set(self.appliances)) < len(self.appliances):
            raise ValueError("appliances: each may be named only once")
        if (self.task, self.preset) not in PRESETS:
            raise ValueError(f"preset: {self.preset} is not one for the task {self.task}")
        if self.model.is_built_in and self.model.name not in (names := built_in_networks(self.task)):
            raise ValueError(f"model: {self.model.name} is not one for the task {self.task}. Use {', '.join(names)}")
        if self.privacy and self.why_unmasked:
            raise ValueError(f"privacy: it needs masked rounds, but {self.why_unmasked}")
        return self

    @property
    def why_unmasked(self) -> str | None:
        """Returns the setting that needs each agent's own update, or None if updates are summed under masks."""
        reasons = {
            "rounds.masking is off": self.rounds.masking == "off",
            "rounds.compression is float32": self.rounds.compression == "float32",
            "it clusters by updates": self.clustering is not None and self.clustering.by == "updates",
            "it is centralized": self.algorithm.name == "centralized",
        }
        return next((reason for reason, holds in reasons.items() if holds), None)

    @classmethod
    def load(cls, path: Path | None = None, **overrides: Any) -> Self:
        """Reads the settings from a TOML file, if one is given, and applies `overrides` on top."""
        return from_toml(cls, path, lambda given: merged(given, overrides))

    def replace(self, **changes: Any) -> RunSettings:
        """Returns a validated copy with `changes`. A dictionary changes only the keys that it names in its section."""
        return RunSettings.load(None, **merged(self.model_dump(), changes))

    def without_unmetered(
        self, counts: Mapping[str, int] | None, learned: Collection[str]
    ) -> tuple[RunSettings, str | None]:
        """Returns these settings without the appliances that no household meters, and a note that names those.

        `counts` is the number of households that meter each appliance. If it is None, `metered_homes` is used.
        The appliances in `learned` are always kept, since the starting model already knows them.
        """
        names = list(dict.fromkeys(map(column_name, self.appliances)))
        homes = {column_name(name): count for name, count in self.metered_homes.items()}
        if counts is not None:
            homes = {name: counts.get(name, 0) for name in sorted(names)}
        if not (kept := [name for name in names if homes.get(name) != 0 or name in learned]):
            others = f" The homes meter {', '.join(sorted(counts))}." if counts else ""
            raise SettingsError(f"No home meters any of the run's appliances.{others}")
        left_out = [name for name in names if name not in kept]
        changes = {"appliances": kept, "metered_homes": {name: count for name, count in homes.items() if count}}
        note = f"Left out {', '.join(left_out)}, which no home meters." if left_out else None
        return RunSettings.load(None, **self.model_dump() | changes), note

    @property
    def spec(self) -> TrainingSpec:
        """Returns the part of these settings that is sent to agents and saved in model files."""
        compression = "float32" if self.algorithm.name == "centralized" else self.rounds.compression
        common = self.model_dump(include=TrainingSpec.model_fields.keys() & RunSettings.model_fields.keys())
        return TrainingSpec(**common, uplink=compression if self.why_unmasked else "masked", downlink=compression)

    def federation(self, algorithm: Algorithm | None = None) -> Federation:
        """Returns the settings that the coordinator uses in a round, which include the guards and clustering."""
        return replace(self.spec.federation(algorithm), guards=self.guards, clustering=self.clustering)
