"""This module checks the names of time zones, and finds roughly where each zone is."""

from functools import cache
from importlib.resources import files
from typing import Annotated
from zoneinfo import available_timezones

from pydantic import AfterValidator


@cache
def _zones() -> dict[str, str]:
    # "localtime" is the machine's own zone, which is never assumed.
    return {name.lower(): name for name in available_timezones() - {"localtime", "Factory"}}


def _check_zone(name: str) -> str:
    """Returns the IANA spelling of a time zone's name, or raises if there is no such zone."""
    if (zone := _zones().get(name.strip().lower())) is None:
        raise ValueError(f"{name[:60]!r} is not a time zone. Use an IANA name such as Europe/Dublin")
    return zone


Zone = Annotated[str, AfterValidator(_check_zone)]


@cache
def _places() -> dict[str, tuple[str, float]]:
    """Returns each zone's country code and latitude."""

    def rows(name: str) -> list[list[str]]:
        return [line.split() for line in (files("tzdata.zoneinfo") / name).read_text("utf-8").splitlines() if line]

    # zone.tab gives each zone's main city as ±DDMM[SS]±DDDMM[SS]. In tzdata.zi, "L TARGET NAME" defines an alias.
    cities = {row[2]: (row[0], float(row[1][:3] + ".5")) for row in rows("zone.tab") if not row[0].startswith("#")}
    return {row[2]: cities[row[1]] for row in rows("tzdata.zi") if row[0] == "L" and row[1] in cities} | cities


def latitude_of(zone: str) -> float | None:
    """Returns the latitude of a time zone's main city to the nearest degree, or None for a zone such as UTC."""
    return place[1] if (place := _places().get(zone)) else None


def is_in_north_america(zone: str) -> bool | None:
    """Returns whether a time zone is in the US or Canada, or None for a zone such as UTC."""
    return place[0] in {"US", "CA"} if (place := _places().get(zone)) else None
