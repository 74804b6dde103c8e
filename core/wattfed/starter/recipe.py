"""This module holds the starter model's recipe: what each network trains on, and for how long."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import torch

from wattfed.config.run import RunSettings
from wattfed.config.spec import TrainingSpec
from wattfed.disaggregation.features import DEFAULT_FEATURES, SEASON_FEATURES
from wattfed.disaggregation.stages import save_stage
from wattfed.federation.learner import LocalWork
from wattfed.models.model import STARTER, ModelCard, Models
from wattfed.simulation.homes import Simulator
from wattfed.simulation.parts import Parts
from wattfed.starter.main_network import train_main_network
from wattfed.starter.stages import train_car, train_ownership, train_solar
from wattfed.training.assignment import cores

NETWORKS = ("main", "car", "solar", "ownership")
HOMES_FOR_CARD = 500


@dataclass(frozen=True)
class Recipe:
    """A `Recipe` gives the seed and each network's number of epochs. Every epoch simulates new homes."""

    seed: int = 0
    main: int = 240
    car: int = 300
    solar: int = 140
    ownership: int = 80


def train_starter(parts: Parts, recipe: Recipe, source: str, folder: Path, only: tuple[str, ...] = NETWORKS) -> None:
    """Trains the networks side by side, each on one core, and saves them in `folder`. `source` describes the parts."""
    simulator = Simulator(parts)

    def train(name: str) -> None:
        if name == "main":
            model = train_main_network(simulator, starter_spec(parts, recipe))
            Models(replace(model, run=STARTER, card=_card(simulator, recipe, source))).save(folder)
        else:
            trainer = {"car": train_car, "solar": train_solar, "ownership": train_ownership}[name]
            save_stage(trainer(simulator, LocalWork(range(getattr(recipe, name)), recipe.seed)), folder)

    before = torch.get_num_threads()
    try:
        with ThreadPoolExecutor(cores(), initializer=torch.set_num_threads, initargs=(1,)) as pool:
            list(pool.map(train, only))
    finally:
        torch.set_num_threads(before)


def starter_spec(parts: Parts, recipe: Recipe) -> TrainingSpec:
    metered = sum(np.isfinite(home.appliances_kwh).any(axis=(0, 1)).astype(int) for home in parts.homes)
    settings = RunSettings.load(
        seed=recipe.seed,
        epochs=recipe.main,
        appliances=parts.appliances,
        metered_homes=dict(zip(parts.appliances, np.asarray(metered).tolist(), strict=True)),
        homes_per_agent=len(parts.homes),
        algorithm={"name": "centralized"},
        training={"dropout": 0.15, "bill_weight": 1, "poisson_weight": 0.1, "household_epochs": 0},
    )
    return settings.spec.model_copy(update={"features": (*DEFAULT_FEATURES, *SEASON_FEATURES)})


def _card(simulator: Simulator, recipe: Recipe, source: str) -> ModelCard:
    """Returns a card with the range of loads and daily temperatures in a sample of the simulated homes."""
    rng = np.random.default_rng(recipe.seed)
    homes = [simulator.home(rng, elsewhere=bool(number % 2)).days for number in range(HOMES_FOR_CARD)]
    loads = np.nanquantile([np.nansum(h.load_kwh) / np.isfinite(h.load_kwh).sum().clip(min=1) for h in homes], [0, 1])
    days_c = np.nanquantile(np.concatenate([home.temperature_c.mean(axis=1) for home in homes]), [0.0002, 0.9998])
    return ModelCard(source=source, mean_load_kw=loads.round(2).tolist(), day_temperature_c=days_c.round().tolist())
