"""The table engine: any layout's rows, checked, sorted into households, and brought to the readings table."""

from collections import Counter
from collections.abc import Callable
from functools import reduce

import numpy as np
import polars as pl

from wattfed.errors import ReadingsError
from wattfed.readings import cells, registers
from wattfed.readings.clock import HOUR_S, Seconds, as_times, in_order_of_time, localized, with_instants
from wattfed.readings.guessing import is_export, unit_in
from wattfed.readings.home import WEATHER_COLUMNS, without_empty_columns
from wattfed.readings.intervals import durations_s
from wattfed.readings.layout import KILO, POWER_UNITS, Layout
from wattfed.readings.sheet import LINE, Sheet
from wattfed.readings.spool import Spool
from wattfed.vocabulary import check_name

_MAX_VALUE = 1e12
_PLAUSIBLE = {"temperature_c": (-90, 60), "humidity_pct": (0, 110)}
_ESTIMATED = r"(?i)estim|gesch[aä]t|ersatz|subst|stimat|^(e|s|y|yes|true|1|1\.0)$"
_LONGEST_S = 1.05 * HOUR_S
_TIME = "#time"


class TableFile:
    """`zone_of` gives the zone of a household's stamps. Rows belong to `household` unless the layout names theirs."""

    def __init__(self, sheet: Sheet, layout: Layout, household: str, zone_of: Callable[[str], str | None]) -> None:
        self.path, self.layout, self._sheet = sheet.path, layout, sheet
        self._zone_of = (lambda _: layout.clock) if layout.clock else zone_of
        self._default_id = household
        self._weather = [name for name in WEATHER_COLUMNS if name in sheet.columns]
        self._flags = ["estimated"] if layout.estimated or layout.substitute else []
        self._numbers = [*(f"#{name}" for name in layout.values), *self._weather, *self._flags]
        self._spool = Spool([LINE, "seconds", "on_wall_clock", *(["is_export"] if layout.flow else []), *self._numbers])
        self.set_aside: Counter[str] = Counter()
        """By reason. Those that only `table` finds are added each time it is called."""
        self.cumulative = bool(layout.cumulative)
        self.on_wall_clock = False
        self._stamps = cells.Stamps(sheet, _TIME, layout.date_order)
        for batch in map(self._readings_in, sheet.batches()):
            if len(batch):
                self._spool.add(self._ids(batch), self._parsed(batch))
        if not self._spool.households:
            raise ReadingsError(f"{sheet.path} has headings but no readings.")
        self.households = self._spool.households

    @property
    def part(self) -> str | None:
        """What the file holds of its meter, if it is meant to stand beside others: a phase, or the generation."""
        return self.layout.phase if self.layout.imports else "generation" if self.layout.generation else "export"

    def _readings_in(self, batch: pl.DataFrame) -> pl.DataFrame:
        """Without repeated headings, notes and totals, and with the time in one column."""
        date, *clock = (batch[name] for name in self.layout.time)
        batch = batch.with_columns(cells.joined(date, *clock).alias(_TIME))
        if date.dtype != pl.String or not (undated := ~date.str.contains(r"^\W*\d|\d\d\W+\d\d").fill_null(False)).any():
            return batch
        numberless = pl.all_horizontal(
            ~pl.col(self.layout.values).cast(pl.String).str.contains(r"^[^a-zA-Z]*\d").fill_null(False)
        )
        is_total = pl.any_horizontal(
            pl.col(pl.String).str.contains(r"(?i)^(grand )?(tota+l|sum|gesamt)").fill_null(False)
        )
        aside = undated & batch.select(numberless | is_total).to_series()
        self.set_aside["not readings: totals, notes or repeated headings"] += int(aside.sum())
        return batch.filter(~aside)

    def _ids(self, batch: pl.DataFrame) -> pl.Series:
        if (column := self.layout.household) is None:
            return pl.repeat(self._default_id, len(batch), eager=True)
        # The apostrophe is the one that `inert` puts before text that looks like a formula.
        ids = batch[column].cast(pl.String).str.replace(r"^'([=+\-@])", "${1}")
        self._sheet.refuse(batch, ids.is_null(), column, "names no household.")
        for name in (name for name in ids.unique() if name not in self._spool.households):
            try:
                check_name(name)
            except ValueError as error:
                raise self._sheet.error(batch[LINE].filter(ids == name)[0], f"{error}.") from error
        return ids

    def _parsed(self, batch: pl.DataFrame) -> pl.DataFrame:
        layout = self.layout
        values = {f"#{name}": self._checked(batch, name) for name in layout.values}
        rows = self._times(batch).with_columns(
            batch[LINE], *(self._checked(batch, name) for name in self._weather), **values
        )
        flags = [batch[name].cast(pl.String).str.contains(_ESTIMATED).fill_null(False) for name in layout.estimated]
        if layout.substitute:
            name, substitute = f"#{layout.imports[0]}", self._checked(batch, layout.substitute)
            flags.append(rows[name].is_null() & substitute.is_not_null())
            rows = rows.with_columns(rows[name].fill_null(substitute))
        if flags:
            rows = rows.with_columns(estimated=reduce(pl.Series.__or__, flags))
        if layout.flow:
            flow = batch[layout.flow].cast(pl.String)
            rows = rows.with_columns(
                is_export=flow.is_in(list(filter(is_export, flow.drop_nulls().unique()))).fill_null(False)
            )
        return rows

    def _checked(self, batch: pl.DataFrame, column: str) -> pl.Series:
        values = cells.numbers(self._sheet, batch, column, whole=(unit_in(column) or self.layout.unit) in {"wh", "w"})
        low, high = _PLAUSIBLE.get(column, (-_MAX_VALUE, _MAX_VALUE))
        cure = f"in {column} is not between {low:g} and {high:g}. Check the unit, and leave unknowns empty."
        self._sheet.refuse(batch, ~values.is_between(low, high), column, cure)
        return values

    def _times(self, batch: pl.DataFrame) -> pl.DataFrame:
        stamps = self._stamps.read(batch)
        self.on_wall_clock |= stamps["on_wall_clock"].any()
        if len(self.layout.time) < 2 or not cells.are_hour_numbers(batch[column := self.layout.time[1]]):
            return stamps
        numbers = cells.numbers(self._sheet, batch, column)
        self._sheet.refuse(batch, ~numbers.is_between(0, 25).fill_null(False), column, "is not an hour's number.")
        from_one = self._sheet.sample[column].cast(pl.Float64, strict=False).min() != 0
        after_s = ((numbers - from_one) * HOUR_S).cast(pl.Int64).to_numpy()
        midnight = stamps["seconds"].to_numpy()
        if (zone := self._zone_of(self._default_id)) is None:
            return stamps.with_columns(seconds=midnight + after_s)
        # A day numbered up to 23 or 25 counts its hours from midnight. Any other follows the clock.
        last_s = pl.DataFrame({"day": midnight, "s": after_s}).select(pl.max("s").over("day")).to_series().to_numpy()
        on_wall = last_s == 23 * HOUR_S
        return pl.DataFrame(
            {"seconds": np.where(on_wall, midnight, localized(midnight, zone)[0]) + after_s, "on_wall_clock": on_wall}
        )

    def table(self, household: str) -> pl.DataFrame:
        """One household's rows, as `Home.table` describes them."""
        layout, rows = self.layout, self._spool.rows(household)
        exported = rows.filter(is_export=1) if layout.flow else rows.clear()
        tables = []
        if len(exported) < len(rows):
            flows = {"total": layout.imports, "export": layout.exports, "generation": layout.generation}
            for column, appliance in layout.circuits.items():
                flows[appliance] = (*flows.get(appliance, ()), column)
            tables.append(self._series(household, rows.filter(is_export=0) if len(exported) else rows, flows))
        if len(exported):
            tables.append(self._series(household, exported, {"export": layout.imports}))
        table = tables[0] if len(tables) == 1 else _side_by_side(*tables)
        if "total_kwh" not in table.columns:
            table = table.with_columns(total_kwh=pl.lit(None, pl.Float64))
        return without_empty_columns(_split_net(table, layout.signed))

    def _series(self, household: str, rows: pl.DataFrame, flows: dict[str, tuple[str, ...]]) -> pl.DataFrame:
        """The rows of one direction. Each of `flows` becomes the sum of its columns, in kWh."""
        rows = self._one_for_each_time(household, in_order_of_time(rows))
        seconds = rows["seconds"].to_numpy()
        metered = [f"#{name}" for name in self.layout.imports if unit_in(name) not in POWER_UNITS]
        if self.layout.cumulative is None and self.layout.unit not in POWER_UNITS:
            self.cumulative = any(
                registers.looks_cumulative(rows[name].to_numpy()) for name in metered or self._numbers[:1]
            )
        if self.layout.stamp == "end" and not self.cumulative:
            durations = durations_s(-seconds[::-1])[::-1]
            seconds = seconds - durations
        else:
            durations = durations_s(seconds)
        if durations.max() > _LONGEST_S:
            cure = f"readings are {durations.max() / HOUR_S:g} hours apart. Use an export with hours or less."
            raise self._sheet.error(int(rows[LINE][int(durations.argmax())]), cure)
        if self.cumulative:
            rows, durations = self._differenced(rows, seconds, durations)
        kwh = {name: self._kwh(rows, name, durations) for name in self.layout.values}
        sums = {
            f"{flow}_kwh": _sum([kwh[name] for name in columns], flow) for flow, columns in flows.items() if columns
        }
        carried = [name for name in (*self._weather, "estimated") if name in rows.columns]
        table = pl.DataFrame({"timestamp": as_times(seconds), **sums}).hstack(rows.select(carried))
        return table.with_columns(duration_s=pl.Series(durations, dtype=pl.Float64))[
            : -1 if self.cumulative and len(rows) > 1 else None
        ]

    def _one_for_each_time(self, household: str, rows: pl.DataFrame) -> pl.DataFrame:
        values = pl.col(f"#{name}" for name in self.layout.values)
        empty, count = rows.select(pl.all_horizontal(values.fill_null(0) == 0)).to_series(), len(rows)
        rows = with_instants(self._sheet, rows, self._zone_of(household), "--timezone", empty)
        self.set_aside["empty, in the hour that clocks skip"] += count - len(rows)
        if (rows["seconds"].diff() > 0).all():
            return rows
        rows, count = rows.sort("seconds", maintain_order=True), len(rows)
        has_values = pl.any_horizontal(values.is_not_null())
        rows = rows.filter(has_values | ~has_values.any().over("seconds"))
        rows = rows.unique(["seconds", *(f"#{name}" for name in self.layout.values)], keep="first", maintain_order=True)
        if (again := rows.filter(~pl.col("seconds").is_first_distinct())).height:
            when = as_times(again["seconds"].to_numpy())[0]
            raise self._sheet.error(
                int(again[LINE][0]),
                f"{household} has another, different reading for {when:%Y-%m-%d %H:%M} UTC. "
                "Keep one, or add a household column if these are several homes.",
            )
        self.set_aside["duplicates"] += count - len(rows)
        return rows

    def _differenced(self, rows: pl.DataFrame, seconds: Seconds, durations: Seconds) -> tuple[pl.DataFrame, Seconds]:
        """Across a gap of over an hour the registers tell how much was used, but not when."""
        steps = np.diff(seconds, append=seconds[-1] + durations[-1])
        mended = rows["estimated"].to_numpy() > 0 if self._flags else np.zeros(len(rows), bool)
        for name in (name for name in self.layout.values if unit_in(name) not in POWER_UNITS):
            used, rests_on_mending = registers.differences(seconds, rows[f"#{name}"].to_numpy())
            rows = rows.with_columns(
                pl.Series(f"#{name}", np.where(steps > _LONGEST_S, np.nan, used), nan_to_null=True)
            )
            mended = mended | rests_on_mending
        return rows.with_columns(estimated=mended * 1.0) if mended.any() else rows, np.where(
            steps > _LONGEST_S, durations, steps
        )

    def _kwh(self, rows: pl.DataFrame, column: str, durations: Seconds) -> pl.Series:
        unit = self.layout.unit or str(unit_in(column))
        kwh = rows[f"#{column}"] * KILO[unit] * (pl.Series(durations / HOUR_S) if unit in POWER_UNITS else 1)
        # A clamp that is wired backwards reads negative throughout.
        backwards = kwh.sum() < 0 and (
            column not in self.layout.imports or (len(kwh) > 24 and (kwh <= 0).all() and not self.layout.signed)
        )
        return -kwh + 0.0 if backwards and (column not in self.layout.generation or (kwh <= 0).all()) else kwh


