"""This module makes a simulated home: a remixed real one, perhaps of another size and in another climate."""

from dataclasses import dataclass, replace

import numpy as np
from numpy.random import Generator

from wattfed.disaggregation.days import Days
from wattfed.disaggregation.ownership import QUESTIONS
from wattfed.disaggregation.rolling import Series
from wattfed.disaggregation.training.remixing import Remixer
from wattfed.disaggregation.windows import CONTEXT_DAYS
from wattfed.names.ids import OTHER
from wattfed.simulation import heating
from wattfed.simulation.climates import Climate, made_up_climate
from wattfed.simulation.parts import Parts
from wattfed.simulation.patterns import drift, log_uniform, logistic, on_timer, one_of

_SMALLER_AT_HOME, _SMALLER_ELSEWHERE = 0.15, 0.6
# Heat pumps and cooling are made commoner than among the real homes, since they are in many other places.
_PREVALENCE = 0.6
_OTHER_TIME_ZONE = 0.25
_TIMED_WATER_HEATER, _POOL_PUMP, _SAUNA = 0.3, 0.06, 0.04
_WITHOUT_WEATHER, _WITHOUT_LATITUDE, _SHORT, _WITH_GAPS = 0.45, 0.08, 0.2, 0.15
_SHORTEST_DAYS = 10


@dataclass(frozen=True)
class SimulatedHome:
    days: Days
    climate: Climate


class Simulator:
    """A `Simulator` makes homes from `parts`. Each depends only on the parts and on the generator that is passed."""

    def __init__(self, parts: Parts) -> None:
        self.parts, self._remixer = parts, Remixer(parts.homes, _PREVALENCE)

    def home(self, rng: Generator, *, elsewhere: bool) -> SimulatedHome:
        """Returns a sub-metered home. One from `elsewhere` has a made-up climate, and heating and cooling to suit."""
        days = _at_most_a_year(rng, self._remixer.mixed(int(rng.integers(len(self.parts.homes))), rng))
        latitude = (
            rng.choice([rng.uniform(1, 40), rng.uniform(20, 45), rng.uniform(44, 62)])
            if elsewhere
            else rng.uniform(40, 55)
        )
        climate = self._climate(rng, days, latitude)
        used = dict(zip(self.parts.appliances, np.moveaxis(days.appliances_kwh, -1, 0), strict=True))
        used[OTHER] = (days.load_kwh - np.nansum(days.appliances_kwh, axis=-1)).clip(min=0)
        owns = dict(zip(self.parts.appliances, days.owns.tolist(), strict=True))
        size = 1.0
        if rng.random() < (_SMALLER_AT_HOME if not elsewhere else _SMALLER_ELSEWHERE + 0.2 * (latitude > 45)):
            size = rng.uniform(0.2, 0.75)
            used = {name: kwh * (size * rng.lognormal(0, 0.3)) for name, kwh in used.items()}
            used["cooking"] = used["cooking"] / size * rng.uniform(0.5, 1.5)
        if elsewhere:
            used |= _heating_and_cooling(rng, climate, days.dates, size)
            _adapt(rng, used, climate)
            owns |= {name: float(np.nansum(used[name]) > 0) for name in QUESTIONS}
            owns["heating"] = max(owns["heating"], owns["heat_pump"])
            days = replace(days, temperature_c=climate.temperature_c.astype(np.float32))
        if elsewhere or rng.random() < _OTHER_TIME_ZONE:
            days = replace(days, latitude=latitude)
        appliances = np.stack([used[name] for name in self.parts.appliances], axis=-1, dtype=np.float32)
        appliances[~days.metered_hours] = np.nan
        load = np.where(days.metered_hours, used[OTHER] + np.nansum(appliances, axis=-1), np.nan).astype(np.float32)
        answers = np.array([owns[name] for name in self.parts.appliances], np.float32)
        days = replace(days, load_kwh=load, appliances_kwh=appliances, owns=answers)
        return SimulatedHome(days, climate)

    def any_home(self, rng: Generator) -> SimulatedHome:
        """Returns a home for the car and solar stages, which need no appliance readings. A third have a real load."""
        if not self.parts.loads or rng.random() < 2 / 3:
            return self.home(rng, elsewhere=rng.random() < 0.5)
        days = _at_most_a_year(rng, one_of(rng, self.parts.loads))
        days = replace(days, load_kwh=days.load_kwh * np.float32(log_uniform(rng, 0.6, 1.8)))
        return SimulatedHome(days, self._climate(rng, days, days.latitude))

    def _climate(self, rng: Generator, days: Days, latitude: float) -> Climate:
        return made_up_climate(rng, one_of(rng, self.parts.weather), days.dates, latitude)


