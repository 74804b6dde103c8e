"""This module parses numbers, yes/no answers and times in the many formats that spreadsheets write."""

from itertools import product
from typing import Literal

import polars as pl

from wattfed.readings.tables.sheet import Sheet

DateOrder = Literal["dmy", "mdy"]

_UNKNOWN = ["na", "n/a", "#n/a", "nan", "null", "none", "-", "--", "unavailable", "unknown"]
_ANSWERS = dict.fromkeys(["yes", "y", "true", "1"], True) | dict.fromkeys(["no", "n", "false", "0"], False)
_GROUPED = r"^[-+]?[1-9]\d{0,2}(,\d{3})+(\.\d*)?$"
_DAY_AND_MONTH = r"^(\d{1,2})[-/.](\d{1,2})[-/.](\d{4}|\d{2})\b"
_DATES = ["%Y-%m-%d", "%Y/%m/%d", "%Y.%m.%d", "%Y%m%d", "%d-%b-%y", "%d-%b-%Y", "%d %B %Y", "%B %d %Y"]
_TIMES = [" %H:%M:%S%.f", " %H:%M", " %I:%M:%S %p", " %I:%M %p", " %H%M%S", ""]
_FORMATS = [date + time + zone for date, time, zone in product(_DATES, _TIMES, ["%#z", ""]) if time or not zone]
UNIX_TIME = r"1\d{9}(\d{3})?"
DAY_NUMBER = r"[345]\d{4}"
"""This pattern matches a date from 1982 to 2064 as spreadsheets count them, in days since 1899-12-30."""
_SERIAL_OF_1970 = 25_569
_ISO_FORMATS = ["%Y-%m-%d" + "".join(parts) for parts in product("T ", ["%H:%M:%S", "%H:%M"], ["%#z", ""])]


def _nulls_for_unknown(cells: pl.Series) -> pl.Series:
    return cells.cast(pl.String).str.to_lowercase().replace(_UNKNOWN, None)


def numbers(sheet: Sheet, batch: pl.DataFrame, column: str, *, whole: bool = False) -> pl.Series:
    """Parses a column of numbers. A comma is the decimal mark, unless the column also has decimal points.

    Pass `whole` for a unit such as Wh, whose values are mostly integers. There 1,234 alone is ambiguous and is refused.
    """
    cells = batch[column]
    values = cells.cast(pl.Float64, strict=False)
    if values.null_count() > cells.null_count():
        text = (
            _nulls_for_unknown(cells)
            .str.replace("−", "-")
            .str.replace(r"\s*[km]?wh?$", "")
            .str.replace_all(r"(\d)[\s'](\d{3})", "${1}${2}")
        )
        grouped = text.str.contains(_GROUPED).fill_null(False)
        if text.str.contains(r"\.\d{3},").any():
            text = text.str.replace_all(".", "", literal=True)
        elif text.str.contains(r"\.|,\d{3},").any():
            text = text.str.replace_all(",", "").zip_with(grouped, text)
        elif whole and grouped.sum() == text.str.contains(",").sum():
            sheet.refuse(
                batch, grouped, column, f"in {column} could have a decimal or a thousands comma. Save it without."
            )
        values = text.str.replace(",", ".").cast(pl.Float64, strict=False)
        sheet.refuse(batch, values.is_null() & text.is_not_null(), column, f"in {column} is not a number.")
    sheet.refuse(batch, values.is_infinite(), column, f"in {column} is not a finite number.")
    return values.fill_nan(None)


def are_hour_numbers(cells: pl.Series) -> bool:
    return not cells.head(100).cast(pl.String).str.contains(":").any()


def joined(date: pl.Series, clock: pl.Series | None = None) -> pl.Series:
    """Joins a date and a time of day into one timestamp. For a span such as 00:00-00:15, it uses the start."""
    if clock is None:
        return date
    day = date.cast(pl.String).str.replace(r"[ T]00:00(:00)?(\.0+)?$", "")
    if day.head(100).str.contains(rf"^{DAY_NUMBER}(\.0)?$").all():
        days = (day.cast(pl.Float64, strict=False) - _SERIAL_OF_1970).cast(pl.Int32, strict=False)
        day = days.cast(pl.Date).cast(pl.String).fill_null(day)
    return day if are_hour_numbers(clock) else day + " " + clock.cast(pl.String).str.replace(r"\s*(-|to)\s*\d+:.*", "")


def answers(sheet: Sheet, batch: pl.DataFrame, column: str) -> pl.Series:
    text = _nulls_for_unknown(batch[column]).str.strip_suffix(".0")
    values = text.replace_strict(_ANSWERS, default=None, return_dtype=pl.Boolean)
    sheet.refuse(batch, values.is_null() & text.is_not_null(), column, f"in {column} is neither yes nor no.")
    return values


