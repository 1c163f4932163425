"""The two ways to start a comparison: on an Optuna objective, or on studies run by the caller."""

from __future__ import annotations

import hashlib
import inspect
import json
import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from itertools import product
from numbers import Integral
from pathlib import Path
from typing import Any, Literal, TypeAlias

from optuna import Study, Trial
from optuna.storages import BaseStorage
from optuna.study import StudyDirection
from optuna.trial import TrialState
from threadpoolctl import threadpool_limits

from optuna_swarm.adapter.hypervolume import Hypervolume
from optuna_swarm.adapter.private import seed_sampler
from optuna_swarm.comparison.fronts import ScoredRuns, score_fronts
from optuna_swarm.comparison.results import SETTINGS_FILE, Comparison
from optuna_swarm.comparison.runs import (
    ComparisonRun,
    Optimize,
    RunExecutor,
    check_takes_directions,
)
from optuna_swarm.comparison.samplers import Samplers, name_samplers, reference_label
from optuna_swarm.reporting.files import replace_files
from optuna_swarm.reporting.folders import check_same_settings, check_unused
from optuna_swarm.storage.batched import transaction
from optuna_swarm.storage.opening import open_storage

Direction: TypeAlias = Literal["minimize", "maximize"]

FORMAT_VERSION = 1
_FINISHED = (TrialState.COMPLETE, TrialState.PRUNED, TrialState.FAIL)


def compare(
    objective: Callable[[Trial], float | Sequence[float]],
    samplers: Samplers,
    *,
    n_trials: int,
    seeds: int | Iterable[int] = 10,
    direction: Direction | None = None,
    directions: Sequence[Direction] | None = None,
    reference_point: Sequence[float] | None = None,
    reference: str | None = None,
    name: str = "objective",
    out: str | os.PathLike[str] | None = None,
    storage: str | None = None,
    n_jobs: int = -1,
) -> Comparison:
    """Run each sampler, and random search, once for each seed with the same budget.

    Args:
        objective: As for ``study.optimize``. With several jobs, it runs in other processes.
        samplers: A list, or a dict by name, of: names such as ``"dbo"``, ``"woa:published"`` or
            ``"tpe"``; sampler classes; functions of a seed; or samplers, which are copied.
        n_trials: The budget of each run. Failed and pruned trials count.
        seeds: How many seeds, or which.
        direction: Whether the objective is minimised, which is the default, or maximised.
        directions: In place of ``direction``, one for each of several objectives. Runs are then
            ranked by the hypervolume of their Pareto fronts.
        reference_point: For several objectives, the worst value of interest in each. Hypervolumes
            are then in the objectives' own units. By default one point is derived from all runs,
            and hypervolumes are shares of the box between it and the best values.
        reference: The sampler that the others are tested against; by default the first.
        name: What the tables call the objective.
        out: A folder for the tables, the report and a study file for each run. The same call
            resumes it, and more samplers or seeds add to it.
        storage: A database URL or a ``.log`` journal, to hold the studies instead.
        n_jobs: How many runs at once; -1 uses all cores. Results do not depend on it.

    Returns:
        The tables and tests. They are also saved in ``out``, if that is given.

    Raises:
        ValueError: If ``out`` holds other files or a comparison with other settings, if a
            sampler cannot search several objectives, or if a run ends without a finite, feasible
            value. With several objectives such a run scores 0, unless all runs end so.

    Example:
        >>> def sphere(trial):
        ...     return sum((trial.suggest_float(name, -5, 5) - 1) ** 2 for name in "xyz")
        >>> comparison = compare(sphere, ["dbo"], n_trials=40, seeds=6, n_jobs=1)
        >>> comparison.contests[0].findings()[-1]
        'Significantly worse than dbo (guided): random (stock).'
    """
    _check_budget(n_trials)
    settings = {"objective": _identity(objective), "trials": int(n_trials)}
    if len(names := _direction_names(direction, directions)) == 1:
        settings["direction"] = names[0]
    return run_comparison(
        partial(_optimize, objective, n_trials),
        samplers,
        models=[name],
        seeds=seeds,
        n_trials=n_trials,
        settings=settings,
        directions=names,
        reference_point=reference_point,
        reference=reference,
        out=out,
        storage=storage,
        n_jobs=n_jobs,
    )


