"""The parts of the surrogate's covariance: a Matérn kernel for detail, polynomials for trend."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy.linalg import lapack

from optuna_swarm.algorithms.base import Array

# Jitter relative to the diagonal keeps the Cholesky factorisation safe however large the trend is.
_RELATIVE_JITTER = 1e-11
# Squared distances are capped here, where the kernel is 1e-41, to avoid slow subnormal numbers.
_FARTHEST_SQUARE = 1e4
# An axis is scaled by (its own spread) ** this * (the spread of all axes) ** (1 - this).
_ANISOTROPY = 0.5
_NARROWEST_AXIS = 0.05
_CHOICE_SPREAD = 0.5


@dataclass(frozen=True)
class InputScaling:
    """Coordinates centred on the good points and scaled to their spread.

    Attributes:
        bowl: Weights that turn squared inputs into a squared distance in the box's proportions.
    """

    centre: Array
    spread: Array
    bowl: Array

    @classmethod
    def around(cls, ranked: Array, width: Array, is_choice: Array) -> InputScaling:
        """Fit the scaling to points that are ranked from best to worst, and may hold NaN."""
        n = len(ranked)
        centre = _mean(ranked[: n // 2], _mean(ranked, np.nan))
        offsets = (ranked[: 3 * n // 4] - centre) / width
        spread = np.sqrt(_mean(offsets**2, 0.0))
        is_number = is_choice == 0
        typical = np.sqrt(_mean(spread[is_number] ** 2, 1.0)) + 1e-12
        relative = np.maximum(spread / typical, _NARROWEST_AXIS) ** _ANISOTROPY
        return cls(
            centre,
            np.where(is_number, width * typical * relative, _CHOICE_SPREAD),
            is_number * relative**2 / len(width),
        )

    def inputs(self, points: Array) -> Array:
        """Scale points. A parameter that was not used (NaN) is put at the centre."""
        inputs = (points - self.centre) / self.spread
        inputs[np.isnan(inputs)] = 0
        return inputs

    def trend_features(self, inputs: Array) -> tuple[Array, Array]:
        """Return the features of two trends: a round bowl, and a curvature for each axis."""
        n, d = inputs.shape
        squares = inputs * inputs
        bowl = np.column_stack([np.ones(n), inputs / np.sqrt(d), squares @ self.bowl])
        return bowl, squares / np.sqrt(d)


def _mean(values: Array, default: Array | float) -> Array:
    counts = (~np.isnan(values)).sum(axis=0)
    return np.where(counts, np.nansum(values, axis=0) / np.maximum(counts, 1), default)


def squared_distances(a: Array, b: Array) -> Array:
    squares = a @ (-2 * b.T)
    squares += np.einsum("ij,ij->i", b, b)
    squares += np.einsum("ij,ij->i", a, a)[:, None]
    return squares.clip(0, _FARTHEST_SQUARE, out=squares)


def matern(a: Array, b: Array) -> tuple[Array, Array]:
    """Return the 5/2 kernel (1 + r + r^2/3) e^-r, and (1 + r) e^-r, which its gradient needs."""
    squares = squared_distances(a, b)
    slope = np.sqrt(squares)
    kernel = np.exp(-slope)
    slope += 1
    slope *= kernel
    kernel *= squares
    kernel *= 1 / 3
    kernel += slope
    return kernel, slope


def full_quadratic(a: Array, b: Array) -> Array:
    """Return the covariance of a quadratic form with random coefficients."""
    products = a @ (b.T / a.shape[1])
    products *= products
    return products


def inverse_factor(covariance: Array, noise: float) -> Array:
    """Return L^-1, where L L' = covariance + noise I. This overwrites ``covariance``."""
    diagonal = slice(None, None, len(covariance) + 1)
    covariance.flat[diagonal] = covariance.flat[diagonal] * (1 + _RELATIVE_JITTER) + noise
    factor, failed = lapack.dpotrf(covariance.T, lower=True, overwrite_a=True)
    if failed:
        raise np.linalg.LinAlgError("The surrogate's covariance is not positive definite.")
    return lapack.dtrtri(factor, lower=True, overwrite_c=True)[0]
