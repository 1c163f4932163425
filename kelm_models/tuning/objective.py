"""A model's cross-validation error as an Optuna objective."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from optuna import Study, Trial
from optuna.distributions import (
    BaseDistribution,
    CategoricalDistribution,
    FloatDistribution,
    IntDistribution,
)
from optuna.study import StudyDirection
from optuna.trial import BaseTrial
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import check_X_y

from kelm_models.arrays import Array
from kelm_models.estimators.scaling import FixedScaler
from kelm_models.tuning.cross_validation import KernelCrossValidation
from kelm_models.tuning.fingerprints import claim, differences, digest
from kelm_models.tuning.folds import Fold, draw_folds
from kelm_models.tuning.spaces import SearchSpace, search_space

MAX_ROWS = 10_000


class Objective:
    """The mean RMSE over folds; lower is better. A setting that is ill-conditioned scores ``inf``.

    Attributes:
        distributions: The searched parameters.
        folds: Pairs of training and held-out rows.
        fingerprint: What a study must have been made with for this objective to add to it.
    """

    def __init__(self, space: SearchSpace, X: Array, y: Array, folds: list[Fold]) -> None:
        self._space = space
        self._scaler = FixedScaler.standardising(X)
        self._validation = KernelCrossValidation(self._scaler.transform(X), y, folds)
        self.working_bytes = self._validation.working_bytes
        self.distributions = space.searched
        self.folds = folds
        self.fingerprint = {
            "data": digest([X, y]),
            "folds": digest(rows for fold in folds for rows in fold),
            "metric": "rmse",
            "search space": {name: _describe(d) for name, d in space.searched.items()}
            | {name: str(value) for name, value in space.fixed.items()},
        }

    def __call__(self, trial: BaseTrial) -> float:
        if isinstance(trial, Trial):
            self.claim(trial.study)
        return self.evaluate(self.suggest(trial))

    def suggest(self, trial: BaseTrial) -> dict[str, Any]:
        return {name: _suggest(trial, name, d) for name, d in self.distributions.items()}

    def evaluate(self, params: Mapping[str, Any]) -> float:
        """The score of given parameters. Several threads may call this at once."""
        return self._validation.mean_rmse(self._space.model(params))

    def estimator(self, params: Mapping[str, Any]) -> Pipeline:
        """The unfitted model that was scored for ``params``, with its feature scaling."""
        scaler = FixedScaler(self._scaler.offset, self._scaler.spread)
        return Pipeline([("scale", scaler), ("model", self._space.model(params))])

    def claim(self, study: Study) -> None:
        """Mark a study as this objective's, or raise ``ValueError`` if it cannot be."""
        if study.directions != [StudyDirection.MINIMIZE]:
            raise ValueError(
                "This objective is an error: create the study with direction='minimize'."
            )
        if changed := differences(claim(study, "objective", self.fingerprint), self.fingerprint):
            raise ValueError(
                f"Study {study.study_name!r} was made with other {' and '.join(changed)}, so "
                "its trials do not compare with new ones. Use another study name."
            )


def make_objective(
    model: str,
    X: ArrayLike,
    y: ArrayLike,
    *,
    cv: Any = 5,
    groups: ArrayLike | None = None,
    params: Mapping[str, Any] | None = None,
    random_state: int = 0,
) -> Objective:
    """The objective for ``study.optimize``.

    Args:
        model: ``"kelm"`` or ``"hkelm"``.
        X: Features, of shape (rows, features). They are standardised once, on all of these rows.
        y: Targets, of shape (rows,) or (rows, targets).
        cv: A scikit-learn splitter, pairs of row indices, or a number of shuffled folds. Those
            keep each of ``groups`` together, or else rows with identical features.
        groups: A label for each row.
        params: By name, a value to fix, a range ``(low, high)`` or an Optuna distribution.
        random_state: Seeds the shuffled folds.

    Example:
        >>> import optuna, sklearn.datasets
        >>> X, y = sklearn.datasets.load_diabetes(return_X_y=True)
        >>> objective = make_objective("hkelm", X, y, params={"degree": 2})
        >>> study = optuna.create_study()
        >>> study.optimize(objective, n_trials=5)
        >>> model = objective.estimator(study.best_params).fit(X, y)
    """
    features, targets = check_X_y(
        X, y, dtype=np.float64, order="C", multi_output=True, y_numeric=True
    )
    check_size(len(features))
    if groups is not None and np.shape(groups) != (len(features),):
        raise ValueError(f"groups needs one label for each of the {len(features)} rows.")
    space = search_space(model, features.shape[1], params or {})
    folds = draw_folds(cv, features, targets, groups, random_state)
    return Objective(space, features, np.asarray(targets, dtype=float), folds)


def check_size(n_rows: int) -> None:
    if n_rows > MAX_ROWS:
        raise ValueError(
            f"Too many rows: tuning holds the whole kernel matrix and takes up to {MAX_ROWS:,} "
            f"training rows, got {n_rows:,}. Use a sample of them."
        )


def _describe(distribution: BaseDistribution) -> str:
    # Not repr(), which Optuna is free to change while stored studies must go on matching.
    fields = ("low", "high", "step", "log", "choices")
    return " ".join(f"{f}={getattr(distribution, f)}" for f in fields if hasattr(distribution, f))


def _suggest(trial: BaseTrial, name: str, d: BaseDistribution) -> Any:
    if isinstance(d, FloatDistribution):
        return trial.suggest_float(name, d.low, d.high, step=d.step, log=d.log)
    if isinstance(d, IntDistribution):
        return trial.suggest_int(name, d.low, d.high, step=d.step, log=d.log)
    if isinstance(d, CategoricalDistribution):
        return trial.suggest_categorical(name, d.choices)
    raise ValueError(f"Cannot search {name} over {d}.")
