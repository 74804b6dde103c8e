"""The commands that work on files alone, with no server."""

from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, Context, Option, Typer

from wattfed_cli import options as opt

app = Typer()


@app.command()
def train(
    context: Context,
    readings: opt.Files,
    output: Annotated[Path, Option("--output", "-o", metavar="MODEL_DIR", file_okay=False, help="Where to save.")],
    task: Annotated[Literal["disaggregate"] | None, Option(help="What to learn.")] = None,
    config: opt.Config = None,
    preset: opt.Preset = None,
    epochs: opt.Epochs = None,
    seed: opt.Seed = None,
    agents: opt.Agents = 5,
    households: opt.Households = None,
    household: opt.Household = None,
    timezone: opt.Timezone = None,
    weather: opt.Weather = None,
    weather_timezone: opt.WeatherTimezone = None,
    date_order: opt.DateOrder = None,
) -> None:
    """Train by federation in one process, on a GPU if there is one."""
    import wattfed
    from wattfed import atomic
    from wattfed_cli import display

    settings = opt.run_settings(config, task=task, preset=preset, epochs=epochs, seed=seed)
    homes = opt.read(context, *readings)
    atomic.check_writable(output)
    with display.bars() as progress:
        trained = wattfed.train(homes, settings, agents=agents, progress=progress)
    trained.save(output)
    if trained.metrics:
        display.metrics("Household models, on held-out weeks", trained.metrics["household"])
        display.out.print(f"The shared model alone: Eacc {trained.metrics['shared'].pooled.eacc or 0:.3f}")
    else:
        display.out.print("No home has enough weeks to hold one out, so the models are not scored.")
    display.out.print(
        f"\nSaved the shared model and {len(trained.households)} household models to {output}, "
        f"after {len(trained.rounds)} rounds."
    )


@app.command()
def disaggregate(
    context: Context,
    readings: opt.Files,
    model: Annotated[Path, Option(metavar="MODEL_DIR", help="From `train` or `run export`.")],
    output: Annotated[Path, Option("--output", "-o", metavar="OUT", dir_okay=False, help="A .csv or .parquet file.")],
    resolution: Literal["hour", "day", "month"] = "hour",
    households: opt.Households = None,
    household: opt.Household = None,
    timezone: opt.Timezone = None,
    weather: opt.Weather = None,
    weather_timezone: opt.WeatherTimezone = None,
    date_order: opt.DateOrder = None,
) -> None:
    """Split each home's load into appliances."""
    from collections import Counter

    import polars as pl

    from wattfed.disaggregation.breakdown import breakdowns
    from wattfed.models import Models
    from wattfed.readings.output import check_output, write_tables
    from wattfed_cli import display

    check_output(output, inputs=[*readings, households, weather])
    homes, models = opt.read(context, *readings), Models.load(model)
    totals: Counter[str] = Counter()

    def adding_up(tables: Iterator[pl.DataFrame]) -> Iterator[pl.DataFrame]:
        for table in tables:
            totals.update(table.select(pl.col("^.*_kwh$").exclude("total_kwh", "load_kwh").sum()).row(0, named=True))
            yield table

    with display.bars() as progress:
        write_tables(adding_up(breakdowns(homes, models, resolution, progress)), output)
    title = next(iter(homes.households)) if len(homes) == 1 else f"{len(homes)} homes"
    display.breakdown(title, {name.removesuffix("_kwh"): kwh for name, kwh in totals.items()})
    display.out.print(f"\nWrote the breakdown by {resolution} to {output}.")


@app.command()
def evaluate(
    context: Context,
    predicted: Annotated[Path, Argument(help="An hourly breakdown.")],
    truth: Annotated[Path, Argument(help="Readings with appliance columns.")],
    as_json: Annotated[bool, Option("--json", help="Print JSON in place of a table.")] = False,
    households: opt.Households = None,
    household: opt.Household = None,
    timezone: opt.Timezone = None,
    weather: opt.Weather = None,
    weather_timezone: opt.WeatherTimezone = None,
    date_order: opt.DateOrder = None,
) -> None:
    """Score a breakdown against sub-meter readings."""
    import wattfed
    from wattfed_cli import display

    metrics = wattfed.evaluate(predicted, opt.read(context, truth))
    if as_json:
        print(metrics.model_dump_json(indent=2))
    else:
        display.metrics(f"{predicted} against {truth}", metrics)
