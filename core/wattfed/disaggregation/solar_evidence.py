"""This module tells from a meter's flows whether a home has solar panels, since when, and whether it has a battery.

Every argument is a (days, 24) grid of kWh on the home's clock, in which NaN means unknown.
"""

import numpy as np

from wattfed.disaggregation.days import Grid
from wattfed.disaggregation.rolling import Series, mean

EXPORT_KWH = 0.005
"""An hour's export up to this size is the meter's own noise."""
_SURE = 0.99
_NEAR_ZERO_KWH = 0.02
_NEW_PANELS_DAYS = 14


def _noon_and_night(exported: Grid) -> tuple[Series, Series]:
    """Returns the columns of the six hours around the sunniest, and of the six opposite them.

    The sunniest hour comes from the exports, so that a wrong time zone does not hide the panels.
    """
    by_hour = np.nansum(exported, axis=0)
    spans = (np.arange(24)[:, None] + np.arange(6)) % 24
    noon = spans[np.argmax(by_hour[spans].sum(axis=1) * np.where((spans[:, 0] >= 7) & (spans[:, 0] <= 12), 3, 1))]
    return noon, (noon + 12) % 24


def probability_from_exports(exported: Grid) -> float:
    """Returns the probability of panels. They export at one time of day and never twelve hours later, on many days."""
    noon, night = _noon_and_night(exported)
    real = np.where(exported > EXPORT_KWH, exported, 0)
    if real[:, noon].sum() <= 4 * real[:, night].sum():
        return 1 - _SURE
    # One odd reading in a year proves nothing, but one sunny day in two does.
    days = (real[:, noon].sum(axis=1) > 10 * EXPORT_KWH).sum() * max(1, 14 / np.isfinite(exported).any(axis=1).sum())
    return float(np.clip(1 - 0.75**days, 1 - _SURE, _SURE))


def probability_from_imports(imported: Grid) -> float:
    """Returns the probability of panels behind a meter that shows no exports. Its import then falls to zero at noon."""
    night = mean(imported[:, :5], 1)[:, 0]
    if not (lived_in := np.fmin.reduce(imported[:, :5], 1, initial=np.inf) > 2 * _NEAR_ZERO_KWH).any():
        return 1 - _SURE
    covered = (imported[:, 9:16] < np.minimum(0.1 * night, _NEAR_ZERO_KWH)[:, None]).sum(axis=1) >= 2
    # Where power cuts are common, some fall at noon. They are as likely to fall in the evening.
    cut = (imported[:, 19:] < _NEAR_ZERO_KWH).any(axis=1)
    share = (covered.sum(where=lived_in) - cut.sum(where=lived_in)) / (lived_in.sum() + 5)
    return float(np.clip(share / 0.15, 1 - _SURE, _SURE))


def first_day_with_panels(exported: Grid) -> int:
    """Returns the row of the day on which the panels were installed, or 0 if they were there from the start.

    New panels export strongly at once. Old ones that exported nothing through a dark winter begin again weakly.
    """
    peaks = np.nan_to_num(np.fmax.reduce(exported, 1))
    first = int(np.argmax(peaks > 10 * EXPORT_KWH))
    quiet_days = np.isfinite(exported[:first]).any(axis=1).sum()
    is_sudden = np.quantile(peaks[first : first + _NEW_PANELS_DAYS], 0.75) > 0.35 * np.quantile(peaks[first:], 0.9)
    return first if quiet_days >= _NEW_PANELS_DAYS * (1 if is_sudden else 10) else 0


def battery_is_likely(imported: Grid, exported: Grid) -> bool:
    """Returns whether the home often draws nothing for hours after dark, or exports then, as a battery lets it."""
    _, night = _noon_and_night(exported)
    dark = (night[0] + np.arange(-2, 6)) % 24
    supplied = (imported[:, dark] < _NEAR_ZERO_KWH) | (exported[:, dark] > 10 * _NEAR_ZERO_KWH)
    exporting = np.nansum(exported, axis=1) > 10 * EXPORT_KWH
    return bool(exporting.sum() >= 3 and (supplied[exporting].sum(axis=1) >= 2).mean() > 0.3)
