"""Executing the runs of a comparison on all cores, each as a study that can be resumed."""

from __future__ import annotations

import hashlib
import json
import math
import os
import re
import threading
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
import optuna
from joblib import Parallel, delayed
from optuna.samplers import BaseSampler
from optuna.storages import BaseStorage
from optuna.study import StudyDirection
from optuna.trial import FrozenTrial

from optuna_swarm.adapter.hypervolume import is_on_front, loss_table
from optuna_swarm.adapter.sampler import sampler_identity
from optuna_swarm.algorithms.base import Array
from optuna_swarm.comparison.samplers import NO_VARIANT, Entrant, build_sampler
from optuna_swarm.storage.attributes import setdefault_attr
from optuna_swarm.storage.opening import open_storage

# The study's user attribute that marks a run as finished, and holds its test metrics and time.
_RESULT_KEY = "comparison_result"


@dataclass(frozen=True)
class ComparisonRun:
    """One run of a comparison: one sampler on one model or objective, with one seed.

    Attributes:
        model: The name of the model or objective.
        entrant: The sampler, with its ``name`` in the tables, its ``variant`` (``None`` for
            Optuna's own samplers) and a ``label`` of both. For a sampler that was given as
            ``"woa:published"``, the name is its key for :func:`make_sampler`, here ``"woa"``.
        seed: The seed of this run.

    Example:
        >>> from optuna_swarm import compare
        >>> def objective(trial):
        ...     return trial.suggest_float("x", 0, 1)
        >>> run = compare(objective, ["woa:published"], n_trials=5, seeds=1, n_jobs=1).runs[0].run
        >>> run.entrant.label, run.name
        ('woa (published)', 'objective-woa-published-0')
    """

    model: str
    entrant: Entrant
    seed: int

    @property
    def name(self) -> str:
        """A name that no other run has, and that is safe as a file name on any system."""
        label = f"{self.model}-{self.entrant.name}-{self.entrant.variant or NO_VARIANT}"
        safe = re.sub(r"[^a-z0-9-]", "_", label)[:60]
        return f"{safe}-{self.seed}" if safe == label else f"{safe}-{_digest(label)}-{self.seed}"

    def make_sampler(self, n_trials: int) -> BaseSampler:
        """Build the sampler of this run.

        Args:
            n_trials: The budget, for a swarm sampler that was given without one.

        Returns:
            A new sampler. One of Optuna's that was given as an object is copied as it is, so
            pass it to :func:`seed_sampler`.
        """
        return build_sampler(self.entrant.source, n_trials, self.seed)


@dataclass(frozen=True)
class RunResult:
    """What one run of a comparison found.

    Attributes:
        run: The run's model, sampler and seed.
        params: The parameters of the best trial. With several objectives there is none.
        test: Test metrics by name, if there are any.
        seconds: The time that the run took, since it was last resumed.
        curve: The best score after each trial, and NaN until there is one. With several
            objectives, the hypervolume after each trial.
        validation: A score of the run that its search has not seen, if it gave one.
        front: With several objectives, the feasible trials on the run's Pareto front.
        losses: With several objectives, a row for each trial, from which the curve is measured.
    """

    run: ComparisonRun
    params: dict[str, Any]
    test: dict[str, float | None]
    seconds: float
    curve: list[float]
    validation: float | None = None
    front: list[FrozenTrial] = field(default_factory=list, repr=False)
    losses: Array = field(default_factory=lambda: np.empty((0, 0)), repr=False, compare=False)

    @property
    def score(self) -> float:
        """What the run is ranked by: its validation score, or else its best one."""
        return self.curve[-1] if self.validation is None else self.validation


# A function that runs the remaining trials of a run's study, and returns any test metrics.
Optimize: TypeAlias = Callable[[ComparisonRun, optuna.Study, BaseStorage], dict[str, float | None]]


