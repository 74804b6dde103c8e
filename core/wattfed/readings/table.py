"""A file that holds the readings table, checked and sorted into households."""

from pathlib import Path

import polars as pl

from wattfed.errors import ReadingsError
from wattfed.readings import cells
from wattfed.readings.clock import HOUR_S, instants
from wattfed.readings.home import WEATHER_COLUMNS, without_empty_columns
from wattfed.readings.intervals import durations_s
from wattfed.readings.sheet import LINE, open_sheet
from wattfed.readings.spool import Spool
from wattfed.vocabulary import check_name

MAX_INTERVAL_KWH = 1e6
_PLAUSIBLE = {"temperature_c": (-90, 60), "humidity_pct": (0, 110)}


class TableFile:
    def __init__(
        self,
        path: Path,
        household: str,
        timezone: str | None,
        date_order: cells.DateOrder | None,
        required: tuple[str, ...] = ("timestamp", "total_kwh"),
    ) -> None:
        """Rows belong to `household` if the file has no such column; stamps without a zone, to `timezone`."""
        sheet = open_sheet(path, lambda names: set(required) <= set(names), " and ".join(required))
        self._sheet, self._timezone = sheet, timezone
        self._values = [c for c in sheet.columns if c.endswith("_kwh") or c in (*WEATHER_COLUMNS, "estimated")]
        self._spool = Spool([LINE, "seconds", "on_wall_clock", *self._values])
        stamps = cells.Stamps(sheet, "timestamp", date_order)
        for batch in sheet.batches():
            if not batch.is_empty():
                rows = stamps.read(batch).with_columns(batch[LINE], *(self._read(batch, c) for c in self._values))
                self._spool.add(self._ids(batch, household), rows)
        if not self._spool.households:
            raise ReadingsError(f"{path} has headings but no readings.")
        self.households = self._spool.households

    def _ids(self, batch: pl.DataFrame, default: str) -> pl.Series:
        if "household" not in batch.columns:
            return pl.repeat(default, len(batch), eager=True)
        # The apostrophe is the one that `inert` puts before text that looks like a formula.
        ids = batch["household"].cast(pl.String).str.replace(r"^'([=+\-@])", "${1}")
        self._sheet.refuse(batch, ids.is_null(), "household", "names no household.")
        for name in set(ids.unique()) - self._spool.households:
            try:
                check_name(name)
            except ValueError as error:
                raise self._sheet.error(batch[LINE].filter(ids == name)[0], f"{error}.") from error
        return ids

    def _read(self, batch: pl.DataFrame, column: str) -> pl.Series:
        if column == "estimated":
            return cells.answers(self._sheet, batch, column)
        values = cells.numbers(self._sheet, batch, column)
        low, high = _PLAUSIBLE.get(column, (-MAX_INTERVAL_KWH, MAX_INTERVAL_KWH))
        cure = f"in {column} is not between {low:g} and {high:g}. Check the unit, and leave unknowns empty."
        self._sheet.refuse(batch, ~values.is_between(low, high), column, cure)
        return values

    def table(self, household: str) -> pl.DataFrame:
        """One household's rows, as `Home.table` describes them."""
        rows = self._spool.rows(household)
        times = instants(self._sheet, rows, self._timezone, "--timezone")
        rows = rows.select(times, LINE, *self._values).sort("timestamp", maintain_order=True)
        if rows["timestamp"].n_unique() < len(rows):
            rows = rows.unique(["timestamp", *self._values], keep="first", maintain_order=True)
            if (again := rows.filter(~pl.col("timestamp").is_first_distinct())).height:
                raise self._sheet.error(
                    int(again[LINE][0]),
                    f"{household} has another, different reading for {again['timestamp'][0]:%Y-%m-%d %H:%M} UTC. "
                    "Keep one, or add a household column if these are several homes.",
                )
        durations = durations_s(rows["timestamp"].dt.epoch("s").to_numpy())
        if durations.max() > HOUR_S:
            raise self._sheet.error(
                int(rows[LINE][int(durations.argmax())]),
                f"readings are {durations.max() / HOUR_S:g} hours apart. Use an export with hours or less.",
            )
        rows = rows.drop(LINE).with_columns(duration_s=pl.Series(durations, dtype=pl.Float64))
        return without_empty_columns(_split_net(rows))


def _split_net(rows: pl.DataFrame) -> pl.DataFrame:
    """A meter that writes signed values exports whenever its total is negative."""
    if "total_kwh" not in rows.columns or not (rows["total_kwh"] < 0).any():
        return rows
    total = pl.col("total_kwh")
    exported = [(-total).clip(0), *(["export_kwh"] if "export_kwh" in rows.columns else [])]
    return rows.with_columns(total.clip(0), export_kwh=pl.max_horizontal(exported))
