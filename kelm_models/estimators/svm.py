"""scikit-learn's support vector machines with an RBF kernel, their fit kept as plain arrays."""

from itertools import combinations

import numpy as np
from sklearn import config_context
from sklearn.base import is_classifier
from sklearn.svm import SVC, SVR

from kelm_models.arrays import Array, Matrix
from kelm_models.checks import is_number, require, require_positive
from kelm_models.estimators.base import Model, Regressor, ScoringClassifier, parameters
from kelm_models.linalg.kernels import HybridKernel, KernelExpansion
from kelm_models.linalg.samples import Sample
from kelm_models.linalg.solvers import Solver
from kelm_models.linalg.systems import build_system, mirror, triangle
from kelm_models.predictors.layers import Chain, Layer, Predictor, Scaling, Vote

# The solver's time grows at least with the square of the rows.
MAX_ROWS = 100_000


@parameters
class SVM(Model):
    """What the support vector regressor and classifier share.

    Args:
        C: The penalty for errors.
        gamma: The RBF's inverse squared width.
        epsilon: In regression, the error that costs nothing, in standard deviations of the target.
    """

    C: float = 1.0
    gamma: float = 1.0
    epsilon: float = 0.1

    def accepts_sparse(self) -> bool:
        return True

    def approximates(self, n_rows: int) -> bool:
        if n_rows > MAX_ROWS:
            raise ValueError(
                f"svm takes up to {MAX_ROWS:,} training rows, got {n_rows:,}. Choose auto or kelm."
            )
        return False

    def make_kernel(self) -> HybridKernel:
        require_positive(C=self.C, gamma=self.gamma)
        is_margin = is_number(self.epsilon) and self.epsilon >= 0
        require(is_margin, "epsilon", self.epsilon, "at least 0")
        return HybridKernel(mix=1, gamma=self.gamma)

    def solve(self, sample: Sample) -> Predictor:
        kernel = self.make_kernel()
        if Solver().approximates(len(sample)):  # libsvm then computes entries as it needs them
            layer, finish = self.train(sample, "rbf")
        else:
            gram = build_system(triangle(kernel, sample.rows), np.zeros(len(sample)))
            mirror(gram)
            layer, finish = self.train(Sample(gram.T, sample.targets, sample.weights))
        # The first row is always kept, since a constant model has no support vectors.
        used = np.union1d(0, np.flatnonzero(layer.weights.any(axis=1)))
        return Chain(
            [KernelExpansion(kernel, sample.rows[used], layer.weights[used], layer.bias), *finish]
        )

    def train(self, sample: Sample, kernel: str = "precomputed") -> tuple[Layer, list[Predictor]]:
        """The layer that takes a row's kernel values to its margins, and the steps after it."""
        options = {"C": self.C, "gamma": self.gamma, "kernel": kernel}
        with config_context(assume_finite=True, skip_parameter_validation=True):
            if is_classifier(self):
                return _classify(SVC(**options), sample)
            return _regress(SVR(epsilon=self.epsilon, **options), sample), []


def _regress(machine: SVR, sample: Sample) -> Layer:
    """Targets are standardised, so that C and epsilon do not depend on their unit."""
    scaling = Scaling.standardising(sample.targets, sample.weights)
    weights, bias = np.zeros_like(sample.targets), np.zeros_like(scaling.offset)
    for column, targets in enumerate(scaling(sample.targets).T):
        machine.fit(sample.rows, targets, sample.weights)
        weights[machine.support_, column] = _dense(machine.dual_coef_)[0]
        bias[column] = machine.intercept_[0]
    return Layer(weights * scaling.spread, bias * scaling.spread + scaling.offset)


def _classify(machine: SVC, sample: Sample) -> tuple[Layer, list[Predictor]]:
    present, labels = np.unique(sample.targets.argmax(axis=1), return_inverse=True)
    pairs = list(combinations(range(len(present)), 2))
    weights, bias = np.zeros((len(sample), len(pairs))), np.zeros(len(pairs))
    if pairs:
        machine.fit(sample.rows, labels, sample.weights)
        # scikit-learn turns the sign round when there are two classes.
        sign = -1 if len(present) == 2 else 1
        duals, bias = sign * _dense(machine.dual_coef_), sign * machine.intercept_
        for column, (a, b) in enumerate(pairs):
            for own, line in ((a, b - 1), (b, a)):
                is_own = labels[machine.support_] == own
                weights[machine.support_[is_own], column] = duals[line, is_own]
    return Layer(weights, bias), [Vote(present, sample.targets.shape[1])]


def _dense(values: Matrix) -> Array:
    return values if isinstance(values, np.ndarray) else values.toarray()


@parameters
class SVMRegressor(Regressor, SVM):
    """scikit-learn's ``SVR``, on standardised targets."""


@parameters
class SVMClassifier(ScoringClassifier, SVM):
    """scikit-learn's ``SVC``, with the same predictions."""
