"""How long simulated one-minute readings take to load, and in how much memory."""

import subprocess
import sys
import tempfile
from datetime import UTC, datetime
from pathlib import Path

import numpy as np
import polars as pl

SPELLINGS = {"ISO 8601, UTC": ("%Y-%m-%dT%H:%M:%SZ", "UTC"), "day first, local": ("%d/%m/%Y %H:%M", "Europe/Dublin")}
LOAD = """
import re, sys, time, wattfed
started = time.perf_counter()
(home,) = wattfed.read(sys.argv[1], timezone="Europe/Dublin")
seconds = time.perf_counter() - started
peak_mb = int(re.search(r"VmHWM:\\s+(\\d+)", open("/proc/self/status").read())[1]) / 1024
print(f"{len(home.table):,} rows in {seconds:.1f} s and {peak_mb:.0f} MB")
"""

if __name__ == "__main__":
    for years in (1, 10):
        ends = datetime(2010, 1, 1, tzinfo=UTC), datetime(2010 + years, 1, 1, tzinfo=UTC)
        times = pl.datetime_range(*ends, "1m", eager=True)
        for name, (spelling, zone) in SPELLINGS.items():
            with tempfile.TemporaryDirectory() as folder:
                stamps = times.dt.convert_time_zone(zone).dt.strftime(spelling)
                table = pl.DataFrame({"Time": stamps, "Usage (Wh)": np.random.default_rng(0).gamma(1, 9, len(times))})
                table.write_csv(path := Path(folder, "usage.csv"), float_precision=2)
                print(f"{years:>2} years, {name}: ", end="", flush=True)
                subprocess.run([sys.executable, "-c", LOAD, path], check=True)
