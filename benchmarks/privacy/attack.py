"""This module guesses what each home owns from all that the coordinator of one-home agents can unmask.

The attacker is given more than it would have: the true answers of the other cohorts to learn from, and after every
drop-out the sum of each cohort that was dropped, as if its missing update had come late.
"""

from collections import defaultdict

import numpy as np
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GroupKFold, cross_val_predict
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import wattfed
from benchmarks.privacy.cohort_run import CohortRun
from benchmarks.scoring import report
from wattfed.disaggregation.networks import appliance_axis
from wattfed.disaggregation.ownership import QUESTIONS

ROUNDS, RUNS = 3, 3


def _described(run: CohortRun, delta: np.ndarray) -> np.ndarray:
    """Returns how far each question's appliance moved in each layer that has a row for it, and in which direction."""
    model, found = run.shared_model().shared, []
    places = [run.spec.appliances.index(name) for name in QUESTIONS]
    for name, tensor in model.with_rows(delta[None].astype(np.float32)).tensors().items():
        if name.startswith("estimator") and (axis := appliance_axis(name)) is not None:
            rows = np.moveaxis(tensor, axis, 0).reshape(len(run.spec.appliances), -1)[places] / delta.std()
            found += [np.log(np.abs(rows).mean(axis=1) + 1e-3), rows.mean(axis=1)]
    return np.array(found)  # (figures, questions)


def _observe(run: CohortRun, seen: dict[str, list[np.ndarray]], *, late: bool) -> None:
    """Trains for a few rounds, and describes for each agent the smallest sum with it that could be unmasked."""

    def watch(round_, groups, updates) -> None:
        deltas = {
            name: update.payload.view("<f4")
            if run.settings.why_unmasked
            else round_.sums.shape.parts(update.payload)[1]
            for name, update in updates.items()
        }
        for cohort in run.cohorts:
            is_dropped = late and round_.sums.counted.isdisjoint(cohort.agents)
            if is_dropped:
                deltas |= {
                    name: round_.sums.shape.parts(run.update_of(round_, name).payload)[1]
                    for name in cohort.agents
                    if name not in deltas
                }
            agents = (
                cohort.agents
                if is_dropped
                else min((g for g in groups if cohort.agents[0] in g and set(g) <= round_.sums.counted), key=len)
            )
            figures = _described(run, np.sum([deltas[name] for name in agents], axis=0, dtype=float))
            for name in cohort.agents:
                seen[name].append(np.vstack([figures, np.full(len(QUESTIONS), len(agents))]))

    run.watch = watch
    run.run_rounds(rounds=ROUNDS)


def _best_accuracy(figures: np.ndarray, truth: np.ndarray, folds: list[int]) -> float:
    """Returns the better of two classifiers' share of right answers, on cohorts that they did not learn from."""
    classifiers = (
        make_pipeline(StandardScaler(), LogisticRegression(max_iter=1000)),
        RandomForestClassifier(200, min_samples_leaf=4, random_state=0),
    )
    # One classifier serves all the questions, and is told which one each row is about.
    rows = np.concatenate([figures.transpose(0, 2, 1), np.eye(len(QUESTIONS))[None].repeat(len(truth), 0)], axis=2)
    rows, groups = rows.reshape(truth.size, -1), np.repeat(folds, len(QUESTIONS))
    guesses = (cross_val_predict(each, rows, truth.ravel(), groups=groups, cv=GroupKFold(8)) for each in classifiers)
    return max(float(np.mean(guess == truth.ravel())) for guess in guesses)


def main(homes: wattfed.Readings) -> None:
    names, settings = sorted(homes.households), wattfed.RunSettings.load(training={"household_epochs": 0})
    truth = np.array([[homes.households[name].owns[question] for question in QUESTIONS] for name in names])
    cohorts = CohortRun(homes, settings).cohorts
    folds = [next(number for number, cohort in enumerate(cohorts) if name in cohort.agents) for name in names]
    metered = np.array([[question in homes[name].appliances for question in QUESTIONS] for name in names])
    shares, counted = (
        np.array([each[np.equal(folds, fold)].mean(axis=0) for fold in folds]) for each in (truth, metered)
    )
    report("Guessing the commonest answer", [(np.maximum(truth.mean(axis=0), 1 - truth.mean(axis=0)).mean(),)])
    report("Exact counts for each cohort", [(np.maximum(shares, 1 - shares).mean(),)])
    for label, (its_settings, away, runs) in {
        "Unmasked": (settings.replace(rounds={"compression": "float32"}), 0, 1),
        "Masked": (settings, 0, 1),
        "Masked, late one round in five": (settings, 0.2, 1),
        f"The same over {RUNS} runs": (settings, 0.2, RUNS),
    }.items():
        seen: dict[str, list[np.ndarray]] = defaultdict(list)
        for seed in range(runs):  # Another seed stands for the agents' secret ones.
            _observe(CohortRun(homes, its_settings.replace(seed=seed), away), seen, late=away > 0)
        # The smallest sum says the most, and the mean of all of them has the least noise.
        updates = np.array([[*min(seen[name], key=lambda f: f[-1, 0]), *np.mean(seen[name], axis=0)] for name in names])
        counts = (metered if its_settings.why_unmasked else counted)[:, None]
        accuracies = (_best_accuracy(each, truth, folds) for each in (updates, counts, np.hstack([updates, counts])))
        report(f"{label}: from updates / counts / both", [tuple(accuracies)])
