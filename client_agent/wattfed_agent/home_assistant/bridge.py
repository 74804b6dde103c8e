"""The agent's visits to Home Assistant, which may be down at any of them."""

import time
from collections.abc import Iterator
from contextlib import contextmanager

import polars as pl
import structlog
from pydantic import BaseModel, HttpUrl

from wattfed.errors import SettingsError, UnauthenticatedError, checked
from wattfed.readings.home import Home
from wattfed.vocabulary import Zone
from wattfed_agent.home_assistant.dashboard import Dashboard
from wattfed_agent.home_assistant.readings import readings_from
from wattfed_agent.home_assistant.recorder import Recorder, listed
from wattfed_agent.home_assistant.sensors import WEATHER, Sensors, chosen
from wattfed_agent.home_assistant.session import Session, UnavailableError, signed_in
from wattfed_agent.home_assistant.sums import by_utc_hour
from wattfed_agent.home_assistant.writer import write_breakdown
from wattfed_agent.settings import AgentSettings
from wattfed_agent.slots import Slots

log = structlog.get_logger()
_REREAD_S = 24 * 3600
# Home Assistant notifies its user of every failed login, and may ban the host.
_REFUSED_WAIT_S = 3600


class _Place(BaseModel):
    timezone: Zone
    latitude: float | None = None
    longitude: float | None = None


class Bridge:
    def __init__(self, address: HttpUrl, settings: AgentSettings) -> None:
        self._address, self._settings, self._token = address, settings, settings.token()
        self._place = Slots(settings.dir / "home-assistant", _Place)
        self._recorder, self._reread_at = Recorder(), time.monotonic() + _REREAD_S
        self._sensors: Sensors = {}
        self._problem: str | None = None
        self._due_at = 0.0

    def start(self) -> dict[str, object]:
        """Check the token and the sensors, and return the home's zone, with its location if that is wanted.

        Raises for what the user must cure. If Home Assistant is down, it waits only for what nothing else can tell.
        """
        settings = self._settings
        while True:
            try:
                with signed_in(self._address, self._token) as session:
                    self._learn_place(session)
                    if settings.readings is None:
                        self._choose_sensors(session)
                break
            except UnavailableError as error:
                self._report(error)
            if self._place.value or (
                (settings.timezone or settings.households) and not settings.home_assistant_weather
            ):
                break
            time.sleep(settings.poll_s)
        wanted = None if settings.home_assistant_weather else {"timezone"}
        return self._place.value.model_dump(include=wanted) if self._place.value else {}

    def is_due(self) -> bool:
        """True once in each interval."""
        if (now := time.monotonic()) < self._due_at:
            return False
        self._due_at = now + self._settings.home_assistant_poll_s
        if now > self._reread_at:
            self._reread_at = now + _REREAD_S
            self._recorder.forget()
        return True

    def readings(self) -> pl.DataFrame | None:
        with self._tolerating(), signed_in(self._address, self._token) as session:
            self._choose_sensors(session)
            series = {
                role: [self._recorder.read(session, id_, "mean" if role in WEATHER else "sum") for id_ in ids]
                for role, ids in self._sensors.items()
            }
            if (table := readings_from(series)) is None:
                raise SettingsError(
                    f"Home Assistant has no two hours in a row of {', '.join(self._sensors['total'])}. "
                    "A new sensor needs two hours; one that reports by the day cannot be broken down."
                )
            return table
        return None

    def write(self, home: Home, breakdown: pl.DataFrame) -> None:
        if (hours := by_utc_hour(home, breakdown)).is_empty():
            return
        with self._tolerating(), signed_in(self._address, self._token) as session:
            write_breakdown(session, self._recorder, hours, self._settings)

    @property
    def troubled(self) -> bool:
        return self._problem is not None

    def _learn_place(self, session: Session) -> None:
        config, place = session.config, dict[str, object](timezone=session.config.time_zone)
        if self._settings.home_assistant_weather:
            place |= {"latitude": round(config.latitude, 1), "longitude": round(config.longitude, 1)}
        if (learned := checked(_Place, place)) != self._place.value:
            self._place.save(learned)

    def _choose_sensors(self, session: Session) -> None:
        sensors = chosen(Dashboard.of(session), listed(session), self._settings.sensors)
        if sensors != self._sensors:
            pairs = (f"{role.lstrip('#')}={id_}" for role, ids in sensors.items() for id_ in ids)
            log.info("reading from Home Assistant", sensors=",".join(pairs))
            self._sensors = sensors

    @contextmanager
    def _tolerating(self) -> Iterator[None]:
        try:
            yield
        except (UnavailableError, UnauthenticatedError, SettingsError) as error:
            self._report(error)
        else:
            if self._problem:
                log.info("Home Assistant reached")
            self._problem = None

    def _report(self, error: Exception) -> None:
        """Once for each cause."""
        if isinstance(error, UnauthenticatedError):
            self._due_at = time.monotonic() + _REFUSED_WAIT_S
        if str(error) != self._problem:
            if isinstance(error, UnavailableError):
                log.warning("Home Assistant not reached; retrying", address=str(self._address), reason=str(error))
            else:
                log.error("Home Assistant not used; retrying", reason=str(error))
        self._problem = str(error)
