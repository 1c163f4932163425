"""Spreading the runs of a comparison over joblib's workers."""

import os
import sys
import threading
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, suppress
from functools import cache, partial
from pickle import PicklingError
from types import ModuleType
from typing import Any

import cloudpickle
from joblib import Parallel, delayed

from optuna_swarm.comparison.fingerprints import is_user_defined
from optuna_swarm.comparison.runs import ComparisonRun, Runner, RunResult

type Job = Callable[[], Any]
# A job, and the check that a worker is fit for it; or those two pickled.
type _Payload = tuple[Job, Job] | bytes


def load_finished(
    runs: Sequence[ComparisonRun], runners: Mapping[str, Runner], n_jobs: int
) -> dict[int, RunResult]:
    """Check all that is stored, and return the finished runs by their place in ``runs``."""
    for run in runs:
        runners[run.model].note_fingerprint(run)
    jobs = {at: job for at, run in enumerate(runs) if (job := runners[run.model].recall_job(run))}
    return dict(_results(jobs, runs, runners, n_jobs))


def run_remaining(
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
    for at, result in _results(jobs, runs, runners, n_jobs):
        results[at] = result
        if progress:
            progress(len(results), len(runs))
    return [results[at] for at in range(len(runs))]


def _results(
    jobs: Mapping[int, Job],
    runs: Sequence[ComparisonRun],
    runners: Mapping[str, Runner],
    n_jobs: int,
) -> Iterator[tuple[int, RunResult]]:
    """Yield each result as soon as it is there, so that a kill loses only the running jobs.

    A worker imports the user's modules itself, and keeps them for later calls. So after a reload or
    an assignment in the caller, it may hold other code or data. Such a job is sent again with those
    modules' contents, and failing that, is done here.
    """
    checks = {at: partial(runners[runs[at].model].is_as_noted, runs[at]) for at in jobs}
    waiting = set(jobs)
    for send, backend in ((_by_reference, None), (_by_value, None), (_by_reference, "sequential")):
        sent = ((at, send(jobs[at], checks[at])) for at in sorted(waiting))
        tasks = (delayed(_work)(at, payload, os.getpid()) for at, payload in sent if payload)
        for at, is_done, outcome in _in_parallel(tasks, n_jobs, backend) if waiting else ():
            if is_done:
                waiting.remove(at)
            if outcome is not None:
                yield at, runners[runs[at].model].keep(runs[at], outcome)


def _in_parallel(tasks: Iterator[Any], n_jobs: int, backend: str | None) -> Iterator[Any]:
    try:
        yield from Parallel(n_jobs, backend, return_as="generator_unordered", batch_size=1)(tasks)
    except PicklingError as error:
        raise ValueError(
            "An objective or a sampler cannot be sent to other processes, since it holds something "
            "that cannot be pickled. Build that within the function, or pass n_jobs=1."
        ) from error


def _by_reference(job: Job, check: Job) -> _Payload | None:
    return job, check


def _by_value(job: Job, check: Job) -> _Payload | None:
    """Pickle the user's functions and classes themselves, and not only their names."""
    modules = [
        m for m in list(sys.modules.values()) if isinstance(m, ModuleType) and is_user_defined(m)
    ]
    with ExitStack() as stack, suppress(PicklingError, TypeError, ValueError):
        for module in modules:
            if module.__name__ in sys.modules.keys() - cloudpickle.list_registry_pickle_by_value():
                cloudpickle.register_pickle_by_value(module)
                stack.callback(cloudpickle.unregister_pickle_by_value, module)
        return cloudpickle.dumps((job, check))
    return None


def _work(at: int, payload: _Payload, parent: int) -> tuple[int, bool, Any]:
    """Return a job's place, whether it was done, and its outcome."""
    if os.getppid() == parent:
        _exit_with_parent(parent)
    job, is_as_noted = cloudpickle.loads(payload) if isinstance(payload, bytes) else payload
    if os.getpid() != parent and not is_as_noted():
        return at, False, None
    return at, True, job()


@cache
def _exit_with_parent(parent: int) -> None:
    """End this worker when its parent dies, or it would keep the lock on its study's file."""

    def watch() -> None:
        while os.getppid() == parent:
            time.sleep(0.2)
        os._exit(1)

    threading.Thread(target=watch, daemon=True).start()
