"""How targets scatter about the function that a kernel models.

Each likelihood stands in for its rows by Gaussian observations, so that the same linear algebra
serves all. Those of a robust or a class likelihood depend on the fit, and are renewed with it.
"""

import math

import numpy as np

from kelm_models.arrays import Array, Rows
from kelm_models.predictors.layers import Layer, Softmax

_DEGREES_OF_FREEDOM = 4
_DAMPING = 0.7
_LEAST_CURVATURE = 1e-4


class Gaussian:
    """Least squares.

    Attributes:
        observations: The rows' Gaussian observations, of a function whose prior mean is zero.
        precisions: Their weights. Each has the variance noise / precision.
        n_outputs: How many independent functions a row tells about.
        has_noise: Whether the noise is learned. Otherwise it is 1.
        adapts: Whether :meth:`update` changes anything.
        amplitude: The size of a kernel's terms at the start.
    """

    has_noise, adapts, amplitude = True, False, 1.0

    def __init__(self, targets: Array, weights: Array, is_one_hot: bool = False) -> None:
        self.precisions = weights / weights.mean()
        self._mean = self.precisions @ targets / len(targets)
        variances = self.precisions @ (targets - self._mean) ** 2 / len(targets)
        # Classes share a scale, or a rare one would count like a common one.
        variances = np.full_like(variances, variances.mean()) if is_one_hot else variances
        self._spread = np.where(variances > 0, np.sqrt(variances), 1)
        self.observations = (targets - self._mean) / self._spread
        self.n_outputs = targets.shape[1] - is_one_hot

    def update(
        self, rows: Rows, noise: float, coefficients: Array, inverse_diagonal: Array
    ) -> None:
        """Renew the observations of some rows from their fit, with S = K + noise / precisions.

        ``coefficients`` is S^-1 observations, and ``inverse_diagonal`` the diagonal of S^-1.
        """

    def output_layer(self) -> Layer:
        """From the function to the targets, or to the classes' logits."""
        return Layer(np.diag(self._spread), self._mean)


class StudentT(Gaussian):
    """Noise with heavy tails. A row's weight falls with its error, so glitches count for little."""

    adapts = True

    def __init__(self, targets: Array, weights: Array) -> None:
        super().__init__(targets, weights)
        self._weights = self.precisions.copy()

    def update(
        self, rows: Rows, noise: float, coefficients: Array, inverse_diagonal: Array
    ) -> None:
        variances = noise / self.precisions[rows]
        expected = variances + variances**2 * ((coefficients**2).mean(axis=1) - inverse_diagonal)
        errors = np.maximum(expected, 0) * self._weights[rows] / noise
        trust = (_DEGREES_OF_FREEDOM + 1) / (_DEGREES_OF_FREEDOM + errors)
        self.precisions[rows] = self._weights[rows] * trust


class Multinomial(Gaussian):
    """The softmax likelihood of classes, by expectation propagation (Minka 2001).

    A row has one precision for all classes, so that one matrix serves them all: the curvature in
    the direction of its label. The softmax is averaged over a Gaussian as in MacKay 1992.
    """

    has_noise, adapts, amplitude = False, True, 3.0

    def __init__(self, targets: Array, weights: Array) -> None:
        self._targets, self._weights = targets, weights
        logits = np.log(weights @ targets + 0.5)
        self._mean, self.n_outputs = logits - logits.mean(), 1
        self._variances = np.ones(len(targets))
        every = np.arange(len(targets))
        self.precisions, self.observations = self._matched(every, np.zeros_like(targets))

    def update(
        self, rows: Rows, noise: float, coefficients: Array, inverse_diagonal: Array
    ) -> None:
        # The function at each row as the other rows predict it, with the row's own copies but one.
        precisions, observations = self.precisions[rows], self.observations[rows]
        variances = np.maximum(1 / inverse_diagonal - 1 / precisions, 1e-9)
        means = observations - coefficients / inverse_diagonal[:, None]
        of_copies = precisions * (1 - 1 / np.maximum(self._weights[rows], 1))
        self._variances[rows] = variances = 1 / (1 / variances + of_copies)
        means += (variances * of_copies)[:, None] * (observations - means)
        new_precisions, new = self._matched(rows, means)
        self.precisions[rows] += _DAMPING * (new_precisions - precisions)
        step = _DAMPING * new_precisions / self.precisions[rows]
        self.observations[rows] += step[:, None] * (new - observations)

    def output_layer(self) -> Layer:
        softening = _softening(np.asarray(self._variances.mean()))
        return Layer(np.eye(len(self._mean)) / softening, self._mean / softening)

    def _matched(self, rows: Rows, means: Array) -> tuple[Array, Array]:
        """The precisions and observations that move the function as the rows' labels do."""
        variances = self._variances[rows]
        softening = _softening(variances)[:, None]
        chances = Softmax()((means + self._mean) / softening)
        gradients = self._targets[rows] - chances
        ways = gradients / np.maximum(np.linalg.norm(gradients, axis=1, keepdims=True), 1e-12)
        curvatures = (chances * ways**2).sum(axis=1) - (chances * ways).sum(axis=1) ** 2
        curvatures = np.maximum(curvatures, _LEAST_CURVATURE)[:, None]
        precisions = self._weights[rows] / ((softening**2 / curvatures)[:, 0] - variances)
        return precisions, means + gradients * softening / curvatures


def _softening(variances: Array) -> Array:
    return np.sqrt(1 + math.pi / 4 * variances)
