"""This module defines `Home`, which is one household with its readings."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import polars as pl

from wattfed.errors import ReadingsError
from wattfed.names.ids import NOT_APPLIANCES
from wattfed.readings.household import Household
from wattfed.readings.plausibility import DroppedReadings

WEATHER_COLUMNS = ("temperature_c", "humidity_pct")


def appliances_in(columns: Iterable[str]) -> list[str]:
    names = (column.removesuffix("_kwh") for column in columns if column.endswith("_kwh"))
    return [name for name in names if name not in NOT_APPLIANCES]


@dataclass(frozen=True)
class Home:
    """A `Home` holds one household and its readings.

    `table` has the columns of the readings table, without `household` and with `duration_s`. Its rows are in time
    order and do not overlap. Every column after `timestamp` is a float. A column that holds only nulls is left out,
    except for `total_kwh`.
    """

    household: Household
    table: pl.DataFrame
    weather: pl.DataFrame | None = None
    """This is the weather that was read or fetched, if any. It is in `table` too, but may outlast the readings."""
    set_aside: Sequence[DroppedReadings] = ()
    """These describe the implausible readings that `table` leaves out."""

    @property
    def id(self) -> str:
        return self.household.id

    @property
    def timezone(self) -> str:
        if self.household.timezone is None:
            raise ReadingsError(
                f"The time zone of {self.id} is unknown, and its days and hours depend on it. "
                "Pass --timezone, or give the households table a timezone column."
            )
        return self.household.timezone

    @property
    def appliances(self) -> list[str]:
        """Returns the appliances that have readings."""
        return appliances_in(self.table.columns)


def without_empty_columns(table: pl.DataFrame) -> pl.DataFrame:
    return table.select(c.name for c in table if c.name == "total_kwh" or c.null_count() < len(c))


def with_energy(table: pl.DataFrame) -> pl.DataFrame:
    return table.filter(pl.any_horizontal(pl.col("^.*_kwh$").is_not_null()))


def until_last_reading(home: Home) -> Home:
    known = home.table["total_kwh"].is_not_null().arg_true()
    return Home(home.household, home.table.head(known[-1] + 1 if len(known) else 0))
