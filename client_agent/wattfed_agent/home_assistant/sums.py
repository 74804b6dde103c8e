"""This module converts a breakdown to the running sums that Home Assistant stores."""

import hashlib
import re

import polars as pl

from wattfed.readings.clock import HOUR_S
from wattfed.readings.home import Home, appliances_in
from wattfed.readings.intervals import resampled
from wattfed.readings.load import load_kwh
from wattfed_agent.home_assistant.recorder import SOURCE

METER_NAMES = {"total": "Grid import", "export": "Grid export", "generation": "Solar generation"}
ESTIMATED = "generation_estimated"
_TOLERANCE_KWH = 1e-5


def statistic_id(part: str) -> str:
    """Returns the id of a meter's or appliance's statistic. If the name must be altered, a hash keeps it unique.

    Home Assistant allows only lowercase letters, digits and single underscores in an id.
    """
    words = re.findall("[a-z0-9]+", part.lower())
    if "_".join(words) != part:
        words.append(hashlib.sha256(part.encode()).hexdigest()[:6])
    return f"{SOURCE}:{'_'.join(words)}"


def label(part: str, *, generation_estimated: bool) -> str:
    if part in METER_NAMES:
        return f"{METER_NAMES[part]} ({'estimated' if part == 'generation' and generation_estimated else 'wattfed'})"
    return f"{part.replace('_', ' ').capitalize()} (estimated)"


def by_utc_hour(home: Home, breakdown: pl.DataFrame) -> pl.DataFrame:
    """Returns the breakdown by UTC hour, with `hour`, `load`, `ESTIMATED`, and each meter and appliance but `other`.

    Where the home's hours start on the half hour, a UTC hour takes its appliance shares from the two local hours that
    it overlaps, and its load from the readings. So the appliances never add up to more than the dashboard shows for
    that hour.
    """
    parts = [f"{name}_kwh" for name in appliances_in(breakdown.columns)]
    local = breakdown.select("timestamp", pl.col("load_kwh", *parts).fill_null(0), duration_s=float(HOUR_S))
    # Null stays null for an appliance that the hour's model does not have.
    local = local.with_columns(breakdown[name].is_not_null().cast(pl.Float64).alias(f"#{name}") for name in parts)
    shares = resampled(local, HOUR_S, 0)
    metered = Home(home.household, resampled(home.table, HOUR_S, 0))
    if estimated := _has_estimated_generation(home, breakdown):
        solar = breakdown.select("timestamp", "export_kwh", "generation_kwh", duration_s=float(HOUR_S))
        both = metered.table.drop("export_kwh").join(resampled(solar, HOUR_S, 0).drop("duration_s"), "timestamp")
        metered = Home(home.household, both)
    meters = [name for name in (f"{role}_kwh" for role in METER_NAMES) if name in metered.table.columns]
    hours = metered.table.select("timestamp", *meters, load=load_kwh(metered)).join(shares, "timestamp")
    scale = pl.when(pl.col("load_kwh") > 0).then(pl.col("load") / pl.col("load_kwh")).otherwise(pl.col("load") * 0)
    return hours.sort("timestamp").select(
        (pl.col("timestamp").dt.epoch("s") // HOUR_S).alias("hour"),
        "load",
        *meters,
        pl.lit(estimated).alias(ESTIMATED),
        *(pl.when(pl.col(f"#{name}") > 0).then(pl.col(name) * scale).alias(name) for name in parts if name in hours),
    )


def _has_estimated_generation(home: Home, breakdown: pl.DataFrame) -> bool:
    """Returns whether wattfed supplies the generation. The gaps of a home that measures it are left as they are."""
    flags = breakdown.get_column(ESTIMATED, default=None)
    return flags is not None and flags.any() and "generation_kwh" not in home.table.columns


def sums_to_write(held: pl.DataFrame, used: pl.DataFrame) -> pl.DataFrame:
    """Returns the running sums that give each `hour` of `used` its `kwh`, and keep the energy of all other hours.

    A revised hour shifts every later sum. An unknown hour gets no row, or a row that adds nothing if it already has
    one.
    """
    first, last = used["hour"].gather([0, -1])
    rows = used.drop_nulls().join(held, "hour", "full", coalesce=True).sort("hour")
    was = pl.col("value") - pl.col("value").forward_fill().shift().fill_null(0)
    rise = pl.when(pl.col("hour").is_between(first, last)).then(pl.col("kwh").fill_null(0)).otherwise(was)
    rows = rows.with_columns(wanted=rise.round(6).cum_sum().round(6))
    differs = ((pl.col("wanted") - pl.col("value")).abs() > _TOLERANCE_KWH).fill_null(True)
    return rows.filter(differs, pl.col("hour") >= first).select("hour", value="wanted")
