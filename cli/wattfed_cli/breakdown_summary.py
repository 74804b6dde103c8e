"""This module prints the summary of `wattfed disaggregate`: kWh by appliance, 80% ranges and data warnings."""

from collections import Counter
from collections.abc import Mapping
from typing import Any
from zoneinfo import ZoneInfo

import numpy as np

from wattfed.disaggregation.breakdown import Breakdown
from wattfed.disaggregation.disaggregator import Disaggregator
from wattfed.disaggregation.warnings import data_warnings, open_questions
from wattfed.names.ids import OTHER
from wattfed.readings.home import Home
from wattfed_cli import display

_WHOLE_MONTH_HOURS = 28 * 24


class BreakdownSummary:
    """Disaggregates homes and prints the result: one home in detail, or the sum of several, without ranges."""

    def __init__(self, disaggregator: Disaggregator) -> None:
        self._disaggregator = disaggregator
        self._homes = 0
        self._parts_kwh: Counter[str] = Counter()
        self._warnings: Counter[str] = Counter()
        self.last: tuple[Home, Breakdown]

    def add(self, home: Home) -> tuple[str, Breakdown]:
        breakdown = self._disaggregator.breakdown(home)
        self._homes, self.last = self._homes + 1, (home, breakdown)
        totals = np.nansum(breakdown.appliances_kwh, axis=0)
        self._parts_kwh.update(dict(zip(breakdown.appliances, totals, strict=True)))
        self._parts_kwh.update({OTHER: np.nansum(breakdown.load_kwh) - totals.sum()})
        card = self._disaggregator.models.shared.card
        self._warnings.update(warning.sentence for warning in data_warnings(home, breakdown, card))
        return home.id, breakdown

    def show(self) -> None:
        if self._homes > 1:
            display.breakdown(f"{self._homes} homes", self._parts_kwh)
        else:
            self._show_home(*self.last)
        display.out.print()
        for sentence, homes in self._warnings.items():
            display.out.print(sentence if homes == self._homes else f"In {homes} of the homes: {sentence}")

    def _show_home(self, home: Home, breakdown: Breakdown) -> None:
        zone = ZoneInfo(home.timezone)
        whole, months = breakdown.table(None).row(0, named=True), breakdown.table("month").to_dicts()
        first, last = (time.astimezone(zone) for time in home.table["timestamp"].gather([0, -1]))
        covered = f"{whole['hours_covered']:,} of {len(breakdown.load_kwh):,} hours covered"
        _show(f"{home.id}, {first:%Y-%m-%d} to {last:%Y-%m-%d}, {covered}", whole, breakdown)
        if len(months) > 1 and (full := [month for month in months if month["hours_covered"] >= _WHOLE_MONTH_HOURS]):
            _show(f"{full[-1]['timestamp'].astimezone(zone):%B %Y}", full[-1], breakdown)
        if questions := open_questions(breakdown)[:3]:
            display.out.print(f"\nThe answers that would help most: {', '.join(questions)}.")
            display.out.print(
                f"Say whether the home has each, on electricity: --has {questions[0]} or --lacks {questions[0]}."
            )


def _show(title: str, row: Mapping[str, Any], breakdown: Breakdown) -> None:
    names = (*breakdown.appliances, OTHER)
    ranges = {name: (row[f"{name}_kwh_low"], row[f"{name}_kwh_high"]) for name in names}
    display.breakdown(title, {name: row[f"{name}_kwh"] or 0 for name in names}, ranges)
    if row["generation_kwh"]:
        made = f"{'an estimated ' if row['generation_estimated'] else ''}{row['generation_kwh']:,.0f} kWh"
        flows = f"imported {row['total_kwh']:,.0f} and exported {row['export_kwh'] or 0:,.0f}"
        display.out.print(f"Solar panels made {made}. The meter {flows}.")
