"""Class probabilities from a predictor's scores."""

from dataclasses import dataclass

import numpy as np
from scipy.special import log_softmax, softmax

from kelm_models.arrays import Array
from kelm_models.predictors.layers import Softmax

# Scores are roughly probabilities. The knots are closer at the low end, where odds change fastest.
_KNOTS = np.array([-0.2, 0, 0.05, 0.12, 0.25, 0.45, 0.7, 0.9, 1.1])
_PENALTY = 0.05
_LEAST_SLOPE = 1e-3
_LEAST_CHANCE, _SHARPENING_PRIOR_ROWS, _NEWTON_STEPS = 1e-4, 8, 5


@dataclass
class Calibration:
    """Turns class scores into probabilities: a rising piecewise linear function, then a softmax.

    All classes share the function, so the class with the highest score is the most probable.
    """

    slopes: Array

    @classmethod
    def fit(cls, scores: Array, one_hot: Array, weights: Array, n_distinct: int) -> Calibration:
        """Minimise the log loss of held-out scores, which come from ``n_distinct`` rows."""
        from scipy.optimize import minimize  # slow to import, and not needed to predict

        wanted, terms = _smoothed(one_hot, weights, n_distinct), _ramps(scores)
        shares = (weights / weights.sum())[:, None]

        def log_loss(slopes: Array) -> tuple[float, Array]:
            logs = log_softmax(terms @ slopes, axis=1)
            gradient = np.tensordot(shares * np.exp(logs) - wanted, terms)
            penalty = _PENALTY / (n_distinct + 2) * slopes
            return penalty @ slopes / 2 - np.vdot(wanted, logs), gradient + penalty

        start, options = np.full(len(_KNOTS), 0.5), {"ftol": 1e-15, "gtol": 1e-12}
        bounds = [(_LEAST_SLOPE, None)] * len(start)
        return cls(minimize(log_loss, start, jac=True, bounds=bounds, options=options).x)

    def __call__(self, scores: Array) -> Array:
        return softmax(_ramps(scores) @ self.slopes, axis=1)


@dataclass
class Sharpening:
    """Raises probabilities to a power, since an average of several models is too unsure."""

    power: float

    @classmethod
    def fit(cls, chances: Array, one_hot: Array, weights: Array, n_distinct: int) -> Sharpening:
        """Minimise the log loss of held-out probabilities, by Newton's method."""
        logs, shares = np.log(chances + _LEAST_CHANCE), weights / weights.sum()
        wanted, power = np.vdot(_smoothed(one_hot, weights, n_distinct), logs), 1.0
        prior = _SHARPENING_PRIOR_ROWS / n_distinct
        for _ in range(_NEWTON_STEPS):
            weighted = Softmax()(power * logs) * logs
            means = weighted.sum(axis=1)
            slope = shares @ means - wanted + prior * (power - 1)
            curvature = shares @ ((weighted * logs).sum(axis=1) - means**2) + prior
            power = min(max(power - slope / curvature, power / 2), 2 * power)
        return cls(float(power))

    def __call__(self, chances: Array) -> Array:
        return Softmax()(self.power * np.log(chances + _LEAST_CHANCE))


Calibrator = Calibration | Sharpening


def _smoothed(one_hot: Array, weights: Array, n_distinct: int) -> Array:
    """Labels as in Platt's method, since a few right answers prove no certainty. They sum to 1."""
    smoothing, shares = 1 / (n_distinct + 2), (weights / weights.sum())[:, None]
    return shares * ((1 - smoothing) * one_hot + smoothing / one_hot.shape[1])


def _ramps(scores: Array) -> Array:
    """The basis of the piecewise linear function: the score, and a ramp between each two knots."""
    ramps = np.clip((scores[..., None] - _KNOTS[:-1]) / np.diff(_KNOTS), 0, 1)
    return np.dstack([scores, ramps])
