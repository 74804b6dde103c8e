"""Every reading that the agent has been given, kept current from its file or folder, or Home Assistant.

The agent has its own copy because a nightly file often holds only the last days. What a file says
replaces the span that it covers, and the rest stays.
"""

import time
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from pathlib import Path

import polars as pl
import structlog
from pydantic import BaseModel

from wattfed.disaggregation.days import training_days
from wattfed.errors import ReadingsError, SettingsError, WattfedError
from wattfed.forecasting.series import forecast_days
from wattfed.readings.home import Home, overlay
from wattfed.readings.households import Household
from wattfed.readings.intervals import hourly
from wattfed.readings.merging import combined
from wattfed.readings.open_meteo import OpenMeteo, WeatherUnavailableError
from wattfed.readings.options import ReadOptions
from wattfed.readings.source import Context, Readings, fetched_weather, files_in
from wattfed.readings.table import TableFile
from wattfed.vocabulary import TASK_NAMES, TaskName
from wattfed_agent.shelf import Shelf
from wattfed_agent.slots import Slots

log = structlog.get_logger()
_Signature = tuple[int, int]
_WEATHER = "weather"
_WEATHER_RETRY_S = 600


class _Taken(BaseModel):
    """The files that have been read whole, as they were then."""

    options: str
    files: dict[Path, _Signature]
    in_parts: bool = False
    """Whether phases or generation come in files of their own, so that no file can be read alone."""


def _signature(path: Path) -> _Signature:
    try:
        status = path.stat()
    except OSError:
        return -1, -1
    return status.st_size, status.st_mtime_ns


