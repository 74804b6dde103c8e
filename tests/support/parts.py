"""This module makes small `Parts` for the simulation, from the demo's homes and a made-up driver and sky."""

import numpy as np
import polars as pl

import wattfed
from tests.support.synthetic import car_kwh, metered, panels_kwh
from wattfed.readings.home import Home
from wattfed.simulation.parts import Parts, read_drivers, read_weather

_NAMES = {"furnace": "heating", "air_conditioner": "cooling", "kitchen": "cooking", "refrigerator": "refrigeration"}
_NAMES |= {"bathroom": "water_heater", "garage": "heat_pump"}


def small_parts(folder):
    def renamed(home):
        table = home.table.rename({f"{old}_kwh": f"{new}_kwh" for old, new in _NAMES.items()}, strict=False)
        owns = {name: f"{name}_kwh" in table.columns for name in ("heating", "cooling", "water_heater", "heat_pump")}
        return Home(home.household.model_copy(update={"owns": owns if home.appliances else {}}), table)

    driver = metered(car_kwh(70)).table.select("timestamp", household=pl.lit("driver"), car_kwh="total_kwh")
    driver.write_parquet(folder / "drivers.parquet")
    sun = panels_kwh(365, peak_kw=1)
    swings_c = 10 - 4 * np.cos(np.arange(8760) * np.pi / 12)
    sky = metered(sun, temperature_c=swings_c, dni_w_m2=900 * sun, dhi_w_m2=100 * np.sqrt(sun)).table
    sky.with_columns(place=pl.lit("here")).write_parquet(folder / "years.parquet")
    (folder / "places.csv").write_text("place,latitude\nhere,45\n")
    drivers = read_drivers(folder / "drivers.parquet", "Europe/London")
    weather = read_weather(folder / "years.parquet", folder / "places.csv")
    return Parts.of(map(renamed, wattfed.simulate(sites=2)), drivers, weather)
