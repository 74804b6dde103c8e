"""Trained models, in memory and on disk. Nothing here needs torch."""

import hashlib
import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from os import PathLike
from pathlib import Path

import numpy as np
from pydantic import BaseModel

from wattfed import atomic, tensorfile
from wattfed.errors import StateError
from wattfed.federation.learner import Weights
from wattfed.settings import RunSettings

Layout = tuple[tuple[str, tuple[int, ...]], ...]
"""The name and shape of each tensor, in the order of the flat vector."""

SHARED_FILE = "shared.safetensors"


class _Header(BaseModel):
    settings: RunSettings
    layout: Layout
    run: str | None = None
    households: dict[str, str] = {}
    """The file under `households/` that holds each household's own model."""


@dataclass(frozen=True)
class Model:
    settings: RunSettings
    layout: Layout
    weights: Weights
    run: str | None = None

    def tensors(self) -> dict[str, Weights]:
        pieces = np.split(self.weights, np.cumsum([math.prod(shape) for _, shape in self.layout])[:-1])
        return {name: piece.reshape(shape) for (name, shape), piece in zip(self.layout, pieces, strict=True)}

    def to_bytes(self, households: Mapping[str, str] | None = None) -> bytes:
        header = _Header(settings=self.settings, layout=self.layout, run=self.run, households=households or {})
        return tensorfile.dumps(header, self.tensors())

    @classmethod
    def from_bytes(cls, content: bytes, source: object) -> "Model":
        return _model(*tensorfile.loads(content, _Header, source))


def _model(header: _Header, tensors: dict[str, Weights]) -> Model:
    if dict(header.layout) != {name: tensor.shape for name, tensor in tensors.items()}:
        raise StateError("A model file is damaged: its tensors do not match its layout.")
    weights = np.concatenate([tensors[name].ravel() for name, _ in header.layout], dtype=np.float32)
    return Model(header.settings, header.layout, weights, header.run)


@dataclass(frozen=True)
class Models:
    """A shared model, and the weights of each household's own model."""

    shared: Model
    households: Mapping[str, Weights] = field(default_factory=dict)

    def save(self, folder: str | PathLike[str]) -> None:
        """The shared file is written last and names the others, so an interrupted save leaves the old set."""
        folder, files = Path(folder), {}
        for household, weights in self.households.items():
            # Named by content: an id may not suit a file system, and homes with equal models share a file.
            content = Model(self.shared.settings, self.shared.layout, weights).to_bytes()
            files[household] = f"{hashlib.sha256(content).hexdigest()[:24]}.safetensors"
            atomic.write(folder / "households" / files[household], content)
        atomic.write(folder / SHARED_FILE, self.shared.to_bytes(files))
        for path in folder.glob(f"households/{'[0-9a-f]' * 24}.safetensors"):
            if path.name not in files.values():
                path.unlink()

    @classmethod
    def load(cls, path: str | PathLike[str]) -> "Models":
        """Open a model folder, or one exported file."""
        path = Path(path)
        path = path / SHARED_FILE if path.is_dir() else path
        header, tensors = tensorfile.read(path, _Header)
        files = {id_: path.parent / "households" / Path(name).name for id_, name in header.households.items()}
        return cls(_model(header, tensors), _OnDisk(files))


@dataclass(frozen=True)
class _OnDisk(Mapping[str, Weights]):
    files: dict[str, Path]

    def __getitem__(self, household: str) -> Weights:
        return _model(*tensorfile.read(self.files[household], _Header)).weights

    def __iter__(self) -> Iterator[str]:
        return iter(self.files)

    def __len__(self) -> int:
        return len(self.files)
