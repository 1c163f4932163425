"""Fitting the surrogate's length scales, trend, noise and warp by marginal likelihood.

A fit always starts from the prior and never from the previous fit, so it depends on its data
alone and a resumed study need not repeat earlier ones.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import minimize

from optuna_swarm.algorithms.draws import Array
from optuna_swarm.guide.covariance import InputScaling, full_quadratic, inverse_factor, matern

_LARGEST_GAP = 1e6
_STEPS = 14
# Where nothing is known, expect a value this many deviations worse than the archive's mean.
_PESSIMISM = 2.0
# The prior of the log amplitudes of the three trends and of the noise: means, bounds, deviation.
_AMPLITUDES = (0.0, -1.0, -1.0, -4.0)
_AMPLITUDE_BOUNDS = [(-6.0, 6.0)] * 3 + [(-9.0, 2.0)]
_AMPLITUDE_DEVIATION = 3.0
# The prior's standard deviation of the log weights around their common mean.
_WEIGHT_DEVIATION = 0.55


@dataclass(frozen=True)
class Prior:
    """What is expected of a loss.

    Attributes:
        log_weight: Shifts the logarithms of the inverse length scales.
        warps: The offsets that :func:`warped` may have, from nearly linear to strongly logarithmic.
    """

    log_weight: float
    warps: tuple[float, ...]


# The results for one loss crowd around its optimum, where fine detail matters. A front spans each
# loss's range, and its edges hold many values at the minimum, which a strong warp would magnify.
ONE_LOSS = Prior(1.2, (100.0, 3.0, 0.3, 0.03, 0.003))
ONE_OF_SEVERAL = Prior(0.0, (100.0, 3.0))


@dataclass(frozen=True)
class Hyperparameters:
    """The hyperparameters of the Gaussian process. Variances are relative to the Matérn kernel's.

    Attributes:
        scaling: Turns points into the inputs of the kernels.
        weights: The inverse length scale of each coordinate.
        bowl: The variance of the linear trend with one common curvature.
        axes: The variance of a separate curvature along each axis.
        quadratic: The variance of the full quadratic trend.
        noise: The variance of the noise.
        warp: The offset of the log transform in :func:`warped`.
    """

    scaling: InputScaling
    weights: Array
    bowl: float
    axes: float
    quadratic: float
    noise: float
    warp: float


def warped(values: Array, warp: float) -> tuple[Array, float]:
    """Transform values into targets, and return those with the log of the Jacobian.

    A target is log(gap to the best value / median gap + warp), less the prior mean.
    """
    gaps = values / 2 - values.min() / 2  # Halving keeps the largest floats from overflowing.
    positive = np.sort(gaps[gaps > 0])
    with np.errstate(over="ignore"):
        logs = np.log(np.minimum(gaps / positive[len(positive) // 2], _LARGEST_GAP) + warp)
    return logs - logs.mean() - _PESSIMISM * logs.std(), -logs.sum()


class Likelihood:
    """The negative log posterior of theta, which holds log weights and then log amplitudes.

    The overall variance and the warp are profiled out, since each costs no factorisation. The
    coordinates of one parameter, as ``owners`` tells them, share a weight.
    """

    def __init__(
        self,
        scaling: InputScaling,
        points: Array,
        values: Array,
        owners: NDArray[np.intp],
        prior: Prior,
    ) -> None:
        self._owners, self._warps = owners, prior.warps
        self._inputs = inputs = scaling.inputs(points)
        bowl, axes = scaling.trend_features(inputs)
        trends = [bowl @ bowl.T, axes @ axes.T, full_quadratic(inputs, inputs)]
        self._trends = np.reshape(trends, (3, -1))
        targets, jacobians = zip(*(warped(values, warp) for warp in prior.warps), strict=True)
        self._targets, self._jacobians = np.column_stack(targets), np.array(jacobians)
        d = owners[-1] + 1
        self.prior_mean = np.concatenate(
            [np.full(d, prior.log_weight - np.log(d) / 2), _AMPLITUDES]
        )

    def __call__(self, theta: Array) -> tuple[float, Array, float]:
        """Return the cost, its gradient and the best warp."""
        n, d = len(self._inputs), len(theta) - len(_AMPLITUDES)
        scaled = self._inputs * np.exp(theta[self._owners])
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
        by_weight = np.bincount(self._owners, by_weight)
        by_amplitude = variances * [*(self._trends @ W.ravel()), np.trace(W)]

        offsets = theta - self.prior_mean
        common = offsets[:d].mean()
        pull = offsets / _AMPLITUDE_DEVIATION**2
        pull[:d] = (offsets[:d] - common) / _WEIGHT_DEVIATION**2 + common / d
        cost = costs[warp] - np.log(inverse.diagonal()).sum() + offsets @ pull / 2
        return cost, np.concatenate([by_weight, by_amplitude]) + pull, self._warps[warp]


def fit_hyperparameters(
    scaling: InputScaling, points: Array, values: Array, owners: NDArray[np.intp], prior: Prior
) -> tuple[Hyperparameters, float]:
    """Return the likeliest hyperparameters and their cost."""
    n, d = len(points), owners[-1] + 1
    likelihood = Likelihood(scaling, points, values, owners, prior)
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
    cost, theta, warp = min(visited, key=lambda visit: visit[0])
    bowl, axes, quadratic, noise = np.exp(2 * theta[d:])
    return Hyperparameters(scaling, np.exp(theta[owners]), bowl, axes, quadratic, noise, warp), cost
