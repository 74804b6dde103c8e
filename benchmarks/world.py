"""This module scores the starter model on homes that it never saw: the `world` set, and RBSA's meter-only homes."""

from pathlib import Path
from statistics import mean

import polars as pl

import wattfed
from benchmarks import scoring
from benchmarks.scoring import changed, report, without_weather
from benchmarks.starter import read_set

SHOWN_A_CAR = 0.02
"""A home counts as shown a car if that is over this share of what its meter imported."""


def score_world(folder: Path) -> None:
    readings, truth = read_set(folder), pl.read_parquet(folder / "truth.parquet")
    hours = wattfed.disaggregate(readings)
    groups = {group: rows.drop("group") for (group,), rows in truth.partition_by("group", as_dict=True).items()}
    for group in ("solar", "car", "hot", "europe"):
        report(f"world, {group}: hourly / 30-day Eacc", [scoring.eacc(scoring.cells(hours, groups[group]))])
    scored = {group: rows.select(scoring.KEY).join(hours, scoring.KEY, "left") for group, rows in groups.items()}
    report("world, solar: hours that have a load", [(scored["solar"]["load_kwh"].is_not_null().to_numpy().mean(),)])
    for group in ("car", "no_car"):
        shown = scored[group].group_by("household").agg(pl.sum("car_kwh") > SHOWN_A_CAR * pl.sum("total_kwh"))
        print(f"{f'world, {group}: homes shown a car':<64}{shown['car_kwh'].sum()} of {len(shown)}")
    ranged = pl.concat([groups["car"], groups["europe"]])
    inside = scoring.inside_range(wattfed.Models.load("starter"), readings, ranged)
    report("world, car and europe: days / months inside the range", [tuple(map(mean, inside))])


def score_meter_only(folder: Path) -> None:
    truth = pl.read_parquet(folder / "truth.parquet").filter(group="meter_only").drop("group")
    homes = read_set(folder).only(truth["household"].unique())
    cases = {
        "with answers and weather": (homes, truth),
        "with neither": (without_weather(changed(homes, owns={})), scoring.with_absent_as_zero(truth, homes)),
    }
    for case, (given, its_truth) in cases.items():
        cells = scoring.cells(wattfed.disaggregate(given), its_truth)
        report(f"RBSA meter-only, {case}: hourly / 30-day Eacc", [scoring.eacc(cells)])
        inside = scoring.inside_range(wattfed.Models.load("starter"), given, its_truth)
        report("  days / months inside the range", [tuple(map(mean, inside))])
    found = wattfed.detect(cases["with neither"][0]).filter(
        pl.col("appliance").is_in(["heating", "cooling", "water_heater"])
    )
    right = [(chance >= 0.5) == homes.households[id_].owns[name] for id_, name, chance, _ in found.iter_rows()]
    report("RBSA meter-only: ownership answers that `detect` gets right", [(mean(right),)])
