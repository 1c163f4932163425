"""Running a study on all cores, with results that do not depend on how many there are."""

from __future__ import annotations

import hashlib
import json
import math
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from functools import cache

from joblib import parallel_config
from optuna import Study, Trial, create_study
from optuna.storages import BaseStorage
from optuna.trial import TrialState
from threadpoolctl import ThreadpoolController

from kelm_models.tuning.objective import Objective
from kelm_models.tuning.samplers import SamplerSource
from optuna_swarm import EarlyStopping
from optuna_swarm.storage.batched import all_or_nothing

# Trials of one batch do not learn from each other, so more would cost search quality.
BATCH_SIZE = 8
_MEMORY_FOR_THREADS = 2**30
# Below this, an evaluation is mostly Python, and threads only queue for the GIL.
_SMALLEST_THREADED_BYTES = 2**20


# Finding the loaded libraries takes longer than a small fit.
_libraries = cache(ThreadpoolController)


@contextmanager
def own_threads(n_threads: int) -> Iterator[None]:
    """Our threads in place of BLAS's, whose way of splitting a sum changes its last digits."""
    with (
        _libraries().limit(limits=1, user_api="blas"),
        parallel_config("threading", n_jobs=n_threads),
    ):
        yield


@dataclass(frozen=True)
class Search:
    objective: Objective
    samplers: SamplerSource
    n_trials: int
    n_jobs: int
    seed: int
    early_stopping: EarlyStopping | None
    timeout: float | None

    def open_study(self, storage: BaseStorage, name: str | None = None) -> Study:
        """The default name is the same only for searches that may continue one another."""
        parts = [self.objective.fingerprint, self.samplers.name, self.samplers.variant, self.seed]
        identity = hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()[:16]
        model = self.objective.recipe.material.model
        name = name or f"{model if isinstance(model, str) else type(model).__name__}-{identity}"
        return create_study(storage=storage, study_name=name, load_if_exists=True)

    def run(
        self, study: Study, storage: BaseStorage, progress: Callable[[Study], None] | None = None
    ) -> None:
        """Bring the study up to ``n_trials`` complete trials, counting other workers' too."""
        deadline = time.monotonic() + (self.timeout or math.inf)
        with self.on_threads(), ThreadPoolExecutor(self._n_threads) as pool:
            self.objective.claim(study)
            while True:
                if progress:
                    progress(study)
                done = self.n_complete(study)
                if done >= self.n_trials or (done and self._stops_early(study, deadline)):
                    return
                # After half a stored batch, the other half would see results that it should not.
                with all_or_nothing(study, storage):
                    if self.objective.start and not study.get_trials(deepcopy=False):
                        study.enqueue_trial(self.objective.start)
                    self._run_batch(study, min(BATCH_SIZE, self.n_trials - done), pool)

    @staticmethod
    def n_complete(study: Study) -> int:
        return len(study.get_trials(deepcopy=False, states=(TrialState.COMPLETE,)))

    def on_threads(self) -> AbstractContextManager[None]:
        return own_threads(self._n_threads)

    def _stops_early(self, study: Study, deadline: float) -> bool:
        is_stuck = self.early_stopping is not None and self.early_stopping.is_due(study)
        return is_stuck or time.monotonic() > deadline

    def _run_batch(self, study: Study, size: int, pool: ThreadPoolExecutor) -> None:
        with _failing_on_error(study) as trials:
            params = []
            for _ in range(size):
                trials.append(study.ask() if trials else self.samplers.start_batch(study))
                params.append(self.objective.suggest(trials[-1]))
            evaluate_all = pool.map if self._n_threads > 1 else map
            values = evaluate_all(self.objective.evaluate, params)
            for trial, value in zip(trials, values, strict=True):
                study.tell(trial, value)

    @property
    def _n_threads(self) -> int:
        bytes_each = self.objective.recipe.working_bytes
        if bytes_each < _SMALLEST_THREADED_BYTES:
            return 1
        return max(1, min(self.n_jobs, BATCH_SIZE, _MEMORY_FOR_THREADS // bytes_each))


@contextmanager
def _failing_on_error(study: Study) -> Iterator[list[Trial]]:
    trials: list[Trial] = []
    try:
        yield trials
    except BaseException:
        for trial in trials:
            study.tell(trial, state=TrialState.FAIL, skip_if_finished=True)
        raise
