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
from kelm_models.runs.model_file import TableModel
from kelm_models.tuning.fingerprints import claim, digest
from kelm_models.tuning.tuned import TunedRegressor
from kelm_models.tuning.tuner import n_complete
from optuna_swarm import BatchedSQLiteStorage

_STUDY_NAME = "kelm"


def tune_problem(
    problem: Problem,
    tuner: TunedRegressor,
    out: Path,
    progress: Callable[[optuna.Study], None] | None = None,
) -> dict[str, Any]:
    """Start or resume the run in ``out``, and return the content of its ``metrics.json``."""
    # Everything that can be refused is refused before the folder is touched.
    search = tuner.prepare(*problem.rows(problem.train))
    settings = {
        "format_version": files.FORMAT_VERSION,
        "target": problem.target,
        "features": problem.features,
        "data": digest([problem.X, problem.y]),
        "seed": tuner.random_state,
        "test rows": len(problem.test),
        "folds": tuner.cv,
        "model": tuner.model,
        "sampler": search.samplers.name,
        "variant": search.samplers.variant,
    }
    _check_folder(out)
    out.mkdir(parents=True, exist_ok=True)
    # The storage's lock keeps a second run out of the folder until the last file is written.
    with BatchedSQLiteStorage(out / files.STUDY) as storage:
        if {study.study_name for study in storage.get_all_studies()} - {_STUDY_NAME}:
            raise ValueError(f"{out / files.STUDY} holds another study. Choose another --out.")
        study = optuna.create_study(storage=storage, study_name=_STUDY_NAME, load_if_exists=True)
        _claim_run(study, settings, out)
        fitted = search.run(study, storage, progress)
        model = TableModel.of(problem.features, problem.target, fitted)
        metrics = _describe(problem, settings, study)
        contents = {out / files.MODEL: model.to_bytes()}
        if len(problem.test):
            train, test = problem.rows(problem.train), problem.rows(problem.test)
            predicted = model.predict(test[0])
            metrics["test"] = regression_metrics(test[1], predicted)
            metrics["baselines"] = baseline_metrics(train, test, search.seed)
            metrics["test_scorings"] = _count_scoring(study)
            test_table = problem.table.take(problem.test.tolist())
            contents[out / files.TEST_PREDICTIONS] = predictions_csv(test_table, predicted)
        contents[out / files.METRICS] = json.dumps(metrics, indent=2, allow_nan=False).encode()
        storage.flush()
        files.replace_files(contents)
    return metrics


def _check_folder(out: Path) -> None:
    if out.exists() and not out.is_dir():
        raise ValueError(f"--out must be a folder, and {out} is a file.")
    present = [name for name in files.RUN_FILES if (out / name).exists()]
    if present and files.STUDY not in present:
        raise ValueError(
            f"{out} has {', '.join(present)} but no {files.STUDY} to resume. "
            "Choose another --out, so that nothing is overwritten."
        )


def _claim_run(study: optuna.Study, settings: dict[str, Any], out: Path) -> None:
    differences = claim(study, "run", settings)
    stored = study.user_attrs["run"]
    files.check_format(stored["format_version"], out)
    if {"target", "features"} & set(differences):
        differences = [name for name in differences if name not in ("data", "test rows")]
    if differences:
        details = "; ".join(
            "the data has changed"
            if name == "data"
            else f"{name}: {stored.get(name)} then, {settings.get(name)} now"
            for name in differences
        )
        raise ValueError(
            f"{out} holds a run with other settings ({details}). "
            "Repeat the earlier command to resume it, or choose another --out."
        )


def _describe(problem: Problem, settings: dict[str, Any], study: optuna.Study) -> dict[str, Any]:
    shown = ("format_version", "target", "features", "model", "sampler", "variant", "seed")
    return {name: settings[name] for name in shown} | {
        "task": "regression",
        "rows": {"train": len(problem.train), "test": len(problem.test)},
        "trials": n_complete(study),
        "best_params": study.best_params,
        "cv": {"rmse": study.best_value, "folds": settings["folds"]},
        "test": {},
        "baselines": {},
        "test_scorings": 0,
    }


def _count_scoring(study: optuna.Study) -> int:
    """How many different models this run has scored on its test rows."""
    scored = sorted({*study.user_attrs.get("tested_trials", []), study.best_trial.number})
    study.set_user_attr("tested_trials", scored)
    return len(scored)
