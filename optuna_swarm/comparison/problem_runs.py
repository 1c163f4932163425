"""Runs on a :class:`Problem`, each stored as one small record: its curve and a few points."""

import json
import time
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import optuna
from optuna.samplers import BaseSampler, RandomSampler
from optuna.storages import InMemoryStorage
from optuna.study import StudyDirection
from optuna.trial import TrialState

from optuna_swarm.adapter.sampler import SwarmSampler
from optuna_swarm.algorithms.draws import Array
from optuna_swarm.comparison.fingerprints import digest, is_user_defined
from optuna_swarm.comparison.problems import Problem
from optuna_swarm.comparison.runs import (
    ComparisonRun,
    Runner,
    RunResult,
    Steps,
    are_same,
    stale_point,
    stale_run,
)
from optuna_swarm.comparison.samplers import REVISION
from optuna_swarm.comparison.study_runs import OneAtATime, quiet_optuna
from optuna_swarm.engine.schedule import Schedule
from optuna_swarm.guide.threads import one_blas_thread
from optuna_swarm.optimize import minimize
from optuna_swarm.reporting.files import replace_files
from optuna_swarm.reporting.folders import read_json

# What is stored of a run, as JSON. The first of its "points" is the best one.
type Record = dict[str, Any]

# A curve is stored at no more than this many trials, at even distances.
_MOST_STEPS = 1000
# Beside the best point, up to this many are stored. Most are early ones, which lie far apart.
_MOST_PROBES = 12


