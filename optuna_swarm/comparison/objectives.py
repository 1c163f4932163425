"""Comparing samplers on any objective."""

from __future__ import annotations

import hashlib
import inspect
import os
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import partial
from numbers import Integral
from pathlib import Path
from typing import Any, Literal

from optuna import Study, Trial
from optuna.storages import BaseStorage
from optuna.trial import TrialState
from threadpoolctl import threadpool_limits

from optuna_swarm._optuna import seed_sampler
from optuna_swarm.comparison.entrants import Samplers, entrants_of, reference_of
from optuna_swarm.comparison.outcome import Comparison
from optuna_swarm.comparison.runs import Run, Venue, carry_out
from optuna_swarm.storage.batched import all_or_nothing

_FINISHED = (TrialState.COMPLETE, TrialState.PRUNED, TrialState.FAIL)


def compare(
    objective: Callable[[Trial], float],
    samplers: Samplers,
    *,
    n_trials: int,
    seeds: int | Iterable[int] = 10,
    direction: Literal["minimize", "maximize"] = "minimize",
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
        n_trials: For each run. Failed and pruned trials count.
        seeds: How many, or which.
        direction: That of the objective.
        reference: The sampler that the others are tested against; by default the first.
        name: Stands for the objective in the tables.
        out: A folder for the tables, the report and a study file for each run. The same call
            resumes it, and more samplers or seeds add to it.
        storage: A database URL or a ``.log`` journal, to hold the studies instead.
        n_jobs: How many runs at once; -1 uses all cores. Results do not depend on it.

    Example:
        >>> def sphere(trial):
        ...     return sum((trial.suggest_float(name, -5, 5) - 1) ** 2 for name in "xyz")
        >>> outcome = compare(sphere, ["dbo"], n_trials=40, seeds=6, n_jobs=1)
        >>> outcome.contests[0].findings()[-1]
        'Significantly worse than dbo (guided): random (stock).'
    """
    chosen = list(range(int(seeds)) if isinstance(seeds, Integral) else seeds)  # type: ignore[arg-type]
    if not chosen or len(set(chosen)) < len(chosen) or min(chosen) < 0:
        raise ValueError(f"seeds must be a count, or different numbers from 0 up, got {seeds!r}.")
    if not isinstance(n_trials, Integral) or n_trials < 1:
        raise ValueError(f"n_trials must be a whole number of at least 1, got {n_trials!r}.")
    if direction not in ("minimize", "maximize"):
        raise ValueError(f"direction must be 'minimize' or 'maximize', got {direction!r}.")
    entrants = entrants_of(samplers, n_trials)
    label = reference_of(entrants, reference).label
    settings = {"objective": _identity(objective), "trials": int(n_trials), "direction": direction}
    venue = Venue(settings, direction, None if out is None else Path(out), storage)
    runs = [Run(name, entrant, int(seed)) for entrant in entrants for seed in chosen]
    results = list(carry_out(runs, _Optimise(objective, n_trials), venue, n_jobs))
    comparison = Comparison(results, label, direction == "maximize")
    if venue.out:
        comparison.save(venue.out)
    return comparison


@dataclass(frozen=True)
class _Optimise:
    objective: Callable[[Trial], float]
    n_trials: int

    def __call__(self, run: Run, study: Study, storage: BaseStorage) -> dict[str, float | None]:
        study.sampler = run.entrant.sampler(self.n_trials, run.seed)
        n_done = len(study.get_trials(deepcopy=False, states=_FINISHED))
        with threadpool_limits(1, "blas"):  # or the last digits would depend on n_jobs
            for number in range(n_done, self.n_trials):
                # Seeded anew for each trial, Optuna's samplers resume as exactly as ours.
                seed_sampler(study.sampler, run.seed, number)
                with all_or_nothing(study, storage):  # an interrupted trial is run again
                    study.optimize(self.objective, n_trials=1)
        return {}


def _identity(objective: Any) -> Any:
    """Enough to notice that a resumed comparison has another objective, in most cases."""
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
    except (OSError, TypeError):  # typed at a prompt, or compiled
        return function.__qualname__
