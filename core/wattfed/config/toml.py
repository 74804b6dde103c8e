"""This module reads a user's TOML file into a validated pydantic model."""

import tomllib
from collections.abc import Callable
from pathlib import Path
from typing import Any

from pydantic import BaseModel

from wattfed.errors import SettingsError, checked


def from_toml[Checked: BaseModel](
    kind: type[Checked], path: Path | None, complete: Callable[[dict[str, Any]], object]
) -> Checked:
    """Reads a TOML file, if there is one, lets `complete` add values from elsewhere, and validates the result."""
    try:
        given = tomllib.loads(path.read_text("utf-8-sig")) if path else {}
    except OSError as error:
        raise SettingsError(f"{path} cannot be read: {error.strerror}.") from error
    except ValueError as error:
        raise SettingsError(f"{path} is not TOML: {error}.") from error
    return checked(kind, complete(given), f"{path or 'Settings'}: ")
