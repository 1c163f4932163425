"""The one path from an objective to a fitted model: run its study, then fit the best trial."""

import copy
import hashlib
import json
import math
import time
import warnings
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from numbers import Integral, Real
from typing import Any

import numpy as np
from joblib import effective_n_jobs
from optuna import Study, Trial, create_study
from optuna.samplers import BaseSampler
from optuna.storages import BaseStorage, InMemoryStorage
from optuna.trial import TrialState
from sklearn.base import BaseEstimator
from sklearn.pipeline import Pipeline
from sklearn.utils import check_scalar

from kelm_models.linalg.threads import reproducible_threads
from kelm_models.predictors.adaptive import AdaptiveInterval
from kelm_models.predictors.calibration import Calibrator
from kelm_models.predictors.intervals import RowInterval
from kelm_models.predictors.layers import Predictor
from kelm_models.predictors.neighbourhood import Neighbourhood
from kelm_models.tuning.objective import Objective
from kelm_models.tuning.validation import validation_scores
from optuna_swarm import (
    SAMPLERS,
    Algorithm,
    EarlyStopping,
    SmallBudgetWarning,
    SwarmSampler,
    make_sampler,
    rule_digest,
    sampler_identity,
    seed_sampler,
    setdefault_attr,
    transaction,
)

# Trials of one batch do not learn from each other, so larger batches would search less well.
BATCH_SIZE = 8
_MEMORY_FOR_THREADS = 2**30
# A smaller evaluation is mostly Python, so threads would only queue for the GIL.
_SMALLEST_THREADED_BYTES = 2**20
# Early stopping ignores gains below this share of the target's standard deviation.
_SMALLEST_GAIN = 1e-4
# A shorter search in each fold errs on the safe side, and all of them cost less than the main one.
_MOST_NESTED_TRIALS = 48


@dataclass(frozen=True)
class TuningResult:
    """The parameters of a study's best trial, and their model fitted on all training rows."""

    params: dict[str, Any]
    estimator: BaseEstimator
    predictor: Predictor
    uncertainty: RowInterval | AdaptiveInterval | Calibrator | None = None
    neighbourhood: Neighbourhood | None = None

    @classmethod
    def of(cls, objective: Objective, params: dict[str, Any], calibrates: bool) -> TuningResult:
        fitted = objective.fit(params)
        return cls(params, *fitted, *(objective.uncertainty(params) if calibrates else ()))


def final_step(estimator: BaseEstimator) -> BaseEstimator:
    """The model itself, behind any preprocessing."""
    return estimator[-1] if isinstance(estimator, Pipeline) else estimator


