"""This module estimates what a home's solar panels generated, from what its meter imported and exported."""

from dataclasses import dataclass, replace

import numpy as np
import polars as pl
import torch
from torch import Tensor
from torch.nn import functional

from wattfed.disaggregation.days import DayGrid, Days, Grid, Mask
from wattfed.disaggregation.networks._sequence import SequenceNetwork
from wattfed.disaggregation.solar_evidence import (
    EXPORT_KWH,
    first_day_with_panels,
    probability_from_exports,
    probability_from_imports,
)
from wattfed.disaggregation.solar_features import SOLAR_FEATURES, hour_angle, size_kwh, solar_features
from wattfed.disaggregation.stages import Stage, as_batch, known_share, load_stage
from wattfed.disaggregation.windows import windows
from wattfed.models.appliances import SOLAR
from wattfed.readings.home import Home

_LONGEST_HALF_DAY = np.radians(8.5 * 15)
_NEGLIGIBLE = 0.005


class SolarNetwork(Stage):
    name = SOLAR
    features = SOLAR_FEATURES

    def __init__(self) -> None:
        super().__init__()
        self.layers = SequenceNetwork(len(self.features), 40, early=(1, 2, 4), late=(8, 2, 1), daily=1)

    def forward(self, features: Tensor, known: Tensor) -> Tensor:
        """Returns what the home used of its own power in each hour, in units of its size."""
        return functional.softplus(self.layers(features, known)[0] - 1, beta=2)


@dataclass(frozen=True)
class WithGeneration:
    hours: Home
    """This is the home with `generation_kwh` filled in wherever it was not measured and could be estimated."""
    estimated: Mask
    """This marks the rows whose generation is an estimate."""


def with_generation(hours: Home) -> WithGeneration:
    """Fills in the generation of a home that `hourly` has resampled. A reading of generation is never replaced."""
    table, answer = hours.table, hours.household.owns.get(SOLAR)
    measured = table.get_column("generation_kwh", default=pl.repeat(None, len(table), dtype=pl.Float64, eager=True))
    if "export_kwh" not in table.columns or not measured.has_nulls():
        return WithGeneration(hours, np.zeros(len(table), bool))
    grid = DayGrid(hours)
    imported, exported, export = grid.column("total_kwh"), grid.column("export_kwh"), table["export_kwh"]
    unlisted = np.logical_and.accumulate(np.isnan(exported).all(axis=1))
    if probability_from_imports(imported[unlisted]) < 0.5:  # The export readings begin when the panels were installed.
        exported[unlisted], export = 0, export.set(pl.Series(unlisted[grid.cells // 24]), 0.0)
    own_use, has_panels = _own_use_by_window(grid.days(), imported, exported, answer, bool(measured.count()))
    import_kwh, export_kwh, panels = table["total_kwh"].to_numpy(), export.to_numpy(), has_panels[grid.cells // 24]
    # A meter that does not net by the hour shows both flows, and all that it exported was generated too.
    least = np.where(export_kwh > EXPORT_KWH, export_kwh, 0)
    kwh = np.where(panels, np.maximum(own_use.ravel()[grid.cells] + (export_kwh - import_kwh).clip(min=0), least), 0)
    guess = pl.Series(np.round(kwh + 0 * (import_kwh + export_kwh), 4), nan_to_null=True)
    filled = table.with_columns(export_kwh=export, generation_kwh=measured.fill_null(guess))
    return WithGeneration(replace(hours, table=filled), (measured.is_null() & guess.is_not_null()).to_numpy() & panels)


def _own_use_by_window(
    days: Days, imported: Grid, exported: Grid, answer: bool | None, measures: bool
) -> tuple[Grid, Mask]:
    """Returns what the home used of its own power, and the days on which it had panels.

    A home that `measures` generation at times has panels. If it never exports, what they made is unknown.
    """
    own_use, has_panels = np.zeros_like(imported), np.zeros(len(imported), bool)
    for window in windows(days.dates) if answer is not False else ():
        rows, block = window.context, window.block
        if probability_from_exports(exported[rows]) >= (0.05 if answer else 0.5):
            has_panels[rows][block] = (np.arange(len(exported[rows])) >= first_day_with_panels(exported[rows]))[block]
            own_use[rows][block] = _own_use_kwh(days[rows], imported[rows] - exported[rows])[block]
        elif measures:
            own_use[rows][block], has_panels[rows][block] = np.nan, True
    return own_use, has_panels


@torch.inference_mode()
def _own_use_kwh(days: Days, net_kwh: Grid) -> Grid:
    sizes = load_stage(SolarNetwork)(as_batch(solar_features(days, net_kwh)), as_batch(known_share(net_kwh)))[0].numpy()
    by_day = np.cos(hour_angle((-net_kwh).clip(min=0))) > np.cos(_LONGEST_HALF_DAY)
    return np.asarray(sizes * (sizes > _NEGLIGIBLE) * by_day * size_kwh(net_kwh), np.float32)
