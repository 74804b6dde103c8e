"""A home that had no name while its agent ran alone takes the one in the invitation."""

from pydantic import BaseModel

from wattfed.readings.source import DEFAULT_HOUSEHOLD
from wattfed_agent.settings import AgentSettings
from wattfed_agent.shelf import Shelf
from wattfed_agent.slots import Slots


class _Renamed(BaseModel):
    """Kept in case the invitation is refused, and the agent tries another or carries on alone."""

    household: str


def rename_only_home(settings: AgentSettings, id_: str) -> None:
    """For an agent that has not joined yet. The readings move, and the breakdown is made again."""
    renamed, readings = Slots(settings.dir / "renamed", _Renamed), Shelf(settings.dir / "readings")
    old = renamed.value.household if renamed.value else DEFAULT_HOUSEHOLD
    if settings.household or settings.households or old == id_ or set(readings.households()) - {id_} != {old}:
        return
    Shelf(settings.dir / "breakdowns").remove(old)
    if (table := readings.get(old)) is not None:
        readings.put(id_, table)
    readings.remove(old)
    renamed.save(_Renamed(household=id_))
