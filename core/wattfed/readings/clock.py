"""Wall-clock stamps turned into instants."""

import polars as pl

from wattfed.readings.sheet import LINE, Sheet

HOUR_S = 3600


def instants(sheet: Sheet, rows: pl.DataFrame, zone: str | None, option: str) -> pl.Series:
    """The UTC time of each of one home's rows, given in file order with `seconds` and `on_wall_clock`.

    In the hour that autumn repeats, a stamp's first appearance is the earlier pass, or the later
    one in a file that runs newest first.
    """
    times = pl.from_epoch(rows["seconds"].cast(pl.Int64), "s").cast(pl.Datetime("us")).alias("timestamp")
    as_utc = times.dt.replace_time_zone("UTC")
    on_wall_clock = rows["on_wall_clock"].cast(pl.Boolean)
    if not on_wall_clock.any():
        return as_utc
    if zone is None:
        raise sheet.error(
            int(rows[LINE].filter(on_wall_clock)[0]),
            f"this time has no zone. Pass {option} with the zone of the file's clock, or UTC.",
        )
    earlier = times.is_first_distinct() if times[0] <= times[-1] else times.is_last_distinct()
    passes = earlier.replace_strict({True: "earliest", False: "latest"})
    local = times.dt.replace_time_zone(zone, ambiguous=passes, non_existent="null")
    result = local.dt.convert_time_zone("UTC").zip_with(on_wall_clock, as_utc)
    if result.has_nulls():
        row = result.is_null().arg_true()[0]
        raise sheet.error(
            int(rows[LINE][row]),
            f"{times[row]:%Y-%m-%d %H:%M} does not exist in {zone}, whose clocks skip that hour. "
            f"Pass {option} with the zone of the file's clock.",
        )
    return result
