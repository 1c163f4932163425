"""Plain models, fitted and scored on the same rows as the tuned one."""

from __future__ import annotations

import warnings
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.dummy import DummyClassifier, DummyRegressor
from sklearn.ensemble import ExtraTreesClassifier, ExtraTreesRegressor
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LinearRegression, LogisticRegression, Ridge, RidgeClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from kelm_models.arrays import Labels, Matrix, Rows
from kelm_models.features.split_data import SplitData
from kelm_models.linalg.threads import thread_map
from kelm_models.metrics import Scores, score_predictions

# Beyond these, the trees would take longer than the model that they are there to check.
_MOST_ROWS, _MOST_VALUES = 50_000, 2_000_000
_FORESTS, _TREES_EACH = 10, 10


def baseline_cases(data: SplitData, seed: int) -> Rows:
    width = 1 if sparse.issparse(data.X) else data.X.shape[1]
    size = min(_MOST_ROWS, max(3000, _MOST_VALUES // width))
    if data.split == "time":
        return data.train[-size:]
    return np.sort(np.random.default_rng(seed).permutation(data.train)[:size])


def baseline_metrics(data: SplitData, seed: int) -> dict[str, Scores]:
    cases, classifies = baseline_cases(data, seed), data.dataset.classifies
    (X, y), new = data.to_learn(cases), data.X[data.test]
    constant = (DummyClassifier if classifies else DummyRegressor)().fit(X, data.y[cases])
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        linear = _linear(X, classifies).fit(X, y).predict(new)
    learned = {"linear": linear, "extra_trees": _extra_trees(X, y, new, classifies, seed)}
    if data.levels is not None:
        learned = {name: change + data.levels[data.test] for name, change in learned.items()}
    predictions = {"majority" if classifies else "mean": constant.predict(new)} | learned
    if data.previous is not None:
        predictions["persistence"] = data.previous[data.test]
    return {name: score_predictions(data.y[data.test], p) for name, p in predictions.items()}


def _linear(X: Matrix, classifies: bool) -> Any:
    if sparse.issparse(X):
        return RidgeClassifier() if classifies else Ridge()
    model = LogisticRegression(max_iter=300) if classifies else LinearRegression()
    return make_pipeline(StandardScaler(), model)


def _extra_trees(X: Matrix, y: Labels, new: Matrix, classifies: bool, seed: int) -> Labels:
    """A hundred trees, ten at a time: all at once would take gigabytes on a long table."""
    options = {"max_features": "sqrt"} if sparse.issparse(X) else {}
    if not sparse.issparse(X):  # the trees compute in single precision
        scaler = StandardScaler().fit(X)
        X, new = scaler.transform(X), scaler.transform(new)

    def forest(own_seed: int) -> Any:
        kind = ExtraTreesClassifier if classifies else ExtraTreesRegressor
        trees = kind(_TREES_EACH, random_state=own_seed, n_jobs=1, **options).fit(X, y)
        return trees.predict_proba(new) if classifies else trees.predict(new)

    seeds = np.random.SeedSequence(seed).generate_state(_FORESTS)
    mean: Any = sum(thread_map(forest, seeds)) / _FORESTS
    return np.unique(y)[np.argmax(mean, axis=1)] if classifies else mean
