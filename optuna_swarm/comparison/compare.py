"""Comparing samplers on one problem, or on a suite of them."""

import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from itertools import groupby, product

import numpy as np

from optuna_swarm.comparison.fingerprints import digest, source_identity
from optuna_swarm.comparison.folder import ComparisonFolder
from optuna_swarm.comparison.fronts import ScoredRuns, score_fronts
from optuna_swarm.comparison.plan import Direction, Plan, execute
from optuna_swarm.comparison.problem_runs import ProblemRunner
from optuna_swarm.comparison.problems import Problem
from optuna_swarm.comparison.results import Comparison
from optuna_swarm.comparison.runs import ComparisonRun, Runner, RunResult
from optuna_swarm.comparison.samplers import Samplers
from optuna_swarm.comparison.study_runs import Objective, OneAtATime, StudyRunner
from optuna_swarm.reporting.messages import Message, joined
from optuna_swarm.reporting.tables import shown_point


def compare(
    objective: Objective | Mapping[str, Objective],
    samplers: Samplers,
    *,
    n_trials: int,
    seeds: int | Iterable[int] = 10,
    variant: str | None = None,
    population_size: int | None = None,
    shifted: bool = False,
    direction: Direction | None = None,
    directions: Sequence[Direction] | None = None,
    reference_point: Sequence[float] | None = None,
    reference: str | None = None,
    name: str = "objective",
    out: str | os.PathLike[str] | None = None,
    storage: str | None = None,
    noisy: bool = False,
    n_jobs: int = -1,
    progress: Callable[[int, int], None] | None = None,
    language: str = "en",
) -> Comparison:
    """Run each sampler, and random search, on each problem once for each seed with one budget.

    Args:
        objective: A :class:`Problem`, or a function as for ``study.optimize``, or a dict of
            several by name. With several jobs, it runs in other processes.
        samplers: A list, or a dict by name, of: names such as ``"dbo"``, ``"woa:published"`` or
            ``"tpe"``; algorithms; sampler classes; functions of a seed; or samplers, which are
            copied.
        n_trials: The budget of each run. Failed and pruned trials count.
        seeds: How many seeds, or which.
        variant: The variant of each algorithm, and of each of our samplers that is named without
            one. By default it is ``"unbiased"`` if every objective is a :class:`Problem`, as in
            :func:`minimize`, and otherwise ``"guided"``.
        population_size: The number of members of each algorithm, and of each of our samplers that
            is given by name.
        shifted: Whether to run each :class:`Problem` a second time, as :meth:`Problem.shifted`.
        direction: Whether the objective is minimised, which is the default, or maximised.
        directions: In place of ``direction``, one for each of several objectives. Runs are then
            ranked by the hypervolume of their Pareto fronts.
        reference_point: For several objectives, the worst value of interest in each. Hypervolumes
            are then in the objectives' own units. By default a point is derived from all runs on a
            problem, and hypervolumes are shares of the box between it and the best values.
        reference: The sampler that the others are tested against; by default the first.
        name: What the tables call a single objective.
        out: A folder for the tables, the report and the runs. The same call resumes it, and more
            problems, samplers or seeds add to it.
        storage: A database URL or a ``.log`` journal, to hold the studies of Optuna objectives.
        noisy: Declares that the objective has not changed, although it gives a point different
            values. Stored points are then not evaluated again. A change of its code, or of any
            data that it refers to, is still refused.
        n_jobs: How many runs at once; -1 uses all cores, or all of joblib's active backend.
            Results do not depend on it.
        progress: Called after each run with the number of finished runs and of all runs.
        language: The language of the summaries and the report, ``"en"`` or ``"zh"``.

    Returns:
        The tables and tests. They are also saved in ``out``, if that is given.

    Raises:
        StaleError: If a stored run is not what the objective and the sampler would give now.
        ValueError: If ``out`` holds other files or a comparison with other settings, if a
            sampler cannot search several objectives, or if no run on several objectives has a
            finite, feasible trial. Otherwise a run without one ranks last.

    Example:
        >>> def sphere(trial):
        ...     return sum((trial.suggest_float(name, -5, 5) - 1) ** 2 for name in "xyz")
        >>> comparison = compare(sphere, ["dbo"], n_trials=40, seeds=6, n_jobs=1)
        >>> comparison.contests[0].findings()[-1]
        'Significantly worse than dbo (guided): random (stock).'
    """
    problems, twins = _problems(objective, name, shifted)
    are_plain = [isinstance(problem, Problem) for problem in problems.values()]
    plan = Plan.of(
        samplers,
        n_trials=n_trials,
        seeds=seeds,
        variant=variant or ("unbiased" if all(are_plain) else None),
        population_size=population_size,
        direction=direction,
        directions=directions,
        reference_point=reference_point,
        reference=reference,
        language=language,
    )
    if storage and out is None and any(are_plain) and not plan.has_fronts:
        raise ValueError("The runs on a Problem are stored in out, not in a storage. Give out too.")
    settings = {"trials": int(n_trials), **plan.stored_directions}
    identities = {
        key: source_identity(problem.f if isinstance(problem, Problem) else problem)
        for key, problem in problems.items()
        if plan.has_fronts or not isinstance(problem, Problem)
    }

    def runner(key: str, folder: ComparisonFolder | None) -> Runner:
        problem, path = problems[key], folder.path if folder else None
        if isinstance(problem, Problem) and not plan.has_fronts:
            return ProblemRunner(problem, n_trials, plan.directions[0], path, noisy)
        first = folder.objectives[key] if folder else identities[key]
        own = {"objective": first, **settings, **(folder.edition if folder else {})}
        optimize = OneAtATime(problem, n_trials)
        is_edited = digest(first) != digest(identities[key])
        return StudyRunner(
            optimize, n_trials, own, plan.directions, path, storage, noisy, is_edited=is_edited
        )

    def summarise(results: list[RunResult]) -> Comparison:
        scored, notes = _scored(results, plan)
        notes += _dimension_notes(
            {key: problems[key] for key in problems if key not in twins.values()}
        )
        is_vectorized = any(getattr(problem, "vectorized", False) for problem in problems.values())
        if is_vectorized and any(entrant.variant == "published" for entrant in plan.entrants):
            notes.append(
                Message(
                    "On a vectorised problem, members move together. In their papers, whales and "
                    "goshawks move one after another."
                )
            )
        return Comparison(
            scored.runs,
            plan.reference,
            plan.maximizes,
            notes=tuple(notes),
            reference_point=scored.reference_point,
            ideal_point=scored.ideal_point,
            is_suite=isinstance(objective, Mapping) or shifted,
            twins=twins,
            language=language,
        )

    return execute(
        [ComparisonRun(*run) for run in product(problems, plan.entrants, plan.seeds)],
        lambda folder: {key: runner(key, folder) for key in problems},
        summarise,
        settings=settings,
        objectives=identities,
        out=out,
        storage=storage,
        n_jobs=n_jobs,
        progress=progress,
    )


