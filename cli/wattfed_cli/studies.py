"""This module defines the `wattfed study` commands, which run the papers' experiments or compare algorithms."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

from typer import Context, Option, Typer

from wattfed.errors import checked
from wattfed_cli import options as opt

if TYPE_CHECKING:
    from wattfed.studies.folder import StudyFolder
    from wattfed.studies.size import StudySize

app = Typer(
    no_args_is_help=True, help="Run the papers' experiments, or compare algorithms. A repeated command resumes."
)
_study = opt.with_options(
    {
        "output": Annotated[Path | None, Option("--output", "-o", metavar="DIR", help="[default: studies]")],
        "seeds": Annotated[int | None, Option(min=1, help="How many times to repeat it.  [default: 3]")],
        "layers": Annotated[int | None, Option(help="For a smaller network than the study's own.")],
        "units": Annotated[int | None, Option(help="The units in each layer.")],
        "network": opt.Network,
        "config": Annotated[Path | None, Option(metavar="RUN.toml", help="Changes to wattfed's default.")],
    }
)


@contextmanager
def _opened(context: Context, readings: list[Path]) -> Iterator[tuple[StudyFolder, StudySize]]:
    from wattfed.studies.folder import StudyFolder
    from wattfed.studies.size import StudySize
    from wattfed.studies.tables import as_text
    from wattfed_cli import display

    given = opt.given(context)
    size = checked(StudySize, {name: given[name] for name in StudySize.model_fields if name in given})
    with display.progress_bars() as progress:
        folder = Path(given.get("output", "studies"))
        yield (study := StudyFolder(folder, str(context.info_name), opt.read(context, *readings), progress)), size
    for title, table in study.tables.items():
        headings, rows = as_text(table)
        if len(headings) <= 8:  # Wider tables appear only in the report.
            display.out.print(f"\n{title}", style="bold")
            display.table(headings, rows)
    display.out.print(f"\nThe report is {study.folder / 'report.md'}, with its tables as CSV beside it.")


@app.command()
@opt.reading
@_study
def weather(context: Context, readings: opt.Files, epochs: opt.Epochs = None) -> None:
    """Compare three networks, with and without weather (paper 1, Table V)."""
    from wattfed.studies import disaggregation_paper

    with _opened(context, readings) as opened:
        disaggregation_paper.weather(*opened)


@app.command()
@opt.reading
@_study
def algorithms(
    context: Context,
    readings: opt.Files,
    rounds: Annotated[int, Option(min=2, max=1000, help="Scores come after these, and after a quarter.")] = 20,
) -> None:
    """Compare FedAvg, FedProx and L2GD on five clients (paper 1, Tables I to IV and Fig. 4)."""
    from wattfed.studies import disaggregation_paper

    with _opened(context, readings) as opened:
        disaggregation_paper.algorithms(*opened, rounds)


@app.command()
@opt.reading
@_study
def clustering(
    context: Context,
    readings: opt.Files,
    epochs: opt.Epochs = None,
    by: Annotated[
        list[str] | None,
        Option(metavar="COLUMN", help="A column of the households table.  [default: client_type, dwelling]"),
    ] = None,
    clients: Annotated[int, Option(min=6, help="The size of the samples.")] = 30,
) -> None:
    """Compare individual, centralized, federated and clustered forecasts (paper 2, Tables I to V)."""
    from wattfed.studies import forecasting_paper

    with _opened(context, readings) as opened:
        forecasting_paper.clustering(*opened, by or (), clients)


@app.command()
@opt.reading
@_study
def compare(
    context: Context,
    readings: opt.Files,
    algorithm: Annotated[
        list[str] | None,
        Option(
            metavar="NAME", help="Or module:Class for your own; repeatable.  [default: l2gd, fedavg, fedprox, local]"
        ),
    ] = None,
    task: Literal["disaggregate", "forecast"] = "disaggregate",
    epochs: opt.Epochs = None,
    tune: Annotated[bool, Option(help="Give each algorithm the best of three learning rates.")] = True,
) -> None:
    """Compare any algorithms, with equal epochs and equal tuning."""
    from wattfed.studies import comparison

    with _opened(context, readings) as opened:
        comparison.compare(*opened, algorithm or ["l2gd", "fedavg", "fedprox", "local"], task, tune=tune)