@dataclass(frozen=True)
class RunExecutor:
    """Executes runs. Their studies are in a shared storage, in a file each, or else in memory.

    ``settings`` holds all that the results depend on, apart from a run's model and sampler.
    """

    optimize: Optimize
    settings: Mapping[str, Any]
    directions: list[StudyDirection]
    out: Path | None
    storage: str | None
    validates: bool

    def execute(self, runs: Sequence[ComparisonRun], n_jobs: int) -> Iterator[RunResult]:
        """Yield the results in the order of the runs. With several objectives, they lack curves."""
        jobs = (delayed(self._execute_one)(run, os.getpid()) for run in runs)
        return Parallel(n_jobs, return_as="generator", batch_size=1)(jobs)

    def _execute_one(self, run: ComparisonRun, parent: int) -> RunResult:
        if os.getppid() == parent:
            _exit_with_parent(parent)
        with _quiet_optuna(), self._open_study(run) as (study, storage):
            _check_same_directions(study, self.directions)
            _check_same_sampler(study, run)
            stored = study.user_attrs.get(_RESULT_KEY, {})
            if not stored or (self.validates and "validation" not in stored):
                start = time.perf_counter()
                test = dict(self.optimize(run, study, storage))
                own = {"validation": test.pop("validation")} if self.validates else {}
                stored = {"test": test, "seconds": time.perf_counter() - start} | stored | own
                study.set_user_attr(_RESULT_KEY, stored)
            trials = [t for t in study.get_trials(deepcopy=False) if t.state.is_finished()]
        if len(self.directions) > 1:
            losses = loss_table(trials, self.directions)
            front = [trials[place] for place in np.flatnonzero(is_on_front(losses))]
            return RunResult(run, {}, stored["test"], stored["seconds"], [], None, front, losses)
        values = [
            t.value
            if t.state.name == "COMPLETE" and max(t.constraints.values(), default=0) <= 0
            else math.nan
            for t in trials
        ]
        best_of = np.fmax if self.directions == [StudyDirection.MAXIMIZE] else np.fmin
        curve = best_of.accumulate(np.array(values, float))
        if not np.isfinite(curve[-1]):
            raise ValueError(
                f"The run {study.study_name} has no finite best value, so it cannot be compared."
            )
        best = trials[values.index(curve[-1])]
        found = stored["test"], stored["seconds"], curve.tolist(), stored.get("validation")
        return RunResult(run, best.params, *found)

    @contextmanager
    def _open_study(self, run: ComparisonRun) -> Iterator[tuple[optuna.Study, BaseStorage]]:
        location: str | Path | None = None
        name = run.name
        if self.storage:
            location, name = self.storage, f"{run.name}-{_digest(self.settings)}"
        elif self.out:
            location = self.out / "studies" / f"{run.name}.db"
            location.parent.mkdir(exist_ok=True)
        with open_storage(location, shared=bool(self.storage)) as storage:
            study = optuna.create_study(
                storage=storage, study_name=name, directions=self.directions, load_if_exists=True
            )
            yield study, storage


def check_takes_directions(
    entrant: Entrant, n_trials: int, directions: list[StudyDirection]
) -> None:
    """Refuse a sampler that takes only one objective, which shows when it is asked for a trial."""
    sampler = build_sampler(entrant.source, n_trials, 0)
    try:
        with _quiet_optuna():
            _ = optuna.create_study(directions=directions, sampler=sampler).ask().relative_params
    except (ValueError, RuntimeError) as error:
        raise ValueError(
            f"{entrant.label} cannot search {len(directions)} objectives. Leave it out, or use "
            f"another sampler, such as nsga2. It says: {error}"
        ) from error


def _check_same_directions(study: optuna.Study, directions: list[StudyDirection]) -> None:
    if study.directions != directions:
        stored = ", ".join(way.name.lower() for way in study.directions)
        raise ValueError(
            f"The run {study.study_name} was started with other directions ({stored}). "
            "Repeat those to resume it, or choose another folder or storage."
        )


def _check_same_sampler(study: optuna.Study, run: ComparisonRun) -> None:
    identity = sampler_identity(run.make_sampler(n_trials=1))
    if (stored := setdefault_attr(study, "sampler", lambda: identity)) != identity:
        raise ValueError(f"{run.entrant.label} was {stored} when it last ran. Give it a new name.")


@contextmanager
def _quiet_optuna() -> Iterator[None]:
    verbosity = optuna.logging.get_verbosity()
    optuna.logging.set_verbosity(max(verbosity, optuna.logging.WARNING))
    try:
        yield
    finally:
        optuna.logging.set_verbosity(verbosity)


@cache
def _exit_with_parent(parent: int) -> None:
    """End this worker when its parent dies, or it would keep the lock on its study's file."""

    def watch() -> None:
        while os.getppid() == parent:
            time.sleep(0.2)
        os._exit(1)

    threading.Thread(target=watch, daemon=True).start()


def _digest(value: Any) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:8]
