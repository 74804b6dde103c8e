"""`read`: the homes in some files, handed out one at a time."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from datetime import datetime
from functools import partial, reduce
from os import PathLike
from pathlib import Path
from typing import Annotated, Self

import polars as pl
from pydantic import AfterValidator, BaseModel, model_validator

from wattfed.errors import ReadingsError, checked
from wattfed.readings.cells import DateOrder
from wattfed.readings.home import Home, overlay
from wattfed.readings.households import Household, read_households
from wattfed.readings.sheet import column_name
from wattfed.readings.table import TableFile
from wattfed.readings.weather import read_weather, with_weather
from wattfed.vocabulary import Name, Zone

DEFAULT_HOUSEHOLD = "home"
_Appliance = Annotated[str, AfterValidator(column_name)]
_SUFFIXES = {".csv", ".tsv", ".parquet"}


class ReadOptions(BaseModel, frozen=True, extra="forbid"):
    households: Path | None = None
    """The households table."""
    household: Name | None = None
    """The id of a file's one home, or the one home to take from a file of several."""
    timezone: Zone | None = None
    """The zone of homes that have none in the households table, and of stamps that state none."""
    weather: Path | None = None
    weather_timezone: Zone | None = None
    date_order: DateOrder | None = None
    has: tuple[_Appliance, ...] = ()
    """Ownership answers, which override the households table's."""
    lacks: tuple[_Appliance, ...] = ()

    @model_validator(mode="after")
    def _one_answer_each(self) -> Self:
        if both := set(self.has) & set(self.lacks):
            raise ValueError(f"a home cannot both have and lack {min(both)}")
        return self


class Readings:
    """Homes in order of id. Each is loaded when it is asked for, so memory holds one at a time."""

    def __init__(
        self,
        households: Mapping[str, Household],
        load: Callable[[str], pl.DataFrame],
        weather: pl.DataFrame | None = None,
    ) -> None:
        self.households = dict(sorted(households.items()))
        self._load, self._weather = load, weather

    @classmethod
    def of(cls, homes: Iterable[Home]) -> "Readings":
        by_id = {home.id: home for home in homes}
        return cls({id_: home.household for id_, home in by_id.items()}, lambda id_: by_id[id_].table)

    def __len__(self) -> int:
        return len(self.households)

    def __getitem__(self, household: str) -> Home:
        table, weather = self._load(household), self._weather
        return Home(self.households[household], table if weather is None else with_weather(table, weather), weather)

    def __iter__(self) -> Iterator[Home]:
        return (self[household] for household in self.households)

    def before(self, time: datetime) -> "Readings":
        """As they stood at `time`. Homes that begin later are left out."""

        def load(household: str) -> pl.DataFrame:
            return self._load(household).filter(pl.col("timestamp") < time)

        return Readings({id_: each for id_, each in self.households.items() if len(load(id_))}, load, self._weather)

    def only(self, households: Iterable[str]) -> "Readings":
        return Readings({id_: self.households[id_] for id_ in households}, self._load, self._weather)


def read(*paths: str | PathLike[str], **options: object) -> Readings:
    """Read files or folders of readings. The keywords are the fields of `ReadOptions`."""
    return read_files([Path(path) for path in paths], checked(ReadOptions, options))


def files_in(paths: Iterable[Path], options: ReadOptions) -> list[Path]:
    """The readings files that `paths` stand for: a folder is its tables, less the households and weather."""
    beside = {path.resolve() for path in (options.households, options.weather) if path}

    def is_readings(file: Path) -> bool:
        hidden = file.name.startswith((".", "~$"))
        return file.suffix.lower() in _SUFFIXES and not hidden and file.resolve() not in beside

    return [f for path in paths for f in (sorted(filter(is_readings, path.iterdir())) if path.is_dir() else [path])]


class Context:
    """What the options say of the homes, apart from their readings."""

    def __init__(self, options: ReadOptions, default_id: str = DEFAULT_HOUSEHOLD) -> None:
        self._options = options
        self._listed = read_households(options.households) if options.households else {}
        self._own_id = options.household or (next(iter(self._listed)) if len(self._listed) == 1 else default_id)

    def open(self, path: Path) -> TableFile:
        return TableFile(path, self._own_id, self._options.timezone, self._options.date_order)

    def household(self, id_: str) -> Household:
        household = self._listed.get(id_) or Household(id=id_)
        owns = household.owns | dict.fromkeys(self._options.has, True) | dict.fromkeys(self._options.lacks, False)
        return household.model_copy(update={"timezone": household.timezone or self._options.timezone, "owns": owns})

    def weather(self) -> pl.DataFrame | None:
        options = self._options
        return read_weather(options.weather, options.weather_timezone, options.date_order) if options.weather else None


def combined(files: Iterable[TableFile], household: str) -> pl.DataFrame:
    """Where downloads overlap, the one that reaches later wins: it holds the utility's corrections."""
    tables = [file.table(household) for file in files if household in file.households]
    return reduce(overlay, sorted(tables, key=lambda table: table["timestamp"][-1]))


def read_files(paths: Iterable[Path], options: ReadOptions) -> Readings:
    context = Context(options)
    files = [context.open(path) for path in files_in(paths, options)]
    if not files:
        raise ReadingsError("No readings files were found. Pass CSV or Parquet files, or a folder of them.")
    ids = {id_ for file in files for id_ in file.households}
    if options.household:
        if options.household not in ids:
            raise ReadingsError(f"The readings have no household {options.household}.")
        ids = {options.household}
    return Readings({id_: context.household(id_) for id_ in ids}, partial(combined, files), context.weather())
