"""The kernel extreme learning machine (Huang, Zhou, Ding and Zhang 2012)."""

from __future__ import annotations

import math
import warnings
from numbers import Integral, Real
from typing import Any, Literal, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy.linalg import LinAlgWarning
from sklearn.base import BaseEstimator, MultiOutputMixin, RegressorMixin
from sklearn.utils.validation import check_is_fitted, validate_data

from kelm_models.arrays import Array
from kelm_models.estimators import blas
from kelm_models.estimators.kernels import Kernel, Pairs
from kelm_models.estimators.solvers import build_system, is_well_conditioned

_KERNELS = ("rbf", "poly", "polynomial", "linear", "hybrid")
_ILL_CONDITIONED = "The kernel matrix is ill-conditioned. Scale the features, or lower C or degree."


class KELMRegressor(MultiOutputMixin, RegressorMixin, BaseEstimator):
    """Kernel ridge regression with penalty ``1 / C``, for one target or several.

    Features are used as given, so put them on one scale first.

    Args:
        kernel: ``"rbf"``, ``"poly"`` (or ``"polynomial"``), ``"linear"`` or ``"hybrid"``, which is
            ``mix * exp(-gamma |a - b|^2) + (1 - mix) * (poly_scale * a.b + coef0)^degree``.
        C: Larger values follow the training rows more closely.
        gamma: The RBF's inverse width. By default 1 / the number of features.
        mix: The RBF's share of the hybrid kernel.
        degree: The polynomial's degree.
        poly_scale: A positive number, or ``"gamma"`` to tie it to ``gamma``.
        coef0: The polynomial's constant.
        fit_intercept: Whether to fit the targets' deviations from their mean.

    Attributes:
        X_fit_: The training rows.
        dual_coef_: Of shape (rows,) or (rows, targets).
        intercept_: A number, or one per target.

    Example:
        >>> model = KELMRegressor(kernel="linear", C=1e6).fit([[-1], [0], [1]], [1, 3, 5])
        >>> model.predict([[2]]).round(3)
        array([7.])
    """

    def __init__(
        self,
        *,
        kernel: str = "rbf",
        C: float = 1.0,
        gamma: float | None = None,
        mix: float = 0.5,
        degree: int = 3,
        poly_scale: float | Literal["gamma"] = 1.0,
        coef0: float = 1.0,
        fit_intercept: bool = True,
    ) -> None:
        self.kernel = kernel
        self.C = C
        self.gamma = gamma
        self.mix = mix
        self.degree = degree
        self.poly_scale = poly_scale
        self.coef0 = coef0
        self.fit_intercept = fit_intercept

    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        rows, targets = validate_data(
            self, X, y, dtype=np.float64, order="C", copy=True, multi_output=True, y_numeric=True
        )
        targets = np.asarray(targets, dtype=float)
        kernel = self.make_kernel(rows.shape[1])
        if not is_well_conditioned(kernel, self.C, np.einsum("ij,ij->i", rows, rows)):
            warnings.warn(_ILL_CONDITIONED, LinAlgWarning, stacklevel=2)
        system = build_system(kernel, self.C, Pairs(rows).triangle(), len(rows))
        try:
            blas.factorise(system)
        except np.linalg.LinAlgError:
            raise ValueError(_ILL_CONDITIONED) from None
        intercept = targets.mean(axis=0) * self.fit_intercept
        dual_coef = blas.solve(system, (targets - intercept).reshape(len(rows), -1))
        if not np.isfinite(dual_coef).all():
            raise ValueError(_ILL_CONDITIONED)
        return self.restore(rows, dual_coef.reshape(targets.shape), intercept)

    def restore(self, rows: Array, dual_coef: Array, intercept: Array) -> Self:
        """Take on a fit that was stored as ``X_fit_``, ``dual_coef_`` and ``intercept_``."""
        self.X_fit_, self.dual_coef_, self.intercept_ = rows, dual_coef, intercept
        self.n_features_in_ = rows.shape[1]
        self._kernel, self._pairs = self.make_kernel(rows.shape[1]), Pairs(rows)
        return self

    def predict(self, X: ArrayLike) -> Array:
        check_is_fitted(self, "dual_coef_")
        rows = validate_data(self, X, dtype=np.float64, reset=False)
        blocks = [
            self._kernel.of_pairs(*self._pairs.against(rows[block])) @ self.dual_coef_
            for block in self._pairs.blocks(len(rows))
        ]
        return np.concatenate(blocks) + self.intercept_

    def make_kernel(self, n_features: int) -> Kernel:
        """The kernel that the parameters describe, once they are found valid."""
        gamma = 1 / n_features if self.gamma is None else self.gamma
        scale: Any = gamma if self.poly_scale == "gamma" else self.poly_scale
        _require(self.kernel in _KERNELS, "kernel", self.kernel, f"one of {_KERNELS}")
        for name, value in {"C": self.C, "gamma": gamma, "poly_scale": scale}.items():
            _require(_is_number(value) and value > 0, name, value, "a positive number")
        # Beyond these limits the kernel may not be positive definite.
        _require(_is_number(self.mix) and 0 <= self.mix <= 1, "mix", self.mix, "from 0 to 1")
        _require(_is_number(self.coef0) and self.coef0 >= 0, "coef0", self.coef0, "at least 0")
        is_whole = isinstance(self.degree, Integral) and self.degree >= 1
        _require(is_whole, "degree", self.degree, "a whole number of at least 1")
        if self.kernel == "linear":
            return Kernel(mix=0, gamma=gamma, scale=1, offset=0, degree=1)
        mix = {"rbf": 1, "hybrid": self.mix}.get(self.kernel, 0)
        return Kernel(mix, gamma, scale, self.coef0, self.degree)


def _is_number(value: object) -> bool:
    return isinstance(value, Real) and math.isfinite(value)


def _require(holds: bool, name: str, value: object, expected: str) -> None:
    if not holds:
        raise ValueError(f"{name} must be {expected}, got {value!r}.")
