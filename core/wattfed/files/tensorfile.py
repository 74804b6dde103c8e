"""This module reads and writes weights as safetensors with a versioned JSON header. It never uses pickle."""

import json
import zlib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import safetensors.numpy
from numpy.typing import NDArray
from pydantic import BaseModel, ValidationError
from safetensors import SafetensorError

from wattfed.errors import StateError, explain
from wattfed.files import atomic

Tensor = NDArray[Any]


class DamagedError(StateError):
    """The file is cut short or altered."""


def _checksum(tensors: Mapping[str, Tensor]) -> int:
    checksum = 0
    for name in sorted(tensors):
        checksum = zlib.crc32(tensors[name].data, checksum)
    return checksum


def _version(kind: type[BaseModel]) -> int:
    """Returns the format version of a header class: its `FORMAT` attribute, or 1 if it has none."""
    return int(getattr(kind, "FORMAT", 1))


def _metadata(header: BaseModel, tensors: Mapping[str, Tensor]) -> dict[str, str]:
    # Use one key: safetensors writes several in no fixed order, and equal models should give equal files.
    envelope = {"format": _version(type(header)), "crc32": _checksum(tensors), "header": header.model_dump(mode="json")}
    return {"wattfed": json.dumps(envelope)}


def dumps(header: BaseModel, tensors: dict[str, Tensor]) -> bytes:
    return safetensors.numpy.save(tensors, _metadata(header, tensors))


def write_private(path: Path, header: BaseModel, tensors: dict[str, Tensor]) -> None:
    """Writes a file atomically and without a copy in memory. Only its owner can read it."""
    with atomic.replacing(path) as scratch:
        scratch.touch(0o600)
        try:
            safetensors.numpy.save_file(tensors, scratch, _metadata(header, tensors))
        except SafetensorError as error:
            raise OSError(str(error)) from error
        scratch.chmod(0o600)


def loads[Header: BaseModel](content: bytes, kind: type[Header], source: object) -> tuple[Header, dict[str, Tensor]]:
    """Parses and checks a file's content, and returns its header and tensors. `source` names it in error messages."""
    try:
        tensors = safetensors.numpy.load(content)
        # safetensors reads metadata only from files, so parse it here: eight bytes of length, then JSON.
        table = json.loads(content[8 : 8 + int.from_bytes(content[:8], "little")])
        envelope = json.loads(table["__metadata__"]["wattfed"])
        if envelope["format"] > _version(kind):
            raise StateError(f"{source} was written by a later wattfed. Upgrade to open it.")
        if envelope["crc32"] != _checksum(tensors):
            raise DamagedError(f"{source} is damaged: its checksum does not match.")
        return kind.model_validate(envelope["header"]), tensors
    except ValidationError as error:
        raise StateError(f"{source} is not the kind of file expected here: {explain(error)}.") from error
    except (SafetensorError, LookupError, TypeError, ValueError) as error:
        raise DamagedError(f"{source} is damaged, or is not a wattfed file ({error}).") from error


def read[Header: BaseModel](path: Path, kind: type[Header]) -> tuple[Header, dict[str, Tensor]]:
    try:
        return loads(path.read_bytes(), kind, path)
    except OSError as error:
        raise StateError(f"{path} cannot be read: {error.strerror}.") from error
