"""This module keeps each household's readings up to date from every source, and counts its training samples."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager

import structlog

from wattfed.errors import ReadingsError, StateError, WattfedError
from wattfed.names.tasks import TASK_NAMES, TaskName
from wattfed.readings.collection import Readings
from wattfed.readings.home import Home
from wattfed.training.assignment import trainable_days
from wattfed_agent.forgetting import purge
from wattfed_agent.home_assistant.client import HomeAssistantClient
from wattfed_agent.households import Households
from wattfed_agent.settings import AgentSettings
from wattfed_agent.sources import Source
from wattfed_agent.sources.files import FileSource
from wattfed_agent.sources.home_assistant import HomeAssistantSource
from wattfed_agent.sources.weather import WeatherSource
from wattfed_agent.storage.readings import ReadingsStore

log = structlog.get_logger()


class Homes:
    def __init__(self, settings: AgentSettings, default_id: str, client: HomeAssistantClient | None = None) -> None:
        """Reads the sources. Raises if no household is usable, which on a first start means a wrong file or option."""
        self._folder = settings.dir
        self.households = Households(settings, default_id, client.start() if client else {})
        self.store = ReadingsStore(settings.dir)
        self.purge()
        self._weather = WeatherSource(settings, self.households, self.store)
        files = FileSource(settings.readings, settings, self.households, self.store) if settings.readings else None
        self._sources: list[Source] = [self._weather, *filter(None, [files])]
        if client and settings.reads_sensors:
            self._sources.append(HomeAssistantSource(client, self.households, self.store, alone=files is None))
        self._samples: dict[str, dict[TaskName, int]] = {}
        self._problem: WattfedError | None = None
        for id_ in sorted(self.ids):
            with self.logging_errors(id_):
                self.store.repair(id_)
        counted = self.refresh(skip_wait=True)
        self._count(self.ids - counted)
        if files and not self._samples and not self.households.forgotten:
            if problem := files.problem or self._problem:
                raise problem
            if not settings.reads_sensors:
                raise ReadingsError(f"{settings.readings} holds no readings.")

    @property
    def ids(self) -> set[str]:
        return set(filter(self.households.is_wanted, self.store.ids))

    @property
    def samples(self) -> dict[TaskName, int]:
        return {task: sum(home[task] for home in self._samples.values()) for task in TASK_NAMES}

    def home(self, id_: str) -> Home:
        return self._readings([id_])[id_]

    def trainable(self, task: TaskName) -> Readings:
        return self._readings(id_ for id_ in self.ids if id_ in self._samples and self._samples[id_][task])

    def trainable_count(self, task: TaskName) -> int:
        return sum(bool(home[task]) for home in self._samples.values())

    def _readings(self, ids: Iterable[str]) -> Readings:
        households = {id_: self.households.get(id_) for id_ in ids}
        return Readings(households, lambda id_: (self.store.table(id_), []), self._weather.weather_of)

    def purge(self) -> set[str]:
        """Deletes the households that the user has asked the agent to forget, and returns their ids."""
        if gone := purge(self._folder, self.store):
            log.info("households forgotten", households=len(gone))
        return gone

    def refresh(self, *, skip_wait: bool = False) -> set[str]:
        """Reads whatever has changed, and returns the affected households."""
        changed = self.ids if self.households.refresh(skip_wait=skip_wait) else set()
        for source in self._sources:
            changed |= source.poll(skip_wait=skip_wait)
        ids = self.ids
        self._samples = {id_: samples for id_, samples in self._samples.items() if id_ in ids}
        self._count(changed & ids)
        return changed & ids

    def _count(self, ids: Iterable[str]) -> None:
        for id_ in sorted(ids):
            self._samples.pop(id_, None)
            with self.logging_errors(id_):
                self._samples[id_] = trainable_days(Home(self.households.get(id_), self.store.table(id_)))

    @contextmanager
    def logging_errors(self, id_: str) -> Iterator[None]:
        """Logs an error in one household so that the others continue. A `StateError` affects all, so it is raised."""
        try:
            yield
        except StateError:
            raise
        except WattfedError as error:
            self._problem = error
            log.error("household left out", household=id_, reason=str(error))
        except Exception:
            log.exception("household left out", household=id_)
