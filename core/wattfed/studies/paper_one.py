"""The experiments of paper 1: weather as an input (Table V), and three algorithms (Tables I to IV, Fig. 4)."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import lru_cache, partial

import numpy as np
import polars as pl

from wattfed.disaggregation.days import Grid, Mask
from wattfed.errors import ReadingsError
from wattfed.progress import Progress
from wattfed.settings import RunSettings
from wattfed.studies import plots
from wattfed.studies.day_pool import CLIENTS, SPLITS, Clients, DayPool, Split, client_name
from wattfed.studies.notebook import DEFAULT, Notebook, Rows, Trial
from wattfed.studies.scale import CENTRALIZED, Scale
from wattfed.studies.tables import over_seeds, side_by_side
from wattfed.training import LocalRun, train

NETWORKS = {"bilstm": "BiLSTM", "gru": "GRU", "seq2seq": "Seq2Seq"}
ALGORITHMS = {"fedavg": "FedAvg", "fedprox": "FedProx", "l2gd": "L2GD"}
FIGURES = ("eacc", "rmse_kwh", "mae_kwh", "nde")
_POOLED, _SUMMED, _AVERAGE = "(pooled)", "(sum of NDE)", "average"
_LOSS_DAYS = 500


@dataclass(frozen=True)
class _Bench:
    """What both studies do with a seed's days."""

    pool: Callable[[int], DayPool]
    scale: Scale

    @classmethod
    def of(cls, notebook: Notebook, scale: Scale) -> "_Bench":
        return cls(lru_cache(1)(partial(DayPool, notebook.readings)), scale)

    def paper(self, seed: int, **changes: object) -> RunSettings:
        return self.scale.paper("disaggregate", seed, **changes)

    def references(self, seed: int) -> Iterator[Trial]:
        """wattfed as it is deployed, with each home on one agent, and the naive baselines, on the same test days."""

        def default(settings: RunSettings, progress: Progress) -> Rows:
            pool = self.pool(seed)
            trained = train(pool.as_homes(range(len(pool.homes))), settings, progress=progress)
            return _every_view(pool, pool.by_models(trained, np.ones_like(pool.tested)))

        def naive(*_: object) -> Rows:
            pool = self.pool(seed)
            return [{"method": name} | row for name, kwh in pool.naive().items() for row in _every_view(pool, kwh)]

        yield Trial({"paper": 1, "method": DEFAULT}, self.scale.default("disaggregate", seed), default)
        yield Trial({"paper": 1, "method": "naive"}, RunSettings(seed=seed), naive)


def _by_appliance(pool: DayPool, tested_kwh: Grid) -> Rows:
    metrics = pool.scored(tested_kwh, pool.tested)
    figures = metrics.appliances | {_POOLED: metrics.pooled}
    rows: Rows = [{"appliance": name} | each.model_dump(include=set(FIGURES)) for name, each in figures.items()]
    return [*rows, {"appliance": _SUMMED, "nde": metrics.nde_sum}]


def _by_client(pool: DayPool, clients: Clients, estimates: Callable[[int, Mask], Grid]) -> Rows:
    """`estimates` takes a client and its test days."""
    rows: Rows = []
    for client in np.unique(clients[pool.tested]):
        days = pool.tested & (clients == client)
        figures = pool.scored(estimates(client, days), days).pooled
        rows.append({"client": client_name(client)} | figures.model_dump(include=set(FIGURES)))
    return [*rows, {"client": _AVERAGE} | pl.DataFrame(rows).select(FIGURES).mean().row(0, named=True)]


def _every_view(pool: DayPool, kwh: Grid) -> Rows:
    splits = ((split, _by_client(pool, pool.clients(split), lambda _, days: kwh[days])) for split in SPLITS)
    return _by_appliance(pool, kwh[pool.tested]) + [{"split": split} | row for split, rows in splits for row in rows]


