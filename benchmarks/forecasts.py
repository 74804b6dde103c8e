"""The forecasting figures of docs/accuracy.md, on a folder that holds `sgsc` and `mixed`."""

import argparse
import time
from collections.abc import Callable, Iterable
from datetime import UTC, datetime, timedelta
from pathlib import Path

import numpy as np
from sklearn.ensemble import HistGradientBoostingRegressor
from sklearn.metrics import adjusted_rand_score

import wattfed
from wattfed.forecasting.features import Features
from wattfed.forecasting.forecaster import Forecaster
from wattfed.forecasting.metrics import ForecastFigures, compare, mean_over
from wattfed.forecasting.series import Series, Values, series_of
from wattfed.readings.home import Home
from wattfed.training import Trained

TEST_FROM = datetime(2013, 12, 17, 14, tzinfo=UTC)
Scorer = Callable[[Home, datetime], dict[str, ForecastFigures]]


def by_model(models: wattfed.Models, fine_tune: bool = True) -> Scorer:
    forecaster = Forecaster(models, fine_tune=fine_tune)
    return lambda home, since: forecaster.forecasts(home, since).figures()


def by_pooled_trees(homes: Iterable[Home], settings: wattfed.RunSettings) -> Scorer:
    """The strong peer that gives up privacy: gradient-boosted trees on everyone's rows, with the default's inputs."""

    def rows(series: Series, origins: Values) -> tuple[Values, Values]:
        past, ahead, guess = Features(series, settings.model).at(origins)
        lead = np.broadcast_to(np.arange(guess.shape[1]), guess.shape)[..., None]
        matrix = np.concatenate([past[:, None].repeat(guess.shape[1], 1), ahead, lead], -1, dtype=np.float32)
        return matrix.reshape(guess.size, -1), guess

    inputs, wanted = [], []
    for series in (series_of(home, settings.forecast) for home in homes):
        origins = series.origins[::7]
        matrix, guess = rows(series, origins)
        excess = (series.load_kwh[series.targets(origins)] / series.level_kwh[origins, None]).clip(max=30) - guess
        inputs.append(matrix[np.isfinite(excess).ravel()])
        wanted.append(excess[np.isfinite(excess)])
    trees = HistGradientBoostingRegressor(max_iter=400, learning_rate=0.05, min_samples_leaf=200, random_state=0)
    trees.fit(np.concatenate(inputs), np.concatenate(wanted))

    def score(home: Home, since: datetime) -> dict[str, ForecastFigures]:
        series = series_of(home, settings.forecast)
        origins = series.origins[series.start_s[series.origins] >= since.timestamp()]
        matrix, guess = rows(series, origins)
        kwh = (guess + trees.predict(matrix).reshape(guess.shape)).clip(min=0) * series.level_kwh[origins, None]
        baselines = {name: values[series.targets(origins)] for name, values in series.baselines.items()}
        return compare(series.load_kwh[series.targets(origins)], {}, {"forecast": kwh} | baselines)

    return score


def report(label: str, scorer: Scorer, homes: Iterable[Home], by: str, since: Callable[[Home], datetime]) -> None:
    groups: dict[str, list[dict[str, ForecastFigures]]] = {}
    for home in homes:
        groups.setdefault(home.household.attributes[by], []).append(scorer(home, since(home)))
    for group, each in sorted(groups.items()):
        ours, yesterday, mean = mean_over(each).values()
        band = f"{ours.coverage:.3f}" if ours.coverage else "-"
        print(
            f"{label:<28}{group:<17}RMSE {ours.rmse_kwh:.4f}  MAE {ours.mae_kwh:.4f}  MAPE {ours.mape_pct:.1f}  "
            f"band {band}  | RMSE of yesterday {yesterday.rmse_kwh:.4f}, of the 28-day mean {mean.rmse_kwh:.4f}",
            flush=True,
        )


def timed(label: str, readings: wattfed.Readings, settings: wattfed.RunSettings) -> Trained:
    started = time.monotonic()
    models = wattfed.train(readings, settings)
    print(f"{label}: trained in {time.monotonic() - started:.0f} s", flush=True)
    return models


def sgsc(folder: Path, settings: wattfed.RunSettings, peers: bool, validate: bool) -> None:
    everyone, members = (
        wattfed.read(folder / f"{n}.parquet", households=folder / "households.csv") for n in ("readings", "train")
    )
    since = TEST_FROM - timedelta(days=60 * validate)
    everyone, members = (members, members.before(since)) if validate else (everyone, members)
    models = timed("default", members, settings)
    scorers = {
        "default": by_model(models),
        "its shared model alone": by_model(wattfed.Models(models.shared), fine_tune=False),
    }
    if peers:
        scorers["individual"] = by_model(timed("individual", members, settings.replace(algorithm={"name": "local"})))
        scorers["pooled trees"] = by_pooled_trees(members, models.shared.settings)
    for label, scorer in scorers.items():
        homes = everyone.only(members.households) if label == "individual" else everyone
        report(label, scorer, homes, "group", lambda _: since)


def mixed(folder: Path, settings: wattfed.RunSettings) -> None:
    """Each client trains on the first 80% of its own year, and is tested on the rest."""
    everyone = wattfed.read(folder / "readings.parquet", households=folder / "households.csv")
    training = wattfed.Readings.of(Home(home.household, home.table.head(len(home.table) * 4 // 5)) for home in everyone)

    def since(home: Home) -> datetime:
        return home.table["timestamp"][len(home.table) * 4 // 5]

    report("default", by_model(timed("default", training, settings)), everyone, "client_type", since)
    types = {str(each.agent): each.attributes["client_type"] for each in everyone.households.values()}
    lstm = wattfed.RunSettings.load(
        task="forecast", preset="paper", epochs=10, forecast={"interval_minutes": 60, "holdout_last": 0}
    )
    for label, clustering in {
        "LSTM, federated": None,
        "LSTM, by updates": {"by": "updates", "k": 2},
        "LSTM, by client type": {"by": "attribute", "attribute": "client_type"},
    }.items():
        models = timed(label, training, lstm.replace(clustering=clustering))
        report(label, by_model(models), everyone, "client_type", since)
        if labels := {agent: cluster.id for cluster in models.clusters for agent in cluster.agents}:
            agreement = adjusted_rand_score([types[agent] for agent in labels], list(labels.values()))
            print(
                f"{label}: adjusted Rand index {agreement:.2f} with client type; {[c.agents for c in models.clusters]}"
            )


def main() -> None:
    parts = ["sgsc", "peers", "mixed"]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--only", nargs="+", choices=parts, default=parts)
    parser.add_argument("--validate", action="store_true", help="score the last 60 days of train.parquet, to choose by")
    parser.add_argument("--config", type=Path, help="settings other than the defaults")
    args = parser.parse_args()
    settings = wattfed.RunSettings.load(args.config, task="forecast")
    if {"sgsc", "peers"} & set(args.only):
        sgsc(args.data / "sgsc", settings, "peers" in args.only, args.validate)
    if "mixed" in args.only:
        mixed(args.data / "mixed", settings)


if __name__ == "__main__":
    main()
