"""This module defines the commands that need no server: read, train, disaggregate, detect, forecast and evaluate."""

from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, Context, Option, Typer

from wattfed_cli import options as opt

app = Typer()


@app.command()
@opt.reading
def read(
    context: Context,
    files: Annotated[list[Path], Argument(metavar="FILE...", help="Meter files, folders of them, or a weather file.")],
    output: Annotated[Path | None, Option("--output", "-o", dir_okay=False, help="Write the readings table.")] = None,
) -> None:
    """Show how wattfed reads meter or weather files."""
    from wattfed.readings.output import check_output
    from wattfed_cli import read_summary

    options = opt.read_options(context)
    if output:
        check_output(output, inputs=[*files, *options.side_files, options.generation])
    read_summary.show(files, options, output)


@app.command()
@opt.reading
@opt.running
def train(
    context: Context,
    readings: opt.Files,
    output: Annotated[Path, Option("--output", "-o", metavar="MODEL_DIR", file_okay=False, help="Where to save.")],
    config: opt.Config = None,
    algorithm: Annotated[
        str | None, Option(metavar="NAME", help="A built-in one, or module:Class for your own.")
    ] = None,
    network: opt.Network = None,
    agents: opt.Agents = 5,
) -> None:
    """Run federated training in one process, on a GPU if there is one."""
    import wattfed
    from wattfed.files import atomic
    from wattfed.training.extensions import algorithm_named
    from wattfed_cli import display

    own = algorithm_named(algorithm) if algorithm and ":" in algorithm else None
    settings = opt.run_settings(
        context, model=network and {"name": network}, algorithm={"name": algorithm} if algorithm and not own else None
    )
    homes = opt.read(context, *readings)
    atomic.check_writable(output)
    with display.progress_bars() as progress:
        trained = wattfed.train(homes, settings, agents=agents, algorithm=own, progress=progress)
    trained.save(output)
    display.clusters(trained.clusters)
    display.performance(trained.performance)
    if not trained.performance.households:
        display.out.print("No home has enough weeks to hold one out, so the models are not scored.")
    display.out.print(
        f"\nSaved the shared model and {len(trained.households)} household models to {output}, "
        f"after {len(trained.rounds)} rounds."
    )


@app.command()
@opt.reading
def disaggregate(
    context: Context,
    readings: opt.Files,
    output: Annotated[Path | None, opt.OUTPUT] = None,
    report: Annotated[
        Path | None, Option(metavar="OUT.html", dir_okay=False, help="One home's charts, as a file for a browser.")
    ] = None,
    model: Annotated[
        Path | None, Option(metavar="MODEL_DIR", help="From `train` or `run export`.  [default: the starter model]")
    ] = None,
    resolution: Literal["hour", "day", "month"] = "hour",
    network: opt.TrustedNetwork = None,
) -> None:
    """Split each home's load into appliances."""
    from wattfed.disaggregation.disaggregator import Disaggregator, tables
    from wattfed.errors import SettingsError
    from wattfed.models.model import STARTER, Models
    from wattfed.progress import with_progress
    from wattfed.readings.output import TABLE_SUFFIXES, check_output, write_tables
    from wattfed_cli import display
    from wattfed_cli.breakdown_summary import BreakdownSummary

    options = opt.read_options(context)
    opt.import_network(network)
    if not (output or report):
        raise SettingsError("Say where the breakdown goes: -o breakdown.csv, --report report.html, or both.")
    for path, suffixes in ((output, TABLE_SUFFIXES), (report, (".html", ".htm"))):
        if path:
            check_output(path, [*readings, *options.side_files, options.generation], suffixes)
    homes, models = opt.read(context, *readings), Models.load(model or STARTER)
    if report and len(homes) > 1:
        raise SettingsError(f"A report is of one home, and these readings have {len(homes)}. Pass --household.")
    opt.check_answers(options, homes, models)
    disaggregator = Disaggregator(models)
    summary = BreakdownSummary(disaggregator)
    with display.progress_bars() as progress:
        breakdowns = map(summary.add, with_progress(homes, "Disaggregating", progress))
        if output:
            write_tables(tables(breakdowns, disaggregator.appliances(homes.households), resolution), output)
        else:
            next(breakdowns)
        if report:
            from wattfed_cli.reporting import write_report

            write_report(report, *summary.last, models, progress)
    summary.show()
    if output:
        display.out.print(f"Wrote the breakdown by {resolution} to {output}.")
    if report:
        display.out.print(f"Wrote the report to {report}. Open it in a browser.")


@app.command()
@opt.reading
def detect(context: Context, readings: opt.Files, output: Annotated[Path, opt.OUTPUT]) -> None:
    """Find each home's car, solar panels, electric heating, cooling and electric water heater."""
    import wattfed
    from wattfed.models.model import STARTER, Models
    from wattfed.readings.output import check_output, write_tables
    from wattfed_cli import detection_summary, display

    options = opt.read_options(context)
    check_output(output, inputs=[*readings, *options.side_files, options.generation])
    homes = opt.read(context, *readings)
    opt.check_answers(options, homes, Models.load(STARTER))
    with display.progress_bars() as progress:
        found = wattfed.detect(homes, progress=progress)
    write_tables([found], output)
    detection_summary.show(found)
    display.out.print(f"Wrote what was detected to {output}.")


@app.command()
@opt.reading
def forecast(
    context: Context,
    readings: opt.Files,
    output: Annotated[Path, opt.OUTPUT],
    model: Annotated[
        Path | None, Option(metavar="MODEL_DIR", help="From `train --task forecast`.  [default: learn from READINGS]")
    ] = None,
    backtest_from: Annotated[str | None, Option(metavar="TIME", help="Forecast from every interval since.")] = None,
    network: opt.TrustedNetwork = None,
) -> None:
    """Forecast each home's load for the next hours, with a 10 to 90% band."""
    from wattfed.readings.output import check_output, write_tables
    from wattfed.training.forecasts import forecaster_for, parse_time
    from wattfed_cli import display
    from wattfed_cli.forecast_summary import ForecastSummary

    options = opt.read_options(context)
    check_output(output, inputs=[*readings, *options.side_files, options.generation])
    opt.import_network(network)
    since, homes = parse_time(backtest_from), opt.read(context, *readings)
    with display.progress_bars() as progress:
        forecaster = forecaster_for(homes, model, since, progress)
        summary = ForecastSummary(homes, is_backtest=since is not None)
        write_tables(summary.tables(forecaster.for_all(homes, since, progress)), output)
    summary.show()
    display.out.print(f"Wrote the {'backtest' if since else 'forecast'} to {output}.")


@app.command()
@opt.reading
def evaluate(
    context: Context,
    predicted: Annotated[Path, Argument(help="An hourly breakdown.")],
    truth: Annotated[Path, Argument(help="Readings with appliance columns.")],
    as_json: Annotated[bool, Option("--json", help="Print JSON in place of a table.")] = False,
) -> None:
    """Score a breakdown against sub-meter readings."""
    import wattfed
    from wattfed_cli import display

    metrics = wattfed.evaluate(predicted, opt.read(context, truth))
    if as_json:
        print(metrics.model_dump_json(indent=2))
    else:
        display.metrics(f"{predicted} against {truth}", metrics)
