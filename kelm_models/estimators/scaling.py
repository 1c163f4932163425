"""Feature scaling that is settled once and then stays as it is."""

from __future__ import annotations

from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, OneToOneFeatureMixin, TransformerMixin
from sklearn.utils.validation import validate_data

from kelm_models.arrays import Array
from kelm_models.estimators.predictors import Scaling


class FixedScaler(OneToOneFeatureMixin, TransformerMixin, BaseEstimator):
    """Applies a given scaling in a pipeline.

    Fitting learns only the columns' names, so a tuned ``gamma`` means the same whichever rows the
    model is then fitted on.
    """

    def __init__(self, scaling: Scaling) -> None:
        self.scaling = scaling

    def fit(self, X: ArrayLike, y: Any = None) -> Self:
        validate_data(self, X)
        if self.n_features_in_ != (expected := len(self.scaling.offset)):
            raise ValueError(f"X has {self.n_features_in_} features, expected {expected}.")
        return self

    def transform(self, X: ArrayLike) -> Array:
        return self.scaling(validate_data(self, X, dtype=np.float64, reset=False))
