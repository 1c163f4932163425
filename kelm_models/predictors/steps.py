"""Predictors for forecasts, whose rows start with the step ahead and the unit of their changes."""

from dataclasses import dataclass

import numpy as np

from kelm_models.arrays import Array, Rows
from kelm_models.predictors.layers import BLOCK_ROWS, Layer, Predictor
from kelm_models.predictors.limits import Clamp

# The places of the features that come before the lags.
STEP, UNIT, SMOOTHED = range(N_LEADING := 3)


def in_units(rows: Array, n_changes: int) -> Array:
    """The rows with the target's changes over their unit, so that series of any size are alike."""
    rows = rows.copy()
    rows[:, SMOOTHED : N_LEADING + n_changes] /= rows[:, [UNIT]]
    rows[:, UNIT] = 1
    return rows


def bands_of(rows: Array, starts: Rows) -> Rows:
    """Each row's band of steps, given the first step of each."""
    return np.searchsorted(starts[1:], rows[:, STEP], side="right")


@dataclass
class InUnits:
    """A predictor that works on :func:`in_units` rows."""

    predictor: Predictor
    n_changes: int

    def __call__(self, rows: Array) -> Array:
        return self.predictor(in_units(rows, self.n_changes)) * rows[:, [UNIT]]


@dataclass
class StepReadout:
    """One hidden layer that all steps share, with output weights for each band of steps.

    Attributes:
        hidden: Gives the features in standard units, and then the sums of the hidden nodes.
        weights: A row for each band.
        smoothed: The share of the smoother's forecast that the output is added to.
    """

    reach: Clamp
    hidden: Layer
    starts: Rows
    weights: Array
    smoothed: float

    def nodes(self, rows: Array) -> Array:
        values = self.hidden(self.reach(rows))
        bent = values[:, rows.shape[1] :]
        np.maximum(bent, -0.4, out=bent)
        return values

    def __call__(self, rows: Array) -> Array:
        found, bands = self.smoothed * rows[:, SMOOTHED], bands_of(rows, self.starts)
        for start in range(0, len(rows), BLOCK_ROWS):
            block = slice(start, start + BLOCK_ROWS)
            nodes = self.nodes(rows[block])
            found[block] += np.einsum("rn,rn->r", nodes, self.weights[bands[block]])
        return found[:, None]


@dataclass
class StepScaled:
    """A predictor's outputs, times the usual size of a change in each band of steps."""

    predictor: Predictor
    starts: Rows
    sizes: Array

    def __call__(self, rows: Array) -> Array:
        return self.predictor(rows) * self.sizes[bands_of(rows, self.starts), None]
