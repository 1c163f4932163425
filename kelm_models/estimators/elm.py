"""The extreme learning machine (Huang, Zhu and Siew 2006): a random layer, then least squares."""

from __future__ import annotations

from dataclasses import dataclass
from functools import reduce

import numpy as np
from scipy.linalg import cho_factor, cho_solve, pinvh
from sklearn.utils import check_random_state

from kelm_models.arrays import Array, Matrix
from kelm_models.estimators.base import Model, Regressor, ScoringClassifier, parameters
from kelm_models.estimators.checks import require_count, require_positive
from kelm_models.estimators.predictors import Layer, Predictor
from kelm_models.estimators.samples import Sample
from kelm_models.estimators.tasks import ClassWeight

_BLOCK_ROWS = 2048


@dataclass
class Network:
    """Two layers, applied in blocks so that a long table's hidden layer is never held whole."""

    hidden: Layer
    output: Layer

    def __call__(self, rows: Matrix) -> Array:
        starts = range(0, rows.shape[0], _BLOCK_ROWS)
        return np.concatenate([self.output(self.hidden(rows[s : s + _BLOCK_ROWS])) for s in starts])


def moments(hidden: Layer, sample: Sample) -> Array:
    """[H 1 Y]' W [H 1 Y], which is all that least squares needs, and adds up over rows."""

    def of(block: Sample) -> Array:
        columns = np.column_stack([hidden(block.rows), np.ones(len(block)), block.targets])
        columns *= np.sqrt(block.weights)[:, None]
        return columns.T @ columns

    starts = range(0, len(sample), _BLOCK_ROWS)
    return reduce(np.add, (of(sample[start : start + _BLOCK_ROWS]) for start in starts))


def output_layer(totals: Array, width: int, C: float | None, fit_intercept: bool = True) -> Layer:
    """Solves (H'H + I/C) beta = H'(Y - mean). Without C, beta = pinv(H) (Y - mean)."""
    gram, sums, right = totals[:width, :width], totals[:width, width], totals[:width, width + 1 :]
    mean = totals[width, width + 1 :] / totals[width, width] * fit_intercept
    right = right - np.outer(sums, mean)
    if C is None:
        return Layer(pinvh(gram) @ right, mean)
    return Layer(cho_solve(cho_factor(gram + np.eye(width) / C), right), mean)


@parameters
class ELM(Model):
    width: int = 100
    C: float | None = 100.0
    random_state: int | np.random.RandomState | None = 0

    def takes_sparse(self) -> bool:
        return True

    def hidden_layer(self, n_features: int) -> Layer:
        require_count(width=self.width)
        if self.C is not None:
            require_positive(C=self.C)
        # Drawn node by node, so that a wider layer begins with the nodes of a narrower one.
        nodes = check_random_state(self.random_state).uniform(-1, 1, (self.width, n_features + 1))
        return Layer(nodes[:, 1:].T.copy(), nodes[:, 0].copy(), "sigmoid")

    def solve(self, sample: Sample) -> Predictor:
        hidden = self.hidden_layer(sample.rows.shape[1])
        return Network(hidden, output_layer(moments(hidden, sample), self.width, self.C))


@parameters
class ELMRegressor(Regressor, ELM):
    """Sigmoid nodes with random weights in [-1, 1], and a ridge regression on their outputs.

    Features are used as given, so put them on one scale first.

    Args:
        width: The number of hidden nodes.
        C: The penalty is ``1 / C``. ``None`` takes the pseudo-inverse.
        random_state: Seeds the hidden layer.

    Example:
        >>> X = np.linspace(-2, 2, 50)[:, None]
        >>> ELMRegressor(C=1e6).fit(X, X[:, 0] ** 2).predict([[1]]).round(2)
        array([1.])
    """


@parameters
class ELMClassifier(ScoringClassifier, ELM):
    """An :class:`ELMRegressor` on one-hot targets. ``class_weight`` is as in scikit-learn."""

    class_weight: ClassWeight = None
