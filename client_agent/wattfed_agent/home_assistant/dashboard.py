"""This module reads and changes the energy dashboard's settings: which statistics it shows, and in which roles."""

from collections.abc import Iterator, Mapping
from typing import Any

from pydantic import BaseModel

from wattfed_agent.home_assistant.session import CommandError, Session

CHARGE, DISCHARGE = "#charge", "#discharge"
_ROLES = {
    "grid": {"stat_energy_from": "total", "stat_energy_to": "export"},
    "solar": {"stat_energy_from": "generation"},
    "battery": {
        **dict.fromkeys(["stat_energy_from", "stat_energy_to_home", "stat_energy_to_grid"], DISCHARGE),
        **dict.fromkeys(["stat_energy_to", "stat_energy_from_grid", "stat_energy_from_solar"], CHARGE),
    },
}


class Device(BaseModel, extra="allow"):
    stat_consumption: str
    name: str | None = None
    included_in_stat: str | None = None


class Dashboard(BaseModel):
    energy_sources: list[dict[str, Any]] = []
    device_consumption: list[Device] = []

    @classmethod
    def of(cls, session: Session) -> Dashboard:
        """Fetches the dashboard's settings, which are empty if the dashboard was never set up."""
        try:
            return session.call("energy/get_prefs", cls)
        except CommandError as error:
            if error.code not in {"not_found", "unknown_command"}:
                raise
            return cls()

    def meters(self) -> Iterator[tuple[str, str]]:
        """Yields each electricity meter's role and statistic. Older Home Assistant lists grid meters as flows."""
        for source in self.energy_sources:
            for flow in (source, *source.get("flow_from", ()), *source.get("flow_to", ())):
                yield from ((role, flow[key]) for key, role in _ROLES.get(source["type"], {}).items() if flow.get(key))

    def add_devices(self, session: Session, statistic_ids: list[str]) -> None:
        devices = [device.model_dump(exclude_unset=True) for device in self.device_consumption]
        devices += [{"stat_consumption": id_} for id_ in statistic_ids]
        session.call("energy/save_prefs", object, device_consumption=devices)

    def add_solar(self, session: Session, statistic_id: str) -> None:
        session.call("energy/save_prefs", object, energy_sources=[*self.energy_sources, _solar_source(statistic_id)])

    def add_meters(self, session: Session, by_role: Mapping[str, str]) -> None:
        imported, exported = {"stat_energy_from": by_role["total"]}, {}
        if "export" in by_role:
            exported = {"stat_energy_to": by_role["export"]}
        others = list(self.energy_sources)
        if "generation" in by_role and "generation" not in dict(self.meters()):
            others.append(_solar_source(by_role["generation"]))
        # Older Home Assistant releases reject a flow that omits its prices.
        unpriced = dict.fromkeys(["entity_energy_price", "number_energy_price"])
        flows = {
            "flow_from": [{**imported, **unpriced, "stat_cost": None}],
            "flow_to": [{**exported, **unpriced, "stat_compensation": None}] if exported else [],
            "cost_adjustment_day": 0,
        }
        session.change(
            "energy/save_prefs",
            {"energy_sources": [*others, {"type": "grid", **imported, **exported}]},
            older={"energy_sources": [*others, {"type": "grid", **flows}]},
        )


def _solar_source(statistic_id: str) -> dict[str, Any]:
    return {"type": "solar", "stat_energy_from": statistic_id}
