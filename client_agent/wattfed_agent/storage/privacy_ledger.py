"""This module totals the ε that an agent has spent in runs with differential privacy."""

from pathlib import Path

import structlog
from pydantic import BaseModel

from wattfed.federation.privacy import Privacy
from wattfed.learning import accounting
from wattfed_agent.limits import DeclinedError
from wattfed_agent.storage.checkpoint import CheckpointFile

log = structlog.get_logger()


class _Releases(BaseModel):
    by_run: dict[str, dict[float, int]] = {}
    """For each run, this maps each noise multiplier to the number of payloads that were made with it."""


class PrivacyLedger:
    def __init__(self, folder: Path) -> None:
        self._file = CheckpointFile(folder / "privacy", _Releases)

    def charge(self, run: str, privacy: Privacy, count: int) -> None:
        """Records `count` releases before they are made, or declines the run if they would exceed its budget."""
        by_run = dict(self._file.value.by_run if self._file.value else {})
        of_run = by_run[run] = dict(by_run.get(run, {}))
        of_run[privacy.multiplier] = of_run.get(privacy.multiplier, 0) + count
        # The coordinator may round differently, on another kind of CPU.
        if (spent := accounting.epsilon(of_run.items(), privacy.delta)) > privacy.epsilon * (1 + 1e-9):
            raise DeclinedError(f"it has spent the run's privacy budget of ε = {privacy.epsilon:g}")
        self._file.save(_Releases(by_run=by_run))
        total = accounting.epsilon((each for releases in by_run.values() for each in releases.items()), privacy.delta)
        log.info("privacy spent", run=run, epsilon=round(spent, 3), epsilon_in_all_runs=round(total, 3))
