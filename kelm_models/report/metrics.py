"""Test metrics, for the model and for the baselines alike."""

from __future__ import annotations

import math
from typing import TypeAlias

import numpy as np

from kelm_models.arrays import Array, Labels
from kelm_models.estimators.scores import METRICS
from kelm_models.estimators.tasks import Task

# A metric that is not defined on the given rows is None.
Metrics: TypeAlias = dict[str, float | None]


def encoded(actual: Labels, predicted: Labels) -> tuple[Task, Array, Array]:
    """Words are classes."""
    task = Task(None)
    if actual.dtype == object:
        actual, predicted = actual.astype(str), predicted.astype(str)
        task = Task(np.union1d(actual, predicted))
    return task, task.encode(actual), task.encode(predicted)


def metrics_of(actual: Labels, predicted: Labels) -> Metrics:
    task, targets, outputs = encoded(actual, predicted)
    values = {
        name: metric.measure(targets, outputs, np.ones(len(actual)))
        for name, metric in METRICS.items()
        if metric.classifies == (task.classes is not None) and name != "brier"
    }
    return {name: value if math.isfinite(value) else None for name, value in values.items()}
