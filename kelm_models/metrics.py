"""Measures of how well outputs match targets, for the search and for the report alike."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np

from kelm_models.arrays import Array, Labels
from kelm_models.predictors.tasks import Task

# By the metric's name. One that is not defined on the given rows is None.
Scores: TypeAlias = dict[str, float | None]


@dataclass(frozen=True)
class Metric:
    """A named measure. ``measure(targets, outputs, weights)`` is NaN where it is not defined."""

    name: str
    label: str
    measure: Callable[[Array, Array, Array], float]
    classifies: bool = False
    higher_is_better: bool = False

    @property
    def loss_label(self) -> str:
        return f"1 - {self.label}" if self.higher_is_better else self.label

    def flipped(self, value: float) -> float:
        """Convert the metric to a loss that is best at 0, or such a loss back to the metric."""
        return 1 - value if self.higher_is_better else value


def _mean(values: Array, weights: Array) -> Array:
    return weights @ values / weights.sum()


def _mse(targets: Array, outputs: Array, weights: Array) -> float:
    return float(_mean((targets - outputs) ** 2, weights).mean())


def _rmse(targets: Array, outputs: Array, weights: Array) -> float:
    return float(np.sqrt(_mean((targets - outputs) ** 2, weights)).mean())


def _mae(targets: Array, outputs: Array, weights: Array) -> float:
    return float(_mean(np.abs(targets - outputs), weights).mean())


def _mape(targets: Array, outputs: Array, weights: Array) -> float:
    return 100 * _mae(np.ones(1), outputs / targets, weights) if targets.all() else np.nan


def _max_error(targets: Array, outputs: Array, weights: Array) -> float:
    return float(np.abs(targets - outputs).max())


def _r2(targets: Array, outputs: Array, weights: Array) -> float:
    if not np.ptp(targets, axis=0).all():
        return np.nan
    variance = _mean((targets - _mean(targets, weights)) ** 2, weights)
    return float(np.mean(1 - _mean((targets - outputs) ** 2, weights) / variance))


def confusion(targets: Array, outputs: Array, weights: Array) -> Array:
    """The confusion matrix, with actual classes in rows and predicted ones in columns."""
    n = targets.shape[1]
    cells = targets.argmax(axis=1) * n + outputs.argmax(axis=1)
    return np.bincount(cells, weights, n * n).reshape(n, n).astype(float)


def _accuracy(targets: Array, outputs: Array, weights: Array) -> float:
    return float(_mean(targets.argmax(axis=1) == outputs.argmax(axis=1), weights))


def _balanced_accuracy(targets: Array, outputs: Array, weights: Array) -> float:
    counts = confusion(targets, outputs, weights)
    return _mean_ratio(counts.diagonal(), counts.sum(axis=1))


def _macro_f1(targets: Array, outputs: Array, weights: Array) -> float:
    counts = confusion(targets, outputs, weights)
    return _mean_ratio(2 * counts.diagonal(), counts.sum(axis=0) + counts.sum(axis=1))


def _brier(targets: Array, outputs: Array, weights: Array) -> float:
    return float(_mean((targets - outputs.clip(0, 1)) ** 2, weights).sum())


def _mean_ratio(hits: Array, totals: Array) -> float:
    return float(np.mean(hits[totals > 0] / totals[totals > 0]))


METRICS = {
    metric.name: metric
    for metric in (
        Metric("rmse", "RMSE", _rmse),
        Metric("mae", "MAE", _mae),
        Metric("mape", "MAPE, %", _mape),
        Metric("max_error", "Largest error", _max_error),
        Metric("r2", "R²", _r2, higher_is_better=True),
        Metric("mse", "MSE", _mse),
        Metric("accuracy", "Accuracy", _accuracy, True, True),
        Metric("f1_macro", "Macro F1", _macro_f1, True, True),
        Metric("balanced_accuracy", "Balanced accuracy", _balanced_accuracy, True, True),
        Metric("brier", "Brier score", _brier, True),
    )
}


def metric_named(name: str | None, classifies: bool) -> Metric:
    """The metric of this name, or the task's default for ``None``."""
    known = [key for key, metric in METRICS.items() if metric.classifies == classifies]
    key = known[0] if name is None else str(name).lower()
    if key not in known:
        task = "classification" if classifies else "regression"
        raise ValueError(f"For {task}, the metric must be one of {', '.join(known)}; got {name!r}.")
    return METRICS[key]


def encoded(actual: Labels, predicted: Labels) -> tuple[Task, Array, Array]:
    """The task, and both arguments as matrices of targets. An object array holds classes."""
    task = Task(None)
    if actual.dtype == object:
        actual, predicted = actual.astype(str), predicted.astype(str)
        task = Task(np.union1d(actual, predicted))
    return task, task.encode(actual), task.encode(predicted)


def score_predictions(actual: Labels, predicted: Labels) -> Scores:
    """Every metric of the task that needs only the predicted labels or numbers."""
    task, targets, outputs = encoded(actual, predicted)
    values = {
        name: metric.measure(targets, outputs, np.ones(len(actual)))
        for name, metric in METRICS.items()
        if metric.classifies == task.classifies and name != "brier"
    }
    return {name: value if math.isfinite(value) else None for name, value in values.items()}
