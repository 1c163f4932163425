"""From a problem and its options to a search, and to the settings that identify it."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

import numpy as np

from kelm_models.data.dataset import Dataset
from kelm_models.data.problem import Problem
from kelm_models.options import SearchOptions, TuneOptions
from kelm_models.tuning.fingerprints import digest
from kelm_models.tuning.recipes import SPARSE_MODELS
from kelm_models.tuning.tuned import TunedClassifier, TunedRegressor
from kelm_models.tuning.tuner import Search, own_threads

# A forecast is scored on changes, where these would mean something else.
METRICS_OF_LEVELS = ("mape", "r2")


def problem_for(dataset: Dataset, seed: int, models: Iterable[str]) -> Problem:
    with own_threads(1):  # a resumed run must find the same features to the last digit
        return Problem.of(dataset, seed, all(model.lower() in SPARSE_MODELS for model in models))


def search_for(problem: Problem, options: TuneOptions) -> Search:
    if problem.levels is not None and str(options.metric).lower() in METRICS_OF_LEVELS:
        raise ValueError("A forecast is tuned by rmse, mse, mae or max_error.")
    tuner = (TunedClassifier if problem.dataset.classifies else TunedRegressor)(
        options.model.lower(),
        sampler=options.sampler,
        variant=options.variant,
        n_trials=options.trials,
        patience=options.patience,
        timeout=options.timeout,
        cv=problem.cv,
        metric=options.metric,
        params=options.params(),
        search_rows=options.search_rows,
        n_jobs=options.jobs,
        random_state=options.seed,
    )
    groups = None if problem.groups is None else problem.groups[problem.train]
    return tuner.prepare(*problem.to_learn(problem.train), groups)


def settings_of(problem: Problem, options: SearchOptions) -> dict[str, Any]:
    """What a study's trials depend on, apart from the model and the sampler."""
    dataset, y = problem.dataset, problem.y
    settings = {
        "target": dataset.target.name,
        "features": feature_names(problem),
        "data": digest(
            [problem.X, np.unique(y, return_inverse=True)[1] if dataset.classifies else y]
        ),
        "seed": options.seed,
        "test rows": len(problem.test),
        "folds": dataset.options.folds,
    }
    data = ("lags", "horizon", "max_correlation", "pca", "group_column")
    unusual = {name: getattr(dataset.options, name) for name in data} | {
        "task": dataset.classifies and "classification",
        "split": problem.split != "random" and problem.split,
        "metric": options.metric,
        "parameters": sorted(options.param),
        "search rows": len(problem.train) > options.search_rows and options.search_rows,
    }
    return settings | {name: value for name, value in unusual.items() if value}


def feature_names(problem: Problem) -> list[str]:
    used = {column.name for column in problem.preparation.needed_columns()}
    return [name for name in problem.dataset.table.names if name in used]
