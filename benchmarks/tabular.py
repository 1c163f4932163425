"""`auto` against CatBoost and ExtraTrees on real tables, each on one core.

Every fit is kept in `build/tabular`, so a run resumes. Delete a model's folder to measure it again.
"""

import argparse
import pickle
import subprocess
import sys
import time
import warnings
from functools import partial
from pathlib import Path
from unittest.mock import patch

import numpy as np
import optuna
import pandas as pd
from joblib import Parallel, delayed
from scipy.stats import gmean
from sklearn import ensemble
from sklearn.metrics import log_loss, root_mean_squared_error
from sklearn.model_selection import train_test_split
from threadpoolctl import threadpool_limits

import kelm_models
from benchmarks.common import markdown_table
from benchmarks.tables import DEVELOPMENT, REPORTED, as_numbers, read
from kelm_models.tuning.tuner import Tuner

CACHE = Path("build/tabular")
N_SPLITS = 3
SMALL_ROWS = 300
TREES = ["catboost", "extra-trees"]
_IN_RELEASE = """
import pickle, sys, time, optuna, kelm_models
optuna.logging.set_verbosity(optuna.logging.ERROR)
kind, options, X, y, new = pickle.load(sys.stdin.buffer)
start = time.process_time()
model = getattr(kelm_models, "Tuned" + kind)(n_jobs=1, **options).fit(X, y)
outputs = getattr(model, "predict_proba", model.predict)(new)
pickle.dump({"outputs": outputs, "seconds": time.process_time() - start}, sys.stdout.buffer)
"""


def split(name, task, seed, data):
    X, y = read(name, data)
    y = y.to_numpy(float) if task == "regression" else np.unique(y, return_inverse=True)[1]
    strata = None if task == "regression" else y
    return train_test_split(X, y, test_size=0.3, random_state=seed, stratify=strata)


def outputs_of(model, new):
    return {"outputs": getattr(model, "predict_proba", model.predict)(new)}


def catboost(kind, X, y, new):
    import catboost

    words = list(X.select_dtypes(exclude="number"))
    X, new = (
        part.fillna(dict.fromkeys(words, "")).astype(dict.fromkeys(words, str)) for part in (X, new)
    )
    options = {"thread_count": 1, "verbose": 0, "allow_writing_files": False}
    return outputs_of(getattr(catboost, f"CatBoost{kind}")(**options).fit(X, y, words), new)


def extra_trees(kind, X, y, new):
    model = getattr(ensemble, f"ExtraTrees{kind}")(300, random_state=0)
    return outputs_of(model.fit(as_numbers(X), y), as_numbers(new, X))


def auto(kind, X, y, new, **options):
    """The time includes the validation score, which `kelm tune` would show."""
    optuna.logging.set_verbosity(optuna.logging.WARNING)
    warnings.simplefilter("ignore", kelm_models.OutsideDataWarning)
    model = getattr(kelm_models, f"Tuned{kind}")(n_jobs=1, **options)
    with patch.object(Tuner, "tune", autospec=True, side_effect=Tuner.tune) as spy:
        model.fit(X, y)
    validation = spy.call_args.args[0].validate(model.study_)
    scores = {"validation": validation, "best_value": model.study_.best_value}
    return outputs_of(model, new) | scores


def earlier_release(kind, X, y, new, checkout, **options):
    job = pickle.dumps((kind, options, as_numbers(X), y, as_numbers(new, X)))
    command = [sys.executable, "-c", _IN_RELEASE]
    done = subprocess.run(command, input=job, cwd=checkout, capture_output=True)
    return {"outputs": None, "seconds": np.nan} if done.returncode else pickle.loads(done.stdout)


def measured(label, fit, name, task, seed, data):
    X, new, y, actual = split(name, task, seed, data)
    path = CACHE / label / f"{name.replace('/', '-')}-{seed}.pickle"
    if not path.exists():
        start = time.process_time()
        with threadpool_limits(1):
            found = fit("Regressor" if task == "regression" else "Classifier", X, y, new)
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(pickle.dumps({"seconds": time.process_time() - start} | found))
    found = pickle.loads(path.read_bytes())
    row = {"model": label, "task": task, "table": name, "seconds": found["seconds"]}
    row |= {"rows": len(X) + len(new), "columns": X.shape[1], "best_value": found.get("best_value")}
    if (outputs := found["outputs"]) is None:  # the model failed
        return row
    validation = found.get("validation", {})
    if task == "regression":
        error = root_mean_squared_error(actual, outputs)
        return row | {"error": error, "validation": validation.get("rmse")}
    error = log_loss(actual, outputs, labels=range(outputs.shape[1]))
    accuracy = np.mean(outputs.argmax(axis=1) == actual)
    return row | {"error": error, "accuracy": accuracy, "validation": validation.get("log_loss")}


