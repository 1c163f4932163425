"""Keeping predictions within reach of the data, and within what the target can be."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from kelm_models.arrays import Array, Matrix
from kelm_models.predictors.layers import Chain, Predictor

# A model is followed for this share of a range beyond the training rows.
REACH = 0.5
# A series rests at zero if this share of its values is next to nothing.
_RESTING_SHARE, _NEXT_TO_NOTHING = 0.05, 0.005


@dataclass
class Clamp:
    """Holds each column between ``low`` and ``high``."""

    low: Array
    high: Array

    @classmethod
    def around(cls, rows: Array) -> Clamp:
        low, high = rows.min(axis=0), rows.max(axis=0)
        return cls(low - REACH * (high - low), high + REACH * (high - low))

    def __call__(self, rows: Array) -> Array:
        return np.minimum(np.maximum(rows, self.low), self.high)


def bounded(predictor: Predictor, rows: Matrix, targets: Array | None) -> Predictor:
    """A predictor that cannot run away. ``targets`` is ``None`` for classes."""
    before = [] if sparse.issparse(rows) else [Clamp.around(rows)]
    after = [] if targets is None else [Clamp.around(targets)]
    return Chain([*before, predictor, *after])


def physical_limits(targets: Array, is_series: bool, given: tuple[float, float] | None) -> Clamp:
    """The ``given`` range of the targets, or else a floor under those that are never negative.

    A series may be positive only for a season, so it gets the floor only if it rests on it. If
    it rests a hair below zero, as a solar inverter does at night, the floor is its lowest value.
    """
    low, high = np.full((2, targets.shape[1]), [[-np.inf], [np.inf]])
    if given is not None:
        low[:], high[:] = given
        if np.mean((targets < low) | (targets > high)) > 0.5:
            raise ValueError(
                f"Most targets lie outside the target range {given[0]:g} to {given[1]:g}. They "
                f"run from {targets.min():g} to {targets.max():g}."
            )
        return Clamp(low, high)
    least, tiny = targets.min(axis=0), _NEXT_TO_NOTHING * np.quantile(targets, 0.95, axis=0)
    rests = (np.mean(targets <= tiny, axis=0) >= _RESTING_SHARE) & (least >= -tiny)
    has_floor = rests if is_series else least >= 0
    return Clamp(np.where(has_floor, np.minimum(least, 0), low), high)
