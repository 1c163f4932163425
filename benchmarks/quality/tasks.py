"""Tuning tasks on samples of real tables. They use none of this project's models."""

import warnings
from functools import cache, partial

import numpy as np
import pandas as pd
from scipy.linalg import lapack
from scipy.spatial.distance import cdist
from sklearn import config_context
from sklearn.ensemble import GradientBoostingRegressor
from sklearn.preprocessing import scale
from sklearn.svm import SVC, SVR

N_ROWS = 160
SIBLING_OUTPUTS = ["slump_cm", "flow_cm", "co_mg_m3"]


@cache
def read(folder, name):
    if name != "air_quality":
        table = pd.read_csv(folder / f"{name}.csv")
        return table.drop(columns=SIBLING_OUTPUTS, errors="ignore")
    table = pd.read_csv(folder / "AirQualityUCI.csv", sep=";", decimal=",", na_values=[-200])
    sensors = [column for column in table if column.startswith("PT08")]
    return table[[*sensors, "T", "RH", "AH", "CO(GT)"]].dropna()


def sample(folder, name, seed):
    """Standardised features, and standardised targets or one-hot classes."""
    table = read(folder, name)
    table = table.sample(min(N_ROWS, len(table)), random_state=seed)
    target = table.iloc[:, -1:]
    Y = pd.get_dummies(target).to_numpy(float) if name == "steel_faults" else scale(target)
    return scale(table.iloc[:, :-1].to_numpy(float)), Y


def rms(errors):
    return float(np.sqrt(np.mean(errors**2)))


def leave_one_out(kernel, C, Y):
    factor, failed = lapack.dpotrf(kernel + np.eye(len(Y)) / C, lower=True)
    if failed:
        return np.inf
    inverse, _ = lapack.dtrtri(factor, lower=True)
    return rms(inverse.T @ (inverse @ Y) / (inverse**2).sum(axis=0)[:, None])


def weighted_kernel(trial, X, Y):
    Z = X * [trial.suggest_float(f"weight{i}", 1e-2, 10, log=True) for i in range(X.shape[1])]
    distances = cdist(Z, Z) * np.sqrt(3 / X.shape[1])
    kernel = (1 + distances) * np.exp(-distances)
    return leave_one_out(kernel, trial.suggest_float("C", 1e-2, 1e5, log=True), Y)


def hybrid_kernel(trial, X, Y):
    rbf = np.exp(-trial.suggest_float("gamma", 1e-4, 1e1, log=True) * cdist(X, X, "sqeuclidean"))
    polynomial = np.prod([X @ X.T / X.shape[1] + 1] * trial.suggest_int("degree", 1, 5), axis=0)
    mix = trial.suggest_float("mix", 0, 1)
    C = trial.suggest_float("C", 1e-3, 1e5, log=True)
    return leave_one_out(mix * rbf + (1 - mix) * polynomial, C, Y)


def case_weights(trial, X, Y):
    Z = X * np.sqrt([trial.suggest_float(f"weight{i}", 0, 1) for i in range(X.shape[1])])
    distances = cdist(Z, Z, "sqeuclidean")
    np.fill_diagonal(distances, np.inf)
    return rms(Y[np.argpartition(distances, 3, axis=1)[:, :3]].mean(axis=1) - Y)


def held_out(model, X, y, halves):
    predictions = []
    with warnings.catch_warnings(action="ignore"), config_context(skip_parameter_validation=True):
        for half in halves:
            predictions.append(model.fit(X[1 - half :: 2], y[1 - half :: 2]).predict(X[half::2]))
    return np.concatenate(predictions), np.concatenate([y[half::2] for half in halves])


def svm(trial, X, Y):
    params = {
        "C": trial.suggest_float("C", 1e-2, 1e3, log=True),
        "gamma": trial.suggest_float("gamma", 1e-4, 1e1, log=True),
        "max_iter": 2000,
    }
    if Y.shape[1] > 1:
        return float(np.mean(np.not_equal(*held_out(SVC(**params), X, Y.argmax(axis=1), (0, 1)))))
    model = SVR(epsilon=trial.suggest_float("epsilon", 1e-3, 1, log=True), **params)
    return rms(np.subtract(*held_out(model, X, Y[:, 0], (0, 1))))


def boosting(trial, X, Y):
    params = {
        "n_estimators": trial.suggest_int("n_estimators", 3, 24, log=True),
        "learning_rate": trial.suggest_float("learning_rate", 0.02, 1, log=True),
        "min_samples_leaf": trial.suggest_int("min_samples_leaf", 1, 30, log=True),
        "max_features": trial.suggest_categorical("max_features", ["sqrt", 0.7, None]),
    }
    if trial.suggest_categorical("growth", ["depth", "leaves"]) == "depth":
        params["max_depth"] = trial.suggest_int("max_depth", 1, 8)
    else:
        params |= {
            "max_depth": None,
            "max_leaf_nodes": trial.suggest_int("leaves", 2, 32, log=True),
        }
    if trial.suggest_categorical("subsampling", [False, True]):
        params["subsample"] = trial.suggest_float("subsample", 0.3, 1)
    model = GradientBoostingRegressor(random_state=0, **params)
    return rms(np.subtract(*held_out(model, X, Y[:, 0], (0,))))


FAMILIES = {f.__name__: f for f in (weighted_kernel, hybrid_kernel, case_weights, svm, boosting)}


def make_task(folder, family, table, seed):
    X, Y = sample(folder, table, seed)
    return partial(FAMILIES[family], X=X, Y=Y)
