"""``kelm compare``: samplers and models on a table, over many seeds."""

import uuid
import warnings
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import lru_cache
from pathlib import Path
from typing import Any

from optuna import Study
from optuna.distributions import CategoricalDistribution
from optuna.storages import BaseStorage
from optuna.trial import FrozenTrial, create_trial

from kelm_models.features.split_data import SplitData
from kelm_models.io.dataset import Dataset
from kelm_models.io.reading import Source
from kelm_models.linalg.threads import reproducible_threads
from kelm_models.messages import Message, joined
from kelm_models.metrics import METRICS, Scores, metric_named
from kelm_models.options import CompareOptions, DataOptions, PathLike, takes_options
from kelm_models.report.evaluation import with_predictions
from kelm_models.report.reading import notes, reading_summary, split_in_words
from kelm_models.report.scoring import outcomes_of
from kelm_models.runs.files import check_not_overwritten
from kelm_models.runs.settings import (
    command_line,
    objective_for,
    read_dataset,
    results_of,
    settings_of,
    split_dataset,
    table_model,
)
from kelm_models.tuning.objective import Objective
from kelm_models.tuning.tuner import Tuner
from optuna_swarm import (
    Comparison,
    ComparisonRun,
    SmallBudgetWarning,
    StaleError,
    run_comparison,
    setdefault_attr,
)
from optuna_swarm.reporting.folders import changed_settings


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

    With one model, all runs share one split and its folds. With several, or with untuned
    ones, each seed draws its own. Beside names, ``samplers`` takes all that
    :func:`optuna_swarm.compare` takes, such as your own algorithms, in a list or a dict by name.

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
    own_samplers = _own_samplers_from(options)
    out, reading, given = Path(out), DataOptions.taken_from(options), CompareOptions(**options)
    check_not_overwritten([data, reading.test_data], (out / name for name in Comparison.FILES))
    models, untuned = (
        tuple(dict.fromkeys(map(str.lower, names))) for names in (given.models, given.untuned)
    )
    dataset = read_dataset(data, target, reading, given.metric)
    if dataset.other_targets:
        raise ValueError("A comparison takes one target.")
    metric = metric_named(given.metric, dataset.classifies)
    job = _TuningJob(dataset, replace(given, metric=metric.name), (*models, *untuned))
    for model in job.models:  # bad settings are refused here, before the folder is written to
        split, _ = _prepared(job, model, given.seed)
    if log:
        for line in reading_summary([split]):
            log(line)
    sharing = Message("All runs share one split and its folds.")
    score_name = Message("search {metric}", metric=metric.label)
    if job.redraws:
        sharing = Message("Each seed draws its own split and folds.")
        score_name = Message("validation {metric}", metric=metric.label)
        if split.split == "time" or dataset.test_table:
            sharing = Message("All runs share one split, so the findings hold for these rows only.")
    settings = settings_of(split, job.options) | {
        "trials": given.trials,
        "several models": job.redraws,
    }
    # As in a run's settings, these are stored only when they are set.
    optional = {"population": given.population, "target range": given.target_range}
    command = command_line("compare", data, dataset.target.name, out, reading, given)
    try:
        return run_comparison(
            job,
            given.samplers if own_samplers is None else own_samplers,
            models=models,
            untuned=untuned,
            variant=given.variant,
            population_size=given.population,
            check=job.check,
            seeds=range(given.seed, given.seed + given.seeds),
            n_trials=given.trials,
            settings=settings | {name: value for name, value in optional.items() if value},
            reference=given.reference,
            out=out,
            storage=storage,
            n_jobs=given.jobs,
            order="seed",  # so that consecutive runs share what `_prepared` holds
            progress=progress and (lambda done, total: progress(done, total, "runs")),
            to_score=metric.flipped,
            higher_is_better=metric.higher_is_better,
            score_name=score_name,
            validates=job.redraws,
            test_metric=metric.name,
            # Without test rows, the folds overlap in the same way.
            overlap=len(split.test) / len(split.train) or 1 / (reading.folds - 1),
            notes=(
                Message(
                    "{source}, predicting {target}.",
                    source=dataset.table.source,
                    target=dataset.target.name,
                ),
                joined([split_in_words(split), sharing], " "),
                *notes(split),
            ),
            command=command if own_samplers is None else None,
            language=given.language,
        )
    finally:
        _prepared.cache_clear()


