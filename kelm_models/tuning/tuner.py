"""Running a study on all cores, with results that do not depend on how many there are."""

from __future__ import annotations

import hashlib
import json
import math
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass

from optuna import Study, Trial
from optuna.storages import BaseStorage
from optuna.trial import TrialState
from sklearn.pipeline import Pipeline
from threadpoolctl import threadpool_limits

from kelm_models.arrays import Array
from kelm_models.tuning.objective import Objective
from kelm_models.tuning.samplers import SamplerSource
from optuna_swarm import BatchedSQLiteStorage

# Trials of one batch do not learn from each other, so more would cost search quality.
BATCH_SIZE = 8
_MEMORY_FOR_THREADS = 4 * 2**30
# Below this, an evaluation is mostly Python, and threads only queue for the GIL.
_SMALLEST_THREADED_BYTES = 2**20


def one_blas_thread() -> AbstractContextManager[object]:
    """How BLAS splits a sum between threads changes its last digits."""
    return threadpool_limits(limits=1, user_api="blas")


def n_complete(study: Study) -> int:
    return len(study.get_trials(deepcopy=False, states=(TrialState.COMPLETE,)))


@dataclass(frozen=True)
class Search:
    objective: Objective
    samplers: SamplerSource
    X: Array
    y: Array
    n_trials: int
    n_jobs: int
    seed: int

    @property
    def identity(self) -> str:
        """Equal for searches that may continue one another."""
        parts = [self.objective.fingerprint, self.samplers.name, self.samplers.variant, self.seed]
        return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()[:16]

    def run(
        self, study: Study, storage: BaseStorage, progress: Callable[[Study], None] | None = None
    ) -> Pipeline:
        """Bring the study up to ``n_trials`` complete trials, and fit its best model."""
        self.objective.claim(study)
        with one_blas_thread(), ThreadPoolExecutor(self._n_threads) as pool:
            while True:
                if progress:
                    progress(study)
                missing = self.n_trials - n_complete(study)
                if missing <= 0:
                    break
                with _all_or_nothing(study, storage):
                    self._run_batch(study, min(BATCH_SIZE, missing), pool)
            if study.best_value == math.inf:
                raise ValueError(
                    "Every trial was too ill-conditioned to trust. Run more trials, or search "
                    "lower values of C or degree."
                )
            return self.objective.estimator(study.best_params).fit(self.X, self.y)

    def _run_batch(self, study: Study, size: int, pool: ThreadPoolExecutor) -> None:
        study.sampler = self.samplers.for_batch(len(study.get_trials(deepcopy=False)))
        with _failing_on_error(study) as trials:
            trials.extend(study.ask(self.objective.distributions) for _ in range(size))
            evaluate_all = pool.map if self._n_threads > 1 else map
            values = evaluate_all(self.objective.evaluate, [trial.params for trial in trials])
            for trial, value in zip(trials, values, strict=True):
                study.tell(trial, value)

    @property
    def _n_threads(self) -> int:
        bytes_each = self.objective.working_bytes
        if bytes_each < _SMALLEST_THREADED_BYTES:
            return 1
        return max(1, min(self.n_jobs, BATCH_SIZE, _MEMORY_FOR_THREADS // bytes_each))


def _all_or_nothing(study: Study, storage: BaseStorage) -> AbstractContextManager[None]:
    """After half a stored batch, the other half would see results that it should not."""
    if isinstance(storage, BatchedSQLiteStorage):
        return storage.transaction(study.study_name)
    return nullcontext()


@contextmanager
def _failing_on_error(study: Study) -> Iterator[list[Trial]]:
    trials: list[Trial] = []
    try:
        yield trials
    except BaseException:
        for trial in trials:
            study.tell(trial, state=TrialState.FAIL, skip_if_finished=True)
        raise
