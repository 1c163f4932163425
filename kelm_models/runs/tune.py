"""From a table to a run folder: the study, the model and its test results."""

from __future__ import annotations

import json
from collections.abc import Callable
from pathlib import Path
from typing import Any

import optuna

from kelm_models.data.problem import Problem
from kelm_models.data.writing import predictions_csv
from kelm_models.report.metrics import baseline_metrics, regression_metrics
from kelm_models.runs import files
from kelm_models.runs.folder import own_study, shared_folder
from kelm_models.runs.model_file import TableModel
from kelm_models.tuning.fingerprints import digest
from kelm_models.tuning.storages import shared_storage
from kelm_models.tuning.tuned import TunedRegressor
from kelm_models.tuning.tuner import Search, n_complete
from optuna_swarm import BatchedSQLiteStorage


def tune_problem(
    problem: Problem,
    tuner: TunedRegressor,
    out: Path,
    storage_url: str | None = None,
    progress: Callable[[optuna.Study], None] | None = None,
) -> dict[str, Any]:
    """Start or resume the run in ``out``, and return the content of its ``metrics.json``."""
    # Bad settings are refused here, before the folder is touched.
    search = tuner.prepare(*problem.rows(problem.train))
    settings = {
        "format_version": files.FORMAT_VERSION,
        "target": problem.target,
        "features": problem.features,
        "data": digest([problem.X, problem.y]),
        "seed": search.seed,
        "test rows": len(problem.test),
        "folds": len(search.objective.folds),
        "model": tuner.model,
        "sampler": search.samplers.name,
        "variant": search.samplers.variant,
    }
    if storage_url is None:
        with own_study(out, settings) as (study, storage):
            search.run(study, storage, progress)
            return _write_results(problem, search, settings, study, storage, out)
    storage = shared_storage(storage_url)
    with shared_folder(out, settings):
        study = search.open_study(storage, tuner.model)
    search.run(study, storage, progress)
    # The best trial is read inside the turn, so the last worker to write has seen the most.
    with shared_folder(out, settings):
        return _write_results(problem, search, settings, study, storage, out)


def _write_results(
    problem: Problem,
    search: Search,
    settings: dict[str, Any],
    study: optuna.Study,
    storage: optuna.storages.BaseStorage,
    out: Path,
) -> dict[str, Any]:
    best = study.best_trial
    model = TableModel.of(problem.features, problem.target, search.fit(best))
    metrics = {
        "format_version": files.FORMAT_VERSION,
        "task": "regression",
        "rows": {"train": len(problem.train), "test": len(problem.test)},
        "features": problem.features,
        "trials": n_complete(study),
        "best_params": best.params,
        "cv": {"rmse": best.value},
        "test": {},
        "baselines": {},
        "test_scorings": 0,
        "settings": settings,
    }
    contents = {out / files.MODEL: model.to_bytes()}
    if len(problem.test):
        train, test = problem.rows(problem.train), problem.rows(problem.test)
        predicted = model.predict(test[0])
        metrics["test"] = regression_metrics(test[1], predicted)
        metrics["baselines"] = baseline_metrics(train, test, search.seed)
        tested = sorted({*study.user_attrs.get("tested_trials", []), best.number})
        study.set_user_attr("tested_trials", tested)
        metrics["test_scorings"] = len(tested)
        test_table = problem.table.take(problem.test.tolist())
        contents[out / files.TEST_PREDICTIONS] = predictions_csv(test_table, predicted)
    contents[out / files.METRICS] = json.dumps(metrics, indent=2, allow_nan=False).encode()
    if isinstance(storage, BatchedSQLiteStorage):
        storage.flush()  # the files must never be ahead of the study
    files.replace_files(contents)
    return metrics
