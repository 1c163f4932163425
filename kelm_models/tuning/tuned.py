"""Estimators that run their own study when they are fitted."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import field
from numbers import Integral, Real
from typing import Any, Self

import numpy as np
import optuna
import pandas as pd
from joblib import effective_n_jobs
from numpy.typing import ArrayLike
from optuna.samplers import BaseSampler
from sklearn.base import BaseEstimator, is_classifier
from sklearn.utils import check_random_state, check_scalar
from sklearn.utils.metaestimators import available_if

from kelm_models.arrays import Array, Labels, Matrix
from kelm_models.estimators.base import Classifier, Predicting, Regressor, parameters
from kelm_models.estimators.cbr import explain
from kelm_models.estimators.tasks import ClassWeight, Task
from kelm_models.options import SEARCH_ROWS
from kelm_models.tuning.fitted import Fitted, learn_uncertainty
from kelm_models.tuning.objective import MetricLike, make_objective
from kelm_models.tuning.recipes import SPARSE_MODELS
from kelm_models.tuning.samplers import SamplerSource
from kelm_models.tuning.tuner import Search, own_threads
from optuna_swarm import EarlyStopping
from optuna_swarm.storage.opening import StorageLike, opened
from optuna_swarm.storage.passwords import hide_passwords

# As a share of the target's standard deviation. A search makes smaller gains without end.
_SMALLEST_GAIN = 1e-4


def _is_case_based(tuned: Tuned) -> bool:
    return tuned.model == "cbr"


@parameters
class Tuned(Predicting):
    model: str | BaseEstimator = field(default="auto", kw_only=False)
    sampler: str | BaseSampler = "dbo"
    variant: str | None = None
    n_trials: int | None = None
    patience: int | None = None
    timeout: float | None = None
    cv: Any = 5
    metric: MetricLike = None
    params: Mapping[str, Any] | None = None
    search_rows: int = SEARCH_ROWS
    storage: StorageLike = None
    study_name: str | None = None
    n_jobs: int | None = -1
    random_state: int | np.random.RandomState | None = 0

    def takes_sparse(self) -> bool:
        return self.model in SPARSE_MODELS

    def fit(
        self,
        X: ArrayLike,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        *,
        groups: ArrayLike | None = None,
        progress: Callable[[optuna.Study], None] | None = None,
    ) -> Self:
        """``progress`` is called with the study before the first batch of trials and after each."""
        search = self.prepare(*self._training_data(X, y), groups, sample_weight)
        with opened(self.storage) as storage:
            study = search.open_study(storage, self.study_name)
            search.run(study, storage, progress)
        best = study.best_trial
        with search.on_threads():
            fitted = Fitted.of(search.objective, best)
            self.uncertainty_: Any = learn_uncertainty(search.objective, best)
        self.study_, self.best_params_ = study, best.params
        self._adopt(fitted)
        return self

    def prepare(
        self,
        X: Matrix,
        y: Labels,
        groups: ArrayLike | None = None,
        sample_weight: ArrayLike | None = None,
    ) -> Search:
        """Check the settings and set up the search, without touching any storage."""
        if self.n_trials is not None:
            check_scalar(self.n_trials, "n_trials", Integral, min_val=1)
        if self.timeout is not None:
            check_scalar(self.timeout, "timeout", Real, min_val=0, include_boundaries="neither")
        if (class_weight := getattr(self, "class_weight", None)) is not None:
            sample_weight = Task.of(y, True).sample(X, y, sample_weight, class_weight).weights
        seed = self._seed()
        with own_threads(1):
            objective = make_objective(
                self.model,
                X,
                y,
                cv=self.cv,
                groups=groups,
                sample_weight=sample_weight,
                task="classification" if is_classifier(self) else "regression",
                metric=self.metric,
                params=self.params,
                search_rows=self.search_rows,
                random_state=seed,
            )
        n_trials = self.n_trials or objective.n_trials
        in_units = objective.metric.name in ("rmse", "mae", "max_error")
        tolerance = _SMALLEST_GAIN * objective.sample.targets.std(axis=0).mean() ** in_units
        return Search(
            objective,
            SamplerSource(self.sampler, self.variant, n_trials, seed),
            n_trials,
            effective_n_jobs(self.n_jobs),
            seed,
            None if self.patience is None else EarlyStopping(self.patience, tolerance),
            self.timeout,
        )

    @available_if(_is_case_based)
    def explain(self, X: ArrayLike) -> pd.DataFrame:
        """See :meth:`CBRRegressor.explain`."""
        rows = self._new_rows(X)
        return explain(
            self.best_estimator_.predictor_,
            self.task_,
            rows,
            getattr(self, "feature_names_in_", None),
        )

    @available_if(_is_case_based)
    def retain(self, X: ArrayLike, y: ArrayLike | None = None) -> Self:
        """See :meth:`CBRRegressor.retain`. The weights stay as they were tuned."""
        rows = self._new_rows(X)
        self._adopt(Fitted(self.best_estimator_.retain(rows, y)))
        return self

    def _adopt(self, fitted: Fitted) -> None:
        self.best_estimator_, self.predictor_ = fitted.estimator, fitted.predictor
        self.task_, self.is_approximate_ = fitted.model.task_, fitted.model.is_approximate_
        self.feature_weights_ = fitted.feature_weights

    def __repr__(self, N_CHAR_MAX: int = 700) -> str:
        return hide_passwords(super().__repr__(N_CHAR_MAX))

    def _seed(self) -> int:
        generator = check_random_state(self.random_state)
        if isinstance(self.random_state, Integral):
            return int(self.random_state)
        return int(generator.randint(2**31 - 1))


@parameters
class TunedRegressor(Regressor, Tuned):
    """Searches a model's parameters by cross-validation, then fits the best on all rows.

    ``model``, ``cv``, ``metric``, ``params`` and ``search_rows`` are as in :func:`make_objective`.

    Args:
        sampler: Any Optuna sampler, a key of ``optuna_swarm.SAMPLERS``, or ``"tpe"``, ``"cmaes"``
            or ``"random"``.
        variant: For our samplers given by name; by default the sampler's own.
        n_trials: How many complete trials the study is to hold in all. By default it follows the
            model and the data.
        patience: Stop after this many generations without a gain worth having.
        timeout: Start no batch of trials after this many seconds.
        storage: A file's path, a database URL or an Optuna storage. Fitting again with the same
            data and settings resumes the stored study.
        study_name: By default derived from the data and settings, so that clones fitted on other
            rows never resume each other.
        n_jobs: How many trials run at once; -1 uses all cores. Results do not depend on it.
        random_state: Seeds the folds, random layers, and a sampler given by name.

    Attributes:
        study_: The Optuna study.
        best_params_: Its best trial's parameters.
        best_estimator_: The fitted model, with its preprocessing.
        feature_weights_: For ``"auto"`` and ``"cbr"``, shares that sum to 1; otherwise ``None``.
        is_approximate_: Whether the table was too large for an exact fit.

    Example:
        >>> import sklearn.datasets
        >>> X, y = sklearn.datasets.load_diabetes(return_X_y=True)
        >>> sorted(TunedRegressor("kelm", n_trials=20).fit(X, y).best_params_)
        ['C', 'gamma']
    """

    def predict_interval(self, X: ArrayLike, coverage: float = 0.9) -> tuple[Array, Array]:
        """Lower and upper bounds that hold about this share of new rows like the training rows."""
        outputs = self._outputs(X)
        lower, upper = self.uncertainty_.around(outputs, coverage)
        return self.task_.decode(lower), self.task_.decode(upper)


@parameters
class TunedClassifier(Classifier, Tuned):
    """A :class:`TunedRegressor` for labels. ``class_weight`` is as in scikit-learn."""

    class_weight: ClassWeight = None

    def predict_proba(self, X: ArrayLike) -> Array:
        """Calibrated on out-of-fold predictions."""
        outputs = self._outputs(X)
        return self.uncertainty_(outputs)
