"""Fitting the surrogate's length scales, trend, noise and warp by marginal likelihood.

A fit always starts from the prior and never from the previous fit, so it depends on its data
alone and a resumed study need not repeat earlier ones.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy.optimize import minimize

from optuna_swarm.algorithms.base import Array
from optuna_swarm.guide.covariance import Frame, full_quadratic, inverse_factor, matern

# From nearly linear to strongly logarithmic.
_WARPS = (100.0, 3.0, 0.3, 0.03, 0.003)
_LARGEST_GAP = 1e6
_STEPS = 14
# Where nothing is known, expect a value this many deviations worse than the archive's mean.
_PESSIMISM = 2.0
# In log units: the prior's mean and bounds for the three trends' and the noise's amplitudes...
_AMPLITUDES = (0.0, -1.0, -1.0, -3.0)
_AMPLITUDE_BOUNDS = [(-6.0, 6.0)] * 3 + [(-9.0, 2.0)]
_AMPLITUDE_DEVIATION = 3.0
# ...and how far the weights stray from each other.
_WEIGHT_DEVIATION = 0.7


@dataclass(frozen=True)
class Shape:
    """``weights`` are inverse length scales; the rest are variances relative to the Matérn's."""

    frame: Frame
    weights: Array
    bowl: float
    axes: float
    quadratic: float
    noise: float
    warp: float


def warped(values: Array, warp: float) -> tuple[Array, float]:
    """log(gap to the best / median gap + warp) less the prior mean, and the log of its Jacobian."""
    gaps = values / 2 - values.min() / 2  # halved, or the largest floats would overflow
    positive = np.sort(gaps[gaps > 0])
    with np.errstate(over="ignore"):
        logs = np.log(np.minimum(gaps / positive[len(positive) // 2], _LARGEST_GAP) + warp)
    return logs - logs.mean() - _PESSIMISM * logs.std(), -logs.sum()


class Likelihood:
    """The negative log posterior of theta: log weights, then log amplitudes.

    The overall variance and the warp are profiled out, since each costs no factorisation.
    """

    def __init__(self, frame: Frame, points: Array, values: Array) -> None:
        self._inputs = inputs = frame.inputs(points)
        bowl, axes = frame.trend_features(inputs)
        trends = [bowl @ bowl.T, axes @ axes.T, full_quadratic(inputs, inputs)]
        self._trends = np.reshape(trends, (3, -1))
        targets, jacobians = zip(*(warped(values, warp) for warp in _WARPS), strict=True)
        self._targets, self._jacobians = np.column_stack(targets), np.array(jacobians)
        d = inputs.shape[1]
        self.prior_mean = np.concatenate([np.full(d, -np.log(d) / 2), _AMPLITUDES])

    def __call__(self, theta: Array) -> tuple[float, Array, float]:
        """The cost, its gradient and the best warp."""
        n, d = self._inputs.shape
        scaled = self._inputs * np.exp(theta[:d])
        variances = np.exp(2 * theta[d:])
        covariance, slope = matern(scaled, scaled)
        covariance += (variances[:3] @ self._trends).reshape(n, n)
        inverse = inverse_factor(covariance, variances[3])
        white = inverse @ self._targets
        scales = (white**2).mean(axis=0)
        costs = n / 2 * np.log(scales) - self._jacobians
        warp = int(costs.argmin())

        # The cost changes by sum(W * change of the covariance) / 2.
        alpha = inverse.T @ white[:, warp] / np.sqrt(scales[warp])
        W = inverse.T @ inverse
        W -= np.outer(alpha, alpha)
        slope *= W
        by_weight = ((slope @ scaled * scaled).sum(axis=0) - slope.sum(axis=1) @ scaled**2) / 3
        by_amplitude = variances * [*(self._trends @ W.ravel()), np.trace(W)]

        offsets = theta - self.prior_mean
        common = offsets[:d].mean()
        pull = offsets / _AMPLITUDE_DEVIATION**2
        pull[:d] = (offsets[:d] - common) / _WEIGHT_DEVIATION**2 + common / d
        cost = costs[warp] - np.log(inverse.diagonal()).sum() + offsets @ pull / 2
        return cost, np.concatenate([by_weight, by_amplitude]) + pull, _WARPS[warp]


def fit_shape(frame: Frame, points: Array, values: Array) -> Shape:
    n, d = points.shape
    likelihood = Likelihood(frame, points, values)
    start = likelihood.prior_mean
    visited = []

    def scaled_cost(theta: Array) -> tuple[float, Array]:
        cost, gradient, warp = likelihood(theta)
        visited.append((cost, theta.copy(), warp))
        # L-BFGS-B's first step is the gradient itself, so that must not grow with n.
        return 4 * cost / n, 4 * gradient / n

    bounds = [(weight - 5, weight + 4) for weight in start[:d]] + _AMPLITUDE_BOUNDS
    options = {"maxfun": _STEPS, "maxiter": _STEPS, "ftol": 1e-3}
    try:
        minimize(scaled_cost, start, jac=True, method="L-BFGS-B", bounds=bounds, options=options)
    except np.linalg.LinAlgError:
        if not visited:
            raise
    _, theta, warp = min(visited, key=lambda visit: visit[0])
    bowl, axes, quadratic, noise = np.exp(2 * theta[d:])
    return Shape(frame, np.exp(theta[:d]), bowl, axes, quadratic, noise, warp)
