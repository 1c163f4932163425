"""Measures of how well outputs match targets, for the search and for the report alike."""

import math
import re
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pandas as pd

from kelm_models.arrays import Array, Labels, Rows
from kelm_models.linalg.samples import Sample
from kelm_models.messages import Message, joined
from kelm_models.predictors.tasks import Task

# By the metric's name. One that is not defined on the given rows is None.
type Scores = dict[str, float | None]


@dataclass(frozen=True)
class Metric:
    """A named measure. ``measure(targets, outputs, weights)`` is NaN where it is not defined."""

    name: str
    label: str
    measure: Callable[[Array, Array, Array], float]
    classifies: bool = False
    higher_is_better: bool = False
    needs_probabilities: bool = False

    @property
    def loss_label(self) -> str:
        return joined(["1", self.label], " - ") if self.higher_is_better else self.label

    @property
    def is_soft(self) -> bool:
        """Whether it needs more than labels. In a search, Brier's score makes do with scores."""
        return self.needs_probabilities or self.name == "brier"

    def flipped(self, value: float) -> float:
        """Convert the metric to a loss that is best at 0, or such a loss back to the metric."""
        return 1 - value if self.higher_is_better else value

    def loss(self, actual: Sample, outputs: Array) -> float:
        return self.flipped(self.measure(actual.targets, outputs, actual.weights))

    def fold_scores(self, held_out: list[Sample], outputs: list[Array]) -> dict[str, float]:
        """The mean over folds of each metric that is defined on outputs made for this one."""
        folds = list(zip(held_out, outputs, strict=True))
        means = {
            name: sum(metric.measure(v.targets, out, v.weights) for v, out in folds) / len(folds)
            for name, metric in METRICS.items()
            if metric.classifies == self.classifies
            and metric.needs_probabilities <= self.needs_probabilities
        }
        return {name: mean for name, mean in means.items() if math.isfinite(mean)}


def _mean(values: Labels, weights: Array) -> Array:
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


def _log_loss(targets: Array, outputs: Array, weights: Array) -> float:
    return float(_mean(-np.log((targets * outputs).sum(axis=1).clip(1e-15, 1)), weights))


def ranked_counts(is_class: Array, scores: Array, weights: Array) -> tuple[Array, Array]:
    """The weight of the true and of the false positives, as a threshold falls past each score."""
    places = np.unique(-scores, return_inverse=True)[1]
    hits, others = (np.bincount(places, weights * own) for own in (is_class, 1 - is_class))
    return hits.cumsum(), others.cumsum()


def _roc_auc(targets: Array, outputs: Array, weights: Array) -> float:
    """The mean over the classes that occur, each against the rest."""
    areas = []
    for is_class, scores in zip(targets.T, outputs.T, strict=True):
        if 0 < is_class.sum() < len(is_class):
            hits, others = (np.append(0, n) for n in ranked_counts(is_class, scores, weights))
            areas.append(np.diff(others) @ (hits[1:] + hits[:-1]) / (2 * hits[-1] * others[-1]))
    return float(np.mean(areas)) if areas else np.nan


def _mean_ratio(hits: Array, totals: Array) -> float:
    return float(np.mean(hits[totals > 0] / totals[totals > 0]))


METRICS = {
    metric.name: metric
    for metric in (
        Metric("rmse", "RMSE", _rmse),
        Metric("mae", "MAE", _mae),
        Metric("mape", "MAPE, %", _mape),
        Metric("max_error", Message("Largest error"), _max_error),
        Metric("r2", "R²", _r2, higher_is_better=True),
        Metric("mse", "MSE", _mse),
        Metric("accuracy", Message("Accuracy"), _accuracy, True, True),
        Metric("f1_macro", Message("Macro F1"), _macro_f1, True, True),
        Metric("balanced_accuracy", Message("Balanced accuracy"), _balanced_accuracy, True, True),
        Metric("brier", Message("Brier score"), _brier, True),
        Metric("roc_auc", "ROC AUC", _roc_auc, True, True, needs_probabilities=True),
        Metric("log_loss", Message("Log loss"), _log_loss, True, needs_probabilities=True),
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


def natural_order(labels: list[str]) -> list[int]:
    """The places of the labels as people sort them, with fault_2 before fault_10."""
    keys = [re.sub(r"\d+", lambda digits: digits[0].zfill(20), text.casefold()) for text in labels]
    return sorted(range(len(keys)), key=keys.__getitem__)


@dataclass(frozen=True)
class Outcomes:
    """Actual and predicted targets as matrices, with any probabilities of the classes."""

    task: Task
    targets: Array
    outputs: Array
    probabilities: Array | None

    @classmethod
    def of(
        cls, actual: Labels, predicted: Labels, probabilities: pd.DataFrame | None = None
    ) -> Outcomes:
        """An object array holds classes, and ``probabilities`` has a column for each class."""
        task, chances = Task(None), None
        if actual.dtype == object:
            actual, predicted = actual.astype(str), predicted.astype(str)
            listed = [] if probabilities is None else list(probabilities)
            task = Task(np.unique(np.concatenate([actual, predicted, np.array(listed, str)])))
            if probabilities is not None:
                chances = probabilities.reindex(columns=task.classes, fill_value=0).to_numpy(float)
        return cls(task, task.encode(actual), task.encode(predicted), chances)

    def score(self, metric: Metric, rows: Rows | slice = slice(None)) -> float:
        """A metric on some of the rows, or NaN if it is not defined there."""
        if (outputs := self.probabilities if metric.is_soft else self.outputs) is None:
            return np.nan
        targets = self.targets[rows]
        return metric.measure(targets, outputs[rows], np.ones(len(targets)))

    def scores(self, rows: Rows | slice = slice(None)) -> Scores:
        """Every metric of the task."""
        own = (metric for metric in METRICS.values() if metric.classifies == self.task.classifies)
        values = {metric.name: self.score(metric, rows) for metric in own}
        return {name: value if math.isfinite(value) else None for name, value in values.items()}

    def confusion(self) -> Array:
        return confusion(self.targets, self.outputs, np.ones(len(self.targets)))

    def class_order(self) -> list[int]:
        return natural_order(np.asarray(self.task.classes).tolist())

    def per_class(self) -> dict[str, dict[str, float]]:
        """Each class's precision, recall and rows. A ratio of nothing is 0, as in scikit-learn."""
        counts, labels = self.confusion(), np.asarray(self.task.classes).tolist()
        hits, predicted, actual = counts.diagonal(), counts.sum(axis=0), counts.sum(axis=1)
        return {
            labels[place]: {
                "precision": float(hits[place] / max(predicted[place], 1)),
                "recall": float(hits[place] / max(actual[place], 1)),
                "rows": int(actual[place]),
            }
            for place in self.class_order()
            if actual[place] or predicted[place]
        }
