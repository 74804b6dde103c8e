"""Options that several commands take."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

from typer import Argument, Context, Option

if TYPE_CHECKING:
    from wattfed.readings.source import Readings
    from wattfed.settings import RunSettings
    from wattfed.store.database import Database

Files = Annotated[list[Path], Argument(metavar="READINGS...", help="CSV or Parquet files, or folders of them.")]
Output = Annotated[Path, Option("--output", "-o", metavar="OUT", dir_okay=False, help="A .csv or .parquet file.")]
Households = Annotated[Path | None, Option(help="The households table.")]
Household = Annotated[str | None, Option(metavar="ID", help="Names a file's one home, or picks one of several.")]
Timezone = Annotated[str | None, Option(metavar="ZONE", help="The homes' time zone, such as Europe/Dublin.")]
Weather = Annotated[Path | None, Option(help="A file of hourly weather.")]
WeatherTimezone = Annotated[str | None, Option(metavar="ZONE", help="The zone of the weather file's clock.")]
DateOrder = Annotated[Literal["dmy", "mdy"] | None, Option(help="For dates such as 03/04/2024.")]

Has = Annotated[list[str] | None, Option(metavar="NAME", help="An appliance that the home has; repeatable.")]
Lacks = Annotated[list[str] | None, Option(metavar="NAME", help="An appliance that it has not; repeatable.")]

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


def read(context: Context, *files: Path) -> "Readings":
    """Read with whichever reading options the running command declares."""
    from wattfed.readings.source import ReadOptions, read

    given = {name: value for name, value in context.params.items() if value is not None}
    return read(*files, **{name: given[name] for name in given.keys() & ReadOptions.model_fields.keys()})


def run_settings(config: Path | None, **overrides: object) -> "RunSettings":
    from wattfed.settings import RunSettings

    return RunSettings.load(config, **{name: value for name, value in overrides.items() if value is not None})


def database(folder: Path | None) -> "Database":
    from wattfed.service import StoreSettings
    from wattfed.store.database import Database

    return Database(StoreSettings.load(dir=folder), create=False).migrate()
