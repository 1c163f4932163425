"""The estimators of ``auto``."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
from sklearn.base import is_classifier

from kelm_models.arrays import Array
from kelm_models.checks import require, require_positive
from kelm_models.estimators.auto.members import Member, fit_members
from kelm_models.estimators.auto.selection import MemberSelection
from kelm_models.estimators.base import Regressor, ScoringClassifier, parameters
from kelm_models.estimators.kelm import KernelModel
from kelm_models.features.folds import Folds
from kelm_models.linalg.samples import Sample
from kelm_models.linalg.threads import reproducible_threads
from kelm_models.options import SEARCH_ROWS
from kelm_models.predictors.layers import Predictor
from kelm_models.predictors.weighted import MonotoneCurves

_FOLDS = 5


@parameters
class AutoKELM(KernelModel):
    """What the regressor and the classifier of ``auto`` share.

    Args:
        C: A factor on the learned kernels. Above 1 follows the training rows more closely.
        members: Kernels that are already learned. An objective sets them; by default ``fit``
            learns them.
        curves: The feature transforms that ``members`` were learned with.

    Attributes:
        feature_weights_: How fast the kernels fall along each feature, as shares of 1.
    """

    C: float = 1.0
    members: Sequence[Member] | None = None
    curves: MonotoneCurves | None = None

    def solve(self, sample: Sample) -> Predictor:
        require_positive(C=self.C)
        if self.members is not None and self.curves is not None:
            return fit_members(self.members, self.curves, self.C, self.make_solver(), sample)
        # Merged rows are sorted, so the folds do not depend on the order of the table.
        distinct, classifies = sample.merged(), is_classifier(self)
        n_rows = len(distinct)
        require(n_rows > 1, "The number of different rows", f"n_samples={n_rows}", "at least 2")
        labels = distinct.targets.argmax(axis=1)
        folds = Folds.draw(
            min(_FOLDS, n_rows), distinct, labels, None, classifies, SEARCH_ROWS, seed=0
        )
        with reproducible_threads():
            selection = MemberSelection(distinct[folds.rows], folds.renumbered(), classifies)
            members = selection.select()
        return fit_members(members, selection.curves, self.C, self.make_solver(), distinct)

    @property
    def feature_weights_(self) -> Array:
        average: Any = self.predictor_
        kernels = (part.steps[1].kernel for part in average.parts)
        weighted = (s * k.relevance() for s, k in zip(average.shares, kernels, strict=True))
        return np.sum(list(weighted), axis=0)


@parameters
class AutoKELMRegressor(Regressor, AutoKELM):
    """The ``auto`` model for numbers, without a study.

    It learns a few kernels by gradient steps on the marginal likelihood, each with a weight and a
    transform for every feature, and averages their KELMs. Features need no scaling.
    :class:`TunedRegressor` adds a search around those kernels, and intervals.

    Example:
        >>> X = np.random.default_rng(0).uniform(-2, 2, (100, 2))
        >>> model = AutoKELMRegressor().fit(X, np.sin(X[:, 1]))
        >>> model.predict([[0, 0.5]]).round(2), int(model.feature_weights_.argmax())
        (array([0.48]), 1)
    """


@parameters
class AutoKELMClassifier(ScoringClassifier, AutoKELM):
    """The ``auto`` model for classes, without a study.

    It is an :class:`AutoKELMRegressor` on one-hot targets, with priors that suit labels.
    :class:`TunedClassifier` adds a search and calibrated probabilities.

    Example:
        >>> X = np.random.default_rng(0).uniform(-2, 2, (100, 2))
        >>> AutoKELMClassifier().fit(X, X[:, 1] > 0).predict([[0, 1]]).tolist()
        [True]
    """