def means(runs, column):
    """A row for each table, and a column for each model."""
    return runs.pivot_table(column, "table", "model", sort=False, dropna=False).astype(float)


def by_table(runs):
    errors, seconds = means(runs, "error"), means(runs, "seconds")
    ours, sizes = errors["auto"], runs.groupby("table")[["rows", "columns"]].first()
    columns = {
        "Size": sizes["rows"].astype(str) + " x " + sizes["columns"].astype(str),
        "auto's error": ours,
        "/ CatBoost": ours / errors["catboost"],
        "/ trees": ours / errors[TREES].min(axis=1),
        "Validation / test": means(runs, "validation")["auto"] / ours,
        "Seconds": seconds["auto"],
        "CatBoost's": seconds["catboost"],
    }
    table = pd.DataFrame(columns).loc[errors.index]
    return markdown_table(["Table", *table], table.itertuples())


def by_model(runs):
    """Errors are geometric means over the tables on which the model did not fail."""
    errors, seconds = means(runs, "error"), means(runs, "seconds")
    trees, rows = errors[TREES].min(axis=1), runs.groupby("table")["rows"].first()
    geometric = partial(gmean, nan_policy="omit")
    columns = {
        "/ CatBoost": errors.div(errors["catboost"], axis=0).agg(geometric),
        "/ trees": errors.div(trees, axis=0).agg(geometric),
        "Worst / trees": errors.div(trees, axis=0).max(),
        "auto / this": errors.rdiv(errors["auto"], axis=0).agg(geometric),
        "CPU time / CatBoost's": seconds.sum() / seconds["catboost"].sum(),
    }
    for name, column in (("Validation", "validation"), ("Best trial", "best_value")):
        ratios = (means(runs, column) / errors).loc[rows.index[rows < SMALL_ROWS]]
        columns[f"{name} / test, small tables"] = ratios.mean()
    if runs["task"].iloc[0] == "classification":
        accuracies = means(runs, "accuracy")
        columns["Accuracy"] = accuracies.mean()
        of_trees = accuracies[TREES].to_numpy()[
            range(len(trees)), errors[TREES].to_numpy().argmin(axis=1)
        ]
        columns["Accuracy - trees'"] = accuracies.sub(of_trees, axis=0).mean()
    table = pd.DataFrame(columns).astype(object)
    return markdown_table(["Model", *table], table.where(table.notna(), None).itertuples())


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tables", choices=["report", "develop"])
    parser.add_argument("--data", type=Path, default=Path("../shared/data"))
    parser.add_argument("--release", type=Path, help="a checkout of an earlier release")
    parser.add_argument("--models", nargs="+")
    parser.add_argument("--tasks", nargs="+", default=["regression", "classification"])
    parser.add_argument("--jobs", type=int, default=1)
    arguments = parser.parse_args()
    models = {
        "catboost": catboost,
        "extra-trees": extra_trees,
        "auto": auto,
        "one-trial": partial(auto, n_trials=1),
        "random-search": partial(auto, sampler="random"),
    }
    if arguments.release:
        models["release"] = partial(earlier_release, checkout=arguments.release)
        models["release-one-trial"] = partial(models["release"], n_trials=1)
    lists = REPORTED if arguments.tables == "report" else DEVELOPMENT
    jobs = (
        delayed(measured)(label, models[label], name, task, seed, arguments.data)
        for label in arguments.models or models
        for task in arguments.tasks
        for name in lists[task]
        for seed in range(N_SPLITS)
    )
    runs = pd.DataFrame(Parallel(arguments.jobs, batch_size=1)(jobs))
    if {"auto", "catboost", "extra-trees"} <= set(runs["model"]):
        for task, own in runs.groupby("task", sort=False):
            print(f"## {task}\n\n{by_table(own)}\n{by_model(own)}")


if __name__ == "__main__":
    main()
