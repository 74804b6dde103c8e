"""Several files of one home as one table."""

from collections.abc import Iterable
from functools import reduce

import polars as pl

from wattfed.errors import ReadingsError
from wattfed.readings.home import overlay, without_empty_columns
from wattfed.readings.intervals import resampled
from wattfed.readings.table import TableFile

_BESIDE = ("generation", "export")


def combined(files: Iterable[TableFile], household: str) -> pl.DataFrame:
    """Where downloads overlap, the one that reaches later wins: it holds the utility's corrections.

    Phases are summed, and a file of generation or of exports stands beside the meter's.
    """
    downloads: dict[str | None, list[pl.DataFrame]] = {}
    for file in (file for file in files if household in file.households):
        downloads.setdefault(file.part, []).append(file.table(household))
    parts = {part: reduce(overlay, sorted(each, key=lambda t: t["timestamp"][-1])) for part, each in downloads.items()}
    phases = [parts[part] for part in parts if part and part not in _BESIDE]
    meters = ([reduce(_summed, phases)] if phases else []) + ([parts[None]] if None in parts else [])
    if not meters:
        raise ReadingsError(f"{household} has a file of generation or exports, but none of what its meter imported.")
    meter = reduce(overlay, sorted(meters, key=lambda table: table["timestamp"][-1]))
    for flow in (flow for flow in _BESIDE if flow in parts):
        meter, beside = _on_one_grid(meter, parts[flow])
        beside = beside.select("timestamp", pl.col(f"^{flow}_kwh$"))
        meter = meter.drop(beside.columns[1:], strict=False).join(
            beside, on="timestamp", how="left", maintain_order="left"
        )
    return without_empty_columns(meter)


def _on_one_grid(one: pl.DataFrame, other: pl.DataFrame) -> tuple[pl.DataFrame, pl.DataFrame]:
    step_s = int(max(table["duration_s"].to_numpy().max() for table in (one, other)))
    offset_s = -int(one["timestamp"].dt.epoch("s")[int(one["duration_s"].to_numpy().argmax())]) % step_s
    offset_s = offset_s if one["duration_s"].max() == step_s else -int(other["timestamp"].dt.epoch("s")[0]) % step_s
    return resampled(one, step_s, offset_s), resampled(other, step_s, offset_s)


def _summed(one: pl.DataFrame, other: pl.DataFrame) -> pl.DataFrame:
    """An interval that one phase lacks is unknown."""
    one, other = _on_one_grid(one, other)
    both = one.join(other, on=["timestamp", "duration_s"], how="full", coalesce=True).sort("timestamp")
    twice = [name for name in one.columns if f"{name}_right" in both.columns]
    merged = (
        pl.col(n) + pl.col(f"{n}_right") if n.endswith("_kwh") else pl.max_horizontal(n, f"{n}_right") for n in twice
    )
    return both.with_columns(merged).drop(f"{name}_right" for name in twice)
