"""Spreading the runs of a comparison over joblib's workers."""

from __future__ import annotations

import os
import threading
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cache
from pickle import PicklingError
from typing import Any

from joblib import Parallel, delayed

from optuna_swarm.comparison.runs import ComparisonRun, Runner, RunResult


def recalled(
    runs: Sequence[ComparisonRun], runners: Mapping[str, Runner], n_jobs: int
) -> dict[int, RunResult]:
    """Check all that is stored, and return the finished runs by their place in ``runs``."""
    jobs = {at: job for at, run in enumerate(runs) if (job := runners[run.model].recall_job(run))}
    return {
        at: runners[runs[at].model].keep(runs[at], outcome)
        for at, outcome in _outcomes(jobs, n_jobs)
        if outcome is not None
    }


def completed(
    runs: Sequence[ComparisonRun],
    runners: Mapping[str, Runner],
    n_jobs: int,
    finished: Mapping[int, RunResult],
    progress: Callable[[int, int], None] | None,
) -> list[RunResult]:
    """Do the runs that have not finished, and return the results of all in their order."""
    results = dict(finished)
    jobs = {at: runners[run.model].run_job(run) for at, run in enumerate(runs) if at not in results}
    if progress and results:
        progress(len(results), len(runs))
    for at, outcome in _outcomes(jobs, n_jobs):
        results[at] = runners[runs[at].model].keep(runs[at], outcome)
        if progress:
            progress(len(results), len(runs))
    return [results[at] for at in range(len(runs))]


def _outcomes(jobs: Mapping[int, Callable[[], Any]], n_jobs: int) -> Iterator[tuple[int, Any]]:
    """Yield each job's outcome as soon as it is there, so that a kill loses only running jobs."""
    if not jobs:
        return
    tasks = (delayed(_work)(at, job, os.getpid()) for at, job in jobs.items())
    try:
        yield from Parallel(n_jobs, return_as="generator_unordered", batch_size=1)(tasks)
    except PicklingError as error:
        raise ValueError(
            "An objective or a sampler cannot be sent to other processes, since it holds something "
            "that cannot be pickled. Build that within the function, or pass n_jobs=1."
        ) from error


def _work(at: int, job: Callable[[], Any], parent: int) -> tuple[int, Any]:
    if os.getppid() == parent:
        _exit_with_parent(parent)
    return at, job()


@cache
def _exit_with_parent(parent: int) -> None:
    """End this worker when its parent dies, or it would keep the lock on its study's file."""

    def watch() -> None:
        while os.getppid() == parent:
            time.sleep(0.2)
        os._exit(1)

    threading.Thread(target=watch, daemon=True).start()