class Tuner:
    """Runs trials in batches on all cores, with results that do not depend on how many there are.

    The arguments are those of :class:`TunedRegressor`. ``sampler`` may also be a function that
    makes one for a budget, and then counts as a name does.

    Attributes:
        sampler_name: Tells this sampler from others in a study's name.
        variant: The sampler's variant, or ``None`` for Optuna's samplers.
        n_threads: How many trials run at once.
    """

    def __init__(
        self,
        objective: Objective,
        *,
        sampler: str | BaseSampler | Callable[[int], BaseSampler],
        variant: str | None,
        n_trials: int | None,
        seed: int,
        n_jobs: int | None,
        patience: int | None = None,
        timeout: float | None = None,
    ) -> None:
        if n_trials is not None:
            check_scalar(n_trials, "n_trials", Integral, min_val=1)
        if timeout is not None:
            check_scalar(timeout, "timeout", Real, min_val=0, include_boundaries="neither")
        self.objective, self.n_trials = objective, n_trials or objective.n_trials
        self._seed, self._timeout = seed, timeout or math.inf
        self._make_sampler: Callable[[int], BaseSampler] | None = None
        if isinstance(sampler, str):
            self._make_sampler = lambda n: make_sampler(
                sampler, variant=variant, n_trials=n, seed=seed
            )
        elif isinstance(sampler, Algorithm | type):
            raise ValueError(
                f"sampler must be a name or an Optuna sampler, got {sampler!r}. Wrap an "
                "Algorithm in SwarmSampler."
            )
        elif variant:
            raise ValueError(f"variant applies only to the sampler names {', '.join(SAMPLERS)}.")
        elif not isinstance(sampler, BaseSampler):
            self._make_sampler = sampler
        own: Any = (
            self._make_sampler(self.n_trials) if self._make_sampler else copy.deepcopy(sampler)
        )
        self._sampler: BaseSampler = own
        self.sampler_name = sampler.lower() if isinstance(sampler, str) else sampler_identity(own)
        self.variant = self._sampler.variant if isinstance(self._sampler, SwarmSampler) else None
        tolerance = _SMALLEST_GAIN
        if objective.metric.name in ("rmse", "mae", "max_error"):  # these have the target's unit
            tolerance *= objective.sample.targets.std(axis=0).mean()
        self._early_stopping = None if patience is None else EarlyStopping(patience, tolerance)
        bytes_each = objective.recipe.working_bytes
        most = _MEMORY_FOR_THREADS // bytes_each if bytes_each >= _SMALLEST_THREADED_BYTES else 1
        self.n_threads = max(1, min(effective_n_jobs(n_jobs), BATCH_SIZE, most))

    def open_study(self, storage: BaseStorage, name: str | None = None) -> Study:
        """Create or load the study. Searches share a default name if one can continue another."""
        parts = [self.objective.fingerprint, self.sampler_name, self.variant, self._seed]
        identity = hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()[:16]
        model = self.objective.recipe.given
        name = name or f"{model if isinstance(model, str) else type(model).__name__}-{identity}"
        study = create_study(storage=storage, study_name=name, load_if_exists=True)
        rule = rule_digest(self._sampler)
        if rule and setdefault_attr(study, "rule", lambda: rule) != rule:
            raise ValueError(
                f"Study {name!r} was made before your algorithm was changed, so its trials are not "
                "this algorithm's. Use another study_name or storage."
            )
        return study

    def tune(
        self,
        study: Study,
        storage: BaseStorage,
        *,
        progress: Callable[[Study], None] | None = None,
        before_fit: Callable[[], object] | None = None,
        calibrates: bool = True,
    ) -> TuningResult:
        """Bring the study up to its budget, counting other workers' trials, and fit the best one.

        Args:
            study: A new study, or one to resume.
            storage: The study's storage.
            progress: Called before the first batch of trials and after each.
            before_fit: Called when the search has ended, before the best trial is read.
            calibrates: Whether to learn intervals or probabilities too.
        """
        with reproducible_threads(self.n_threads):
            self._search(study, storage, progress)
            if before_fit:
                before_fit()
            best = study.best_trial
            if best.value == math.inf:
                raise ValueError(
                    "Every trial was too ill-conditioned to trust. Run more trials, or search "
                    "lower values of C or degree."
                )
            return TuningResult.of(self.objective, best.params, calibrates)

    def validate(self, study: Study) -> dict[str, float]:
        """Every metric's cross-validated value, without the luck of choosing the best trial."""
        n_trials = min(n_complete(study), _MOST_NESTED_TRIALS)

        def search(objective: Objective) -> Mapping[str, Any]:
            tuner = Tuner(
                objective,
                sampler=self._make_sampler or "dbo",
                variant=None,
                n_trials=n_trials,
                seed=self._seed,
                n_jobs=1,
            )
            nested = create_study(storage=(storage := InMemoryStorage()))
            tuner._search(nested, storage, None)
            return nested.best_params

        with reproducible_threads(self.n_threads), warnings.catch_warnings():
            warnings.simplefilter("ignore", SmallBudgetWarning)  # these budgets are not the user's
            return validation_scores(self.objective, study, search)

    def _search(
        self, study: Study, storage: BaseStorage, progress: Callable[[Study], None] | None
    ) -> None:
        deadline = time.monotonic() + self._timeout
        self.objective.claim(study)
        is_first_batch = True
        while True:
            if progress:
                progress(study)
            done = n_complete(study)
            if done >= self.n_trials or (done and self._stops_early(study, deadline)):
                return
            # A batch is stored whole or not at all. If half of it were stored, the other half
            # would see those results on resume, and differ from an unbroken run.
            with transaction(study, storage):
                if self.objective.start and not study.get_trials(deepcopy=False):
                    study.enqueue_trial(self.objective.start)
                size = BATCH_SIZE
                # The start runs alone, for a quick first result. The rest of its batch follows.
                if self.objective.start and done < BATCH_SIZE:
                    size = BATCH_SIZE - done if done else 1
                self._run_batch(study, min(size, self.n_trials - done), is_first_batch)
            is_first_batch = False

    def _stops_early(self, study: Study, deadline: float) -> bool:
        is_stuck = self._early_stopping is not None and self._early_stopping.is_due(study)
        return is_stuck or time.monotonic() > deadline

    def _run_batch(self, study: Study, size: int, is_first: bool) -> None:
        study.sampler = self._sampler
        trials: list[Trial] = []
        try:
            params = []
            for _ in range(size):
                trials.append(study.ask())
                if len(trials) == 1:
                    self._reseed(trials[0].number, is_first)
                params.append(self.objective.suggest(trials[-1]))
            values = self.objective.evaluate_batch(params)
            for trial, value in zip(trials, values, strict=True):
                study.tell(trial, value)
        except BaseException:
            for trial in trials:
                study.tell(trial, state=TrialState.FAIL, skip_if_finished=True)
            raise

    def _reseed(self, number: int, is_first_batch: bool) -> None:
        """Keep Optuna's samplers from repeating points on resume, or between workers."""
        if self._make_sampler:  # no other worker has the number of this batch's first trial
            (seed,) = np.random.SeedSequence([self._seed, number]).generate_state(1)
            seed_sampler(self._sampler, int(seed))
        elif is_first_batch and number:  # a user's sampler keeps its own seed in a new study
            self._sampler.reseed_rng()


def n_complete(study: Study) -> int:
    return len(study.get_trials(deepcopy=False, states=(TrialState.COMPLETE,)))
