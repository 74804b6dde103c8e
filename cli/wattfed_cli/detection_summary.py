"""This module prints the summary of `wattfed detect`: one home's findings, or how many homes have each appliance."""

import polars as pl

from wattfed_cli import display


def show(found: pl.DataFrame) -> None:
    named = found.with_columns(pl.col("appliance").str.replace_all("_", " "))
    if (homes := found["household"].n_unique()) == 1:
        rows = named.select("appliance", "probability", "annual_kwh").iter_rows()
        display.table(
            ["Appliance", "Probability", "kWh a year"],
            ([name, _shown(chance, ".0%"), _shown(kwh, ",.0f")] for name, chance, kwh in rows),
        )
    else:
        likely = pl.col("probability") >= 0.5
        counts = named.group_by("appliance", maintain_order=True).agg(
            likely.sum(), pl.col("annual_kwh").filter(likely).median()
        )
        display.table(
            ["Appliance", f"Likely in, of {homes:,} homes", "Their median kWh a year"],
            ([name, f"{count:,}", _shown(kwh, ",.0f")] for name, count, kwh in counts.iter_rows()),
        )
    if found["annual_kwh"].has_nulls():
        display.out.print("A year's kWh is left empty where the readings cover too few seasons, or lack the exports.")


def _shown(value: float | None, style: str) -> str:
    return "" if value is None else format(value, style)