def _own_samplers_from(options: dict[str, Any]) -> Any:
    """Remove and return the samplers, if they are more than the names that a command line holds."""
    if isinstance(samplers := options.get("samplers", ""), str):
        return None
    if isinstance(samplers, Iterable) and not isinstance(samplers, Mapping):
        options["samplers"] = samplers = list(samplers)
        if all(isinstance(sampler, str) for sampler in samplers):
            return None
    return options.pop("samplers")


@dataclass(frozen=True)
class _TuningJob:
    """Tunes and tests one run of a comparison.

    Copies in a worker process compare equal by ``token``, so the worker prepares a split only once.
    """

    dataset: Dataset = field(compare=False)
    options: CompareOptions
    models: tuple[str, ...]
    token: uuid.UUID = field(default_factory=uuid.uuid4)
    # The settings and `check` vouch for a stored run, so the job itself need not be digested.
    fingerprint = "kelm compare"

    @property
    def redraws(self) -> bool:
        """Whether each seed draws its own split and folds."""
        return len(self.models) > 1

    def check(self, run: ComparisonRun, study: Study) -> None:
        """Refuse a stored run whose rows, folds, metric or search space were other ones."""
        _, objective = self._prepared(run)
        stored = setdefault_attr(study, "objective", lambda: objective.fingerprint)
        changed = changed_settings(stored, objective.fingerprint)
        if "search space" in changed and objective.recipe.version > 1:
            raise StaleError(
                f"{run.model} now has a better search than in the stored runs, which are left as "
                "they are. A new comparison needs a new folder as --out."
            )
        if changed:
            raise StaleError(
                f"The stored runs of {run.model} were made with other {' and '.join(changed)}, as "
                "when a column of groups or times has changed. They are left as they are, and a "
                "new comparison needs a new folder as --out."
            )

    def _prepared(self, run: ComparisonRun) -> tuple[SplitData, Objective]:
        return _prepared(self, run.model, run.seed if self.redraws else self.options.seed)

    def __call__(self, run: ComparisonRun, study: Study, storage: BaseStorage) -> Scores:
        data, objective = self._prepared(run)
        if run.entrant.is_untuned and not study.get_trials(deepcopy=False):
            objective.claim(study)
            study.add_trial(_untuned_trial(objective))
        n_trials = 1 if run.entrant.is_untuned else self.options.trials
        tuner = Tuner(
            objective,
            sampler=run.make_sampler,
            variant=None,
            n_trials=n_trials,
            seed=run.seed,
            n_jobs=1,
        )
        calibrates = objective.metric.needs_probabilities
        with warnings.catch_warnings(action="ignore", category=SmallBudgetWarning):  # it is noted
            best = tuner.tune(study, storage, calibrates=calibrates)
        model = table_model(data, best, self.options, data.train)
        found: Scores = {}
        if self.redraws:  # the model with more to tune would win by its best trial's luck
            found["validation"] = tuner.validate(study)[objective.metric.name]
        if not len(data.test):
            return found
        with reproducible_threads():
            results = results_of(model, data, data.test)
        data, results = with_predictions(data, results)
        scores = outcomes_of(data.y[data.test], results).scores()
        return found | {n: v for n, v in scores.items() if calibrates or not METRICS[n].is_soft}


def _untuned_trial(objective: Objective) -> FrozenTrial:
    """Evaluate the model's defaults, which need not lie within the ranges that are searched."""
    defaults = objective.recipe.untuned() | dict(objective.recipe.space().fixed)
    params = {name: defaults[name] for name in objective.distributions}
    with reproducible_threads():
        value = objective.evaluate(params)
    only = {name: CategoricalDistribution([default]) for name, default in params.items()}
    return create_trial(params=params, distributions={**only}, value=value)


@lru_cache(maxsize=1)
def _prepared(job: _TuningJob, model: str, seed: int) -> tuple[SplitData, Objective]:
    data = split_dataset(job.dataset, seed, job.models)
    return data, objective_for(data, model, job.options, seed)
