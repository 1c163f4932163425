"""``kelm tune``: from a table to a run folder with the study, the model and its test results."""

from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import optuna

from kelm_models.features.split_data import Holdout, SplitData
from kelm_models.io.reading import Source
from kelm_models.linalg.threads import reproducible_threads
from kelm_models.options import DataOptions, PathLike, TuneOptions, takes_options
from kelm_models.report.page import Sections
from kelm_models.report.reading import column_roles, notes, reading_summary, split_in_words
from kelm_models.runs import files
from kelm_models.runs.fits import Fit, assessed, run_contents, run_metrics
from kelm_models.runs.folder import RunFolder
from kelm_models.runs.refit import refitted
from kelm_models.runs.rows import RunRows
from kelm_models.runs.settings import (
    METRICS_OF_LEVELS,
    command_line,
    has_own_intervals,
    objective_for,
    read_dataset,
    settings_of,
    split_dataset,
)
from kelm_models.runs.versions import settled_rows
from kelm_models.tuning.tuner import Tuner, TuningResult, final_step, n_complete
from optuna_swarm import DashboardPlot
from optuna_swarm.reporting.tables import shown

Progress = Callable[[int, int, str], None]


@takes_options(DataOptions, TuneOptions)
def tune_table(
    data: Source,
    *,
    target: str | Sequence[str],
    out: PathLike,
    storage: str | None = None,
    log: Callable[[str], None] | None = None,
    progress: Callable[[int, int, str], None] | None = None,
    **options: Any,
) -> dict[str, Any]:
    """Tune a model on a table, as ``kelm tune`` does. The same call resumes a stopped run.

    Args:
        data: A file's path or a DataFrame.
        target: The column to predict, or ``"last"``, or a list of several columns of numbers.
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
            holdout = Holdout.shared(dataset, tuning.seed) if dataset.other_targets else None
            splits = [
                split_dataset(own, tuning.seed, [tuning.model], keep, holdout)
                for own in dataset.for_each_target()
            ]
        except ValueError as error:
            raise ValueError(f"{error} {folder.advice_for_earlier_run()}".strip()) from None
        for line in reading_summary(splits) if log else ():
            say(line)
        rows = RunRows.of(splits, tuning)  # now, since the file may change during the search
        # Bad settings are refused here, before the folder is written to.
        tuners = [_tuner(split, tuning) for split in splits]
        each = [*map(partial(_settings, options=tuning), splits, tuners, strict=True)]
        rows.settings = _joint_settings(each)
        studies = [folder.open_study(rows.settings, tuners[0].open_study)]
        for own, tuner in zip(each[1:], tuners[1:], strict=True):
            studies.append(folder.further_study(own["target"], tuner.open_study))
        if done := sum(map(n_complete, studies)):
            say(f"Resuming after {done:,} trials.")
        names = tuple(column.name for column in dataset.targets)
        command, fits = command_line("tune", data, names, out, reading, tuning), []
        for split, settings, study in zip(splits, each, studies, strict=True):
            tuner = tuners.pop(0)  # so that each search frees its matrices for the next
            shows = progress and _for_target(progress, settings["target"], len(names))
            # The best trial is read under the lock, so the last worker to write has seen the most.
            best = _searched(
                tuner, study, folder, shows, not has_own_intervals(split), locks=not tuners
            )
            with reproducible_threads(tuner.n_threads):
                metrics = _search_metrics(split, tuner, study, best) | {"settings": settings}
                fit = assessed(split, tuner.objective, best, tuning, metrics)
                fits.append(_with_search(fit, split, study, tuning, command))
        if (earlier := settled_rows(out)) and earlier.n_updates:
            say(f"Keeping the {(earlier.batches > 0).sum():,} rows that updates have added.")
            rows = rows.with_updates_of(earlier)
            fits = refitted(rows, fits, thorough=True)
        folder.write(run_contents(rows, fits))
    return run_metrics(rows, fits)


def _tuner(data: SplitData, options: TuneOptions) -> Tuner:
    return Tuner(
        objective_for(data, options.model, options, options.seed),
        sampler=options.sampler,
        variant=options.variant,
        n_trials=options.trials,
        seed=options.seed,
        n_jobs=options.jobs,
        patience=options.patience,
        timeout=options.timeout,
    )


def _settings(data: SplitData, tuner: Tuner, options: TuneOptions) -> dict[str, Any]:
    settings = {"format_version": files.FORMAT_VERSION} | settings_of(data, options)
    settings |= {"model": options.model.lower(), "sampler": tuner.sampler_name}
    version = tuner.objective.recipe.version
    return settings | {"variant": tuner.variant} | ({"recipe": version} if version > 1 else {})


def _joint_settings(each: list[dict[str, Any]]) -> dict[str, Any]:
    """The settings of a run, from those of its targets."""
    if len(each) == 1:
        return each[0]
    features = list(dict.fromkeys(name for own in each for name in own["features"]))
    lists = {key: [own[key] for own in each] for key in ("target", "data", "test rows")}
    return each[0] | lists | {"features": features}


def _for_target(progress: Progress, target: str, n_targets: int) -> Progress:
    suffix = f" for {target}" * (n_targets > 1)
    return lambda done, total, text: progress(done, total, text + suffix)


def _searched(
    tuner: Tuner,
    study: optuna.Study,
    folder: RunFolder,
    progress: Progress | None,
    calibrates: bool,
    *,
    locks: bool,
) -> TuningResult:
    metric = tuner.objective.metric
    plot = DashboardPlot(value_name=metric.loss_label)

    def after_batch(study: optuna.Study) -> None:
        plot(study)
        if progress:
            done = n_complete(study)
            best = shown(metric.flipped(study.best_value) if done else None)
            progress(done, max(tuner.n_trials, done), f"trials  best {metric.label} {best}")

    before_fit = folder.lock if locks else None
    best = tuner.tune(
        study, folder.storage, progress=after_batch, before_fit=before_fit, calibrates=calibrates
    )
    plot.update(study)
    return best


def _with_search(
    fit: Fit, data: SplitData, study: optuna.Study, options: TuneOptions, command: str
) -> Fit:
    """Add the search's sections, and count the trials whose models have seen the test rows."""
    if fit.metrics["test"]:
        tested = sorted({*study.user_attrs.get("tested_trials", []), study.best_trial.number})
        study.set_user_attr("tested_trials", tested)
        fit.metrics["test_scorings"] = len(tested)
    fit.sections |= Sections(data, fit.metrics, options.language).of_search(study, command)
    return fit


def _search_metrics(
    data: SplitData, tuner: Tuner, study: optuna.Study, best: TuningResult
) -> dict[str, Any]:
    """``metrics.json`` as it is for a run without test rows."""
    objective, model, params = tuner.objective, final_step(best.estimator), best.params
    undefined = () if data.levels is None else METRICS_OF_LEVELS
    return {
        "format_version": files.FORMAT_VERSION,
        "task": "classification" if data.dataset.classifies else "regression",
        "rows": data.row_counts,
        "search_rows": data.n_rows_of(data.train[objective.rows]),
        "features": data.feature_columns(),
        "columns": column_roles(data),
        "split": split_in_words(data),
        "split_kind": data.split,
        "notes": notes(data),
        "trials": n_complete(study),
        "best_params": params,
        "members": getattr(model, "shares_", None),
        "refitted_on_all": False,
        "metric": objective.metric.name,
        "cv": {k: v for k, v in tuner.validate(study).items() if k not in undefined},
        "test": {},
        "baselines": {},
        "test_scorings": 0,
    }
