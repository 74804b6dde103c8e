"""This module writes files atomically, so that a failure leaves either the old file or the complete new one."""

import os
import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from wattfed.errors import StateError


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yields a temporary path, which is synced to disk and renamed to `path` if the block succeeds."""
    scratch = path.with_name(f".{secrets.token_hex(8)}.tmp")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        yield scratch
        with scratch.open("rb+") as file:
            os.fsync(file)
        scratch.replace(path)
    except OSError as error:
        raise StateError(f"{path} cannot be written: {error.strerror or error}.") from error
    finally:
        if scratch.exists():
            scratch.unlink()


def leftovers(folder: Path) -> list[Path]:
    """Returns the temporary files under `folder`. Any that no process is writing were left by one that was killed."""
    return list(folder.rglob(f".{'[0-9a-f]' * 16}.tmp"))


def write(path: Path, content: bytes, mode: int = 0o666) -> None:
    """Replaces `path` with `content`. Pass `mode=0o600` for a secret."""
    with replacing(path) as scratch:
        scratch.touch(mode)
        scratch.write_bytes(content)


def check_writable(folder: Path) -> None:
    """Raises if `folder` cannot be written. Call it before long work whose result goes there."""
    nearest = next(path for path in (folder.resolve(), *folder.resolve().parents) if path.exists())
    if not nearest.is_dir() or not os.access(nearest, os.W_OK):
        raise StateError(f"{folder} cannot be written. Choose another place.")
