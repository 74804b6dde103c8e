"""Breakdowns against sub-meter readings, as the accuracy figures are defined."""

from collections.abc import Iterable
from datetime import UTC, datetime

import polars as pl

from wattfed.readings.home import Home, appliances_in
from wattfed.readings.output import readings_table
from wattfed.readings.periods import period_start
from wattfed.vocabulary import Resolution

KEY = ["household", "timestamp"]
_FIRST_BLOCK = datetime(2012, 4, 1, 8, tzinfo=UTC)


def as_truth(homes: Iterable[Home]) -> pl.DataFrame:
    return pl.concat(map(readings_table, homes), how="diagonal")


def with_absent_as_zero(truth: pl.DataFrame, homes: Iterable[Home]) -> pl.DataFrame:
    """So that energy given to an appliance that a home lacks counts as error."""
    households = [home.household for home in homes]
    metered = pl.any_horizontal(pl.col(f"{name}_kwh").is_not_null() for name in appliances_in(truth.columns))
    return truth.with_columns(
        pl.when(metered & pl.col("household").is_in([h.id for h in households if h.owns.get(name) is False]))
        .then(0.0)
        .otherwise(f"{name}_kwh")
        .alias(f"{name}_kwh")
        for name in appliances_in(truth.columns)
    )


def cells(breakdown: pl.DataFrame, truth: pl.DataFrame) -> pl.DataFrame:
    """A row for each metered hour of each appliance. One without an estimate has an estimate of zero."""

    def long(table: pl.DataFrame, name: str) -> pl.DataFrame:
        columns = [f"{appliance}_kwh" for appliance in appliances_in(table.columns)]
        return table.unpivot(columns, index=KEY, variable_name="appliance", value_name=name).drop_nulls()

    estimates = long(breakdown.join(truth, on=KEY, how="semi"), "estimate")
    return long(truth, "true").join(estimates, on=[*KEY, "appliance"], how="left").fill_null(0)


def eacc(cells: pl.DataFrame) -> tuple[float, float]:
    """By the hour, and on each home's totals over blocks of 30 days."""
    error = (pl.col("estimate") - pl.col("true")).alias("error")
    block = (pl.col("timestamp") - _FIRST_BLOCK).dt.total_days() // 30
    errors = cells.select(error), cells.group_by("household", "appliance", block).agg(error.sum())
    hourly, monthly = (1 - float(each["error"].abs().sum()) / (2 * float(cells["true"].sum())) for each in errors)
    return hourly, monthly


def energy_ratios(cells: pl.DataFrame, min_homes: int = 10) -> dict[str, float]:
    by_appliance = cells.group_by("appliance").agg(
        ratio=pl.col("estimate").sum() / pl.col("true").sum(), homes=pl.col("household").n_unique()
    )
    return dict(by_appliance.filter(pl.col("homes") >= min_homes).sort("appliance").select("appliance", "ratio").rows())


def inside_range(periods: pl.DataFrame, truth: pl.DataFrame, zone: str, resolution: Resolution) -> pl.DataFrame:
    """For each appliance and period that was metered throughout, whether the truth lies in the 80% range.

    A month may miss a tenth of its hours, and is scaled up. Appliances that were answered `no` have no truth here.
    """
    start = period_start(pl.col("timestamp"), zone, resolution)
    found = []
    for name in (f"{appliance}_kwh" for appliance in appliances_in(truth.columns)):
        if f"{name}_low" in periods.columns:
            sums = (
                truth.drop_nulls([name, "total_kwh"])
                .group_by("household", start)
                .agg(true=pl.sum(name), hours=pl.len())
            )
            both = sums.join(periods, on=KEY).filter(pl.col("hours") >= 0.9 * pl.col("hours_covered"))
            true = pl.col("true") * pl.col("hours_covered") / pl.col("hours")
            inside = true.is_between(pl.col(f"{name}_low"), pl.col(f"{name}_high"))
            found.append(both.select(appliance=pl.lit(name), inside=inside).drop_nulls())
    return pl.concat(found)
