"""Probabilities and intervals, learned from predictions for held-out rows."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np
from scipy.optimize import minimize
from scipy.special import log_softmax, softmax

from kelm_models.arrays import Array
from kelm_models.estimators.checks import is_number, require

# Scores are roughly probabilities, and small ones differ the most in their odds.
_KNOTS = np.array([-0.2, 0, 0.05, 0.12, 0.25, 0.45, 0.7, 0.9, 1.1])
_PENALTY = 0.05
_LEAST_SLOPE = 1e-3


@dataclass
class Calibration:
    """The softmax of a rising broken line of the scores. Classes share it, so the winner stays."""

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
            gradient = np.tensordot(shares * np.exp(logs) - wanted, terms)
            penalty = _PENALTY * doubt * slopes
            return penalty @ slopes / 2 - np.vdot(wanted, logs), gradient + penalty

        start, options = np.full(len(_KNOTS), 0.5), {"ftol": 1e-15, "gtol": 1e-12}
        bounds = [(_LEAST_SLOPE, None)] * len(start)
        return cls(minimize(log_loss, start, jac=True, bounds=bounds, options=options).x)

    def __call__(self, scores: Array) -> Array:
        return softmax(_terms(scores) @ self.slopes, axis=1)


def _terms(scores: Array) -> Array:
    ramps = np.clip((scores[..., None] - _KNOTS[:-1]) / np.diff(_KNOTS), 0, 1)
    return np.dstack([scores, ramps])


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
