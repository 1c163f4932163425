"""How far a row lies from the training rows."""

from dataclasses import dataclass, replace

import numpy as np

from kelm_models.arrays import Array, Mask, Rows
from kelm_models.linalg.samples import Sample, row_labels
from kelm_models.predictors.layers import Scaling

_MOST_REFERENCES = 1000
_MOST_WHITENED_FEATURES = 100
_BLOCK_ROWS = 256
_FARTHEST = 1e6
# In a series, new rows may be this share of its length ahead of the last training row.
_AHEAD = 0.2


@dataclass
class Neighbourhood:
    """The Mahalanobis distance to the nearest of a sample of training rows.

    Whitening makes a row stand out that breaks a relation between columns, such as a mix whose
    parts do not add up.

    Attributes:
        whitening: A symmetric matrix, or ``None`` if there are too many features to estimate it.
        references: The sampled rows, whitened.
        limit: A distance that ordinary new rows hardly ever pass.
    """

    scaling: Scaling
    whitening: Array | None
    references: Array
    limit: float

    def __post_init__(self) -> None:
        self._norms = np.einsum("ij,ij->i", self.references, self.references)

    @classmethod
    def fit(
        cls, sample: Sample, units: Rows, is_series: bool, probes: Rows
    ) -> tuple[Neighbourhood, Array]:
        """Also returns the distances that the rows ``probes`` would have if they were new.

        Those are to the rows of other ``units``, and in a series to clearly earlier rows.
        """
        rows, usable = sample.rows, np.flatnonzero(sample.weights)
        chosen = usable[_sample(len(usable), _MOST_REFERENCES)]
        scaling = Scaling.standardising(rows[np.union1d(chosen, probes)])
        # Standardised, a rare category would be as far from the others as a wild number is.
        scaling.spread[((rows[probes] == 0) | (rows[probes] == 1)).all(axis=0)] = 0.5
        standard, whitening = scaling(rows[chosen]), None
        if rows.shape[1] <= _MOST_WHITENED_FEATURES:
            variances, axes = np.linalg.eigh(standard.T @ standard / len(standard))
            # The ridge grows where few rows would underestimate the smallest variances.
            ridge = 0.01 + rows.shape[1] / len(standard)
            whitening = axes / np.sqrt(np.abs(variances) + ridge) @ axes.T
            standard = standard @ whitening
        found = cls(scaling, whitening, standard, np.inf)
        own, theirs = units[probes, None], units[chosen]
        is_barred = own == theirs
        if is_series:
            is_barred = theirs > own - _AHEAD * np.ptp(units)
            is_barred = np.where(
                is_barred.mean(axis=1, keepdims=True) > 0.8, own == theirs, is_barred
            )
        is_barred[is_barred.all(axis=1)] = False
        distances = found._nearest(found._whitened(rows[probes]), is_barred)[1]
        found.limit = max(1.0, 1.5 * np.quantile(distances, 0.99), 2 * np.median(distances))
        return found, distances

    def including(self, rows: Array) -> Neighbourhood:
        """The neighbourhood of a model that has learned these rows too."""
        added = self._whitened(rows[_sample(len(rows), _MOST_REFERENCES)])
        return replace(self, references=np.vstack([self.references, added]))

    def distances(self, rows: Array) -> Array:
        return self._nearest(self._whitened(rows))[1]

    def spacing(self, share: float) -> float:
        """The distance within which this share of the distinct rows have another."""
        labels = row_labels(self.references)
        distinct = np.unique(labels, return_index=True)[1][:_MOST_REFERENCES]
        is_same = labels[distinct, None] == labels
        return float(np.quantile(self._nearest(self.references[distinct], is_same)[1], share))

    def contributions(self, rows: Array) -> Array:
        """Each feature's part in each row's squared distance."""
        points = self._whitened(rows)
        return (points - self.references[self._nearest(points)[0]]) ** 2

    def _whitened(self, rows: Array) -> Array:
        standard = np.minimum(np.maximum(self.scaling(rows), -_FARTHEST), _FARTHEST)
        return standard if self.whitening is None else standard @ self.whitening

    def _nearest(self, points: Array, is_barred: Mask | None = None) -> tuple[Rows, Array]:
        nearest = np.empty(len(points), dtype=np.intp)
        for start in range(0, len(points), _BLOCK_ROWS):
            block = slice(start, start + _BLOCK_ROWS)
            squares = (-2 * points[block]) @ self.references.T
            squares += self._norms
            if is_barred is not None:
                squares[is_barred[block]] = np.inf
            nearest[block] = squares.argmin(axis=1)
        steps = points - self.references[nearest]
        return nearest, np.sqrt(np.einsum("ij,ij->i", steps, steps))


def _sample(n_rows: int, size: int) -> Rows:
    return np.sort(np.random.default_rng(0).permutation(n_rows)[:size])
