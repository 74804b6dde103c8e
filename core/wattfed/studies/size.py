"""This module sets a study's seeds, network size and epochs. Sizes that are not given come from the preset."""

from pathlib import Path
from typing import Any

from pydantic import Field

from wattfed.config.run import RunSettings, merged
from wattfed.names.tasks import TaskName
from wattfed.names.validation import StrictModel

# Each round resets Adam, which only hurts a model that is never averaged. So these two baselines use long rounds.
CENTRALIZED, INDIVIDUAL = ({"name": name, "local_epochs": 5} for name in ("centralized", "local"))


class StudySize(StrictModel, frozen=True):
    seeds: int = Field(3, ge=1, le=100)
    layers: int | None = None
    units: int | None = None
    epochs: int | None = None
    config: Path | None = None
    """This TOML file changes wattfed's default settings, whose results each study also shows."""
    network: str | None = None
    """If set, this replaces the network in wattfed's default settings."""

    def _sizes(self) -> dict[str, Any]:
        given = self.model_dump(include={"layers", "units", "epochs"}, exclude_none=True)
        return {"epochs": given.pop("epochs"), "model": given} if "epochs" in given else {"model": given}

    def paper(self, task: TaskName, seed: int, **changes: Any) -> RunSettings:
        """Returns the paper's settings, uncompressed and with no holdout, since the study has its own test set."""
        plain = {"rounds": {"compression": "float32"}, "training": {"holdout_every_weeks": 0}}
        own_interval = {"forecast": {"interval_minutes": None, "holdout_last": 0}}
        return RunSettings.load(
            task=task, preset="paper", seed=seed, **merged(plain | own_interval | self._sizes(), changes)
        )

    def default(self, task: TaskName, seed: int) -> RunSettings:
        """Returns wattfed's default settings, but without the starter model, which may have seen the study's homes."""
        network = {"model": {"name": self.network}} if self.network else {}
        alone = {"use_starter": False} if task == "disaggregate" else {}
        return RunSettings.load(self.config, task=task, seed=seed, **network | alone)

    def default_at_size(self, task: TaskName, seed: int) -> RunSettings:
        """Returns wattfed's default settings with this study's layers, units and epochs."""
        return self.default(task, seed).replace(**self._sizes())

    def described(self, task: TaskName, *, epochs: bool = True) -> str:
        settings = self.paper(task, 0)
        budget = f", for {settings.epochs} epochs" if epochs else ""
        return f"The paper's networks at {settings.model.layers} × {settings.model.units}{budget}. Seeds: {self.seeds}."
