"""A bulk agent on simulated meter-only homes: its first year, and then one nightly file."""

import argparse
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import polars as pl

import wattfed
from tests.support.deployment import Deployment, eventually
from wattfed.readings.output import write_tables
from wattfed.readings.simulated import APPLIANCES


def peak_mb(pid: int | None) -> float:
    status = dict(line.split(":") for line in Path(f"/proc/{pid}/status").read_text().splitlines())
    return int(status["VmHWM"].split()[0]) / 1024


def main(homes: int) -> None:
    simulated = wattfed.simulate(sites=1, homes_per_site=10)
    patterns = [home.table.select("timestamp", "total_kwh", "temperature_c") for home in simulated]

    def tables(first_day: int, days: int) -> Iterator[pl.DataFrame]:
        for number in range(homes):
            rows = patterns[number % len(patterns)].slice(24 * first_day, 24 * days)
            yield rows.with_columns(household=pl.lit(f"bulk-{number:05}"))

    with tempfile.TemporaryDirectory() as folder, Deployment(Path(folder)) as deployment:
        deployment.start().add_agent("trainer", [simulated["simulated-01"]])
        deployment.finish(deployment.start_run(wattfed.RunSettings(appliances=APPLIANCES)))
        print(f"A one-home agent, training: {peak_mb(deployment.running['trainer'].pid):.0f} MB at its peak")
        join = deployment.http.post("/v1/invitations", json={"agent": "bulk", "prefix": "bulk-"}).json()["invitation"]
        last = f"/v1/households/bulk-{homes - 1:05}/breakdown"
        for label, first_day, days in [("the first 364 days", 0, 364), ("one more night", 364, 1)]:
            write_tables(tables(first_day, days), Path(folder, "bulk/readings.parquet"))
            started = time.monotonic()
            if "bulk" not in deployment.running:
                deployment.start_agent("bulk", join=join, households=None, timezone="America/Chicago", share="day")
            wanted = first_day + days
            eventually(lambda n=wanted: len(deployment.http.get(last).json().get("items", [])) == n, timeout_s=3600)
            peak = peak_mb(deployment.running["bulk"].pid)
            print(f"{homes} homes, {label}: published in {time.monotonic() - started:.0f} s, {peak:.0f} MB at the peak")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--homes", type=int, default=3000)
    main(parser.parse_args().homes)
