"""This module checks and normalizes the names of households, agents, appliances and columns."""

import hashlib
import re
import unicodedata
from typing import Annotated

from pydantic import AfterValidator, BeforeValidator, StringConstraints

OTHER = "other"
NOT_APPLIANCES = frozenset({"total", "export", "generation", "load", OTHER})
SOLAR_COLUMNS = ("export_kwh", "generation_kwh", "generation_estimated")
MAX_APPLIANCES = 64
MAX_NAME_LENGTH = 128


def column_name(heading: str) -> str:
    """Normalizes a heading or an appliance's name: `Heat Pump (kWh)` becomes `heat_pump_kwh`."""
    name = re.sub(r"[\W_]+", "_", unicodedata.normalize("NFC", heading).lower()).strip("_")
    return re.sub(r"(^|_)k_w(h?)(?=_|$)", r"\1kw\2", name)


def escape_formula(text: str) -> str:
    """Puts an apostrophe before CSV text that starts like a formula, so that a spreadsheet does not run it."""
    return f"'{text}" if text.startswith(("=", "+", "-", "@")) else text


def file_name(name: str) -> str:
    """Makes a name safe for a path. A hash keeps apart names that a file system could confuse, such as by case."""
    readable = re.sub(r"[^a-z0-9_-]+", "_", name.lower())[:40]
    return name if readable == name else f"{readable}.{hashlib.sha256(name.encode()).hexdigest()[:12]}"


def check_name(name: str) -> str:
    """Checks a household id or an agent name, which may be any printable text that fits in a URL's path."""
    if not 0 < len(name) <= MAX_NAME_LENGTH or not name.isprintable() or "/" in name or name in {".", ".."}:
        raise ValueError(
            f"{name[:40]!r} cannot be a name: use 1 to {MAX_NAME_LENGTH} printable characters, without a slash"
        )
    return name


def _check_appliance(name: str) -> str:
    if name in NOT_APPLIANCES:
        raise ValueError(f"{name!r} is a column of its own, and cannot name an appliance")
    return name


def _joined_words(name: object) -> object:
    """Turns `Water Heater` into `water_heater`. A one-word name is left unchanged, since it may already be stored."""
    return column_name(name) if isinstance(name, str) and re.fullmatch(r"[\w -]*[ -][\w -]*", name) else name


Name = Annotated[str, AfterValidator(check_name)]
PartName = Annotated[str, StringConstraints(pattern=r"^\w+$", max_length=64)]
ApplianceName = Annotated[PartName, BeforeValidator(_joined_words), AfterValidator(_check_appliance)]
