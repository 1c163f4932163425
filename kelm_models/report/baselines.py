"""Plain models, fitted and scored on the same rows as the tuned one."""

import warnings
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.dummy import DummyClassifier, DummyRegressor
from sklearn.ensemble import ExtraTreesClassifier, ExtraTreesRegressor
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LinearRegression, LogisticRegression, Ridge, RidgeClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.class_weight import compute_sample_weight

from kelm_models.arrays import Array, Labels, Matrix, Rows
from kelm_models.features.split_data import SplitData
from kelm_models.linalg.threads import thread_map
from kelm_models.metrics import Outcomes

# Beyond these, the trees would take longer than the model that they are there to check.
_MOST_ROWS, _MOST_VALUES = 50_000, 2_000_000
_BLOCK_CASES = 50_000
_FORESTS, _TREES_EACH = 10, 10


def baseline_cases(data: SplitData, seed: int) -> Rows:
    if len(data.dataset.options.steps) > 1:  # it has no trees
        return data.train
    width = 1 if sparse.issparse(data.X) else data.X.shape[1]
    size = min(_MOST_ROWS, max(3000, _MOST_VALUES // width))
    if data.split == "time":
        return data.train[-size:]
    return np.sort(np.random.default_rng(seed).permutation(data.train)[:size])


def baseline_outcomes(data: SplitData, seed: int, class_weight: str | None) -> dict[str, Outcomes]:
    cases, classifies = baseline_cases(data, seed), data.dataset.classifies
    (X, y), actual, forecast = data.to_learn(cases), data.y[data.test], data.preprocessor.forecast

    def outcomes(predicted: Labels, chances: Array | None = None) -> Outcomes:
        frame = None if chances is None else pd.DataFrame(chances, columns=np.unique(y))
        return Outcomes.of(actual, predicted, frame)

    def of_model(model: Any, levels: Any = None, reads: bool = True) -> Outcomes:
        predicted, chances = [], []
        for block in np.array_split(data.test, 1 + len(data.test) // _BLOCK_CASES):
            new = data.features(block) if reads else block[:, None]
            predicted.append(model.predict(new))
            chances += [model.predict_proba(new)] if hasattr(model, "predict_proba") else []
        found = np.concatenate(predicted)
        return outcomes(
            found if levels is None else found + levels, np.vstack(chances) if chances else None
        )

    levels = None if data.levels is None else data.levels[data.test]
    constant = (DummyClassifier if classifies else DummyRegressor)().fit(X, data.y[cases])
    found = {"majority" if classifies else "mean": of_model(constant, reads=False)}
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        found["linear"] = of_model(_linear(X, classifies, class_weight).fit(X, y), levels)
    # On the many cases of a range of steps, the trees would take longer than the whole run.
    if not forecast or forecast.first == forecast.last:
        trees = _extra_trees(X, y, data.features(data.test), classifies, class_weight, seed)
        if classifies:
            # Half a vote more for each class, since a probability of 0 makes the log loss infinite.
            chances = trees + 0.5 / (_FORESTS * _TREES_EACH)
            labels = np.unique(y)[trees.argmax(axis=1)]
            found["extra_trees"] = outcomes(labels, chances / chances.sum(1)[:, None])
        else:
            found["extra_trees"] = outcomes(trees if levels is None else trees + levels)
    if data.previous is not None:
        found["persistence"] = outcomes(data.previous[data.test])
    if forecast and forecast.seasons and data.history:
        found["seasonal"] = outcomes(
            forecast.seasonal_repeat(data.history, data.forecasts(data.test))
        )
    return found


def _linear(X: Matrix, classifies: bool, class_weight: str | None) -> Any:
    if sparse.issparse(X):
        return RidgeClassifier(class_weight=class_weight) if classifies else Ridge()
    model = (
        LogisticRegression(max_iter=300, class_weight=class_weight)
        if classifies
        else LinearRegression()
    )
    return make_pipeline(StandardScaler(), model)


def _extra_trees(
    X: Matrix, y: Labels, new: Matrix, classifies: bool, class_weight: str | None, seed: int
) -> Array:
    """The predictions or votes of a hundred trees, grown ten at a time to save memory."""
    options = {"max_features": "sqrt"} if sparse.issparse(X) else {}
    weights = compute_sample_weight(class_weight, y) if class_weight else None
    if not sparse.issparse(X):  # the trees compute in single precision
        scaler = StandardScaler().fit(X)
        X, new = scaler.transform(X), scaler.transform(new)

    def forest(own_seed: int) -> Any:
        kind = ExtraTreesClassifier if classifies else ExtraTreesRegressor
        trees = kind(_TREES_EACH, random_state=own_seed, n_jobs=1, **options).fit(X, y, weights)
        return trees.predict_proba(new) if classifies else trees.predict(new)

    seeds = np.random.SeedSequence(seed).generate_state(_FORESTS)
    mean: Any = sum(thread_map(forest, seeds.tolist())) / _FORESTS
    return mean
