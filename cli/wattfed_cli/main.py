"""This module assembles the `wattfed` command, and shows its errors without a traceback."""

import atexit
import gc
import io
import os
import sys
import warnings
from typing import Annotated

import typer

from wattfed.errors import without_traceback
from wattfed.learning.memory import allow_allocator_tuning
from wattfed_cli import access, analysis, backups, compose, runs, services, studies

app = typer.Typer(no_args_is_help=True, add_completion=False, rich_markup_mode=None, pretty_exceptions_enable=False)
app.add_typer(analysis.app)
app.add_typer(services.app)
app.add_typer(access.app)
app.add_typer(backups.app)
app.add_typer(runs.app, name="run")
app.add_typer(studies.app, name="study")
app.add_typer(compose.app, name="compose", hidden=True)


def _show_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        print(version("wattfed"))
        raise typer.Exit


@app.callback()
def _wattfed(
    _: Annotated[
        bool, typer.Option("--version", callback=_show_version, is_eager=True, help="Print the version.")
    ] = False,
) -> None:
    """Estimate where a home's electricity went from its meter readings. Start with `wattfed up`."""


def main() -> None:
    # gRPC's C core would otherwise write its own lines among ours.
    os.environ.setdefault("GRPC_VERBOSITY", "NONE")
    # NumPy's matrices here are small, and its idle threads would spin on the cores that torch or other agents need.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")
    allow_allocator_tuning()
    # Scanning the objects that torch makes on import, again and again and then at exit, would take a second.
    gc.set_threshold(50_000)
    atexit.register(gc.freeze)
    warnings.formatwarning = lambda message, *_, **__: f"{message}\n"
    with without_traceback():
        app(prog_name="wattfed")