class History:
    """Without a `source` it may start empty, and is given its readings through `take`."""

    def __init__(
        self,
        folder: Path,
        source: Path | None,
        options: ReadOptions,
        default_id: str,
        place: Mapping[str, object] | None = None,
    ) -> None:
        self._source, self._options = source, options
        self._new_context = partial(Context, options, default_id, place)
        self._shelf, self._weather_shelf = Shelf(folder / "readings"), Shelf(folder / "weather")
        self._taken = Slots(folder / "files", _Taken)
        self._beside = {path: _signature(path) for path in options.side_files}
        self._open_meteo, self._offline_until = OpenMeteo(cache=folder / "weather"), 0.0
        self._context = self._new_context()
        self._weather = self._weather_shelf.get(_WEATHER)
        self._tried: dict[Path, _Signature] = {}
        self._samples: dict[str, dict[TaskName, int]] = {}
        self._problem: WattfedError | None = None
        self.ids = {id_ for id_ in self._shelf.households() if options.household in (None, id_)}
        self._take_weather()
        self._take_readings()
        for id_ in self.ids - self._samples.keys():
            with self._tolerating():
                self._count(Home(self.household(id_), self._table(id_)))
        if source and not self._samples:
            raise self._problem or ReadingsError(f"{source} holds no readings.")

    @property
    def samples(self) -> dict[TaskName, int]:
        return {task: sum(home[task] for home in self._samples.values()) for task in TASK_NAMES}

    @property
    def own_id(self) -> str:
        """The household of readings that name none."""
        return self._context.own_id

    def household(self, id_: str) -> Household:
        return self._context.household(id_)

    def home(self, id_: str) -> Home:
        return self._readings([id_])[id_]

    def trainable(self, task: TaskName) -> Readings:
        return self._readings(id_ for id_, samples in self._samples.items() if samples[task])

    def _readings(self, ids: Iterable[str]) -> Readings:
        return Readings({id_: self.household(id_) for id_ in ids}, self._table, self._weather_of)

    def _weather_of(self, household: Household, table: pl.DataFrame) -> pl.DataFrame | None:
        if self._weather is not None or time.monotonic() < self._offline_until:
            return self._weather
        try:
            return fetched_weather(self._open_meteo, household, table)
        except WeatherUnavailableError as error:
            log.warning("carrying on without weather", reason=str(error))
            self._offline_until = time.monotonic() + _WEATHER_RETRY_S
            return None

    def _table(self, id_: str) -> pl.DataFrame:
        table = self._shelf.get(id_)
        if table is None:
            self.ids.discard(id_)
            self._samples.pop(id_, None)
            raise ReadingsError(f"The stored readings of {id_} are missing.")
        return table

    def refresh(self) -> set[str]:
        """Take in whatever changed on disk, and return the households that it touches.

        A file that cannot be understood is reported once, and the last good readings stay.
        """
        changed: set[str] = set()
        if (beside := {path: _signature(path) for path in self._beside}) != self._beside:
            with self._tolerating():
                self._context = self._new_context()
            with self._tolerating():
                self._take_weather()
            self._beside, changed = beside, set(self.ids)
            self._tried.clear()
        return changed | self._take_readings()

    def take(self, id_: str, table: pl.DataFrame) -> set[str]:
        """Like `refresh`, for readings that come from no file."""
        if not self._merge(id_, table):
            return set()
        log.info("readings taken in", hours=len(table), unknown=table["total_kwh"].null_count())
        return {id_}

    def _take_weather(self) -> None:
        if weather := self._context.weather():
            new = weather.table
            both = pl.concat([new] if self._weather is None else [self._weather, new], how="diagonal")
            self._weather = both.unique("timestamp", keep="last").sort("timestamp")
            self._weather_shelf.put(_WEATHER, self._weather)

    def _take_readings(self) -> set[str]:
        if self._source is None:
            return set()
        options = self._options.model_dump_json(exclude={"has", "lacks"}) + self._context.layout.model_dump_json()
        taken = self._taken.value.files if self._taken.value and self._taken.value.options == options else {}
        if self._shelf.damaged:
            taken, self._tried = {}, {}
        present = {path: _signature(path) for path in files_in([self._source], self._options)}
        fresh = [path for path, now in present.items() if now not in (taken.get(path), self._tried.get(path))]
        if not fresh:
            return set()
        files = self._open(fresh)
        in_parts = any(file.part for file in files.values()) or bool(self._taken.value and self._taken.value.in_parts)
        if in_parts:
            files |= self._open(present.keys() - set(fresh))
        ids = {id_ for file in files.values() for id_ in file.households if self._options.household in (None, id_)}
        changed, failed = set(), set(ids)
        for id_ in sorted(ids):
            with self._tolerating():
                if self._merge(id_, combined(files.values(), id_)):
                    changed.add(id_)
                failed.remove(id_)
        whole = {path: present[path] for path, file in files.items() if failed.isdisjoint(file.households)}
        self._taken.save(
            _Taken(options=options, files={p: s for p, s in taken.items() if p in present} | whole, in_parts=in_parts)
        )
        self._tried |= {path: present[path] for path in fresh}
        self._shelf.damaged = False
        log.info("readings taken in", files=len(files), households_changed=len(changed))
        return changed

    def _open(self, paths: Iterable[Path]) -> dict[Path, TableFile]:
        files = {}
        for path in sorted(paths):
            with self._tolerating():
                files[path] = self._context.open(path)
        return files

    def _merge(self, id_: str, new: pl.DataFrame) -> bool:
        old = self._shelf.get(id_)
        table = new if old is None else overlay(old, new)
        self._count(Home(self.household(id_), table))
        if old is not None and old.equals(table):
            return False
        self._shelf.put(id_, table)
        self.ids.add(id_)
        return True

    def _count(self, home: Home) -> None:
        """Raises for a home without a time zone, of which nothing can be made."""
        hours = hourly(home)
        self._samples[home.id] = {"disaggregate": training_days(hours), "forecast": forecast_days(hours)}

    @contextmanager
    def _tolerating(self) -> Iterator[None]:
        try:
            yield
        except (ReadingsError, SettingsError) as error:
            self._problem = error
            log.error("readings not understood; keeping the last good ones", reason=str(error))
