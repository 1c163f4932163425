"""Feature scaling that is settled once and then stays as it is."""

from __future__ import annotations

from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, OneToOneFeatureMixin, TransformerMixin
from sklearn.utils.validation import validate_data

from kelm_models.arrays import Array


class FixedScaler(OneToOneFeatureMixin, TransformerMixin, BaseEstimator):
    """Computes ``(X - offset) / spread``.

    Fitting learns only the columns' names, so a tuned ``gamma`` means the same whichever rows the
    model is then fitted on.
    """

    def __init__(self, offset: Array, spread: Array) -> None:
        self.offset = offset
        self.spread = spread

    @classmethod
    def standardising(cls, rows: Array) -> Self:
        spread = rows.std(axis=0)
        # A column that varies only by rounding is constant; stretching it would amplify noise.
        varies = np.ptp(rows, axis=0) > 10 * np.spacing(np.abs(rows).max(axis=0))
        return cls(rows.mean(axis=0), np.where(varies, spread, 1.0))

    def fit(self, X: ArrayLike, y: Any = None) -> Self:
        validate_data(self, X)
        if self.n_features_in_ != len(self.offset):
            raise ValueError(f"X has {self.n_features_in_} features, expected {len(self.offset)}.")
        return self

    def transform(self, X: ArrayLike) -> Array:
        return (validate_data(self, X, dtype=np.float64, reset=False) - self.offset) / self.spread