class TimestampParser:
    """Parses one file's time column. Once a batch shows the order of day and month, that order applies to the rest."""

    def __init__(self, sheet: Sheet, column: str, order: DateOrder | None) -> None:
        """`order` is the fallback for a file whose dates do not show whether the day or the month comes first."""
        self._sheet, self._column, self._fallback = sheet, column, order
        self._order: DateOrder | None = None

    def read(self, batch: pl.DataFrame) -> pl.DataFrame:
        """Returns `seconds` since 1970, and `on_wall_clock`, which marks times without a zone: they are not yet UTC."""
        cells = batch[self._column]
        if isinstance(cells.dtype, pl.Datetime):
            stamps = _stamps(cells)
        elif (plain := _iso_8601(cells.cast(pl.String))) is not None:
            stamps = _stamps(plain)
        else:
            text = cells.cast(pl.String).alias("text")
            spellings = text.unique(maintain_order=True).drop_nulls()
            parsed = _parse(spellings, self._year_first(batch, _tidy(spellings)))
            stamps = text.to_frame().join(parsed, on="text", how="left", maintain_order="left").drop("text")
        plausible = stamps["seconds"].is_between(0, 2**32).fill_null(False)
        self._sheet.refuse(batch, ~plausible, self._column, "is not a time such as 2024-03-31T14:00Z.")
        return stamps

    def _year_first(self, batch: pl.DataFrame, text: pl.Series) -> pl.Series:
        parts = text.str.extract_groups(_DAY_AND_MONTH).struct.unnest().cast(pl.Int32).drop_nulls()
        if parts.is_empty():
            return text
        if self._order is None:
            day_first, month_first = (parts["1"] > 12).any(), (parts["2"] > 12).any()
            if day_first or month_first:
                self._order = "dmy" if day_first else "mdy"
            elif self._fallback:
                self._order = self._fallback
            else:
                cure = "could have its day or its month first. Pass --date-order dmy or mdy."
                self._sheet.refuse(batch, batch[self._column].str.contains(_DAY_AND_MONTH), self._column, cure)
        reordered = "${3}-${2}-${1}" if self._order == "dmy" else "${3}-${1}-${2}"
        return text.str.replace(_DAY_AND_MONTH, reordered).str.replace(r"^(\d\d-\d+-\d+)", "20${1}")


def _iso_8601(text: pl.Series) -> pl.Series | None:
    """Parses a column quickly if all of it has one common ISO 8601 format. Otherwise it returns None."""
    if not text.head(1).str.contains(r"^\d{4}-").all():
        return None
    for chosen in _ISO_FORMATS:
        if not text.head(1).str.to_datetime(chosen, strict=False).has_nulls():
            times = text.str.to_datetime(chosen, strict=False, cache=False)
            return None if times.has_nulls() else times
    return None


def _tidy(text: pl.Series) -> pl.Series:
    """Removes a leading weekday and the end of a span, and normalizes spaces."""
    start = text.str.to_uppercase().str.replace_all(r"^(MON|TUE|WED|THU|FRI|SAT|SUN)[A-Z]*,? |\s+(TO|-)\s+\d.*", "")
    spaced = start.str.replace(r"(\d)T(\d)", "${1} ${2}").str.replace_all(r"[\s,]+", " ")
    return spaced.str.replace(r" ?(UTC|GMT)$", "Z").str.replace(r" ([-+][\d:]+|Z)$", "${1}")


def _stamps(times: pl.Series) -> pl.DataFrame:
    assert isinstance(times.dtype, pl.Datetime)
    # Round to the nearest second: a spreadsheet keeps times as fractions of a day, which are rarely exact.
    seconds = (times.dt.epoch("ms") + 500) // 1000
    return seconds.to_frame("seconds").with_columns(on_wall_clock=times.dtype.time_zone is None)


def _parse(spellings: pl.Series, tidied: pl.Series) -> pl.DataFrame:
    """Returns each string that can be parsed, with its time. The first unparsed string selects the next format."""
    next_day = tidied.str.contains(" 24:00", literal=True)
    left = pl.DataFrame({"text": spellings, "tidied": tidied.str.replace(" 24:00", " 00:00"), "next_day": next_day})
    unix = pl.col("tidied").str.contains(rf"^{UNIX_TIME}(\.0)?$")
    seconds = pl.col("tidied").str.head(10).cast(pl.Int64)
    done = [left.filter(unix).select("text", seconds=seconds, on_wall_clock=False)]
    serial = pl.col("tidied").str.contains(rf"^{DAY_NUMBER}([. ]\d+)?$")
    days = pl.col("tidied").str.replace(" ", ".").cast(pl.Float64) - _SERIAL_OF_1970
    done.append(left.filter(serial).select("text", seconds=(days * 86_400).round().cast(pl.Int64), on_wall_clock=True))
    left = left.filter(~unix & ~serial)
    while not left.is_empty():
        first = left["tidied"].head(1)
        fitting = (f for f in _FORMATS if first.str.to_datetime(f, strict=False).is_not_null().all())
        if (chosen := next(fitting, None)) is None:
            break
        times = left["tidied"].str.to_datetime(chosen, strict=False, cache=False)
        stamps = _stamps(times).with_columns(pl.col("seconds") + 86_400 * left["next_day"].cast(pl.Int64))
        done.append(left.select("text").hstack(stamps).filter(times.is_not_null()))
        left = left.filter(times.is_null())
    return pl.concat(done)
