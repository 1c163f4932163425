"""``kelm tune``: from a table to a run folder with the study, the model and its test results."""

from __future__ import annotations

import json
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import optuna
import pandas as pd

from kelm_models.estimators.base import row_weights
from kelm_models.features.split_data import SplitData
from kelm_models.io.columns import extremes
from kelm_models.io.reading import Source
from kelm_models.io.writing import with_results
from kelm_models.linalg.threads import reproducible_threads
from kelm_models.options import DataOptions, PathLike, TuneOptions, takes_options
from kelm_models.report.baselines import baseline_cases, baseline_outcomes
from kelm_models.report.effects import Effects
from kelm_models.report.evaluation import held_out_metrics, outcomes_of, with_predictions
from kelm_models.report.page import Report
from kelm_models.report.reading import column_roles, notes, reading_summary, split_in_words
from kelm_models.runs import files
from kelm_models.runs.folder import RunFolder
from kelm_models.runs.model_file import model_bytes
from kelm_models.runs.settings import (
    METRICS_OF_LEVELS,
    command_line,
    objective_for,
    read_dataset,
    settings_of,
    split_dataset,
    table_model,
)
from kelm_models.runs.table_model import TableModel
from kelm_models.tuning.objective import Objective
from kelm_models.tuning.tuner import Tuner, TuningResult, final_step, n_complete
from optuna_swarm import DashboardPlot
from optuna_swarm.reporting.tables import shown

_MOST_SCORED_TRAINING_ROWS = 10_000


@takes_options(DataOptions, TuneOptions)
def tune_table(
    data: Source,
    *,
    target: str,
    out: PathLike,
    storage: str | None = None,
    log: Callable[[str], None] | None = None,
    progress: Callable[[int, int, str], None] | None = None,
    **options: Any,
) -> dict[str, Any]:
    """Tune a model on a table, as ``kelm tune`` does. The same call resumes a stopped run.

    Args:
        data: A file's path or a DataFrame.
        target: The column to predict, or ``"last"``.
        out: The run folder.
        storage: A database URL or a ``.log`` journal, for several workers.
        log: Called with each line of the account of what was read; ``print`` shows them.
        progress: Called after each batch with the trials done, their total, and the best score
            in words.

    Returns:
        The content of the run's ``metrics.json``.

    Raises:
        ValueError: If the table cannot be read in one way only, or ``out`` holds another run.

    Example:
        >>> import sklearn.datasets, tempfile
        >>> wine = sklearn.datasets.load_wine(as_frame=True).frame
        >>> with tempfile.TemporaryDirectory() as run:
        ...     metrics = tune_table(wine, target="target", out=run, model="kelm", trials=16)
        >>> metrics["task"], metrics["rows"]
        ('classification', {'train': 142, 'test': 36})
    """
    out, reading, tuning = Path(out), DataOptions.taken_from(options), TuneOptions(**options)
    files.check_not_overwritten([data, reading.test_data], (out / n for n in files.RUN_FILES))
    say = log or (lambda line: None)
    with RunFolder(out, storage) as folder:
        # A stored run goes on with the columns it has, though a new one might leave some out.
        keep = folder.stored_settings().get("features", ())
        try:
            dataset = read_dataset(data, target, reading, tuning.metric, keep)
            split = split_dataset(dataset, tuning.seed, [tuning.model], keep)
        except ValueError as error:
            raise ValueError(f"{error} {folder.advice_for_earlier_run()}".strip()) from None
        for line in reading_summary(split) if log else ():
            say(line)
        test_rows = split.test_table()  # read now, since the file may change during the search
        # Bad settings are refused here, before the folder is written to.
        objective = objective_for(split, tuning.model, tuning, tuning.seed)
        tuner = Tuner(
            objective,
            sampler=tuning.sampler,
            variant=tuning.variant,
            n_trials=tuning.trials,
            seed=tuning.seed,
            n_jobs=tuning.jobs,
            patience=tuning.patience,
            timeout=tuning.timeout,
        )
        settings = {"format_version": files.FORMAT_VERSION} | settings_of(split, tuning)
        settings |= {"model": tuning.model.lower(), "sampler": tuner.sampler_name}
        settings |= {"variant": tuner.variant}
        if (version := objective.recipe.version) > 1:
            settings["recipe"] = version
        study = folder.open_study(settings, tuner.open_study)
        if done := n_complete(study):
            say(f"Resuming after {done:,} trials.")
        plot = DashboardPlot(value_name=objective.metric.loss_label)

        def after_batch(study: optuna.Study) -> None:
            plot(study)
            if progress:
                done, metric = n_complete(study), objective.metric
                best = shown(metric.flipped(study.best_value) if done else None)
                progress(done, max(tuner.n_trials, done), f"trials  best {metric.label} {best}")

        # The best trial is read under the lock, so the last worker to write has seen the most.
        best = tuner.tune(study, folder.storage, progress=after_batch, before_fit=folder.lock)
        plot.update(study)
        command = command_line("tune", data, dataset.target.name, out, reading, tuning)
        with reproducible_threads(tuner.n_threads):
            metrics = _search_metrics(split, tuner, study, best) | {"settings": settings}
            model = table_model(split, best, tuning, split.train)
            effects = Effects(split, model.responses, tuning.seed)
            model = model.weighted(effects.importance)
            metrics |= _training_metrics(split, model)
            metrics |= {"importance": effects.importance, "duplicates": effects.duplicates}
            contents, scored, results = {}, split, pd.DataFrame()
            if len(split.test):
                results = model.results(dataset.values, split.test_origins)
                contents[files.TEST_PREDICTIONS] = with_results(test_rows, results)
                scored, results = with_predictions(split, results)
            if len(results):
                baselines = baseline_outcomes(scored, tuning.seed, tuning.class_weight)
                metrics |= held_out_metrics(scored, results, baselines, objective.metric)
                metrics["baseline_rows"] = len(baseline_cases(split, tuning.seed))
                metrics["test_scorings"] = _note_scoring(study, best.trial.number)
            if tuning.refit_all and len(split.test):
                best = _refitted(split, objective, best, tuning)
                model = table_model(split, best, tuning, np.arange(len(split.y)))
                model, metrics["refitted_on_all"] = model.weighted(effects.importance), True
            metrics["approximate"] = final_step(best.estimator).is_approximate_
            report = Report(scored, metrics, tuning.language)
            contents[files.REPORT] = report.to_bytes(results, effects, study, command)
        contents[files.MODEL] = model_bytes(model)
        contents[files.METRICS] = json.dumps(metrics, indent=2, allow_nan=False).encode()
        folder.write(contents)
    return json.loads(contents[files.METRICS])


