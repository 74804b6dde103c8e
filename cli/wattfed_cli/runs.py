"""This module defines the operator's `wattfed run` commands, which work directly on the database."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Context, Option, Typer

from wattfed.errors import ConflictError, NotFoundError
from wattfed_cli import options as opt

if TYPE_CHECKING:
    import sqlalchemy as sa

    from wattfed.store.runs import Run

app = Typer(no_args_is_help=True, help="Start, inspect, stop, activate and export runs.")
_RunId = Annotated[str | None, Argument(metavar="[RUN]", help="The newest if not given.")]


def _find(connection: sa.Connection, id_: str | None) -> Run:
    from wattfed.store import runs

    if id_:
        return runs.get(connection, id_)
    # A scheduled repeat that is not due yet has nothing to show or export.
    if found := next((run for run in runs.listed(connection) if not run.is_scheduled), None):
        return found
    raise NotFoundError("There are no runs yet. Start one with `wattfed run start`.")


@app.command()
@opt.running
def start(
    context: Context,
    config: opt.Config = None,
    appliances: Annotated[str | None, Option(help="Separated by commas.  [default: those of the active run]")] = None,
    repeat_every_hours: Annotated[float | None, Option(help="Repeat, each time from the last model.")] = None,
    recompute: Annotated[bool, Option("--recompute", help="Have agents redo finished months too.")] = False,
    wait: Annotated[bool, Option("--wait", help="Show progress until the run ends.")] = False,
    folder: opt.Dir = None,
) -> None:
    """Queue a run, and print its id."""
    from wattfed.config.services import StoreSettings
    from wattfed.models.model import model_on_disk
    from wattfed.policy import runs as run_policy
    from wattfed.store.runs import QUEUED
    from wattfed.store.signals import Signals
    from wattfed_cli.run_progress import follow

    names = [name.strip() for name in appliances.split(",")] if appliances else None
    settings = opt.run_settings(
        context, appliances=names, repeat_every_hours=repeat_every_hours, recompute=recompute or None
    )
    database = opt.database(folder)
    with database.write() as connection:
        run = run_policy.queue(connection, settings, start=model_on_disk(settings.start_from))
    Signals(StoreSettings.load(dir=folder)).announce()
    print(run.id, flush=True)
    if note := (run.detail or "").removesuffix(QUEUED).strip():
        print(note, file=sys.stderr)
    if wait and not (run := follow(database, [run.id])[0]).active:
        raise ConflictError(f"Run {run.id} {run.state}. {run.detail or ''}".strip())


@app.command("list")
def list_(folder: opt.Dir = None) -> None:
    """List runs, newest first."""
    from wattfed.store import runs
    from wattfed_cli import display

    with opt.database(folder).read() as connection:
        found = runs.listed(connection)
    rows = (
        [
            r.id,
            f"{r.state}, active" if r.active else r.state,
            r.task,
            r.settings.algorithm.name,
            r.rounds,
            f"{r.epochs}/{r.settings.epochs}",
            f"{r.created_at:%F %R}",
        ]
        for r in found
    )
    display.table(["Run", "State", "Task", "Algorithm", "Rounds", "Epochs", "Created (UTC)"], rows, left=(0, 1, 2, 3))


@app.command()
def show(run_id: _RunId = None, folder: opt.Dir = None) -> None:
    """Show a run's rounds and metrics."""
    from wattfed.federation.records import NO_RESULT
    from wattfed.store import runs
    from wattfed.store.metrics import run_metrics
    from wattfed_cli import display

    with opt.database(folder).read() as connection:
        run = _find(connection, run_id)
        records, metrics = runs.round_records(connection, run.id), run_metrics(connection, run.id)
        clusters = runs.progress(connection, run.id).clusters()
    score, heading = ("relative_rmse", "RMSE / naive") if run.task == "forecast" else ("eacc", "Eacc")
    state = f"{run.state} and active" if run.active else run.state
    display.out.print(f"Run {run.id} is {state}, at epoch {run.epochs} of {run.settings.epochs}. {run.detail or ''}")
    rows = (
        [
            record.number,
            record.coins,
            f"{sum(answer != NO_RESULT for answer in record.agents.values())}/{len(record.agents)}",
            f"{(record.bytes_down + record.bytes_up) / 1e6:.2f}",
            f"{record.duration_s:.1f}",
            record.scores.get(score),
        ]
        for record in records
    )
    display.table(["Round", "Coins", "Agents", "MB", "Seconds", heading], rows, left=(1,))
    display.clusters(clusters)
    display.performance(metrics)


@app.command()
def stop(run_id: _RunId = None, folder: opt.Dir = None) -> None:
    """Stop a run. Agents keep the model that they have."""
    from wattfed.policy import runs as run_policy

    with opt.database(folder).write() as connection:
        run = run_policy.stop(connection, _find(connection, run_id).id)
    print(f"Stopped run {run.id} after {run.rounds} rounds.")


@app.command()
def activate(
    run_id: Annotated[str, Argument(metavar="RUN")],
    recompute: Annotated[bool, Option("--recompute", help="Have agents redo finished months too.")] = False,
    folder: opt.Dir = None,
) -> None:
    """Make agents use a finished run's model, such as an earlier one or one that the quality gate held back."""
    from wattfed.policy import activation

    with opt.database(folder).write() as connection:
        run = activation.activate(connection, run_id, recompute=recompute)
    print(f"Run {run.id} is now the active run to {run.task}. Agents switch to its model as they hear of it.")


@app.command()
def export(
    output: Annotated[Path, Option("--output", "-o", metavar="MODEL_DIR", file_okay=False, help="Where to save.")],
    run_id: _RunId = None,
    folder: opt.Dir = None,
) -> None:
    """Save a run's shared model, for `wattfed disaggregate --model`."""
    from wattfed.files import atomic
    from wattfed.models.model import SHARED_FILE
    from wattfed.store import runs

    with opt.database(folder).read() as connection:
        run = _find(connection, run_id)
        atomic.write(output / SHARED_FILE, runs.model_file(connection, run.id))
    print(f"Saved the shared model of run {run.id} to {output}.")