def as_given(rng: Generator, days: Days) -> tuple[Days, slice]:
    """Returns the days as a household might give them, and which of them it gives.

    It may have no weather, gaps, or only a few weeks, and its time zone tells its latitude only roughly.
    """
    if rng.random() < _WITHOUT_WEATHER:
        days = replace(days, temperature_c=np.full_like(days.temperature_c, np.nan))
    latitude = np.sign(days.latitude) * max(abs(days.latitude) + rng.normal(-1, 5), 1)
    days = replace(days, latitude=np.nan if rng.random() < _WITHOUT_LATITUDE else latitude)
    if rng.random() < _WITH_GAPS:
        lost = (drift(rng, len(days.dates), 6) > 1) | (rng.random(days.load_kwh.shape) < rng.uniform(0, 0.03))
        appliances = np.where(lost[..., None], np.nan, days.appliances_kwh)
        days = replace(days, load_kwh=np.where(lost, np.nan, days.load_kwh), appliances_kwh=appliances)
    rows = _span(rng, days, int(log_uniform(rng, _SHORTEST_DAYS, 240)) if rng.random() < _SHORT else CONTEXT_DAYS)
    return days[rows], rows


def _span(rng: Generator, days: Days, length: int) -> slice:
    first = int(rng.integers(max(len(days.dates) - length, 0) + 1))
    return slice(first, first + length)


def _at_most_a_year(rng: Generator, days: Days) -> Days:
    return days[_span(rng, days, CONTEXT_DAYS)]


def _heating_and_cooling(rng: Generator, climate: Climate, dates: Series, size: float) -> dict[str, Series]:
    used = dict.fromkeys(("heating", "heat_pump", "cooling"), np.zeros_like(climate.temperature_c))
    heated, ducted = rng.random() / logistic((13 - climate.winter_c) / 2.5), False
    if heated < 0.35:
        ducted = bool(rng.random() < logistic((climate.summer_c - 24) / 2))
        used["heat_pump"], used["heating"] = heating.heat_pump(rng, climate, dates, size, ducted=ducted)
    elif heated < 0.55:
        used["heating"] = heating.resistive_heating(rng, climate, dates, size)
    if not ducted and rng.random() < 0.92 * logistic((climate.summer_c - 22.5) / 2.2):
        central = rng.random() < (0.6 if size == 1 else 0.25)
        used["cooling"] = (
            heating.central_cooling(rng, climate, dates, size) if central else heating.room_cooling(rng, climate, dates)
        )
    return used


def _adapt(rng: Generator, used: dict[str, Series], climate: Climate) -> None:
    """Changes the other appliances to suit the place, and adds those that could be mistaken for a car."""
    days = len(climate.temperature_c)
    if climate.summer_c > 26:
        used[OTHER] = used[OTHER] + heating.fans(rng, climate)
        used["refrigeration"] = used["refrigeration"] * (1 + 0.025 * (climate.temperature_c - 20)).clip(0.7, 1.5)
    if rng.random() < 0.4:
        used["water_heater"] = np.zeros((days, 24))
    elif rng.random() < _TIMED_WATER_HEATER / 0.6:
        daily_kwh = np.nansum(used["water_heater"], axis=1, keepdims=True)
        start_h = (rng.uniform(21.5, 28) + rng.choice([0, 0.5]) * rng.standard_normal((days, 1))) % 24
        used["water_heater"] = on_timer(daily_kwh, rng.choice([1.8, 2.4, 3, 3.6, 4.8]), start_h)
    if rng.random() < _POOL_PUMP:
        power_kw, hours = rng.uniform(0.6, 2), rng.uniform(3, 9) + 1.5 * drift(rng, days, 90).round()
        used[OTHER] = used[OTHER] + on_timer(power_kw * hours.clip(min=0), power_kw, rng.uniform(0, 24))
    if rng.random() < _SAUNA:
        sauna_kwh = (rng.random((days, 1)) < rng.uniform(0.1, 0.4)) * rng.uniform(5, 10, (days, 1))
        used[OTHER] = used[OTHER] + on_timer(sauna_kwh, rng.uniform(4, 7), rng.normal(18.5, 1.2, (days, 1)))
