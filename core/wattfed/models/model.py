"""This module holds trained models in memory, and saves and loads their files. It does not need torch."""

import hashlib
import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from os import PathLike
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
from pydantic import BaseModel, model_validator

from wattfed.config.spec import TrainingSpec
from wattfed.errors import SettingsError, StateError
from wattfed.federation.learner import Weights
from wattfed.files import atomic, tensorfile
from wattfed.models.version_1 import spec_of_version_1
from wattfed.names.tasks import TaskName

TensorShapes = tuple[tuple[str, tuple[int, ...]], ...]
"""`TensorShapes` gives the name and shape of each tensor, in the order of the flat vector."""

SHARED_FILE = "shared.safetensors"
_CLUSTERS = "clusters"
STARTER = "starter"
STARTER_FOLDER = Path(__file__).with_name("starter")


class ModelCard(BaseModel, frozen=True):
    """A card describes a published model's training data. A federated model has none: nobody has those statistics."""

    source: str
    mean_load_kw: tuple[float, float]
    day_temperature_c: tuple[float, float]
    notes: tuple[str, ...] = ()


class _Entry(BaseModel):
    file: str
    """This is the name of a file in the `households/` folder."""
    appliances: tuple[str, ...]


class _Header(BaseModel):
    FORMAT: ClassVar = 2

    spec: TrainingSpec
    layout: TensorShapes
    run: str | None = None
    card: ModelCard | None = None
    households: dict[str, _Entry] = {}

    @model_validator(mode="before")
    @classmethod
    def _migrated(cls, header: Any) -> Any:
        is_version_1 = isinstance(header, dict) and "settings" in header
        return header | {"spec": spec_of_version_1(header["settings"])} if is_version_1 else header


@dataclass(frozen=True)
class Model:
    spec: TrainingSpec
    layout: TensorShapes
    weights: Weights
    run: str | None = None
    card: ModelCard | None = None
    clusters: tuple[Weights, ...] = ()
    """These are each cluster's weights, if there are several clusters. `weights` is then their mean."""

    def with_rows(self, models: Weights) -> Model:
        """Returns this model with its weights replaced by `models`, which has one row per cluster."""
        if len(models) == 1:
            return replace(self, weights=models[0], clusters=())
        return replace(self, weights=models.mean(axis=0), clusters=tuple(models))

    @property
    def rows(self) -> Weights:
        """Returns the weights as (clusters, weights), like `RunState.models`."""
        return np.stack(self.clusters or [self.weights])

    def tensors(self) -> dict[str, Weights]:
        """Returns each tensor by name, as a view into `weights`."""
        pieces = np.split(self.weights, np.cumsum([math.prod(shape) for _, shape in self.layout])[:-1])
        return {name: piece.reshape(shape) for (name, shape), piece in zip(self.layout, pieces, strict=True)}

    def to_bytes(self, households: Mapping[str, _Entry] | None = None) -> bytes:
        header = _Header(spec=self.spec, layout=self.layout, run=self.run, card=self.card, households=households or {})
        return tensorfile.dumps(header, self.tensors() | ({_CLUSTERS: self.rows} if self.clusters else {}))

    @classmethod
    def from_bytes(cls, content: bytes, source: object) -> Model:
        return _model(*tensorfile.loads(content, _Header, source))


def _model(header: _Header, tensors: dict[str, Weights]) -> Model:
    clusters = tuple(tensors.pop(_CLUSTERS, ()))
    if dict(header.layout) != {name: tensor.shape for name, tensor in tensors.items()}:
        raise StateError("A model file is damaged: its tensors do not match its layout.")
    weights = np.concatenate([tensors[name].ravel() for name, _ in header.layout], dtype=np.float32)
    return Model(header.spec, header.layout, weights, header.run, header.card, clusters)


@dataclass(frozen=True)
class HouseholdModel:
    weights: Weights
    appliances: tuple[str, ...] = ()
    """In disaggregation, these are the appliances that the home metered. The shared model estimates the others."""


@dataclass(frozen=True)
class Models:
    """`Models` holds a shared model, and the fine-tuned model of each household that has one."""

    shared: Model
    households: Mapping[str, HouseholdModel] = field(default_factory=dict)

    def of_task(self, task: TaskName) -> Models:
        if self.shared.spec.task != task:
            raise SettingsError(f"That model was trained to {self.shared.spec.task}. Train one with --task {task}.")
        return self

    def save(self, folder: str | PathLike[str]) -> None:
        """Writes the shared file last, since it names the others. An interrupted save thus leaves the old set."""
        folder, entries = Path(folder), {}
        for household, own in self.households.items():
            # Files are named by their hash: an id may not be a valid file name, and equal models then share a file.
            content = Model(self.shared.spec, self.shared.layout, own.weights).to_bytes()
            name = f"{hashlib.sha256(content).hexdigest()[:24]}.safetensors"
            atomic.write(folder / "households" / name, content)
            entries[household] = _Entry(file=name, appliances=own.appliances)
        atomic.write(folder / SHARED_FILE, self.shared.to_bytes(entries))
        in_use = {entry.file for entry in entries.values()}
        for path in folder.glob(f"households/{'[0-9a-f]' * 24}.safetensors"):
            if path.name not in in_use:
                path.unlink()

    @classmethod
    def load(cls, path: Models | str | PathLike[str]) -> Models:
        """Open a model folder, one exported file, or `starter`, the model that comes with the package."""
        if isinstance(path, Models):
            return path
        path = STARTER_FOLDER if str(path) == STARTER else Path(path)
        path = path / SHARED_FILE if path.is_dir() else path
        header, tensors = tensorfile.read(path, _Header)
        return cls(_model(header, tensors), _LazyHouseholdModels(path.parent / "households", header.households))


@dataclass(frozen=True)
class _LazyHouseholdModels(Mapping[str, HouseholdModel]):
    folder: Path
    entries: dict[str, _Entry]

    def __getitem__(self, household: str) -> HouseholdModel:
        entry = self.entries[household]
        model = _model(*tensorfile.read(self.folder / Path(entry.file).name, _Header))
        return HouseholdModel(model.weights, entry.appliances)

    def __contains__(self, household: object) -> bool:
        return household in self.entries

    def __iter__(self) -> Iterator[str]:
        return iter(self.entries)

    def __len__(self) -> int:
        return len(self.entries)


def model_on_disk(start_from: str | None) -> Model | None:
    """Returns the model at `start_from`, if that is a path. Use it only on settings that a local user gave."""
    return Models.load(start_from).shared if start_from and Path(start_from).exists() else None
