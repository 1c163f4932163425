"""Test metrics, for the model and for plain baselines on the same rows."""

from __future__ import annotations

from typing import TypeAlias

import numpy as np
from sklearn.dummy import DummyRegressor
from sklearn.ensemble import ExtraTreesRegressor
from sklearn.linear_model import LinearRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from kelm_models.arrays import Array

# A metric that is not defined on the given rows is None.
Metrics: TypeAlias = dict[str, float | None]


def regression_metrics(actual: Array, predicted: Array) -> Metrics:
    errors = np.abs(actual - predicted)
    mean_square = np.mean(errors**2)
    return {
        "rmse": float(np.sqrt(mean_square)),
        "mae": float(errors.mean()),
        "r2": float(1 - mean_square / actual.var()) if np.ptp(actual) else None,
        "max_error": float(errors.max()),
    }


def baseline_metrics(
    train: tuple[Array, Array], test: tuple[Array, Array], seed: int
) -> dict[str, Metrics]:
    baselines = {
        "mean": DummyRegressor(),
        "linear": LinearRegression(),
        "extra_trees": ExtraTreesRegressor(random_state=seed),
    }
    features, actual = test
    return {
        name: regression_metrics(
            actual, make_pipeline(StandardScaler(), baseline).fit(*train).predict(features)
        )
        for name, baseline in baselines.items()
    }
