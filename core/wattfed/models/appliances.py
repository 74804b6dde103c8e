"""This module decides which appliances a model reports, and which of them the starter model supplies."""

import math
import re
from collections.abc import Collection, Iterable, Mapping

from wattfed.config.spec import TrainingSpec

CAR, COOLING, SOLAR = "car", "cooling", "solar"
_OTHER_NAMES = {
    CAR: r"car|ev|evse|vehicle|wallbox|tesla|e_?auto|voiture|coche",
    COOLING: r"cooling|ac|a_c|air(?!_)|air_?con[a-z]*|airco|hvac|klima[a-z]*|clim|climatis[a-z]*|aire_acondicionado",
}


def reported(appliances: Iterable[str], metered_homes: Mapping[str, int]) -> list[str]:
    """Returns the appliances that the shared network reports.

    An appliance that few homes meter would be badly overestimated. So it must be metered in 15% of the sub-metered
    homes: at least 2 and at most 10.
    """
    homes = max(metered_homes.values(), default=0)
    needed = min(10, max(math.ceil(0.15 * homes), min(homes, 2)))
    return [name for name in appliances if metered_homes.get(name, homes) >= needed]


def includes(appliances: Iterable[str], kind: str) -> bool:
    """Returns whether one of the appliances is a car or cooling, under any usual name such as `ev_charger`."""
    return any(re.search(rf"(^|_)({_OTHER_NAMES[kind]})\d*($|_)", name) for name in appliances)


def included_kinds(appliances: Collection[str]) -> list[str]:
    return [kind for kind in _OTHER_NAMES if includes(appliances, kind)]


def missing_kinds(appliances: Collection[str]) -> list[str]:
    return [kind for kind in _OTHER_NAMES if not includes(appliances, kind)]


def from_starter(spec: TrainingSpec) -> list[str]:
    """Returns the appliances that the starter model finds for this model, since too few of its own homes meter them."""
    return missing_kinds(reported(spec.appliances, spec.metered_homes)) if spec.use_starter else []


def possible_appliances(spec: TrainingSpec) -> list[str]:
    """Returns every appliance that can appear in one of this model's breakdowns."""
    return list(dict.fromkeys([*spec.appliances, *from_starter(spec)]))
