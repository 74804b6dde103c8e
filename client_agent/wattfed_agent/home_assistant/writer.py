"""This module writes the breakdown to Home Assistant's statistics, and adds them to its energy dashboard."""

from collections.abc import Mapping, Sequence

import polars as pl
import structlog

from wattfed.models.appliances import included_kinds
from wattfed_agent.home_assistant.dashboard import Dashboard
from wattfed_agent.home_assistant.recorder import Recorder, Statistic, is_own, listed
from wattfed_agent.home_assistant.scaling import scaled_to_fit
from wattfed_agent.home_assistant.sensors import appliance_of
from wattfed_agent.home_assistant.session import CommandError, Session
from wattfed_agent.home_assistant.sums import ESTIMATED, METER_NAMES, label, statistic_id, sums_to_write
from wattfed_agent.settings import AgentSettings

log = structlog.get_logger()


def write_breakdown(session: Session, recorder: Recorder, hours: pl.DataFrame, settings: AgentSettings) -> None:
    """Writes whatever differs between `hours` and Home Assistant's statistics, so no queue is needed."""
    known = listed(session)
    parts = [name.removesuffix("_kwh") for name in hours.columns if name.endswith("_kwh")]
    estimated = hours[ESTIMATED][0]
    if settings.readings is None:  # Home Assistant has the meters already.
        parts = [part for part in parts if part not in METER_NAMES or (part == "generation" and estimated)]
    new = [part for part in parts if statistic_id(part) not in known and hours[f"{part}_kwh"].sum() > 0]
    if new and settings.energy_dashboard:
        try:
            _put_on_dashboard(session, new, known, settings.sensors)
        except CommandError as error:
            log.warning("energy dashboard not changed; add the statistics there yourself", reason=str(error))
    hours = scaled_to_fit(session, recorder, known, hours)
    # An appliance that the model no longer has is set to zero, or it would be counted on top of its replacements.
    meters = set(map(statistic_id, METER_NAMES))
    wanted = {id_: (known[id_].name or id_, pl.lit(None, pl.Float64)) for id_ in filter(is_own, known.keys() - meters)}
    for part in parts:
        if part in new or statistic_id(part) in known:
            wanted[statistic_id(part)] = label(part, generation_estimated=estimated), pl.col(f"{part}_kwh")
    written = 0
    for id_, (name, kwh) in sorted(wanted.items()):
        if len(sums := sums_to_write(recorder.read(session, id_), hours.select("hour", kwh=kwh))):
            recorder.write(session, id_, name, sums)
            written += len(sums)
    if written:
        log.info("breakdown written to Home Assistant", statistics=len(wanted), rows=written)


def _put_on_dashboard(
    session: Session, parts: list[str], known: Mapping[str, Statistic], given: Sequence[tuple[str, str]]
) -> None:
    """Adds statistics to the dashboard. It is called only for new ones, so one that the user removes stays removed."""
    dashboard = Dashboard.of(session)
    if "total" in parts and "total" not in dict(dashboard.meters()):
        dashboard.add_meters(session, {part: statistic_id(part) for part in parts if part in METER_NAMES})
    elif "generation" in parts and "generation" not in dict(dashboard.meters()):
        dashboard.add_solar(session, statistic_id("generation"))
    shown = {device.stat_consumption for device in dashboard.device_consumption}
    roles = {id_: role for role, id_ in given}
    measured = {
        roles.get(device.stat_consumption) or appliance_of(device, known)
        for device in dashboard.device_consumption
        if not is_own(device.stat_consumption)
    }
    not_added = {*METER_NAMES, *measured, *included_kinds(measured)}
    estimates = [statistic_id(part) for part in parts if part not in not_added]
    if added := [id_ for id_ in estimates if id_ not in shown]:
        dashboard.add_devices(session, added)
        log.info("added to the energy dashboard", statistics=",".join(added))
        if overlapping := measured - set(parts):
            log.warning(
                "if a device is part of an estimate, make that estimate its upstream device in the energy dashboard",
                devices=",".join(sorted(overlapping)),
            )
