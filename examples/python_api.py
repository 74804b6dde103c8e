"""This example trains on simulated homes, then makes a breakdown, scores it, detects appliances and forecasts."""

import polars as pl

import wattfed

# With your own files: wattfed.read("readings.parquet", households="households.csv")
readings = wattfed.simulate(days=120)

# Keep one home out of training, to see what a home without sub-meters would get.
newcomer = readings.only(["simulated-01"])
members = readings.only(set(readings.households) - {"simulated-01"})

trained = wattfed.train(members, wattfed.RunSettings(epochs=15, training={"household_epochs": 5}))
print(f"{len(trained.rounds)} rounds; Eacc {trained.performance.models['household'].pooled.eacc:.2f} on held-out weeks")

months = wattfed.disaggregate(newcomer, trained, resolution="month")
print(months.select("timestamp", "load_kwh", pl.col("^kitchen_kwh.*$")))

metrics = wattfed.evaluate(wattfed.disaggregate(newcomer, trained), newcomer)
print(f"Eacc {metrics.pooled.eacc:.2f} on the newcomer")

# What the home is likely to have. This needs no training.
print(wattfed.detect(newcomer))

# Without a model, one is trained on these readings first.
print(wattfed.forecast(newcomer))
