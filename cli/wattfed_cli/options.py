"""This module defines the options that several commands share, and turns their values into settings and readings."""

import sys
from collections.abc import Callable, Mapping
from functools import wraps
from inspect import Parameter, Signature, signature
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

from typer import Argument, Context, Option

from wattfed.errors import SettingsError, checked

if TYPE_CHECKING:
    from wattfed.config.run import RunSettings
    from wattfed.models.model import Models
    from wattfed.readings.collection import Readings
    from wattfed.readings.options import ReadOptions
    from wattfed.store.database import Database

Command = Callable[..., None]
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

Epochs = Annotated[int | None, Option(help="The run's budget in local epochs.")]
Agents = Annotated[int, Option(min=1, help="How many agents share the homes that have no `agent`.")]

Config = Annotated[Path | None, Option(metavar="RUN.toml", help="The run's settings.")]
Network = Annotated[str | None, Option(metavar="NAME", help="A built-in network, or module:Class for your own.")]
TrustedNetwork = Annotated[
    str | None, Option(metavar="module:Class", help="Allow this code to run, for a model with a network of your own.")
]

Dir = Annotated[Path | None, Option("--dir", help="The deployment's folder.  [default: .wattfed]")]


def with_options(options: Mapping[str, Any]) -> Callable[[Command], Command]:
    """Returns a decorator that adds `options` to a command. They default to None, and `given` returns their values."""

    def decorate(command: Command) -> Command:
        @wraps(command)
        def run(**values: object) -> None:
            command(**{name: value for name, value in values.items() if name not in options})

        more = (
            Parameter(name, Parameter.KEYWORD_ONLY, default=None, annotation=kind) for name, kind in options.items()
        )
        parameters = [*signature(command).parameters.values(), *more]
        run.__dict__["__signature__"] = Signature(parameters)
        run.__annotations__ = {each.name: each.annotation for each in parameters}
        return run

    return decorate


def _optional(kind: Any, metavar: str | None, meaning: str) -> Any:
    return Annotated[kind | None, Option(metavar=metavar, help=meaning)]


reading = with_options({name: _optional(*how) for name, how in _READING.items()})
"""This decorator adds the options for reading files, which `read` and `read_options` use."""
_RUNNING = {
    "task": _optional(
        Literal["disaggregate", "forecast"], None, "What to learn.  [default: disaggregate; for `up`, both]"
    ),
    "preset": _optional(
        Literal["default", "paper", "paper-one-step"], None, "Supplies the settings that are not given."
    ),
    "epochs": Epochs,
    "seed": _optional(int, None, "The same seed gives the same weights."),
    "start_from": _optional(str, "MODEL", "`starter` or a model folder; in a deployment also a run, or `latest`."),
}
running = with_options(_RUNNING)
"""This decorator adds the most common run settings as options. `run_options` returns their values."""


def given(context: Context) -> dict[str, Any]:
    return {name: value for name, value in context.params.items() if value not in (None, (), [])}


def read_options(context: Context) -> ReadOptions:
    from wattfed.readings.options import ReadOptions

    return checked(ReadOptions, {name: value for name, value in given(context).items() if name in _READING})


def read(context: Context, *files: Path) -> Readings:
    from wattfed.readings.reading import read_files
    from wattfed.readings.weather.open_meteo import CREDIT

    readings = read_files(files, options := read_options(context))
    if not options.weather and any(each.latitude is not None for each in readings.households.values()):
        print(CREDIT, file=sys.stderr)
    return readings


def check_answers(options: ReadOptions, homes: Readings, models: Models) -> None:
    """Raises unless --has and --lacks are about one home, and name what the model knows."""
    from wattfed.models.appliances import SOLAR, possible_appliances

    if (options.has or options.lacks) and len(homes) > 1:
        raise SettingsError("--has and --lacks are for one home. Pass --household, or use the households table.")
    known = [*possible_appliances(models.shared.spec), SOLAR]
    if unknown := {*options.has, *options.lacks} - set(known):
        raise SettingsError(f"The model does not know {min(unknown)}. It knows {', '.join(known)}.")


def run_options(context: Context) -> dict[str, Any]:
    return {name: value for name, value in given(context).items() if name in _RUNNING}


def run_settings(context: Context, **more: object) -> RunSettings:
    from wattfed.config.run import RunSettings

    config = given(context).get("config")
    more = {name: value for name, value in more.items() if value is not None}
    return RunSettings.load(config and Path(config), **run_options(context) | more)


def import_network(name: str | None) -> None:
    from wattfed.training.extensions import load_class

    if name:
        load_class(name)


def database(folder: Path | None) -> Database:
    from wattfed.config.services import StoreSettings
    from wattfed.store.database import Database

    return Database(StoreSettings.load(dir=folder), create=False).migrate()