def _search_metrics(
    data: SplitData, tuner: Tuner, study: optuna.Study, best: TuningResult
) -> dict[str, Any]:
    """``metrics.json`` as it is for a run without test rows."""
    objective, model, params = tuner.objective, final_step(best.estimator), best.trial.params
    weights = getattr(model, "feature_weights_", None)
    undefined = () if data.levels is None else METRICS_OF_LEVELS
    return {
        "format_version": files.FORMAT_VERSION,
        "task": "classification" if data.dataset.classifies else "regression",
        "rows": {"train": len(data.train), "test": len(data.test)},
        "search_rows": len(objective.rows),
        "features": data.feature_columns(),
        "columns": column_roles(data),
        "split": split_in_words(data),
        "split_kind": data.split,
        "notes": notes(data),
        "trials": n_complete(study),
        "best_params": params,
        "members": getattr(model, "shares_", None),
        "feature_weights": None if weights is None else data.preprocessor.by_column(weights),
        "approximate": model.is_approximate_,
        "refitted_on_all": False,
        "metric": objective.metric.name,
        "cv": {k: v for k, v in tuner.validate(study).items() if k not in undefined},
        "test": {},
        "baselines": {},
        "test_scorings": 0,
    }


def _training_metrics(data: SplitData, model: TableModel) -> dict[str, Any]:
    """The scores on the training rows, or on a sample of many; and a target's span and limits."""
    cases = data.train[:: 1 + (len(data.train) - 1) // _MOST_SCORED_TRAINING_ROWS]
    results = model.results(data.dataset.values, data.origins[cases])
    scored, results = with_predictions(replace(data, test=cases), results)
    found = {"train": outcomes_of(data.y[scored.test], results).scores()}
    if data.dataset.classifies:
        return found
    return found | {
        "target_span": extremes(data.dataset.values[model.target]),
        "target_range": model.target_range,
    }


def _note_scoring(study: optuna.Study, trial: int) -> int:
    """Note in the study that this trial's model has seen the test rows, and count all that have."""
    tested = sorted({*study.user_attrs.get("tested_trials", []), trial})
    study.set_user_attr("tested_trials", tested)
    return len(tested)


def _refitted(
    data: SplitData, objective: Objective, best: TuningResult, options: TuneOptions
) -> TuningResult:
    """The best trial's model, fitted on the test rows too."""
    X, y = data.to_learn(np.arange(len(data.y)))
    weights = row_weights(y, None, options.class_weight)
    estimator, predictor = objective.fit(best.trial.params, (X, y, weights))
    near = best.neighbourhood and best.neighbourhood.including(data.X[data.test])
    return replace(best, estimator=estimator, predictor=predictor, neighbourhood=near)
