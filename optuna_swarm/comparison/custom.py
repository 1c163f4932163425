"""Comparing samplers and models on studies that the caller runs."""

import math
import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any, Literal

import numpy as np
from optuna import Study

from optuna_swarm.comparison.folder import ComparisonFolder
from optuna_swarm.comparison.fronts import ScoredRuns, score_fronts
from optuna_swarm.comparison.plan import Direction, Plan, execute
from optuna_swarm.comparison.results import Comparison
from optuna_swarm.comparison.runs import ComparisonRun, Runner, RunResult
from optuna_swarm.comparison.samplers import UNTUNED, Samplers
from optuna_swarm.comparison.study_runs import Optimize, StudyRunner


def run_comparison(
    optimize: Optimize,
    samplers: Samplers,
    *,
    models: Sequence[str],
    seeds: int | Iterable[int],
    n_trials: int,
    settings: Mapping[str, Any],
    untuned: Sequence[str] = (),
    variant: str | None = None,
    population_size: int | None = None,
    noisy: bool = False,
    check: Callable[[ComparisonRun, Study], object] | None = None,
    direction: Direction | None = None,
    directions: Sequence[Direction] | None = None,
    reference_point: Sequence[float] | None = None,
    reference: str | None = None,
    out: str | os.PathLike[str] | None = None,
    storage: str | None = None,
    n_jobs: int = -1,
    order: Literal["sampler", "seed"] = "sampler",
    progress: Callable[[int, int], None] | None = None,
    to_score: Callable[[float], float] | None = None,
    higher_is_better: bool | None = None,
    score_name: str | None = None,
    validates: bool = False,
    test_metric: str | None = None,
    overlap: float | None = None,
    notes: Sequence[str] = (),
    command: str | None = None,
    language: str = "en",
) -> Comparison:
    """Compare samplers and models, with a function of your own that runs each study.

    Use it in place of :func:`compare` to run trials in batches, to compare several models, or to
    report test metrics. All arguments are checked before ``out`` is touched.

    Args:
        optimize: ``optimize(run, study, storage)`` sets the study's sampler for a
            :class:`ComparisonRun`, runs the trials that the study still lacks, and returns test
            metrics by name, or ``{}``. With several jobs, it is called in other processes.
        samplers: As for :func:`compare`. Random search is added if it is missing.
        models: The names of the models or objectives. Every sampler runs on each of them.
        seeds: How many seeds, or which.
        n_trials: The budget of each run, for building the samplers.
        settings: JSON values for all that the results depend on, apart from a run's model,
            sampler and seed. A folder that was started with other settings is refused.
        untuned: Models that also run with their default settings. Such a run's entrant has the
            name ``"untuned"`` and a true ``is_untuned``. ``optimize`` is to give it one trial.
        variant: As for :func:`compare`.
        population_size: As for :func:`compare`.
        noisy: Whether a run can give other values when it is repeated. If the code of ``optimize``
            or of a sampler has changed, or any data that it refers to, a stored run is repeated
            and must give the same trials. A noisy one is refused.
        check: ``check(run, study)`` is called for each stored study before any is used. It
            refuses an outdated one by raising :class:`StaleError`.
        direction: The direction of the studies; by default ``"minimize"``.
        directions: As for :func:`compare`. Several objectives rule out ``to_score``,
            ``validates`` and ``higher_is_better=False``.
        reference_point: As for :func:`compare`. All models share it.
        reference: The sampler that the others are tested against; by default the first.
        out: A folder for the files in :attr:`Comparison.FILES` and a study file for each run.
        storage: A database URL or a ``.log`` journal, to hold the studies instead.
        n_jobs: How many runs at once; -1 uses all cores.
        order: The order of the runs and results: by model, sampler and seed for ``"sampler"``,
            or by model, seed and sampler for ``"seed"``.
        progress: Called after each run with the number of finished runs and of all runs.
        to_score: Turns a study's value into the score that is shown, such as a loss into an
            accuracy. By default the value itself is shown.
        higher_is_better: Whether a higher score, and a higher ``test_metric``, is better. By
            default this follows ``direction``.
        score_name: What captions and axes call the score; by default "objective value" or
            "hypervolume".
        validates: Whether ``optimize`` also returns ``"validation"``, a score that the search has
            not seen. Runs are then ranked by that, and not by their best trial.
        test_metric: The test metric on which the models are tested, if ``optimize`` returns it.
        overlap: Test rows / training rows, if each seed draws its own split of one table. Models
            are then compared by a corrected t-test.
        notes: Paragraphs for the report's section "Method".
        command: A command line that repeats the comparison, shown after the notes.
        language: The language of the summaries and the report, ``"en"`` or ``"zh"``.

    Returns:
        The tables and tests. They are also saved in ``out``, if that is given.

    Raises:
        ValueError: If ``out`` holds other files or an outdated comparison, if a
            sampler cannot search several objectives, or if no run on several objectives has a
            finite, feasible trial. Otherwise a run without one ranks last.

    Example:
        >>> def optimize(run, study, storage):
        ...     power = {"cone": 1, "bowl": 2}[run.model]
        ...     study.sampler = run.make_sampler(n_trials=10)
        ...     study.optimize(lambda trial: trial.suggest_float("x", 0, 1) ** power, 10)
        ...     return {}
        >>> comparison = run_comparison(
        ...     optimize, ["de"], models=["cone", "bowl"], seeds=2, n_trials=10, settings={},
        ...     n_jobs=1,
        ... )
        >>> comparison.summary[["model", "sampler"]].values.tolist()
        [['cone', 'de'], ['cone', 'random'], ['bowl', 'de'], ['bowl', 'random']]
    """
    plan = Plan.of(
        samplers,
        n_trials=n_trials,
        seeds=seeds,
        variant=variant,
        population_size=population_size,
        direction=direction,
        directions=directions,
        reference_point=reference_point,
        reference=reference,
        language=language,
    )
    if plan.has_fronts:
        settings = {**settings, **plan.stored_directions}
        if to_score or validates or higher_is_better is False:
            raise ValueError(
                "Several objectives are ranked by hypervolume, so leave out to_score, validates "
                "and higher_is_better."
            )
    if order not in ("sampler", "seed"):
        raise ValueError(f"order must be 'sampler' or 'seed', got {order!r}.")
    for names in (models, untuned):
        if isinstance(names, str) or not models or len(set(names)) < len(names):
            raise ValueError(f"models must be a list of different names, got {names!r}.")
    runs = []
    for model in dict.fromkeys([*models, *untuned]):
        entrants = plan.entrants * (model in models) + [UNTUNED] * (model in untuned)
        own = [ComparisonRun(model, entrant, seed) for entrant in entrants for seed in plan.seeds]
        runs += sorted(own, key=lambda run: order == "seed" and plan.seeds.index(run.seed))

    def runners(folder: ComparisonFolder | None) -> dict[str, Runner]:
        path, edition = (folder.path, folder.edition) if folder else (None, {})
        return {
            model: StudyRunner(
                optimize,
                n_trials,
                {**settings, **edition},
                plan.directions,
                path,
                storage,
                noisy,
                validates=validates,
                check=check,
            )
            for model in (*models, *untuned)
        }

    def summarise(results: list[RunResult]) -> Comparison:
        maximizes = plan.maximizes if higher_is_better is None else higher_is_better
        if plan.has_fronts:
            scored = score_fronts(results, plan.directions, plan.measure)
        else:
            scored = ScoredRuns([_as_scores(result, to_score, maximizes) for result in results])
        is_tested = test_metric and results[0].test.get(test_metric) is not None
        return Comparison(
            scored.runs,
            plan.reference,
            maximizes,
            score_name=score_name,
            test_metric=test_metric if is_tested else None,
            overlap=overlap,
            notes=tuple(notes),
            command=command,
            reference_point=scored.reference_point,
            ideal_point=scored.ideal_point,
            language=language,
        )

    return execute(
        runs,
        runners,
        summarise,
        settings=settings,
        objectives=None,
        out=out,
        storage=storage,
        n_jobs=n_jobs,
        progress=progress,
    )


def _as_scores(
    result: RunResult, to_score: Callable[[float], float] | None, higher_is_better: bool
) -> RunResult:
    """Turn a run's values into scores. A run without a finite value gets the worst there is."""
    values, validation = result.steps.values, result.validation
    if not math.isfinite(values[-1]):
        worst = -math.inf if higher_is_better else math.inf
        values, validation = np.full_like(values, worst), None if validation is None else worst
    elif to_score:
        values = np.vectorize(to_score, otypes=[float])(values)
    return replace(result, steps=replace(result.steps, values=values), validation=validation)