def weather(notebook: Notebook, scale: Scale) -> None:
    bench = _Bench.of(notebook, scale)
    if np.isnan(bench.pool(0).days.temperature_c).all():
        raise ReadingsError("These readings have no weather. Pass --weather, or the homes' latitude and longitude.")

    def centralized(settings: RunSettings, progress: Progress) -> Rows:
        pool = bench.pool(settings.seed)
        settings = settings.replace(appliances=pool.appliances)
        run = LocalRun(pool.as_agents(np.zeros_like(pool.home_of)), settings)
        run.play(progress)
        return _by_appliance(pool, pool.by_network(settings, run.models_of(*run.learners)[1], pool.tested))

    def trials(seed: int) -> Iterator[Trial]:
        for network, name in NETWORKS.items():
            for seen, words in {False: "without", True: "with"}.items():
                settings = bench.paper(seed, model={"name": network, "weather": seen}, algorithm=CENTRALIZED)
                yield Trial({"paper": 1, "method": f"{name} {words} weather"}, settings, centralized)
        yield from bench.references(seed)

    results = notebook.run([trial for seed in range(scale.seeds) for trial in trials(seed)]).drop_nulls("appliance")
    results = results.select("method", "seed", "appliance", *FIGURES)
    notebook.say(
        f"Centralized training on 70% of the days, at random, and scores on the rest. {scale.told('disaggregate')}"
    )
    notebook.table("overall", "Overall", over_seeds(results.filter(appliance=_POOLED), ["method"], FIGURES))
    for name, figure in {"Eacc": "eacc", "NDE": "nde"}.items():
        rows = results.drop_nulls(figure)
        notebook.table(
            f"table-5-{figure}", f"Table V: {name} by appliance", side_by_side(rows, "appliance", "method", [figure])
        )
    shown = results.filter(pl.col("method").str.starts_with("Seq2Seq") | (pl.col("method") == DEFAULT)).drop_nulls(
        "eacc"
    )
    notebook.plot(
        "weather", "Seq2Seq with and without weather", plots.dots(shown, "appliance", "method", "eacc", x_label="Eacc")
    )
    notebook.close(results)


def algorithms(notebook: Notebook, scale: Scale, rounds: int = 20) -> None:
    """The paper's tables are after 20 rounds, and after a quarter of them."""
    bench, few = _Bench.of(notebook, scale), max(rounds // 4, 1)
    if len(bench.pool(0).homes) < CLIENTS:
        raise ReadingsError(f"The split by home needs {CLIENTS} sub-metered homes. These readings have fewer.")

    def federated(split: Split, by_rounds: bool, settings: RunSettings, progress: Progress) -> Rows:
        pool = bench.pool(settings.seed)
        clients, rows = pool.clients(split), []
        settings = settings.replace(appliances=pool.appliances)
        run = LocalRun(pool.as_agents(clients), settings)

        def estimates(client: int, days: Mask) -> Grid:
            return pool.by_network(settings, run.models_of(client_name(client))[1], days)

        def scores(after: str) -> Rows:
            epochs = sum(record.epochs for record in run.rounds)
            return [{"after": after, "epochs": epochs} | row for row in _by_client(pool, clients, estimates)]

        def training_loss(client: int) -> float:
            own = ~pool.tested & (clients == client)
            days = own & (own.cumsum() % (own.sum() // _LOSS_DAYS + 1) == 0)
            return pool.scored(estimates(client, days), days).pooled.mae_kwh

        if not by_rounds:
            run.play(progress)
            return scores(f"{rounds} epochs")
        for number in range(1, rounds + 1):
            run.play(rounds=number)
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
                if algorithm == "l2gd":  # The others train one epoch a round.
                    yield Trial(labels, settings.replace(epochs=rounds), partial(federated, split, False))
        yield from bench.references(seed)

    results = notebook.run([trial for seed in range(scale.seeds) for trial in trials(seed)]).drop_nulls("split")
    results = results.drop("paper", "rounds", "appliance")
    scored, after = results.drop_nulls("client"), pl.col("after")
    notebook.say(
        f"Five clients, each scored with its own model on 30% of its days. {scale.told('disaggregate', epochs=False)}"
    )
    summary = over_seeds(scored.filter(client=_AVERAGE), ["split", "method", "after"], ["epochs", "eacc", "nde"])
    notebook.table(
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
        notebook.table(name, f"{title}: {split}, {count} rounds", side_by_side(rows, "client", "method", FIGURES))
    equal = scored.filter(
        pl.when(method="L2GD").then(after == f"{rounds} epochs").otherwise(after == f"{rounds} rounds")
    )
    equal = over_seeds(equal.filter(client=_AVERAGE), ["split", "method"], FIGURES)
    notebook.table("equal-epochs", f"Not in the paper: all at {rounds} epochs", equal)
    losses = plots.lines(results.drop_nulls("round"), "split", "round", "training_mae_kwh", y_label="training MAE, kWh")
    notebook.plot("figure-4", "Fig. 4: training loss by round", losses)
    notebook.close(results)