def run_comparison(
    optimize: Optimize,
    samplers: Samplers,
    *,
    models: Sequence[str],
    seeds: int | Iterable[int],
    n_trials: int,
    settings: Mapping[str, Any],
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
) -> Comparison:
    """Compare samplers and models, with a function of your own that runs each study.

    :func:`compare` is built on this. Use it directly to run trials in batches, to compare several
    models, or to report test metrics. All arguments are checked before ``out`` is touched.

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
        test_metric: The test metric that is summarised, and on which the models are tested. It
            is left out if ``optimize`` returns no value for it.
        overlap: Test rows / training rows, if each seed draws its own split of one table. Models
            are then compared by a corrected t-test.
        notes: Paragraphs for the report's section "Method".
        command: A command line that repeats the comparison, shown after the notes.

    Returns:
        The tables and tests. They are also saved in ``out``, if that is given.

    Raises:
        ValueError: If ``out`` holds other files or a comparison with other settings, if a
            sampler cannot search several objectives, or if a run ends without a finite, feasible
            value. With several objectives such a run scores 0, unless all runs end so.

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
    _check_budget(n_trials)
    names = _direction_names(direction, directions)
    ways, has_fronts = [StudyDirection[name.upper()] for name in names], len(names) > 1
    measure = None if reference_point is None else Hypervolume.up_to(reference_point, ways)
    if has_fronts and (to_score or validates or higher_is_better is False):
        raise ValueError(
            "Several objectives are ranked by hypervolume, so leave out to_score, validates and "
            "higher_is_better."
        )
    if higher_is_better is None:
        higher_is_better = has_fronts or names == ["maximize"]
    if order not in ("sampler", "seed"):
        raise ValueError(f"order must be 'sampler' or 'seed', got {order!r}.")
    if isinstance(models, str) or not models or len(set(models)) < len(models):
        raise ValueError(f"models must be a list of different names, got {models!r}.")
    seeds, named = _seed_list(seeds), name_samplers(samplers, n_trials)
    reference = reference_label(named, reference)
    if has_fronts:
        settings = {**settings, "directions": names}
        for entrant in named:
            check_takes_directions(entrant, n_trials, ways)
    pairs = list(product(named, seeds))
    if order == "seed":
        pairs = [(sampler, seed) for seed in seeds for sampler in named]
    runs = [ComparisonRun(model, sampler, seed) for model in models for sampler, seed in pairs]
    folder = None if out is None else Path(out)
    if storage:
        with open_storage(storage, shared=True):
            pass  # The tables are created here, so that the workers do not race to do it.
    if folder:
        _claim_folder(folder, settings)
    results = []
    executor = RunExecutor(optimize, settings, ways, folder, storage, validates)
    for result in executor.execute(runs, n_jobs):
        curve = [to_score(value) for value in result.curve] if to_score else result.curve
        results.append(replace(result, curve=curve))
        if progress:
            progress(len(results), len(runs))
    scored = score_fronts(results, ways, measure) if has_fronts else ScoredRuns(results)
    comparison = Comparison(
        scored.runs,
        reference,
        higher_is_better,
        score_name or ("hypervolume" if has_fronts else "objective value"),
        test_metric if test_metric and results[0].test.get(test_metric) is not None else None,
        overlap,
        tuple(notes),
        command,
        scored.reference_point,
        scored.ideal_point,
    )
    if folder:
        comparison.save(folder)
    return comparison


def _check_budget(n_trials: int) -> None:
    if not isinstance(n_trials, Integral) or n_trials < 1:
        raise ValueError(f"n_trials must be a whole number of at least 1, got {n_trials!r}.")


def _direction_names(
    direction: Direction | None, directions: Sequence[Direction] | None
) -> list[Direction]:
    known = ("minimize", "maximize")
    if directions is None:
        if direction not in (None, *known):
            raise ValueError(
                f"direction must be 'minimize' or 'maximize', got {direction!r}. "
                "Several objectives take directions."
            )
        return [direction or "minimize"]
    if direction is not None:
        raise ValueError("Give either direction or directions, not both.")
    if not (names := list(directions)) or any(name not in known for name in names):
        raise ValueError(
            f"directions must be a list of 'minimize' and 'maximize', got {directions!r}."
        )
    return names


def _seed_list(seeds: Any) -> list[int]:
    chosen = list(range(int(seeds)) if isinstance(seeds, Integral) else seeds)
    if not chosen or len(set(chosen)) < len(chosen) or min(chosen) < 0:
        raise ValueError(f"seeds must be a count, or different numbers from 0 up, got {seeds!r}.")
    return [int(seed) for seed in chosen]


def _claim_folder(out: Path, settings: Mapping[str, Any]) -> None:
    """Store the settings in the folder, unless it holds other work."""
    text = json.dumps({"format_version": FORMAT_VERSION, **settings}, indent=2)
    if (path := out / SETTINGS_FILE).exists():
        check_same_settings(json.loads(path.read_bytes()), json.loads(text), out, kind="comparison")
    else:
        check_unused(out, Comparison.FILES, f"no {SETTINGS_FILE} to resume")
    out.mkdir(parents=True, exist_ok=True)
    replace_files({path: text.encode()})


def _optimize(
    objective: Callable[[Trial], float | Sequence[float]],
    n_trials: int,
    run: ComparisonRun,
    study: Study,
    storage: BaseStorage,
) -> dict[str, float | None]:
    study.sampler = run.make_sampler(n_trials)
    n_done = len(study.get_trials(deepcopy=False, states=_FINISHED))
    # The number of BLAS threads changes the last digits, which must not depend on n_jobs.
    with threadpool_limits(1, "blas"):
        for number in range(n_done, n_trials):
            # Optuna's samplers resume as exactly as ours if they are seeded anew for each trial.
            seed_sampler(study.sampler, (run.seed, number))
            # An interrupted trial is rolled back, and is run again on resume.
            with transaction(study, storage):
                study.optimize(objective, n_trials=1)
    return {}


def _identity(objective: Any) -> Any:
    """Return a JSON value that, in most cases, changes when the objective does."""
    if hasattr(objective, "fingerprint"):
        return objective.fingerprint
    if isinstance(objective, partial):
        arguments = [*objective.args, *objective.keywords.values()]
        return [
            _identity(objective.func),
            *(a for a in arguments if isinstance(a, str | float | int)),
        ]
    function = objective if inspect.isroutine(objective) else type(objective)
    try:
        return hashlib.sha256(inspect.getsource(function).encode()).hexdigest()[:16]
    except (OSError, TypeError):  # The function was typed at a prompt, or is compiled.
        return function.__qualname__
