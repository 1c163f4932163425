"""Probabilities and intervals, learned from predictions for held-out rows."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np
from scipy.optimize import minimize
from scipy.special import log_softmax, softmax

from kelm_models.arrays import Array
from kelm_models.estimators.checks import is_number, require

_SMALLEST_SCORE = 0.05
_LEAST_SLOPE = 1e-3


@dataclass
class Calibration:
    """softmax(a * score + b * log(score)). Every class shares a and b, so the winner stays."""

    slopes: Array

    @classmethod
    def of(cls, scores: Array, one_hot: Array, weights: Array, n_distinct: int) -> Calibration:
        # As in Platt's method, a few rows without an error do not prove certainty.
        doubt = 1 / (n_distinct + 2)
        shares = (weights / weights.sum())[:, None]
        wanted = shares * ((1 - doubt) * one_hot + doubt / one_hot.shape[1])
        terms = _terms(scores)

        def log_loss(slopes: Array) -> tuple[float, Array]:
            logs = log_softmax(terms @ slopes, axis=1)
            return -np.vdot(wanted, logs), np.tensordot(shares * np.exp(logs) - wanted, terms)

        bounds = [(_LEAST_SLOPE, 100), (0, 100)]
        options = {"ftol": 1e-15, "gtol": 1e-12}
        return cls(minimize(log_loss, [1, 1], jac=True, bounds=bounds, options=options).x)

    def __call__(self, scores: Array) -> Array:
        return softmax(_terms(scores) @ self.slopes, axis=1)


def _terms(scores: Array) -> Array:
    return np.stack([scores, np.log(np.maximum(scores, _SMALLEST_SCORE))], axis=-1)


@dataclass
class Margins:
    """The held-out errors of each target, in rising order."""

    errors: Array

    @classmethod
    def of(cls, predicted: Array, actual: Array) -> Margins:
        return cls(np.sort(np.abs(predicted - actual), axis=0))

    def around(self, predicted: Array, coverage: float) -> tuple[Array, Array]:
        require(is_number(coverage) and 0 < coverage < 1, "coverage", coverage, "between 0 and 1")
        rank = min(math.ceil((len(self.errors) + 1) * coverage), len(self.errors))
        return predicted - self.errors[rank - 1], predicted + self.errors[rank - 1]
