"""An agent in no federation. It applies the starter model, and neither trains nor publishes."""

import time

import structlog

from wattfed.errors import ReadingsError, SettingsError, StateError
from wattfed.readings.source import DEFAULT_HOUSEHOLD
from wattfed_agent.homes import Homes
from wattfed_agent.renaming import rename_only_home
from wattfed_agent.settings import AgentSettings

log = structlog.get_logger()


def run_alone(settings: AgentSettings) -> None:
    if settings.share != "none":
        raise SettingsError(
            f"The agent in {settings.dir} has not joined yet, so it has nobody to share with. "
            "Pass --join with an invitation, or leave out --share."
        )
    rename_only_home(settings, DEFAULT_HOUSEHOLD)
    homes = Homes(settings, DEFAULT_HOUSEHOLD)
    log.info("agent started without a federation; pass --join to train", breakdowns=str(settings.dir / "breakdowns"))
    stale = set(homes.history.ids)
    while True:
        try:
            stale |= homes.refresh()
            for id_ in sorted(stale & homes.history.ids):
                homes.estimate(homes.history.home(id_))
                stale.remove(id_)
                log.info("breakdown up to date", household=id_)
            homes.show()
        except (StateError, ReadingsError) as error:
            log.error("work not saved; it will be tried again", reason=str(error))
        time.sleep(settings.poll_s)