def _problems(
    objective: Objective | Mapping[str, Objective], name: str, shifted: bool
) -> tuple[dict[str, Objective], dict[str, str]]:
    """Return all objectives by name, and for each one that has a shifted twin, that twin's name."""
    given = list(objective.items()) if isinstance(objective, Mapping) else [(name, objective)]
    if not given or not all(callable(problem) for _, problem in given):
        raise TypeError(
            "compare takes a Problem, an Optuna objective, or a dict of them by name, got "
            f"{objective!r}."
        )
    pairs, twins = list[tuple[str, Objective]](), dict[str, str]()
    for key, problem in given:
        pairs.append((str(key), problem))
        if shifted and isinstance(problem, Problem):
            twins[str(key)] = Message("{problem} (shifted)", problem=str(key))
            pairs.append((twins[str(key)], problem.shifted()))
    if shifted and not twins:
        raise ValueError("Only a Problem can be shifted, and none of the objectives is one.")
    if len(dict(pairs)) < len(pairs):
        raise ValueError(f"Give each problem its own name, got {[key for key, _ in pairs]}.")
    return dict(pairs), twins


def _dimension_notes(problems: Mapping[str, Objective]) -> list[str]:
    """Return a sentence with the dimension of each :class:`Problem`, if there is any."""
    names: dict[int, list[str]] = {}
    for name, problem in problems.items():
        if isinstance(problem, Problem):
            names.setdefault(len(np.asarray(problem.bounds)), []).append(name)
    sizes = (Message("{size} for {names}", size=n, names=joined(own)) for n, own in names.items())
    return [Message("Dimension: {sizes}.", sizes=joined(sizes, "; "))] if names else []


def _scored(results: list[RunResult], plan: Plan) -> tuple[ScoredRuns, list[str]]:
    """Measure any fronts, problem by problem. The sentences name their reference points."""
    if not plan.has_fronts:
        return ScoredRuns(results), []
    scored = {
        key: score_fronts(list(own), plan.directions, plan.measure)
        for key, own in groupby(results, lambda result: result.run.model)
    }
    runs = [result for own in scored.values() for result in own.runs]
    if len(scored) == 1 or plan.measure:
        return next(iter(scored.values()))._replace(runs=runs), []
    return ScoredRuns(runs), [
        Message(
            "On {problem}, a hypervolume of 1 is the box from {reference} to {ideal}.",
            problem=key,
            reference=shown_point(own.reference_point or ()),
            ideal=shown_point(own.ideal_point or ()),
        )
        for key, own in scored.items()
    ]
