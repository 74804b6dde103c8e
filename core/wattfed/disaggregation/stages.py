"""This module saves and loads the starter's small networks for solar generation, cars and ownership."""

from pathlib import Path
from typing import cast

import numpy as np
import torch
from pydantic import BaseModel
from torch import Tensor, nn

from wattfed.disaggregation.days import Grid
from wattfed.errors import StateError
from wattfed.files import atomic, tensorfile
from wattfed.learning.weights import build_with_seed
from wattfed.models.model import STARTER_FOLDER


class Stage(nn.Module):
    """A `Stage` is a network that runs before the main one. Its file is named after `name`."""

    name: str
    features: tuple[str, ...]


class _Header(BaseModel):
    features: tuple[str, ...]


_loaded: dict[Path, Stage] = {}


def save_stage(stage: Stage, folder: Path) -> None:
    tensors = {name: tensor.cpu().numpy() for name, tensor in stage.state_dict().items()}
    atomic.write(folder / f"{stage.name}.safetensors", tensorfile.dumps(_Header(features=stage.features), tensors))


def load_stage[Loaded: Stage](kind: type[Loaded], folder: Path | None = None) -> Loaded:
    """Returns the stage that comes with the package, or the one in `folder`. Each file is read once."""
    path = (folder or STARTER_FOLDER) / f"{kind.name}.safetensors"
    if path not in _loaded:
        _loaded[path] = _read(kind, path)
    return cast("Loaded", _loaded[path])


def _read(kind: type[Stage], path: Path) -> Stage:
    header, tensors = tensorfile.read(path, _Header)
    if header.features != kind.features:
        raise StateError(f"{path} was trained on other features. Run `make starter`.")
    stage = build_with_seed(kind, 0)
    stage.load_state_dict({name: torch.tensor(tensor) for name, tensor in tensors.items()})
    return stage.eval()


def as_batch(grid: Grid) -> Tensor:
    """Returns one home's grid as a batch of one."""
    return torch.from_numpy(np.ascontiguousarray(grid, np.float32))[None]


def known_share(grid: Grid) -> Grid:
    """Returns the share of each day's hours that are known."""
    return np.asarray(np.isfinite(grid).mean(axis=1, dtype=np.float32))
