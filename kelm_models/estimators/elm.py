"""The extreme learning machine (Huang, Zhu and Siew 2006): a random layer, then least squares."""

from functools import reduce

import numpy as np
from scipy.linalg import cho_factor, cho_solve, pinvh
from sklearn.utils import check_random_state

from kelm_models.arrays import Array
from kelm_models.checks import require_count, require_positive
from kelm_models.estimators.base import Model, Regressor, ScoringClassifier, parameters
from kelm_models.linalg.samples import Sample
from kelm_models.predictors.layers import BLOCK_ROWS, Layer, Network, Predictor


def moments(hidden: Layer, sample: Sample) -> Array:
    """[H 1 Y]' W [H 1 Y] for hidden outputs H, targets Y and row weights W.

    Least squares needs nothing else, and the moments of several sets of rows add up.
    """

    def of(block: Sample) -> Array:
        columns = np.column_stack([hidden(block.rows), np.ones(len(block)), block.targets])
        columns *= np.sqrt(block.weights)[:, None]
        return columns.T @ columns

    starts = range(0, len(sample), BLOCK_ROWS)
    return reduce(np.add, (of(sample[start : start + BLOCK_ROWS]) for start in starts))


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
    """What the ELM regressor and classifier share.

    Args:
        width: The number of hidden nodes.
        C: The ridge penalty is ``1 / C``. With ``None``, the pseudo-inverse is used.
        random_state: Seeds the hidden layer.
    """

    width: int = 100
    C: float | None = 100.0
    random_state: int | np.random.RandomState | None = 0

    def accepts_sparse(self) -> bool:
        return True

    def hidden_layer(self, n_features: int) -> Layer:
        """The random layer, once the parameters are found valid."""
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
    """An extreme learning machine for one numeric target or several.

    It fits a ridge regression to the outputs of sigmoid nodes with random weights in [-1, 1].
    Features are used as given, so put them on one scale first. They may be sparse.

    Example:
        >>> X = np.linspace(-2, 2, 50)[:, None]
        >>> ELMRegressor(C=1e6).fit(X, X[:, 0] ** 2).predict([[1]]).round(2)
        array([1.])
    """


@parameters
class ELMClassifier(ScoringClassifier, ELM):
    """An extreme learning machine for classes: an :class:`ELMRegressor` on one-hot targets.

    Example:
        >>> ELMClassifier().fit([[-2], [-1], [1], [2]], list("aabb")).predict([[1.5]]).tolist()
        ['b']
    """