class ProblemRunner(Runner):
    """Runs our methods and random search through :func:`minimize`, and others in memory.

    The caller writes the records, so the workers need no access to the folder.
    """

    def __init__(
        self,
        problem: Problem,
        n_trials: int,
        direction: StudyDirection,
        folder: Path | None,
        noisy: bool,
    ) -> None:
        super().__init__(problem, n_trials, folder, noisy)
        self._problem, self._direction = problem, direction
        self._maximizes = direction == StudyDirection.MAXIMIZE

    def recall_job(self, run: ComparisonRun) -> Callable[[], Record] | None:
        if not self._folder:
            return None
        path = self._path(run)
        return partial(self._recall, run, read_json(path)) if path.exists() else None

    def run_job(self, run: ComparisonRun) -> Callable[[], Record]:
        return partial(self._run, run)

    def keep(self, run: ComparisonRun, outcome: Record) -> RunResult:
        if outcome.pop("is_new", False) and self._folder:
            (path := self._path(run)).parent.mkdir(exist_ok=True)
            replace_files({path: json.dumps(outcome, separators=(",", ":")).encode()})
        best, *others = outcome["points"]
        return RunResult(
            run,
            params={f"x{j}": value for j, value in enumerate(best)},
            test={},
            seconds=outcome["seconds"],
            steps=Steps(np.array(outcome["trials"]), np.array(outcome["curve"]), self._n_trials),
            path=digest(others[1:]),
            is_current=outcome["revision"] == REVISION,
            population_size=self._population_size(run.make_sampler(self._n_trials)),
        )

    def _population_size(self, sampler: BaseSampler) -> int | None:
        if not isinstance(sampler, SwarmSampler):
            return None
        own, (low, high) = sampler.settings, np.asarray(self._problem.bounds).T
        schedule = Schedule(0, own.n_trials, own.population_size)
        return schedule.covering(0, own.algorithm, int((low < high).sum())).cycles[0].size

    def _run(self, run: ComparisonRun) -> Record:
        start, recorder = time.perf_counter(), _Recorder(self._problem, self._n_trials)
        with one_blas_thread():
            best = self._search(run, replace(self._problem, f=recorder.evaluate))
        seconds, values = time.perf_counter() - start, recorder.values()
        curve = (np.fmax if self._maximizes else np.fmin).accumulate(values)
        points = list(recorder.points.values())
        best_point, best_value = points[0], values[0]
        if np.isnan(curve[-1]):  # Every point has failed, so the run ranks last.
            curve[-1] = -np.inf if self._maximizes else np.inf
        else:
            best_point, best_value = best, curve[-1]
        steps = Steps.of(curve, _MOST_STEPS)
        return {
            "is_new": True,
            "seconds": seconds,
            "trials": steps.trials.tolist(),
            "curve": steps.values.tolist(),
            "points": [best_point, *points],
            "values": [best_value, *values[list(recorder.points)]],
            "revision": REVISION,
            "fingerprint": self._stable_fingerprint(run) if self._folder else {},
        }

    def _search(self, run: ComparisonRun, problem: Problem) -> list[float]:
        """Spend the budget, and return the best point. It has no meaning if every point failed."""
        if (options := self._options_of_minimize(run.make_sampler(self._n_trials))) is None:
            with quiet_optuna():
                storage = InMemoryStorage()
                study = optuna.create_study(storage=storage, direction=self._direction)
                OneAtATime(problem, self._n_trials)(run, study, storage)
            has_best = study.get_trials(deepcopy=False, states=[TrialState.COMPLETE])
            return list(study.best_params.values()) if has_best else []
        return minimize(
            (lambda x: np.negative(problem.f(x))) if self._maximizes else problem.f,
            problem.bounds,
            n_trials=self._n_trials,
            seed=run.seed,
            vectorized=problem.vectorized,
            **options,
        ).x.tolist()

    def _options_of_minimize(self, sampler: BaseSampler) -> dict[str, Any] | None:
        if type(sampler) is RandomSampler:
            return {"method": "random"}
        if not isinstance(sampler, SwarmSampler) or is_user_defined(type(sampler)):
            return None
        if (own := sampler.settings).n_trials != self._n_trials:
            return None
        return {
            "method": own.algorithm,
            "variant": own.variant,
            "population_size": own.population_size,
        }

    def _recall(self, run: ComparisonRun, record: Record) -> Record:
        """Return a stored run, unless the problem and the sampler would not give it now."""
        changed = self._changes(run, record["fingerprint"])
        points = np.array(record["points"])
        if points.shape[1] != len(np.asarray(self._problem.bounds)) or (changed and self._noisy):
            raise stale_run(run, changed)
        if not self._noisy:
            for then, now in zip(record["values"], self._problem.values_at(points), strict=True):
                if not are_same(then, now):
                    raise stale_point(run, then, now, changed)
        if not changed:
            return record
        anew = self._run(run)
        if not all(are_same(record[key], anew[key]) for key in ("trials", "curve", "points")):
            raise stale_run(run, changed)
        return anew | {"seconds": record["seconds"]}

    def _path(self, run: ComparisonRun) -> Path:
        assert self._folder
        return self._folder / "runs" / f"{run.name}.json"


class _Recorder:
    """Stands in for a problem's function, and keeps all of its values and some of its points."""

    def __init__(self, problem: Problem, n_trials: int) -> None:
        self.points: dict[int, list[float]] = {}
        self._problem, self._returned, self._count = problem, list[Any](), 0
        count = max(2, min(n_trials // 10, _MOST_PROBES))
        wanted = np.unique(np.geomspace(1, n_trials, count).round().astype(int) - 1)
        self._wanted = [n_trials, *wanted[::-1].tolist()]

    def evaluate(self, x: Array) -> Any:
        first = self._count
        self._count += len(x) if self._problem.vectorized else 1
        while self._wanted[-1] < self._count:
            number = self._wanted.pop()
            self.points[number] = np.atleast_2d(x)[number - first].tolist()
        returned = self._problem.f(x)
        # An array is copied, since the function may use it again.
        self._returned.append(returned if isinstance(returned, float) else np.array(returned))
        return returned

    def values(self) -> Array:
        if np.ndarray not in set(map(type, self._returned)):
            return np.array(self._returned)
        return np.concatenate([np.ravel(value) for value in self._returned], dtype=float)
