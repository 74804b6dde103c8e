"""Following a run from the terminal."""

import time
from collections.abc import Callable

from wattfed.store import runs
from wattfed.store.database import Database
from wattfed.store.runs import Run

POLL_S = 0.25


def follow(database: Database, run_id: str, pause: Callable[[float], None] = time.sleep) -> Run:
    """Show the run's progress, and return it once it has ended."""
    from wattfed_cli import display

    said = None
    with display.bars() as progress:
        while True:
            pause(POLL_S)
            with database.read() as connection:
                run = runs.get(connection, run_id)
            if not run.is_open:
                return run
            progress("Training", run.epochs, run.settings.epochs)
            if run.detail != said and run.detail != runs.QUEUED and (said := run.detail):
                display.out.print(run.detail)
