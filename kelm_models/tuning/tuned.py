"""Estimators that run their own study when they are fitted."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from numbers import Integral, Real
from typing import Any, Self

import numpy as np
import optuna
from joblib import effective_n_jobs
from numpy.typing import ArrayLike
from optuna.samplers import BaseSampler
from sklearn.base import BaseEstimator, MultiOutputMixin, RegressorMixin
from sklearn.utils import check_random_state, check_scalar
from sklearn.utils.validation import check_is_fitted, validate_data

from kelm_models.arrays import Array
from kelm_models.passwords import hide_passwords
from kelm_models.tuning.objective import make_objective
from kelm_models.tuning.samplers import SamplerSource
from kelm_models.tuning.storages import StorageLike, opened
from kelm_models.tuning.tuner import Search, one_blas_thread
from optuna_swarm import EarlyStopping

# As a share of the target's standard deviation. A search makes smaller gains without end.
_SMALLEST_GAIN = 1e-4


class TunedRegressor(MultiOutputMixin, RegressorMixin, BaseEstimator):
    """Searches a model's parameters by cross-validation, then fits the best on all rows.

    Args:
        model: ``"kelm"`` or ``"hkelm"``.
        sampler: Any Optuna sampler, a key of ``optuna_swarm.SAMPLERS``, or ``"tpe"``, ``"cmaes"``
            or ``"random"``.
        variant: For our samplers given by name; by default the sampler's own.
        n_trials: How many complete trials the study is to hold in all.
        patience: Stop after this many generations that gain under 0.01% of the target's spread.
        timeout: Start no batch of trials after this many seconds.
        cv: As in :func:`make_objective`.
        params: As in :func:`make_objective`.
        storage: A file's path, a database URL or an Optuna storage. Fitting again with the same
            data and settings resumes the stored study.
        study_name: By default derived from the data and settings, so that clones fitted on other
            rows never resume each other.
        n_jobs: How many trials run at once; -1 uses all cores. Results do not depend on it.
        random_state: Seeds the folds, and a sampler given by name.

    Attributes:
        study_: The Optuna study.
        best_params_: Its best trial's parameters.
        best_estimator_: The fitted pipeline.

    Example:
        >>> import sklearn.datasets
        >>> X, y = sklearn.datasets.load_diabetes(return_X_y=True)
        >>> sorted(TunedRegressor("kelm", n_trials=20).fit(X, y).best_params_)
        ['C', 'gamma']
    """

    def __init__(
        self,
        model: str = "hkelm",
        *,
        sampler: str | BaseSampler = "dbo",
        variant: str | None = None,
        n_trials: int = 300,
        patience: int | None = None,
        timeout: float | None = None,
        cv: Any = 5,
        params: Mapping[str, Any] | None = None,
        storage: StorageLike = None,
        study_name: str | None = None,
        n_jobs: int | None = -1,
        random_state: int | np.random.RandomState | None = 0,
    ) -> None:
        self.model = model
        self.sampler = sampler
        self.variant = variant
        self.n_trials = n_trials
        self.patience = patience
        self.timeout = timeout
        self.cv = cv
        self.params = params
        self.storage = storage
        self.study_name = study_name
        self.n_jobs = n_jobs
        self.random_state = random_state

    def fit(
        self,
        X: ArrayLike,
        y: ArrayLike,
        *,
        groups: ArrayLike | None = None,
        progress: Callable[[optuna.Study], None] | None = None,
    ) -> Self:
        """``progress`` is called with the study before the first batch of trials and after each."""
        features, targets = validate_data(self, X, y, multi_output=True, y_numeric=True)
        search = self.prepare(features, targets, groups)
        with opened(self.storage) as storage:
            study = search.open_study(storage, self.model, self.study_name)
            search.run(study, storage, progress)
        best = study.best_trial
        self.study_, self.best_params_, self.best_estimator_ = study, best.params, search.fit(best)
        return self

    def prepare(self, X: Array, y: Array, groups: ArrayLike | None = None) -> Search:
        """Check the settings and set up the search, without touching any storage."""
        check_scalar(self.n_trials, "n_trials", Integral, min_val=1)
        if self.timeout is not None:
            check_scalar(self.timeout, "timeout", Real, min_val=0, include_boundaries="neither")
        tolerance = _SMALLEST_GAIN * float(np.std(y, axis=0).mean())
        stopping = None if self.patience is None else EarlyStopping(self.patience, tolerance)
        seed = self._seed()
        samplers = SamplerSource(self.sampler, self.variant, self.n_trials, seed)
        with one_blas_thread():
            objective = make_objective(
                self.model, X, y, cv=self.cv, groups=groups, params=self.params, random_state=seed
            )
        n_jobs = effective_n_jobs(self.n_jobs)
        return Search(
            objective, samplers, X, y, self.n_trials, n_jobs, seed, stopping, self.timeout
        )

    def predict(self, X: ArrayLike) -> Array:
        check_is_fitted(self, "best_estimator_")
        return self.best_estimator_.predict(validate_data(self, X, reset=False))

    def __repr__(self, N_CHAR_MAX: int = 700) -> str:
        return hide_passwords(super().__repr__(N_CHAR_MAX))

    def _seed(self) -> int:
        generator = check_random_state(self.random_state)
        if isinstance(self.random_state, Integral):
            return int(self.random_state)
        return int(generator.randint(2**31 - 1))
