"""This module runs a study's trials, saves each one as it finishes, and writes the study's report."""

import hashlib
import io
import json
import platform
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path
from typing import Any

import polars as pl
import torch
from matplotlib.figure import Figure

from wattfed.config.run import RunSettings
from wattfed.files import atomic
from wattfed.progress import Progress
from wattfed.readings.collection import Readings
from wattfed.readings.output import readings_table, write_tables
from wattfed.studies.tables import markdown
from wattfed.training.assignment import cores
from wattfed.training.extensions import load_class, source_digest

Rows = list[dict[str, Any]]
FORMAT_VERSION = 1
DEFAULT = "wattfed's default"


@dataclass(frozen=True)
class Trial:
    """A `Trial` is one training run and its scoring. `labels` and `settings` together must determine the result."""

    labels: Mapping[str, object]
    """The labels and the seed are added as columns to every row of the results."""
    settings: RunSettings
    work: Callable[[RunSettings, Progress], Rows]


class StudyFolder:
    """A `StudyFolder` shares trials among its studies, and reuses one only for the same data, settings and version."""

    def __init__(self, folder: Path, study: str, readings: Readings, progress: Progress) -> None:
        atomic.check_writable(folder)
        self.readings, self._progress = readings, progress
        self._trials, self.folder = folder / "trials", folder / study
        self._basis = {"format": FORMAT_VERSION, "wattfed": version("wattfed"), "data_sha256": _digest(readings)}
        self._done: Rows = []
        self._sections = [f"# wattfed study {study}"]
        self.tables: dict[str, pl.DataFrame] = {}
        """This maps each title to its table."""

    def run(self, trials: Sequence[Trial]) -> pl.DataFrame:
        """Runs the trials and returns all their rows. Trials that finished earlier are read from disk."""
        rows: Rows = []
        for number, trial in enumerate(trials):
            self._progress("Trials", number, len(trials))
            # No study uses the starter model, so that setting tells no two trials apart.
            settings = trial.settings.model_dump(mode="json", exclude={"use_starter"})
            _drop_later_defaults(settings)
            facts = {"labels": dict(trial.labels), "settings": settings}
            if not trial.settings.model.is_built_in:
                facts["network"] = {"sha256": source_digest(load_class(trial.settings.model.name))}
            name = hashlib.sha256(json.dumps(self._basis | facts).encode()).hexdigest()[:24]
            if not (path := self._trials / f"{name}.json").exists():
                atomic.write(path, json.dumps({"rows": trial.work(trial.settings, self._progress)} | facts).encode())
            self._done.append(facts | {"file": path.name})
            rows += (
                {**trial.labels, "seed": trial.settings.seed, **row} for row in json.loads(path.read_bytes())["rows"]
            )
        self._progress("Trials", len(trials), len(trials))
        return pl.DataFrame(rows, infer_schema_length=None)

    def say(self, text: str) -> None:
        self._sections.append(text)

    def table(self, name: str, title: str, table: pl.DataFrame) -> None:
        write_tables([table], self.folder / f"{name}.csv")
        self.tables[title] = table
        self.say(f"## {title}\n\n{markdown(table)}")

    def plot(self, name: str, title: str, figure: Figure) -> None:
        figure.savefig(content := io.BytesIO(), format="png", dpi=110)
        atomic.write(self.folder / f"{name}.png", content.getvalue())
        self.say(f"## {title}\n\n![{title}]({name}.png)")

    def close(self, results: pl.DataFrame) -> None:
        """Writes `results.csv`, `record.json` and `report.md`. `results` holds the figures of each seed."""
        write_tables([results], self.folder / "results.csv")
        seeds = sorted({trial["settings"]["seed"] for trial in self._done})
        machine = {
            "cpu": platform.machine(),
            "cores": cores(),
            "gpu": torch.cuda.is_available(),
            "torch": torch.__version__,
        }
        record = self._basis | {
            "households": len(self.readings),
            "seeds": seeds,
            "machine": machine,
            "trials": self._done,
        }
        atomic.write(self.folder / "record.json", json.dumps(record, indent=1).encode())
        self.say(
            "Figures are means over the seeds, and ± is half of a 95% interval. `results.csv` has each seed's, and "
            f"`record.json` every setting. wattfed {record['wattfed']}, data {str(record['data_sha256'])[:12]}.\n"
        )
        atomic.write(self.folder / "report.md", "\n\n".join(self._sections).encode())


def _digest(readings: Readings) -> str:
    """Returns a digest of the parsed readings, so the same data in another file format has the same digest."""
    digest = hashlib.sha256()
    for home in readings:
        digest.update(json.dumps(home.household.model_dump(), sort_keys=True).encode())
        digest.update(readings_table(home).select(sorted(home.table.drop("duration_s").columns)).write_csv().encode())
    return digest.hexdigest()


def _drop_later_defaults(settings: dict[str, Any]) -> None:
    """Removes the settings that version 1 of the records lacked, if at their defaults, so that names match."""
    defaults = RunSettings().model_dump(mode="json")
    for section, name in (("rounds", "masking"), ("guards", "aggregator"), ("guards", "trim")):
        if settings[section][name] == defaults[section][name]:
            del settings[section][name]
    if settings["privacy"] is None:
        del settings["privacy"]
