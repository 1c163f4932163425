"""Comparing models and samplers on a table."""

from __future__ import annotations

import os
import uuid
from collections.abc import Callable
from dataclasses import asdict, dataclass, field, replace
from functools import lru_cache
from pathlib import Path
from typing import Any

from optuna import Study
from optuna.storages import BaseStorage

from kelm_models.data.dataset import Dataset
from kelm_models.data.description import notes, split_in_words
from kelm_models.data.problem import Problem
from kelm_models.data.reading import Source
from kelm_models.estimators.scores import metric_named
from kelm_models.options import CompareOptions, DataOptions, TuneOptions
from kelm_models.report.metrics import metrics_of
from kelm_models.runs.command_lines import command_line
from kelm_models.runs.files import check_not_overwritten
from kelm_models.runs.results import held_out_results, table_model
from kelm_models.runs.setup import problem_for, search_for, settings_of
from kelm_models.tuning.fitted import Fitted
from kelm_models.tuning.recipes import recipe_for
from kelm_models.tuning.samplers import SamplerSource
from kelm_models.tuning.tuner import Search
from optuna_swarm.comparison.entrants import NO_VARIANT, entrants_of, reference_of
from optuna_swarm.comparison.outcome import Comparison
from optuna_swarm.comparison.runs import OUTPUTS, SETTINGS, Run, Venue, carry_out
from optuna_swarm.samplers import SAMPLERS


def compare_table(
    data: Source,
    *,
    target: str,
    out: str | os.PathLike[str],
    storage: str | None = None,
    on_read: Callable[[Problem], None] | None = None,
    progress: Callable[[int, int], None] | None = None,
    **options: Any,
) -> Comparison:
    """``kelm compare``, with ``options`` as in :func:`tune_table`.

    With one model, all runs share one split and its folds. With several, each seed draws its own.
    """
    out, reading, given = Path(out), DataOptions.taken_from(options), CompareOptions(**options)
    check_not_overwritten([data, reading.test_data], (out / n for n in (*OUTPUTS, SETTINGS)))
    models = list(dict.fromkeys(model.lower() for model in given.models))
    for model in models:
        recipe_for(model, is_sparse=False)
    entrants = entrants_of(
        [_with_variant(name, given.variant) for name in given.samplers], given.trials
    )
    reference = reference_of(entrants, given.reference).label
    dataset = Dataset.read(data, str(target), reading, given.metric)
    metric = metric_named(given.metric, dataset.classifies)
    tuning = replace(
        TuneOptions.taken_from(asdict(given)), metric=metric.name, variant=None, jobs=1
    )
    work = _Tune(dataset, tuning, tuple(models))
    for model in models:  # refuses bad settings before the folder is touched
        problem, _ = _prepared(work, model, given.seed)
    if on_read:
        on_read(problem)

    settings = settings_of(problem, tuning) | {
        "trials": given.trials,
        "several models": work.redraws,
    }
    seeds = range(given.seed, given.seed + given.seeds)
    runs = [Run(model, entrant, seed) for model in models for seed in seeds for entrant in entrants]
    results = []
    for result in carry_out(runs, work, Venue(settings, "minimize", out, storage), given.jobs):
        curve = [metric.flipped(value) for value in result.curve]
        results.append(replace(result, score=curve[-1], curve=curve))
        if progress:
            progress(len(results), len(runs))
    _prepared.cache_clear()
    sharing = (
        "Each seed draws its own split and folds."
        if work.redraws
        else "All runs share one split and its folds."
    )
    if work.redraws and (problem.split == "time" or dataset.test_table):
        sharing = "All runs share one split, so the findings hold for these rows only."
    comparison = Comparison(
        results,
        reference,
        metric.higher_is_better,
        f"validation {metric.label}",
        (metric.name, metric.higher_is_better)
        if results[0].test.get(metric.name) is not None
        else None,
        # Without test rows, the folds overlap in the same way.
        len(problem.test) / len(problem.train) or 1 / (reading.folds - 1),
        (
            f"{dataset.table.source}, predicting {dataset.target.name}.",
            f"{split_in_words(problem)} {sharing}",
            *notes(problem),
            command_line("compare", data, dataset.target.name, out, reading, given),
        ),
    )
    comparison.save(out)
    return comparison


def _with_variant(name: str, variant: str | None) -> str:
    key = name.lower()
    applies = key in SAMPLERS and variant in SAMPLERS[key]().variants
    return f"{name}:{variant}" if applies else name


@dataclass(frozen=True)
class _Tune:
    """Copies in worker processes are equal, so that each prepares a split only once."""

    dataset: Dataset = field(compare=False)
    options: TuneOptions
    models: tuple[str, ...]
    token: uuid.UUID = field(default_factory=uuid.uuid4)

    @property
    def redraws(self) -> bool:
        return len(self.models) > 1

    def __call__(self, run: Run, study: Study, storage: BaseStorage) -> dict[str, float | None]:
        problem, search = _prepared(
            self, run.model, run.seed if self.redraws else self.options.seed
        )
        variant = None if run.entrant.variant == NO_VARIANT else run.entrant.variant
        samplers = SamplerSource(run.entrant.name, variant, search.n_trials, run.seed)
        replace(search, samplers=samplers).run(study, storage)
        if not len(problem.test):
            return {}
        with search.on_threads():
            model = table_model(problem, Fitted.of(search.objective, study.best_trial), None)
            predicted = held_out_results(problem, model)["prediction"].to_numpy()
        return metrics_of(problem.y[problem.test], predicted)


@lru_cache(maxsize=1)
def _prepared(work: _Tune, model: str, seed: int) -> tuple[Problem, Search]:
    problem = problem_for(work.dataset, seed, work.models)
    return problem, search_for(problem, replace(work.options, model=model, seed=seed))
