"""This module implements `wattfed forget`, which deletes a household from an agent and keeps it from being reread."""

import shutil
from pathlib import Path

import filelock
from pydantic import BaseModel

from wattfed.errors import NotFoundError
from wattfed.files import atomic
from wattfed.names.ids import file_name
from wattfed.names.tasks import TASK_NAMES
from wattfed_agent.storage.models import ModelStore
from wattfed_agent.storage.outbox import OUTBOXES, Outbox
from wattfed_agent.storage.parquet import ParquetStore
from wattfed_agent.storage.readings import ReadingsStore


class _Marker(BaseModel):
    format: int = 1
    household: str


def forget(folder: Path, household: str) -> bool:
    """Marks a household as forgotten and deletes its data. Returns False if a running agent will do the deletion."""
    if household not in ParquetStore(folder / "readings") and not _marker(folder, household).exists():
        raise NotFoundError(f"The agent in {folder} has no household {household}. Pass the agent's --dir.")
    atomic.write(_marker(folder, household), _Marker(household=household).model_dump_json().encode())
    try:
        with filelock.FileLock(folder / "lock", timeout=0):
            purge(folder, ReadingsStore(folder))
    except filelock.Timeout:
        return False
    return True


def remember(folder: Path, household: str) -> None:
    """Lets the agent read a forgotten household from its sources again."""
    if not _marker(folder, household).exists():
        raise NotFoundError(f"The agent in {folder} has not forgotten {household}.")
    _marker(folder, household).unlink()


def forgotten(folder: Path) -> set[str]:
    return {_Marker.model_validate_json(path.read_bytes()).household for path in folder.glob("forgotten/*.json")}


def purge(folder: Path, readings: ReadingsStore) -> set[str]:
    """Deletes the remaining data of forgotten households, and returns the households that still had some."""
    if not (households := forgotten(folder) & readings.ids):
        return set()
    for task in TASK_NAMES:
        ModelStore(folder / task).remove(households)
        # The agent's model in the current run was trained on these households, so it restarts from the shared model.
        for name in OUTBOXES:
            Outbox(folder / task / name).clear()
    for path in atomic.leftovers(folder):
        if path.parent.name != "forgotten":  # The command may be writing another marker just now.
            path.unlink(missing_ok=True)
    if readings.ids == households:  # The stored weather would reveal their location.
        shutil.rmtree(folder / "weather", ignore_errors=True)
    for household in households:
        for results in ("breakdowns", "shared", "forecasts"):
            ParquetStore(folder / results).remove(household)
        # The readings are deleted last, so that an interrupted purge is repeated.
        readings.remove(household)
    return households


def _marker(folder: Path, household: str) -> Path:
    return folder / "forgotten" / f"{file_name(household)}.json"
