"""This module prints tables and progress bars. Users' text is printed as it is, never as markup."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING

from rich import box, progress
from rich.console import Console
from rich.table import Column, Table

from wattfed.progress import Progress

if TYPE_CHECKING:
    from wattfed.disaggregation.metrics import ErrorMetrics, Metrics
    from wattfed.federation.state import Cluster
    from wattfed.forecasting.metrics import ForecastMetrics
    from wattfed.training.evaluation import Performance

out = Console(markup=False, highlight=False, emoji=False, soft_wrap=True)
_BAR_WIDTH = 20
_QUIET_S = 3
_FORECASTS = {
    "shared": "the shared model",
    "household": "the household model",
    "yesterday": "the same time yesterday",
    "mean_28_days": "its mean over 28 days",
}


def table(headings: Sequence[str], rows: Iterable[Sequence[object]], left: Sequence[int] = (0,)) -> None:
    """Prints a table. Columns are aligned right, except those whose index is in `left`."""
    columns = (Column(h, justify="left" if n in left else "right", overflow="fold") for n, h in enumerate(headings))
    drawn = Table(*columns, box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    for row in rows:
        drawn.add_row(
            *("" if cell is None else f"{cell:.3f}" if isinstance(cell, float) else str(cell) for cell in row)
        )
    out.print(drawn, soft_wrap=False)


def metrics(title: str, scored: Metrics) -> None:
    def row(name: str, figures: ErrorMetrics) -> list[object]:
        return [name, figures.mae_kwh, figures.rmse_kwh, figures.eacc, figures.nde, figures.energy_ratio]

    out.print(f"\n{title}", style="bold")
    rows = [*(row(name, figures) for name, figures in scored.appliances.items()), row("pooled", scored.pooled)]
    table(["Appliance", "MAE kWh", "RMSE kWh", "Eacc", "NDE", "Estimated / true"], rows)
    out.print(f"Sum of the appliances' NDE: {scored.nde_sum:.3f}")


def forecast_figures(title: str, figures: Mapping[str, ForecastMetrics]) -> None:
    out.print(f"\n{title}", style="bold")
    rows = (
        [
            _FORECASTS.get(name, name),
            f"{f.rmse_kwh:.4f}",
            f"{f.mae_kwh:.4f}",
            f.mape_pct and f"{f.mape_pct:.1f}",
            f.coverage,
        ]
        for name, f in figures.items()
    )
    table(["", "RMSE kWh", "MAE kWh", "MAPE %", "Inside the band"], rows)
    out.print("MAPE leaves out the intervals that used under 1 Wh.")


def performance(scored: Performance) -> None:
    held_out = f"on the held-out data of {scored.households} households"
    if "household" in scored.models:
        metrics(f"Household models, {held_out}", scored.models["household"])
        out.print(f"The shared model alone: Eacc {scored.models['shared'].pooled.eacc or 0:.3f}")
    if scored.forecasts:
        forecast_figures(f"Forecasts, {held_out}", scored.forecasts)


def clusters(found: Sequence[Cluster]) -> None:
    if found:
        rows = ([cluster.name or cluster.id, ", ".join(cluster.agents)] for cluster in found)
        table(["Cluster", "Agents"], rows, left=(0, 1))


def breakdown(
    title: str, parts_kwh: Mapping[str, float], ranges: Mapping[str, tuple[float, float]] | None = None
) -> None:
    load_kwh = sum(parts_kwh.values())
    largest = sorted(((name, kwh) for name, kwh in parts_kwh.items() if kwh > 0), key=lambda part: -part[1])
    decimals = 0 if load_kwh >= 100 else 1
    out.print(f"\n{title}: {load_kwh:,.{decimals}f} kWh", style="bold")
    rows = (
        [
            name.replace("_", " "),
            f"{kwh:,.{decimals}f}",
            " to ".join(f"{bound:,.{decimals}f}" for bound in ranges[name]) if ranges else "",
            f"{kwh / load_kwh:.0%}",
            "█" * round(_BAR_WIDTH * kwh / largest[0][1]),
        ]
        for name, kwh in largest
    )
    table(["Appliance", "kWh", "80% range" if ranges else "", "Share", ""], rows, left=(0, 4))


@contextmanager
def progress_bars() -> Iterator[Progress]:
    """Yields a callback that draws a bar for each activity on stderr, or without a terminal prints a line per 10%."""
    console = Console(stderr=True)
    columns = [progress.TextColumn("{task.description}", markup=False), progress.BarColumn()]
    timed = [*columns, progress.MofNCompleteColumn(), progress.TimeElapsedColumn(), progress.TimeRemainingColumn()]
    tasks: dict[str, progress.TaskID] = {}
    tenths: dict[str, int] = {}
    with progress.Progress(*timed, console=console, transient=True, disable=not console.is_terminal) as drawn:

        def report(activity: str, done: int, total: int) -> None:
            if activity not in tasks:
                tasks[activity] = drawn.add_task(activity)
            drawn.update(tasks[activity], completed=done, total=total)
            tenth = 10 * done // max(total, 1)
            if not console.is_terminal and tenths.get(activity) != tenth:
                tenths[activity] = tenth
                if (drawn.tasks[tasks[activity]].elapsed or 0) > _QUIET_S:
                    console.out(f"{activity}: {done} of {total}", highlight=False)

        yield report
