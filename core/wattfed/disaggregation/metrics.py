"""This module computes MAE, RMSE, Eacc and NDE from sums that can be added across hours, homes and appliances."""

import math
from collections.abc import Iterable, Mapping, Sequence
from typing import Annotated, Any

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel, Field

from wattfed.federation.learner import Scores
from wattfed.names.validation import BoundedFloat


class ErrorMetrics(BaseModel, frozen=True):
    """These are the error metrics of a breakdown. A ratio is null where the true energy is zero."""

    hours: int
    mae_kwh: float
    rmse_kwh: float
    eacc: float | None = Field(description="1 − Σ|ŷ − y| / 2Σy. Always guessing zero scores 0.5.")
    nde: float | None = Field(description="Σ(ŷ − y)² / Σy².")
    energy_ratio: float | None = Field(description="Σŷ / Σy.")


class ErrorSums(BaseModel, frozen=True, allow_inf_nan=False, strict=True):
    """`ErrorSums` holds sums of energy and error over the hours in which an appliance was metered."""

    hours: Annotated[int, Field(ge=0, le=10**12)] = 0
    true_kwh: BoundedFloat = 0
    true_squared: BoundedFloat = 0
    estimated_kwh: Annotated[float, Field(ge=-1e30, le=1e30)] = 0
    error_kwh: BoundedFloat = 0
    error_squared: BoundedFloat = 0

    def __add__(self, other: ErrorSums) -> ErrorSums:
        return ErrorSums.model_construct(**{name: value + getattr(other, name) for name, value in self})

    def figures(self) -> ErrorMetrics:
        used = self.true_kwh > 1e-9 and self.true_squared > 1e-18
        return ErrorMetrics(
            hours=self.hours,
            mae_kwh=self.error_kwh / max(self.hours, 1),
            rmse_kwh=math.sqrt(self.error_squared / max(self.hours, 1)),
            eacc=1 - self.error_kwh / (2 * self.true_kwh) if used else None,
            nde=self.error_squared / self.true_squared if used else None,
            energy_ratio=self.estimated_kwh / self.true_kwh if used else None,
        )


class Metrics(BaseModel, frozen=True):
    pooled: ErrorMetrics
    appliances: dict[str, ErrorMetrics]
    nde_sum: float = Field(description="The sum of the appliances' NDE, which paper 1 prints as overall.")


def error_sums(
    estimated: NDArray[np.floating[Any]], true: NDArray[np.floating[Any]], names: Sequence[str]
) -> dict[str, ErrorSums]:
    """Returns each appliance's error sums. The arrays' last axis is the appliances. NaN in `true` is skipped."""
    tallies = {}
    for place, name in enumerate(names):
        metered = np.isfinite(true[..., place])
        guess, actual = (array[..., place][metered].astype(np.float64) for array in (estimated, true))
        if len(actual):
            tallies[name] = ErrorSums(
                hours=len(actual),
                true_kwh=actual.sum(),
                true_squared=np.square(actual).sum(),
                estimated_kwh=guess.sum(),
                error_kwh=np.abs(guess - actual).sum(),
                error_squared=np.square(guess - actual).sum(),
            )
    return tallies


def pooled(homes: Iterable[Mapping[str, ErrorSums]]) -> dict[str, ErrorSums]:
    total: dict[str, ErrorSums] = {}
    for home in homes:
        for name, sums in home.items():
            total[name] = total[name] + sums if name in total else sums
    return dict(sorted(total.items()))


def metrics_of(tallies: Mapping[str, ErrorSums]) -> Metrics:
    appliances = {name: sums.figures() for name, sums in tallies.items()}
    return Metrics(
        pooled=sum(tallies.values(), ErrorSums()).figures(),
        appliances=appliances,
        nde_sum=sum(figures.nde or 0 for figures in appliances.values()),
    )


def shareable_scores(tallies: Mapping[str, ErrorSums]) -> Scores:
    """Returns the scores that may be sent to the coordinator. They reveal neither a home's usage nor its appliances."""
    figures = sum(tallies.values(), ErrorSums()).figures()
    return {} if figures.eacc is None or figures.nde is None else {"eacc": figures.eacc, "nde": figures.nde}
