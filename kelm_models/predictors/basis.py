"""The columns that the kernels of ``auto`` are built on."""

from dataclasses import dataclass

import numpy as np

from kelm_models.arrays import Array, Rows
from kelm_models.predictors.layers import Scaling


@dataclass
class Basis:
    """Expands rows into their features, then logarithms of some, and then ramps.

    A logarithm is arcsinh((x - origin) / knee). A ramp rises from 0 to 1 over a stretch of one
    feature, and is flat elsewhere, so a weight on it can stand for a step.

    Attributes:
        sources: The feature of each logarithm, and then of each ramp.
        shifts: Each logarithm's origin and knee, and then each ramp's start and width.
        scaling: Centres and scales all the columns.
    """

    sources: Rows
    shifts: Scaling
    n_logarithms: int
    scaling: Scaling

    def __call__(self, rows: Array) -> Array:
        columns = np.concatenate([rows, self.shifts(rows[:, self.sources])], axis=1)
        first, cut = rows.shape[1], rows.shape[1] + self.n_logarithms
        logarithms, ramps = columns[:, first:cut], columns[:, cut:]
        np.arcsinh(logarithms, out=logarithms)
        np.minimum(np.maximum(ramps, 0, out=ramps), 1, out=ramps)
        columns -= self.scaling.offset
        columns /= self.scaling.spread
        return columns
