"""This module runs paper 1's experiments: weather as an input (Table V), and three algorithms (Tables I-IV, Fig. 4)."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import lru_cache, partial

import numpy as np
import polars as pl

from wattfed.config.run import RunSettings
from wattfed.disaggregation.days import Grid, Mask
from wattfed.errors import ReadingsError
from wattfed.progress import Progress
from wattfed.studies import plots
from wattfed.studies.day_pool import CLIENTS, SPLITS, Clients, DayPool, Split, client_name
from wattfed.studies.folder import DEFAULT, Rows, StudyFolder, Trial
from wattfed.studies.size import CENTRALIZED, StudySize
from wattfed.studies.tables import over_seeds, side_by_side
from wattfed.training.local_run import LocalRun, train

NETWORKS = {"bilstm": "BiLSTM", "gru": "GRU", "seq2seq": "Seq2Seq"}
ALGORITHMS = {"fedavg": "FedAvg", "fedprox": "FedProx", "l2gd": "L2GD"}
FIGURES = ("eacc", "rmse_kwh", "mae_kwh", "nde")
_POOLED, _SUMMED, _AVERAGE = "(pooled)", "(sum of NDE)", "average"
_LOSS_DAYS = 500


@dataclass(frozen=True)
class _Bench:
    """This holds what both studies share: each seed's pool of days, the paper's settings and the reference trials."""

    pool: Callable[[int], DayPool]
    size: StudySize

    @classmethod
    def of(cls, study: StudyFolder, size: StudySize) -> _Bench:
        return cls(lru_cache(1)(partial(DayPool, study.readings)), size)

    def paper(self, seed: int, **changes: object) -> RunSettings:
        return self.size.paper("disaggregate", seed, **changes)

    def references(self, seed: int) -> Iterator[Trial]:
        """Yields trials of wattfed's default, where no household is split over agents, and of the naive baselines.

        Both are scored on the same test days as the paper's methods.
        """

        def default(settings: RunSettings, progress: Progress) -> Rows:
            pool = self.pool(seed)
            trained = train(pool.as_homes(range(len(pool.homes))), settings, progress=progress)
            return _every_view(pool, pool.breakdown_estimates(trained, np.ones_like(pool.tested)))

        def naive(*_: object) -> Rows:
            pool = self.pool(seed)
            return [{"method": name} | row for name, kwh in pool.naive().items() for row in _every_view(pool, kwh)]

        yield Trial({"paper": 1, "method": DEFAULT}, self.size.default("disaggregate", seed), default)
        yield Trial({"paper": 1, "method": "naive"}, RunSettings(seed=seed), naive)


def _by_appliance(pool: DayPool, tested_kwh: Grid) -> Rows:
    metrics = pool.scored(tested_kwh, pool.tested)
    figures = metrics.appliances | {_POOLED: metrics.pooled}
    rows: Rows = [{"appliance": name} | each.model_dump(include=set(FIGURES)) for name, each in figures.items()]
    return [*rows, {"appliance": _SUMMED, "nde": metrics.nde_sum}]


def _by_client(pool: DayPool, clients: Clients, estimates: Callable[[int, Mask], Grid]) -> Rows:
    """Returns each client's scores and their mean. `estimates` takes a client and the mask of its test days."""
    rows: Rows = []
    for client in np.unique(clients[pool.tested]).tolist():
        days = pool.tested & (clients == client)
        figures = pool.scored(estimates(client, days), days).pooled
        rows.append({"client": client_name(client)} | figures.model_dump(include=set(FIGURES)))
    return [*rows, {"client": _AVERAGE} | pl.DataFrame(rows).select(FIGURES).mean().row(0, named=True)]


def _every_view(pool: DayPool, kwh: Grid) -> Rows:
    splits = ((split, _by_client(pool, pool.clients(split), lambda _, days: kwh[days])) for split in SPLITS)
    return _by_appliance(pool, kwh[pool.tested]) + [{"split": split} | row for split, rows in splits for row in rows]


def weather(study: StudyFolder, size: StudySize) -> None:
    bench = _Bench.of(study, size)
    if np.isnan(bench.pool(0).days.temperature_c).all():
        raise ReadingsError("These readings have no weather. Pass --weather, or the homes' latitude and longitude.")

    def centralized(settings: RunSettings, progress: Progress) -> Rows:
        pool = bench.pool(settings.seed)
        settings = settings.replace(appliances=pool.appliances)
        run = LocalRun(pool.as_agents(np.zeros_like(pool.home_of)), settings)
        run.run_rounds(progress)
        return _by_appliance(pool, pool.network_estimates(run.spec, run.models_of(*run.learners)[1], pool.tested))

    def trials(seed: int) -> Iterator[Trial]:
        for network, name in NETWORKS.items():
            for seen, words in {False: "without", True: "with"}.items():
                settings = bench.paper(seed, model={"name": network, "weather": seen}, algorithm=CENTRALIZED)
                yield Trial({"paper": 1, "method": f"{name} {words} weather"}, settings, centralized)
        yield from bench.references(seed)

    results = study.run([trial for seed in range(size.seeds) for trial in trials(seed)]).drop_nulls("appliance")
    results = results.select("method", "seed", "appliance", *FIGURES)
    study.say(
        f"Centralized training on 70% of the days, at random, and scores on the rest. {size.described('disaggregate')}"
    )
    study.table("overall", "Overall", over_seeds(results.filter(appliance=_POOLED), ["method"], FIGURES))
    for name, figure in {"Eacc": "eacc", "NDE": "nde"}.items():
        rows = results.drop_nulls(figure)
        study.table(
            f"table-5-{figure}", f"Table V: {name} by appliance", side_by_side(rows, "appliance", "method", [figure])
        )
    shown = results.filter(pl.col("method").str.starts_with("Seq2Seq") | (pl.col("method") == DEFAULT)).drop_nulls(
        "eacc"
    )
    study.plot(
        "weather", "Seq2Seq with and without weather", plots.dots(shown, "appliance", "method", "eacc", x_label="Eacc")
    )
    study.close(results)


