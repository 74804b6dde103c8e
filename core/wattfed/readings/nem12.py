"""NEM12, the Australian market's interval data, through nemreader."""

import csv
import re
from datetime import datetime
from pathlib import Path

import polars as pl

from wattfed.errors import ReadingsError
from wattfed.readings.layout import KILO, Layout
from wattfed.readings.sheet import Sheet

# The market keeps UTC+10 all year, whatever the home's clock does.
LAYOUT = Layout(
    name="NEM12",
    time=("start",),
    clock="Etc/GMT-10",
    imports=("kwh",),
    flow="flow",
    estimated=("estimated",),
    cumulative=False,
)
_FLOWS = {"E": "import", "B": "export"}


def is_nem12(head: str) -> bool:
    return bool(re.search(r'^\W*200"?\s*[,;].*\s+"?\s*300"?\s*[,;]\W*\d{8}', head, re.MULTILINE))


def read_nem12(path: Path, plain: Path) -> Sheet:
    """Streams of one direction, such as general use and a controlled load, are summed."""
    from nemreader.nem_reader import parse_nem12_rows  # It brings pandas with it.

    lines = plain.read_text("utf-8-sig").splitlines()
    cells = ([cell.strip() for cell in row] for row in csv.reader(lines, delimiter=max(",;", key=lines[-2].count)))
    records = [row for row in cells if row and row[0] in {"200", "300", "400"}]
    try:
        meters = parse_nem12_rows([*records, ["900"]]).readings
    except ValueError as error:
        raise ReadingsError(f"{path} cannot be read as NEM12: {error.__cause__ or error}.") from error
    if len(meters) != 1:
        raise ReadingsError(f"{path} holds {len(meters)} meters (NMIs). Use a file for each.")
    (streams,) = meters.values()
    if sum(row[0] == "300" for row in records) > sum(
        len({r.t_start.date() for r in each}) for each in streams.values()
    ):
        _check_days(path, lines)
    rows = [
        (each.t_start, suffix, each.read_value, KILO[each.uom.lower()], (each.quality_method or "A")[0])
        for suffix, stream in streams.items()
        if suffix[:1] in _FLOWS
        for each in stream
        if each.uom.lower() in KILO
    ]
    schema = pl.Schema({"start": datetime, "stream": str, "value": float, "kilo": float, "quality": str})
    # A day that is sent again replaces the one before. N is null data; E, F and S are estimates and substitutes.
    table = (
        pl.DataFrame(rows, schema, orient="row")
        .unique(["start", "stream"], keep="last")
        .with_columns(
            flow=pl.col("stream").str.head(1).replace_strict(_FLOWS),
            kwh=pl.when(pl.col("quality") != "N").then(pl.col("value") * pl.col("kilo")),
            estimated=pl.col("quality").is_in(["E", "F", "S"]),
        )
    )
    slots = table.group_by("flow", pl.col("start").dt.date(), "stream").len()
    if slots.n_unique(["flow", "start", "len"]) > slots.n_unique(["flow", "start"]):
        raise ReadingsError(f"{path}: its streams have different intervals, and cannot be summed.")
    summed = table.group_by("start", "flow").agg(
        pl.when(pl.col("kwh").null_count() == 0).then(pl.sum("kwh")), pl.any("estimated")
    )
    return Sheet.of(path, summed.sort("flow", "start"), "reading")


def _check_days(path: Path, lines: list[str]) -> None:
    """nemreader passes over a day with too few values for its declared interval. That must not go unsaid."""
    slots = 0
    for number, cells in enumerate((re.split("[,;]", line.replace('"', "")) for line in lines), start=1):
        if cells[0].strip() == "200":
            slots = 24 * 60 // int(cells[8])
        elif cells[0].strip() == "300" and len(cells) < slots + 3:
            raise ReadingsError(
                f"{path}, line {number}: this day does not have the {slots} values that its stream declares."
            )