def _sum(columns: list[pl.Series], flow: str) -> pl.Series:
    """Tariffs take turns, so one that is empty while another is filled has used nothing."""
    table = pl.DataFrame({str(number): column for number, column in enumerate(columns)})
    taking_turns = flow in {"total", "export"} and table.drop_nulls().height < len(table) / 2
    known = (pl.any_horizontal if taking_turns else pl.all_horizontal)(pl.all().is_not_null())
    return table.select(pl.when(known).then(pl.sum_horizontal(pl.all()))).to_series()


def _side_by_side(imported: pl.DataFrame, exported: pl.DataFrame) -> pl.DataFrame:
    both = imported.join(
        exported.select("timestamp", "export_kwh", "duration_s"), on="timestamp", how="full", coalesce=True
    )
    return both.with_columns(pl.coalesce("duration_s", "duration_s_right")).drop("duration_s_right").sort("timestamp")


def _split_net(rows: pl.DataFrame, signed: bool) -> pl.DataFrame:
    """A meter that writes signed values exports whenever its total is negative."""
    if not signed and not (rows["total_kwh"] < 0).any():
        return rows
    total = pl.col("total_kwh")
    exported = [(-total).clip(0) + 0.0, *(["export_kwh"] if "export_kwh" in rows.columns else [])]
    return rows.with_columns(total.clip(0), export_kwh=pl.max_horizontal(exported))
