"""This module draws homes with a known car, panels or cooling. It shares no code with the product's own simulation."""

import numpy as np

from tests.support.homes import home

START = "2023-01-01T00:00Z"


def household_kwh(days, seed=0):
    """Returns a base load, with morning and evening peaks and a washing machine."""
    rng, hour = np.random.default_rng(seed), np.arange(24 * days) % 24
    awake = 0.4 * ((hour >= 7) & (hour <= 22)) + 1.2 * ((hour >= 17) & (hour <= 21)) + 0.6 * (hour == 7)
    laundry = (rng.random(len(hour)) < 0.04) * (hour > 8) * rng.uniform(0.6, 1.5, len(hour))
    return rng.normal(0.22, 0.02, len(hour)) + awake * rng.gamma(2, 0.2, len(hour)) + laundry


def car_kwh(days, first_day=0, seed=0):
    """Returns charging at 7 kW on two evenings in five."""
    rng, kwh = np.random.default_rng(seed), np.zeros(24 * days + 24)
    for day in np.flatnonzero(rng.random(days) < 0.4):
        start, length = 24 * day + rng.uniform(17, 23), rng.uniform(1.5, 5) * (day >= first_day)
        kwh += 7 * np.diff((np.arange(len(kwh) + 1) - start).clip(0, length))
    return kwh[: 24 * days]


def panels_kwh(days, latitude=45, peak_kw=4, seed=0):
    """Returns the generation of flat panels, with clouds that change from day to day and from hour to hour."""
    rng, hour, place = np.random.default_rng(seed), np.arange(24 * days), np.radians(latitude)
    tilt = -0.409 * np.cos(2 * np.pi * (hour / 24 + 10) / 365)
    height = np.sin(place) * np.sin(tilt) - np.cos(place) * np.cos(tilt) * np.cos((hour + 0.5) * np.pi / 12)
    clouds = np.repeat(rng.beta(2, 0.8, days), 24) * rng.uniform(0.85, 1, len(hour))
    return peak_kw * height.clip(min=0) * clouds


def cooling_kwh(days, hottest_day=190, seed=0):
    """Returns an air conditioner's use through a long, hot summer."""
    rng, hour = np.random.default_rng(seed), np.arange(24 * days)
    weather_c = np.repeat(np.convolve(rng.normal(0, 3, days + 2), np.ones(3) / 3, "valid"), 24)
    outside_c = 24 + 9 * np.cos(2 * np.pi * (hour / 24 - hottest_day) / 365) - 4 * np.cos((hour - 4) * np.pi / 12)
    return (0.2 * (outside_c + weather_c - 25)).clip(0, 2.5) * rng.gamma(20, 1 / 20, len(hour))


def metered(load_kwh, generation_kwh=None, zone="Europe/London", **more):
    """Returns the home as a meter sees it, which nets import and export by the hour."""
    if generation_kwh is None:
        return home(START, zone=zone, total_kwh=load_kwh, **more)
    net = load_kwh - generation_kwh
    return home(START, zone=zone, total_kwh=net.clip(min=0), export_kwh=(-net).clip(min=0), **more)
