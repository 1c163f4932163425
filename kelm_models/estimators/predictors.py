"""Fitted models as plain records of arrays, which is what a model file stores."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal, Protocol

import numpy as np
from scipy.special import expit

from kelm_models.arrays import Array, Matrix
from kelm_models.estimators.kernels import Kernel
from kelm_models.estimators.pairs import blocks


class Predictor(Protocol):
    def __call__(self, rows: Matrix, /) -> Array:
        """Of shape (rows, outputs)."""


@dataclass
class Expansion:
    """K(rows, centres) coefficients + intercept"""

    kernel: Kernel
    centres: Matrix
    coefficients: Array
    intercept: Array

    def __post_init__(self) -> None:
        self._gram = self.kernel.gram(self.centres)

    def __call__(self, rows: Matrix) -> Array:
        parts = blocks(rows.shape[0], len(self.coefficients))
        outputs = [self._gram(rows[part]) @ self.coefficients for part in parts]
        return np.concatenate(outputs) + self.intercept


@dataclass
class Layer:
    """activation(rows weights + bias)"""

    weights: Array
    bias: Array
    activation: Literal["sigmoid", "tanh", "none"] = "none"

    def __call__(self, rows: Matrix) -> Array:
        values = rows @ self.weights
        values += self.bias
        if self.activation == "none":
            return values
        return (expit if self.activation == "sigmoid" else np.tanh)(values, out=values)


@dataclass
class Scaling:
    """(rows - offset) / spread"""

    offset: Array
    spread: Array

    @classmethod
    def standardising(cls, rows: Array, weights: Array | None = None) -> Scaling:
        mean = np.average(rows, axis=0, weights=weights)
        spread = np.sqrt(np.average((rows - mean) ** 2, axis=0, weights=weights))
        return cls(mean, np.where(_varies(rows), spread, 1.0))

    @classmethod
    def to_unit_range(cls, rows: Array) -> Scaling:
        return cls(rows.min(axis=0), np.where(_varies(rows), np.ptp(rows, axis=0), 1.0))

    def __call__(self, rows: Array) -> Array:
        return (rows - self.offset) / self.spread


def _varies(rows: Array) -> Array:
    """A column that varies only by rounding is constant; stretching it would amplify noise."""
    return np.ptp(rows, axis=0) > 10 * np.spacing(np.abs(rows).max(axis=0))


@dataclass
class Chain:
    """Each step takes the outputs of the one before."""

    steps: list[Predictor]

    def __call__(self, rows: Matrix) -> Array:
        for step in self.steps:
            rows = step(rows)
        return rows


@dataclass
class Average:
    parts: list[Predictor]
    shares: Array

    def __call__(self, rows: Matrix) -> Array:
        return np.tensordot(self.shares, [part(rows) for part in self.parts], axes=1)
