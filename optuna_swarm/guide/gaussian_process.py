"""Gaussian process regression with given hyperparameters, and the expected improvement."""

import numpy as np
from scipy.special import ndtr

from optuna_swarm.algorithms.draws import Array
from optuna_swarm.guide.covariance import full_quadratic, inverse_factor, matern
from optuna_swarm.guide.hyperparameters import Hyperparameters

# Below this z-score the formula for the expected improvement loses its digits to cancellation,
# so the tail of the normal density is used instead.
_TAIL = -6.0
# Far from the results the trend's uncertainty has no bound, and would draw trial after trial. So a
# deviation counts for at most this share of the targets' own.
_WIDEST = 0.5


class GaussianProcess:
    """A process with zero prior mean. The columns of ``targets`` share the hyperparameters.

    The points that follow those with targets are pending. Each is believed to come out as
    predicted, which leaves the mean as it is, and takes the uncertainty from its surroundings.

    Attributes:
        fitted: The mean at each point, pending ones included.
    """

    def __init__(self, hyper: Hyperparameters, points: Array, targets: Array) -> None:
        self._hyper = hyper
        self._inputs = hyper.scaling.inputs(points)
        self._features = self._trend_features(self._inputs)
        self._weighted = self._inputs * hyper.weights
        covariance = self._covariance(self._inputs, self._features)
        known = len(targets)
        to_pending = covariance[known:, :known].copy()
        self._inverse = inverse_factor(covariance, hyper.noise)
        white = self._inverse[:known, :known] @ targets
        self._scale = np.sqrt(np.mean(white**2, axis=0))
        self._alpha = self._inverse[:known].T @ white
        alpha = self._alpha[:known]
        self.fitted = np.concatenate([targets - hyper.noise * alpha, to_pending @ alpha])
        # Improvement is measured from the best fitted value, since the best observed one is noisy.
        self._lowest = self.fitted.min()
        self._widest = _WIDEST * targets.std()

    def predict(self, points: Array) -> tuple[Array, Array]:
        """Return the mean and standard deviation of the target."""
        inputs = self._hyper.scaling.inputs(points)
        features = self._trend_features(inputs)
        covariance = self._covariance(inputs, features)
        explained = covariance @ self._inverse.T
        prior = (
            1 + (features**2).sum(axis=1) + self._hyper.quadratic * (inputs**2).mean(axis=1) ** 2
        )
        variance = np.maximum(prior - np.einsum("ij,ij->i", explained, explained), 1e-18)
        return covariance @ self._alpha, np.multiply.outer(np.sqrt(variance), self._scale)

    def log_expected_improvement(self, points: Array, exploration: Array | float = 1.0) -> Array:
        """Return log EI. ``exploration`` scales the standard deviation at each point."""
        mean, deviation = self.predict(points)
        deviation = np.minimum(deviation, self._widest) * exploration
        z = (self._lowest - mean) / deviation
        near = np.maximum(z, _TAIL)
        improvement = near * ndtr(near) + np.exp(-(near**2) / 2) / np.sqrt(2 * np.pi)
        return np.log(deviation * improvement) - (z**2 - near**2) / 2

    def _trend_features(self, inputs: Array) -> Array:
        bowl, axes = self._hyper.scaling.trend_features(inputs)
        return np.hstack([bowl * np.sqrt(self._hyper.bowl), axes * np.sqrt(self._hyper.axes)])

    def _covariance(self, inputs: Array, features: Array) -> Array:
        hyper = self._hyper
        covariance, _ = matern(inputs * hyper.weights, self._weighted)
        covariance += features @ self._features.T
        covariance += full_quadratic(inputs * np.sqrt(hyper.quadratic), self._inputs)
        return covariance
