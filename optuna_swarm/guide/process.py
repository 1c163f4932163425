"""A Gaussian process of a given shape, and the improvement that it expects."""

from __future__ import annotations

import numpy as np
from scipy.special import ndtr

from optuna_swarm.algorithms.base import Array
from optuna_swarm.guide.covariance import full_quadratic, inverse_factor, matern
from optuna_swarm.guide.shape import Shape

# Below this many deviations the usual formula cancels, and its Gaussian tail takes over.
_TAIL = -6.0


class Process:
    """Its prior mean is zero. ``targets`` may have several columns, which share the shape."""

    def __init__(self, shape: Shape, points: Array, targets: Array) -> None:
        self._shape = shape
        self._inputs = shape.frame.inputs(points)
        self._features = self._trend_features(self._inputs)
        self._inverse = inverse_factor(self._covariance(self._inputs, self._features), shape.noise)
        white = self._inverse @ targets
        self._scale = np.sqrt(np.mean(white**2, axis=0))
        self._alpha = self._inverse.T @ white
        # The best fitted value: under noise, the best observed one is partly luck.
        self._lowest = (targets - shape.noise * self._alpha).min()

    def predict(self, points: Array) -> tuple[Array, Array]:
        """The mean and standard deviation of the target."""
        inputs = self._shape.frame.inputs(points)
        features = self._trend_features(inputs)
        covariance = self._covariance(inputs, features)
        explained = covariance @ self._inverse.T
        prior = (
            1 + (features**2).sum(axis=1) + self._shape.quadratic * (inputs**2).mean(axis=1) ** 2
        )
        variance = np.maximum(prior - np.einsum("ij,ij->i", explained, explained), 1e-18)
        return covariance @ self._alpha, np.multiply.outer(np.sqrt(variance), self._scale)

    def log_expected_improvement(self, points: Array, curiosity: Array | float = 1.0) -> Array:
        """``curiosity`` scales how much the uncertainty at each point counts."""
        mean, deviation = self.predict(points)
        deviation = deviation * curiosity
        z = (self._lowest - mean) / deviation
        near = np.maximum(z, _TAIL)
        improvement = near * ndtr(near) + np.exp(-(near**2) / 2) / np.sqrt(2 * np.pi)
        return np.log(deviation * improvement) - (z**2 - near**2) / 2

    def _trend_features(self, inputs: Array) -> Array:
        bowl, axes = self._shape.frame.trend_features(inputs)
        return np.hstack([bowl * np.sqrt(self._shape.bowl), axes * np.sqrt(self._shape.axes)])

    def _covariance(self, inputs: Array, features: Array) -> Array:
        shape = self._shape
        covariance, _ = matern(inputs * shape.weights, self._inputs * shape.weights)
        covariance += features @ self._features.T
        covariance += full_quadratic(inputs * np.sqrt(shape.quadratic), self._inputs)
        return covariance
