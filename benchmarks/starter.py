"""Trains the starter model on real and simulated homes, and saves it in the package."""

import argparse
from pathlib import Path

import wattfed
from wattfed.learning.memory import allow_allocator_tuning, keep_freed_memory
from wattfed.models.model import STARTER_FOLDER
from wattfed.readings.households_file import read_households
from wattfed.simulation.parts import Parts, read_drivers, read_weather
from wattfed.starter.recipe import NETWORKS, Recipe, train_starter

SOURCE = (
    "66 sub-metered homes of NEEA's RBSA metering study (US Pacific Northwest, 2012 to 2014), and homes simulated from "
    "their appliances, made-up climates and panels, and the charging of 197 Norwegian drivers (Sørensen et al. 2024)"
)


def read_set(folder: Path) -> wattfed.Readings:
    return wattfed.read(folder / "readings.parquet", households=folder / "households.csv")


def read_parts(data: Path) -> Parts:
    """Reads what the starter learns from. Every home that is also in `world`, the test set, is left out."""
    tested = {id_.partition("-")[2] for id_ in read_households(data / "world/households.csv")}
    sub_metered = [home for home in read_set(data / "rbsa") if home.appliances]
    dwellings = [home for home in read_set(data / "mixed") if home.household.attributes["client_type"] == "residential"]
    homes = (home for home in (*sub_metered, *read_set(data / "sgsc"), *dwellings) if home.id not in tested)
    drivers = read_drivers(data / "parts/car_charging.parquet", "Europe/Oslo")
    return Parts.of(homes, drivers, read_weather(data / "parts/climates.parquet", data / "parts/climates.csv"))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="holds rbsa, parts, sgsc, mixed and world")
    parser.add_argument("--only", nargs="+", choices=NETWORKS, default=NETWORKS)
    args = parser.parse_args()
    allow_allocator_tuning()
    keep_freed_memory()
    train_starter(read_parts(args.data), Recipe(), SOURCE, STARTER_FOLDER, tuple(args.only))
    print(f"Wrote {STARTER_FOLDER}.")
