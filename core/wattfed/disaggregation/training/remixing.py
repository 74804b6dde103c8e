"""This module makes synthetic homes from an agent's own, so that a network learns appliances instead of whole homes."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from wattfed.disaggregation.days import Days, Grid

_REMIXED = 0.8
_SWAPPED, _REDRAWN = 0.5, 0.5
_SCALE_SIGMA = 0.3
_WITHOUT_ANSWERS, _WITHOUT_WEATHER, _IN_PIECES = 0.3, 0.2, 0.15
_SHORTEST_DAYS, _LONGEST_DAYS = 14, 180


class Remixer:
    """A `Remixer` mixes appliances between `homes`, whose held-out appliance readings must already be NaN."""

    def __init__(self, homes: Sequence[Days], prevalence: float | None = None) -> None:
        """An appliance that is added and removed stays about as common as among `homes`, or tends to `prevalence`."""
        self._homes = homes
        self._metered = np.array([np.isfinite(home.appliances_kwh).any(axis=(0, 1)) for home in homes])
        owners = self._metered.sum(axis=0)
        self._prevalence = np.full(np.shape(owners), prevalence or (owners + 1) / (len(homes) + 2))
        self._other_kwh = [(home.load_kwh - np.nansum(home.appliances_kwh, axis=-1)).clip(min=0) for home in homes]
        self._day_c = [np.nan_to_num(home.temperature_c.mean(axis=1), nan=12) for home in homes]
        self._usable = [np.isfinite(home.appliances_kwh.sum(axis=1)) for home in homes]

    def variants(self, number: int, rng: np.random.Generator) -> list[Days]:
        """Returns a random variant of a home, perhaps with other appliances, no answers or weather, or in pieces."""
        days = self.mixed(number, rng)
        if rng.random() < _WITHOUT_ANSWERS:
            days = replace(days, owns=np.full_like(days.owns, np.nan))
        if rng.random() < _WITHOUT_WEATHER:
            days = replace(days, temperature_c=np.full_like(days.temperature_c, np.nan))
        if rng.random() < _IN_PIECES:
            length = int(_SHORTEST_DAYS * (_LONGEST_DAYS / _SHORTEST_DAYS) ** rng.random())
            return [days[first : first + length] for first in range(0, len(days.dates), length)]
        return [days]

    def mixed(self, number: int, rng: np.random.Generator) -> Days:
        """Returns the home, usually with other appliances. An appliance that it lacks reads zero."""
        days = self._remixed(number, rng) if rng.random() < _REMIXED else self._homes[number]
        lacking = (days.owns == 0) & days.metered_hours[..., None]
        return replace(days, appliances_kwh=np.where(lacking, 0, days.appliances_kwh))

    def _remixed(self, number: int, rng: np.random.Generator) -> Days:
        """Swaps, adds, removes and rescales a home's appliances.

        Only an appliance with an ownership answer is added or removed, since any other may be part of the unmetered
        load.
        """
        home = self._homes[number]
        used, owns = np.full_like(home.appliances_kwh, np.nan), home.owns.copy()
        for place, metered in enumerate(self._metered[number]):
            donors = np.flatnonzero(self._metered[:, place])
            asked = np.isfinite(owns[place])
            prevalence = self._prevalence[place]
            if metered and asked and rng.random() < _REDRAWN * (1 - prevalence):
                owns[place] = 0
            elif len(donors) and rng.random() < (_SWAPPED if metered else _REDRAWN * prevalence * (owns[place] == 0)):
                used[..., place] = self._borrowed(number, int(rng.choice(donors)), place, rng)
                owns[place] = 1 if asked else np.nan
            else:
                used[..., place] = home.appliances_kwh[..., place]
        scales = rng.lognormal(-(_SCALE_SIGMA**2) / 2, _SCALE_SIGMA, len(owns) + 1).astype(np.float32)
        used = np.where(home.metered_hours[..., None], used * scales[1:], np.nan)
        load = self._other_kwh[number] * scales[0] + np.nansum(used, axis=-1)
        return replace(home, load_kwh=np.where(home.metered_hours, load, np.nan), appliances_kwh=used, owns=owns)

    def _borrowed(self, number: int, donor: int, place: int, rng: np.random.Generator) -> Grid:
        """Returns the donor's appliance on the same dates or, where those do not fit, on equally warm days."""
        candidates = np.flatnonzero(self._usable[donor][:, place])
        if not len(candidates):
            return self._homes[number].appliances_kwh[..., place]
        theirs, ours = self._day_c[donor], self._day_c[number]
        candidates = candidates[np.argsort(theirs[candidates], kind="stable")]
        bounds = [np.searchsorted(theirs[candidates], ours + by) for by in (-0.5, 0.5)]
        alike: NDArray[np.int64] = candidates[rng.integers(bounds[0], bounds[1] + 1).clip(max=len(candidates) - 1)]
        same = self._homes[number].dates - self._homes[donor].dates[0]
        inside = same.clip(0, len(theirs) - 1)
        fits = (same == inside) & self._usable[donor][inside, place] & (np.abs(theirs[inside] - ours) < 2)
        return self._homes[donor].appliances_kwh[np.where(fits, inside, alike), :, place]
