"""Tables and progress bars. Users' text is printed as it is, never as markup."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING

from rich import box, progress
from rich.console import Console
from rich.table import Column, Table

from wattfed.progress import Progress

if TYPE_CHECKING:
    from wattfed.disaggregation.metrics import Figures, Metrics

out = Console(markup=False, highlight=False, emoji=False, soft_wrap=True)
_BAR_WIDTH = 20
_QUIET_S = 3


def table(headings: Sequence[str], rows: Iterable[Sequence[object]], left: Sequence[int] = (0,)) -> None:
    """Columns are aligned right, as numbers are, except those in `left`."""
    columns = (Column(h, justify="left" if n in left else "right", overflow="fold") for n, h in enumerate(headings))
    drawn = Table(*columns, box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    for row in rows:
        drawn.add_row(
            *("" if cell is None else f"{cell:.3f}" if isinstance(cell, float) else str(cell) for cell in row)
        )
    out.print(drawn, soft_wrap=False)


def metrics(title: str, scored: "Metrics") -> None:
    def row(name: str, figures: "Figures") -> list[object]:
        return [name, figures.mae_kwh, figures.rmse_kwh, figures.eacc, figures.nde, figures.energy_ratio]

    out.print(f"\n{title}", style="bold")
    rows = [*(row(name, figures) for name, figures in scored.appliances.items()), row("pooled", scored.pooled)]
    table(["Appliance", "MAE kWh", "RMSE kWh", "Eacc", "NDE", "Estimated / true"], rows)
    out.print(f"Sum of the appliances' NDE: {scored.nde_sum:.3f}")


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
def bars() -> Iterator[Progress]:
    """A bar for each activity, on standard error. A log file gets a line for each tenth instead."""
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
