"""Prediction intervals, as margins below and above each prediction."""

import math
from dataclasses import dataclass

import numpy as np
from scipy import sparse
from scipy.special import ndtri

from kelm_models.arrays import Array, Matrix
from kelm_models.checks import is_number, require
from kelm_models.predictors.layers import Layer, Scaling
from kelm_models.predictors.limits import Clamp
from kelm_models.predictors.trees import Forest

USUAL_COVERAGE = 0.9
# With this many held-out errors, their skew is half believed.
_ERRORS_FOR_SKEW = 150


@dataclass
class ConformalInterval:
    """The one width of models of format 2. ``errors`` holds held-out errors in rising order."""

    errors: Array

    def margins(self, coverage: float, *rows: object) -> tuple[Array, Array]:
        rank = min(math.ceil((len(self.errors) + 1) * coverage), len(self.errors))
        return self.errors[rank - 1], self.errors[rank - 1]


@dataclass
class ErrorTrend:
    """The usual size of an error, as a power of the prediction and of the distance from the data.

    The predictions and the distance are ``terms``, which ``origin`` shifts above zero.
    """

    span: Clamp
    origin: Array
    power_law: Layer

    def logarithms(self, terms: Array) -> Array:
        return np.log(self.span(terms) - self.origin)

    def __call__(self, terms: Array) -> Array:
        return np.exp(self.power_law(self.logarithms(terms)))


@dataclass
class RowInterval:
    """An interval for each row: its own scale of error, times quantiles of held-out error / scale.

    The scale is a smooth trend, times a forest's factor for the noise in that part of the data.

    Attributes:
        scaling: Standardises the forest's inputs, which are the terms and any dense features.
        powers: For each target, the power of the forest's factor. It is low if the forest has
            learned only chance.
        ratios: Each target's held-out errors over their scales, in rising order.
        sizes: The absolute values of those, in rising order.
        deviation: Each target's standard deviation, which is the error of knowing nothing.
    """

    trend: ErrorTrend
    scaling: Scaling
    forest: Forest
    powers: Array
    ratios: Array
    sizes: Array
    deviation: Array

    def __post_init__(self) -> None:
        self._usual = self._factors(USUAL_COVERAGE)

    def margins(
        self, coverage: float, rows: Matrix, outputs: Array, distances: Array, doubts: Array
    ) -> tuple[Array, Array]:
        """``doubts`` is the share of the target's variance that a row's faults leave unknown."""
        terms = error_terms(outputs, distances)
        leaves = self.forest.leaves(self.scaling(forest_inputs(terms, rows)))
        scales = (
            self.trend(terms)
            * (self.forest.values[leaves].sum(axis=1) / leaves.shape[1]) ** self.powers
        )
        below, above, unknown = (
            self._usual if coverage == USUAL_COVERAGE else self._factors(coverage)
        )
        if not np.count_nonzero(doubts):
            return scales * below, scales * above
        unknown = np.sqrt(doubts)[:, None] * unknown
        return np.hypot(scales * below, unknown), np.hypot(scales * above, unknown)

    def _factors(self, coverage: float) -> tuple[Array, Array, Array]:
        """The margins below and above in scales, and the margin of knowing nothing."""
        unknown = ndtri(1 - (1 - coverage) / 2) * self.deviation
        return *margins_in_scales(self.ratios, self.sizes, coverage), unknown


Interval = RowInterval | ConformalInterval


def check_coverage(coverage: float) -> None:
    require(is_number(coverage) and 0 < coverage < 1, "coverage", coverage, "between 0 and 1")


def margins_in_scales(ratios: Array, sizes: Array, coverage: float) -> tuple[Array, Array]:
    """From held-out errors over their scales, and from the sizes of those, both in rising order."""
    skew = len(ratios) / (len(ratios) + _ERRORS_FOR_SKEW)
    even, tail = (1 - skew) * _quantile(sizes, coverage), (1 - coverage) / 2
    below = np.maximum(even - skew * _quantile(ratios, tail), 0)
    return below, np.maximum(even + skew * _quantile(ratios, 1 - tail), 0)


def error_terms(outputs: Array, distances: Array) -> Array:
    return np.concatenate([outputs, distances[:, None]], axis=1)


def forest_inputs(terms: Array, rows: Matrix) -> Array:
    return terms if sparse.issparse(rows) else np.concatenate([terms, rows], axis=1)


def _quantile(rising: Array, share: float) -> Array:
    """The value that a new draw stays below with probability ``share``, as in conformal methods."""
    last, place = len(rising) - 1, (len(rising) + 1) * share - 1
    if place < 0:
        return -_quantile(-rising[::-1], 1 - share) if place < -1e-9 else rising[0]
    if place > last:  # past the largest error, the tail is taken to fall off exponentially
        tail = rising[-max(2, len(rising) // 4) :]
        return rising[-1] - (tail - tail[0]).sum(axis=0) / max(len(tail) - 1, 1) * math.log(
            len(rising) - place
        )
    low, high = rising[math.floor(place)], rising[math.ceil(place)]
    return low + place % 1 * (high - low)
