"""Default settings on the source articles' tables, on long tables and on text."""

import json
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn import ensemble
from sklearn.metrics import accuracy_score
from sklearn.metrics import root_mean_squared_error as rmse
from sklearn.model_selection import train_test_split
from sklearn.preprocessing import minmax_scale

from benchmarks.common import markdown_table, run_chosen, run_python, seconds
from benchmarks.tables import load
from kelm_models import TunedClassifier, TunedRegressor, load_model, tune_table


def splits(name, data, count=3, stratified=False, most_rows=None):
    X, y = load(name, data, most_rows)
    options = {"test_size": 0.3, "stratify": y if stratified else None}
    return [train_test_split(X, y, random_state=seed, **options) for seed in range(count)]


def trees(kind):
    """Judging by the best of these on each table favours the peer."""
    boosting = partial(getattr(ensemble, f"HistGradientBoosting{kind}"), random_state=0)
    return [
        getattr(ensemble, f"ExtraTrees{kind}")(300, random_state=0, n_jobs=-1),
        boosting(max_iter=600, learning_rate=0.05, min_samples_leaf=5, max_features=0.5),
        boosting(max_iter=200, learning_rate=0.05, max_leaf_nodes=8),
    ]


def mean_score(model, parts, measure):
    return np.mean([measure(actual, model.fit(X, y).predict(new)) for X, new, y, actual in parts])


def airfoil(data):
    X, y = load("airfoil", data)
    part = train_test_split(X, minmax_scale(y), test_size=0.3, random_state=42)
    errors = [mean_score(TunedRegressor(random_state=seed), [part], rmse) for seed in range(5)]
    return markdown_table(
        ["RMSE, default seed", "Mean of five seeds", "Worst"],
        [[errors[0], np.mean(errors), max(errors)]],
    )


def calibration_error(sure, is_right):
    return np.abs(np.bincount((10 * sure).astype(int).clip(0, 9), sure - is_right)).sum() / len(
        sure
    )


def classification(data):
    parts = splits("steel_faults", data, stratified=True)
    rows = [["trees", max(mean_score(m, parts, accuracy_score) for m in trees("Classifier")), None]]
    for name in ("auto", "kelm", "svm", "cbr"):
        scores = []
        for X, new, y, actual in parts:
            model = TunedClassifier(name).fit(X, y)
            is_right = model.predict(new) == actual
            scores.append(
                [is_right.mean(), calibration_error(model.predict_proba(new).max(axis=1), is_right)]
            )
        rows.append([name, *np.mean(scores, axis=0)])
    return markdown_table(["Model", "Accuracy", "Calibration error"], rows)


def large(data):
    """The whole command. The long table is ten noisy copies, so only its cost counts."""
    table = pd.read_csv(data / "gas_turbine.csv").drop(columns="co_mg_m3")
    copies = pd.concat([table] * 10)
    copies += 0.05 * table.std().to_numpy() * np.random.default_rng(0).normal(size=copies.shape)
    rows = []
    with tempfile.TemporaryDirectory() as folder:
        for seed, rows_given in ((0, table), (1, table), (2, table), (3, copies.round(4))):
            train, test = train_test_split(rows_given, test_size=0.2, random_state=seed)
            train.to_csv(f"{folder}/train.csv", index=False)
            test.to_csv(f"{folder}/test.csv", index=False)
            command = ["-m", "kelm_models", "tune", f"{folder}/train.csv", "--target", "last"]
            cost = run_python(
                *command, "--test-data", f"{folder}/test.csv", "--out", f"{folder}/{seed}"
            )
            rows.append([f"{len(rows_given):,}", *cost, None, None])
            if rows_given is table:
                actual, y = test.pop("nox_mg_m3"), train.pop("nox_mg_m3")
                error = rmse(actual, load_model(f"{folder}/{seed}").predict(test))
                best = min(
                    mean_score(m, [(train, test, y, actual)], rmse) for m in trees("Regressor")
                )
                rows[-1][-2:] = error, error / best
    return markdown_table(["Rows", "Seconds", "Peak MiB", "RMSE", "/ trees"], rows)


def text(data):
    by_label, rows = pd.read_csv(data / "news_zh.csv").groupby("label"), []
    with tempfile.TemporaryDirectory() as folder:
        by_label.tail(20).to_csv(test := Path(folder, "test.csv"), index=False)
        for model, sampler in (("svm", "acode"), ("auto", "dbo")):
            options = {"target": "label", "test_data": test, "model": model, "sampler": sampler}
            run = partial(tune_table, by_label.head(200), out=Path(folder, model), **options)
            took = seconds(run)
            rows.append(
                [
                    f"{model}, {sampler}",
                    took,
                    json.loads(Path(folder, model, "metrics.json").read_text())["test"]["accuracy"],
                ]
            )
    return markdown_table(["Model", "Seconds", "Accuracy"], rows)


if __name__ == "__main__":
    parts = airfoil, classification, large, text
    run_chosen({part.__name__: part for part in parts}, __doc__)