def algorithms(study: StudyFolder, size: StudySize, rounds: int = 20) -> None:
    """Compares FedAvg, FedProx and L2GD after `rounds` rounds and after a quarter of them. The paper uses 20."""
    bench, few = _Bench.of(study, size), max(rounds // 4, 1)
    if len(bench.pool(0).homes) < CLIENTS:
        raise ReadingsError(f"The split by home needs {CLIENTS} sub-metered homes. These readings have fewer.")

    def federated(split: Split, by_rounds: bool, settings: RunSettings, progress: Progress) -> Rows:
        pool = bench.pool(settings.seed)
        clients, rows = pool.clients(split), []
        settings = settings.replace(appliances=pool.appliances)
        run = LocalRun(pool.as_agents(clients), settings)

        def estimates(client: int, days: Mask) -> Grid:
            return pool.network_estimates(run.spec, run.models_of(client_name(client))[1], days)

        def scores(after: str) -> Rows:
            epochs = sum(record.epochs for record in run.rounds)
            return [{"after": after, "epochs": epochs} | row for row in _by_client(pool, clients, estimates)]

        def training_loss(client: int) -> float:
            own = ~pool.tested & (clients == client)
            days = own & (own.cumsum() % (own.sum() // _LOSS_DAYS + 1) == 0)
            return pool.scored(estimates(client, days), days).pooled.mae_kwh

        if not by_rounds:
            run.run_rounds(progress)
            return scores(f"{rounds} epochs")
        for number in range(1, rounds + 1):
            run.run_rounds(rounds=number)
            progress("Training", number, rounds)
            rows.append({"round": number, "training_mae_kwh": np.mean(list(map(training_loss, range(CLIENTS))))})
            rows += scores(f"{number} rounds") if number in {few, rounds} else []
        return rows

    def trials(seed: int) -> Iterator[Trial]:
        for split in SPLITS:
            for algorithm, name in ALGORITHMS.items():
                labels = {"paper": 1, "split": split, "method": name, "rounds": rounds}
                settings = bench.paper(seed, algorithm={"name": algorithm})
                yield Trial(labels, settings.replace(epochs=100_000), partial(federated, split, True))
                if algorithm == "l2gd":  # The other algorithms train one epoch in each round.
                    yield Trial(labels, settings.replace(epochs=rounds), partial(federated, split, False))
        yield from bench.references(seed)

    results = study.run([trial for seed in range(size.seeds) for trial in trials(seed)]).drop_nulls("split")
    results = results.drop("paper", "rounds", "appliance")
    scored, after = results.drop_nulls("client"), pl.col("after")
    study.say(
        "Five clients, each scored with its own model on 30% of its days. "
        + size.described("disaggregate", epochs=False)
    )
    summary = over_seeds(scored.filter(client=_AVERAGE), ["split", "method", "after"], ["epochs", "eacc", "nde"])
    study.table(
        "summary",
        "The mean over the clients",
        summary.drop("epochs ±", strict=False).sort("split", maintain_order=True),
    )
    for name, title, split, count in [
        ("table-1", "Table I", "heterogeneous", rounds),
        ("table-2", "Table II", "homogeneous", rounds),
        ("table-3", "Table III", "heterogeneous", few),
        ("table-4", "Table IV", "homogeneous", few),
        ("by-home", "Not in the paper", "by home", rounds),
        ("by-home-early", "Not in the paper", "by home", few),
    ]:
        rows = scored.filter(after == f"{count} rounds", split=split)
        study.table(name, f"{title}: {split}, {count} rounds", side_by_side(rows, "client", "method", FIGURES))
    equal = scored.filter(
        pl.when(method="L2GD").then(after == f"{rounds} epochs").otherwise(after == f"{rounds} rounds")
    )
    equal = over_seeds(equal.filter(client=_AVERAGE), ["split", "method"], FIGURES)
    study.table("equal-epochs", f"Not in the paper: all at {rounds} epochs", equal)
    losses = plots.lines(results.drop_nulls("round"), "split", "round", "training_mae_kwh", y_label="training MAE, kWh")
    study.plot("figure-4", "Fig. 4: training loss by round", losses)
    study.close(results)
