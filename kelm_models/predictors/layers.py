"""The steps that predictors are put together from."""

from dataclasses import dataclass
from itertools import combinations
from typing import Literal, Protocol

import numpy as np
from scipy.special import boxcox, expit, inv_boxcox

from kelm_models.arrays import Array, Mask, Matrix, Rows

# A long table passes through a hidden layer in blocks of this many rows.
BLOCK_ROWS = 2048


class Predictor(Protocol):
    def __call__(self, rows: Matrix, /) -> Array:
        """The outputs for these rows, with a column for each target or class."""


@dataclass
class Layer:
    """activation(rows weights + bias)"""

    weights: Array
    bias: Array
    activation: Literal["sigmoid", "tanh", "relu", "none"] = "none"

    def __call__(self, rows: Matrix) -> Array:
        values = rows @ self.weights
        values += self.bias
        if self.activation == "none":
            return values
        if self.activation == "relu":
            return np.maximum(values, 0, out=values)
        return (expit if self.activation == "sigmoid" else np.tanh)(values, out=values)


@dataclass
class Extension:
    """The rows, followed by their product with ``weights``."""

    weights: Array

    def __call__(self, rows: Array) -> Array:
        return np.concatenate([rows, rows @ self.weights], axis=1)


@dataclass
class Scaling:
    """(rows - offset) / spread"""

    offset: Array
    spread: Array

    @classmethod
    def standardising(cls, rows: Array, weights: Array | None = None) -> Scaling:
        mean = np.average(rows, axis=0, weights=weights)
        spread = np.sqrt(np.average((rows - mean) ** 2, axis=0, weights=weights))
        counted = rows if weights is None or weights.all() else rows[weights > 0]
        return cls(mean, np.where(_varies(counted), spread, 1.0))

    @classmethod
    def to_unit_range(cls, rows: Array) -> Scaling:
        return cls(rows.min(axis=0), np.where(_varies(rows), np.ptp(rows, axis=0), 1.0))

    def __call__(self, rows: Array) -> Array:
        return (rows - self.offset) / self.spread


def _varies(rows: Array) -> Mask:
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
    """The weighted mean of several predictors."""

    parts: list[Predictor]
    shares: Array

    def __call__(self, rows: Matrix) -> Array:
        return np.einsum("p,prk->rk", self.shares, [part(rows) for part in self.parts])


@dataclass
class Network:
    """Two layers, applied in blocks so that a long table's hidden layer is never held whole."""

    hidden: Layer
    output: Layer

    def __call__(self, rows: Matrix) -> Array:
        starts = range(0, rows.shape[0], BLOCK_ROWS)
        return np.concatenate([self.output(self.hidden(rows[s : s + BLOCK_ROWS])) for s in starts])


@dataclass
class Vote:
    """An SVM's one-against-one vote: from a margin for each pair of classes to a score for each.

    ``present`` lists the classes that the training rows had.
    """

    present: Rows
    n_classes: int

    def __call__(self, margins: Array) -> Array:
        votes = np.zeros((len(margins), self.n_classes))
        worst = np.full_like(votes, -3.0)
        worst[:, self.present] = 3.0
        votes[:, self.present] = 1
        for margin, (a, b) in zip(margins.T, combinations(self.present, 2), strict=True):
            votes[:, a] += margin > 0
            votes[:, b] += margin <= 0
            worst[:, a], worst[:, b] = (
                np.minimum(worst[:, a], margin),
                np.minimum(worst[:, b], -margin),
            )
        # A class scores its worst margin. The winner of the vote is lifted to stay the highest.
        worst[np.arange(len(votes)), votes.argmax(axis=1)] = worst.max(axis=1) + 1e-9
        return (1 + worst) / 2


@dataclass
class BoxCox:
    """A Box-Cox transform for a target that is never negative and has a long upper tail.

    ``top`` is the largest training target. ``lift`` corrects the bias of transforming back.
    """

    power: float
    shift: float
    top: float
    lift: float = 1.0

    def forward(self, targets: Array) -> Array:
        return boxcox(np.maximum(targets, 0) + self.shift, self.power)

    def __call__(self, outputs: Array) -> Array:
        """The inverse transform. Above ``top`` it goes on as a straight line."""
        low, high = self.forward(np.array([0, self.top]))
        inside = inv_boxcox(np.clip(outputs, low, high), self.power) - self.shift
        beyond = np.maximum(outputs - high, 0) * (self.top + self.shift) ** (1 - self.power)
        return self.lift * (inside + beyond)


@dataclass
class Softmax:
    """Probabilities from the classes' logits."""

    def __call__(self, logits: Array) -> Array:
        odds = np.exp(logits - logits.max(axis=1, keepdims=True))
        return odds / odds.sum(axis=1, keepdims=True)


@dataclass
class Member:
    """A named part of ``auto``. ``feature_weights`` says how much it relies on each feature."""

    name: str
    predictor: Predictor
    feature_weights: Array

    def __call__(self, rows: Matrix) -> Array:
        return self.predictor(rows)
