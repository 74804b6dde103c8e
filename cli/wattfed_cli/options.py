"""Options that several commands take."""

import sys
from collections.abc import Callable
from functools import wraps
from inspect import Parameter, Signature, signature
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

from typer import Argument, Context, Option

from wattfed.errors import checked

if TYPE_CHECKING:
    from wattfed.readings.options import ReadOptions
    from wattfed.readings.source import Readings
    from wattfed.settings import RunSettings
    from wattfed.store.database import Database

Files = Annotated[
    list[Path], Argument(metavar="READINGS...", help="Files as the utility gives them, or folders of them.")
]
OUTPUT = Option("--output", "-o", metavar="OUT", dir_okay=False, help="A .csv or .parquet file.")
_READING: dict[str, tuple[object, str | None, str]] = {
    "households": (Path, "FILE", "The households table."),
    "household": (str, "ID", "Names a file's one home, or picks one of several."),
    "timezone": (str, "ZONE", "The homes' time zone, such as Europe/Dublin."),
    "has": (list[str], "NAME", "An appliance that the home has; repeatable."),
    "lacks": (list[str], "NAME", "An appliance that it has not; repeatable."),
    "generation": (Path, "FILE", "What the solar panels made."),
    "weather": (Path, "FILE", "Hourly weather."),
    "weather_timezone": (str, "ZONE", "The zone of the weather file's clock."),
    "temperature_unit": (Literal["C", "F"], None, "If the weather file does not say."),
    "latitude": (float, "DEGREES", "With --longitude: fetch the weather from Open-Meteo."),
    "longitude": (float, "DEGREES", "Both are rounded to 0.1 before they are sent."),
    "layout": (Path, "FILE.toml", "Describes the columns, and renames or merges circuits."),
    "time_column": (list[str], "HEADING", "Give it twice for a date and a time."),
    "energy_column": (list[str], "HEADING", "Repeat it for tariffs or phases."),
    "unit": (str, "UNIT", "Wh, kWh, MWh, W or kW."),
    "stamp": (Literal["start", "end"], None, "Which end of its interval a time marks."),
    "cumulative": (bool, None, "Whether values are the meter's running totals."),
    "date_order": (Literal["dmy", "mdy"], None, "For dates such as 03/04/2024."),
}

StartFrom = Annotated[
    str | None, Option(metavar="MODEL", help="`starter` or a model folder; in a deployment also a run, or `latest`.")
]
Config = Annotated[Path | None, Option(metavar="RUN.toml", help="The run's settings.")]
Task = Annotated[Literal["disaggregate", "forecast"] | None, Option(help="What to learn.")]
Preset = Annotated[
    Literal["default", "paper", "paper-one-step"] | None, Option(help="Supplies the settings that are not given.")
]
Epochs = Annotated[int | None, Option(help="The run's budget in local epochs.")]
Seed = Annotated[int | None, Option(help="The same seed gives the same weights.")]
Agents = Annotated[int, Option(min=1, help="How many agents share the homes that have no `agent`.")]

Dir = Annotated[Path | None, Option("--dir", help="The deployment's folder.  [default: .wattfed]")]


def reading(command: Callable[..., None]) -> Callable[..., None]:
    """Give a command the options for reading files. It finds their values with `read_options`."""

    @wraps(command)
    def run(**given: object) -> None:
        command(**{name: value for name, value in given.items() if name not in _READING})

    def parameter(name: str, kind: Any, metavar: str | None, meaning: str) -> Parameter:
        annotation = Annotated[kind | None, Option(metavar=metavar, help=meaning)]
        return Parameter(name, Parameter.KEYWORD_ONLY, default=None, annotation=annotation)

    parameters = [*signature(command).parameters.values(), *(parameter(name, *how) for name, how in _READING.items())]
    run.__dict__["__signature__"] = Signature(parameters)
    run.__annotations__ = {each.name: each.annotation for each in parameters}
    return run


def given(context: Context) -> dict[str, Any]:
    return {name: value for name, value in context.params.items() if value not in (None, (), [])}


def read_options(context: Context) -> "ReadOptions":
    from wattfed.readings.options import ReadOptions

    return checked(ReadOptions, {name: value for name, value in given(context).items() if name in _READING})


def read(context: Context, *files: Path) -> "Readings":
    from wattfed.readings.open_meteo import CREDIT
    from wattfed.readings.source import read_files

    readings = read_files(files, options := read_options(context))
    if not options.weather and any(each.latitude is not None for each in readings.households.values()):
        print(CREDIT, file=sys.stderr)
    return readings


def run_settings(config: Path | None, **overrides: object) -> "RunSettings":
    from wattfed.settings import RunSettings

    return RunSettings.load(config, **{name: value for name, value in overrides.items() if value is not None})


def database(folder: Path | None) -> "Database":
    from wattfed.service import StoreSettings
    from wattfed.store.database import Database

    return Database(StoreSettings.load(dir=folder), create=False).migrate()
