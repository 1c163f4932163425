"""The parts of the surrogate's covariance: a Matérn kernel for detail, polynomials for trend."""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray
from scipy.linalg import lapack

from optuna_swarm.algorithms.draws import Array, Box

# Jitter relative to the diagonal keeps the Cholesky factorisation safe however large the trend is.
_RELATIVE_JITTER = 1e-11
# Squared distances are capped here, where the kernel is 1e-41, to avoid slow subnormal numbers.
_FARTHEST_SQUARE = 1e4
# An axis is scaled by (its own spread) ** this * (the spread of all axes) ** (1 - this).
_ANISOTROPY = 0.8
_NARROWEST_AXIS = 0.05
_CHOICE_SPREAD = 1.5
# The directions of a valley are sought once the good points number this many for each float.
_POINTS_PER_FLOAT = 2


@dataclass(frozen=True)
class Layout:
    """What the coordinates stand for.

    Attributes:
        is_choice: For each coordinate, whether it is part of a one-hot categorical parameter.
        steps: For each, the mean distance between its values, or 0 if it is continuous.
        owners: For each, the index of its parameter.
    """

    box: Box
    is_choice: NDArray[np.bool_]
    steps: Array
    owners: NDArray[np.intp]


@dataclass(frozen=True)
class InputScaling:
    """Coordinates centred on the good points and scaled to their spread.

    Attributes:
        spread: Infinite for a coordinate that is ignored.
        bowl: Weights that turn squared inputs into a squared distance in the box's proportions.
        widening: A matrix that stretches the inputs across any oblique valley of good points.
    """

    centre: Array
    spread: Array
    bowl: Array
    widening: Array | None = None

    @classmethod
    def around(
        cls, ranked: Array, layout: Layout, is_idle: NDArray[np.bool_] | bool = False
    ) -> InputScaling:
        """Fit the scaling to points that are ranked from best to worst, and may hold NaN."""
        n, width = len(ranked), layout.box.width
        centre = _mean(ranked[: n // 2], _mean(ranked, np.nan))
        offsets = (ranked[: 3 * n // 4] - centre) / width
        spread = np.sqrt(_mean(offsets**2, 0.0))
        is_number = ~(layout.is_choice | is_idle)
        typical = np.sqrt(_mean(spread[is_number] ** 2, 1.0)) + 1e-12
        relative = np.maximum(spread / typical, _NARROWEST_AXIS) ** _ANISOTROPY
        spread = np.where(is_number, width * typical * relative, _CHOICE_SPREAD)
        plain = cls(centre, np.where(is_idle, np.inf, spread), is_number * relative**2 / len(width))
        floats = np.flatnonzero(is_number & (layout.steps == 0))
        return replace(plain, widening=_widening(plain.inputs(ranked[: n // 2]), floats))

    def inputs(self, points: Array) -> Array:
        """Scale points. A parameter that was not used (NaN) is put at the centre."""
        inputs = (points - self.centre) / self.spread
        inputs[np.isnan(inputs)] = 0
        return inputs if self.widening is None else inputs @ self.widening

    def trend_features(self, inputs: Array) -> tuple[Array, Array]:
        """Return the features of two trends: a round bowl, and a curvature for each axis."""
        n, d = inputs.shape
        squares = inputs * inputs
        bowl = np.column_stack([np.ones(n), inputs / np.sqrt(d), squares @ self.bowl])
        return bowl, squares / np.sqrt(d)


def _widening(good: Array, floats: NDArray[np.intp]) -> Array | None:
    """Whiten the directions in which the good points lie closer than chance would put them."""
    n, d = len(good), len(floats)
    if d < 2 or n < _POINTS_PER_FLOAT * d:
        return None
    offsets = good[:, floats] - good[:, floats].mean(axis=0)
    sizes = np.sqrt((offsets**2).mean(axis=0))
    sizes[sizes < 1e-9] = 1
    offsets /= sizes
    variances, axes = np.linalg.eigh(offsets.T @ offsets / n + np.diag(offsets.var(axis=0) < 0.5))
    # This is the Marchenko-Pastur law's lower edge, for half as many points since they are related.
    chance = (1 - np.sqrt(min(2 * d / n, 0.9))) ** 2
    factors = np.clip(variances / chance, 1e-8, 1) ** -0.5
    widening = np.eye(good.shape[1])
    widening[np.ix_(floats, floats)] = (axes * factors) @ axes.T * sizes / sizes[:, None]
    return widening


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
