"""``kelm compare``: samplers and models on a table, over many seeds."""

from __future__ import annotations

import uuid
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import lru_cache
from pathlib import Path
from typing import Any

from optuna import Study
from optuna.storages import BaseStorage

from kelm_models.features.split_data import SplitData
from kelm_models.io.dataset import Dataset
from kelm_models.io.reading import Source
from kelm_models.linalg.threads import reproducible_threads
from kelm_models.metrics import METRICS, Scores, metric_named
from kelm_models.options import CompareOptions, DataOptions, PathLike, takes_options
from kelm_models.report.evaluation import outcomes_of, with_predictions
from kelm_models.report.reading import notes, reading_summary, split_in_words
from kelm_models.runs.files import check_not_overwritten
from kelm_models.runs.settings import (
    command_line,
    objective_for,
    read_dataset,
    settings_of,
    split_dataset,
    table_model,
)
from kelm_models.tuning.objective import Objective
from kelm_models.tuning.tuner import Tuner
from optuna_swarm import SAMPLERS, Comparison, ComparisonRun, run_comparison


@takes_options(DataOptions, CompareOptions)
def compare_table(
    data: Source,
    *,
    target: str,
    out: PathLike,
    storage: str | None = None,
    log: Callable[[str], None] | None = None,
    progress: Callable[[int, int, str], None] | None = None,
    **options: Any,
) -> Comparison:
    """Compare samplers and models on a table, as ``kelm compare`` does. The same call resumes.

    With one model, all runs share one split and its folds. With several, each seed draws its own.

    Args:
        data: A file's path or a DataFrame.
        target: The column to predict, or ``"last"``.
        out: The folder for the tables, the report and the studies.
        storage: A database URL or a ``.log`` journal, to hold the studies instead.
        log: Called with each line of the account of what was read; ``print`` shows them.
        progress: Called after each run with the runs done, their total, and the word "runs".

    Returns:
        The results and their tests, as an :class:`optuna_swarm.Comparison`.

    Example:
        >>> import sklearn.datasets, tempfile
        >>> iris = sklearn.datasets.load_iris(as_frame=True).frame
        >>> with tempfile.TemporaryDirectory() as out:
        ...     comparison = compare_table(
        ...         iris, target="target", out=out, samplers=["dbo"], trials=8, seeds=2, jobs=1
        ...     )
        >>> sorted(comparison.summary["sampler"])
        ['dbo', 'random']
    """
    out, reading, given = Path(out), DataOptions.taken_from(options), CompareOptions(**options)
    check_not_overwritten([data, reading.test_data], (out / name for name in Comparison.FILES))
    models = tuple(dict.fromkeys(model.lower() for model in given.models))
    dataset = read_dataset(data, target, reading, given.metric)
    metric = metric_named(given.metric, dataset.classifies)
    job = _TuningJob(dataset, replace(given, metric=metric.name), models)
    for model in models:  # bad settings are refused here, before the folder is written to
        split, _ = _prepared(job, model, given.seed)
    if log:
        for line in reading_summary(split):
            log(line)
    sharing = "All runs share one split and its folds."
    if job.redraws:
        is_fixed = split.split == "time" or dataset.test_table
        sharing = (
            "All runs share one split, so the findings hold for these rows only."
            if is_fixed
            else "Each seed draws its own split and folds."
        )
    settings = settings_of(split, job.options)
    try:
        return run_comparison(
            job,
            [_with_variant(name, given.variant) for name in given.samplers],
            models=models,
            seeds=range(given.seed, given.seed + given.seeds),
            n_trials=given.trials,
            settings=settings | {"trials": given.trials, "several models": job.redraws},
            reference=given.reference,
            out=out,
            storage=storage,
            n_jobs=given.jobs,
            order="seed",  # so that consecutive runs share what `_prepared` holds
            progress=progress and (lambda done, total: progress(done, total, "runs")),
            to_score=metric.flipped,
            higher_is_better=metric.higher_is_better,
            score_name=f"{'validation' if job.redraws else 'search'} {metric.label}",
            validates=job.redraws,
            test_metric=metric.name,
            # Without test rows, the folds overlap in the same way.
            overlap=len(split.test) / len(split.train) or 1 / (reading.folds - 1),
            notes=(
                f"{dataset.table.source}, predicting {dataset.target.name}.",
                f"{split_in_words(split)} {sharing}",
                *notes(split),
            ),
            command=command_line("compare", data, dataset.target.name, out, reading, given),
        )
    finally:
        _prepared.cache_clear()


def _with_variant(name: str, variant: str | None) -> str:
    key = name.lower()
    applies = key in SAMPLERS and variant in SAMPLERS[key]().variants
    return f"{name}:{variant}" if applies else name


@dataclass(frozen=True)
class _TuningJob:
    """Tunes and tests one run of a comparison.

    Copies in a worker process compare equal by ``token``, so the worker prepares a split only once.
    """

    dataset: Dataset = field(compare=False)
    options: CompareOptions
    models: tuple[str, ...]
    token: uuid.UUID = field(default_factory=uuid.uuid4)

    @property
    def redraws(self) -> bool:
        """Whether each seed draws its own split and folds."""
        return len(self.models) > 1

    def __call__(self, run: ComparisonRun, study: Study, storage: BaseStorage) -> Scores:
        data, objective = _prepared(
            self, run.model, run.seed if self.redraws else self.options.seed
        )
        tuner = Tuner(
            objective,
            sampler=run.entrant.name,
            variant=run.entrant.variant,
            n_trials=self.options.trials,
            seed=run.seed,
            n_jobs=1,
        )
        if objective.recipe.version > 1 and study.user_attrs.get("objective") not in (
            None,
            objective.fingerprint,
        ):
            raise ValueError(
                f"{run.model} now has a better search than in the stored runs, which are left as "
                "they are. A new comparison needs a new folder as --out."
            )
        calibrates = objective.metric.needs_probabilities
        model = table_model(
            data, tuner.tune(study, storage, calibrates=calibrates), self.options, data.train
        )
        found: Scores = {}
        if self.redraws:  # the model with more to tune would win by its best trial's luck
            found["validation"] = tuner.validate(study)[objective.metric.name]
        if not len(data.test):
            return found
        with reproducible_threads():
            results = model.results(data.dataset.values, data.test_origins)
        data, results = with_predictions(data, results)
        scores = outcomes_of(data.y[data.test], results).scores()
        return found | {n: v for n, v in scores.items() if calibrates or not METRICS[n].is_soft}


@lru_cache(maxsize=1)
def _prepared(job: _TuningJob, model: str, seed: int) -> tuple[SplitData, Objective]:
    data = split_dataset(job.dataset, seed, job.models)
    return data, objective_for(data, model, job.options, seed)
