"""Training rows with their targets and weights."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from kelm_models.arrays import Array, Matrix, Rows


@dataclass(frozen=True)
class Sample:
    """``targets`` has a column per output, or per class. A row of weight 2 counts as two rows."""

    rows: Matrix
    targets: Array
    weights: Array

    def __len__(self) -> int:
        return len(self.targets)

    def __getitem__(self, chosen: Rows | slice) -> Sample:
        return Sample(self.rows[chosen], self.targets[chosen], self.weights[chosen])

    def with_weight(self) -> Sample:
        """The rows whose weight is above zero."""
        return self if self.weights.all() else self[np.flatnonzero(self.weights)]

    def mean(self) -> Array:
        return self.weights @ self.targets / self.weights.sum()

    def merged(self) -> Sample:
        """Each distinct row once, with its total weight and mean target, in sorted order."""
        labels = row_labels(self.rows)
        totals = np.bincount(labels, self.weights).astype(float)
        sums = np.column_stack([np.bincount(labels, self.weights * y) for y in self.targets.T])
        _, first = np.unique(labels, return_index=True)
        return Sample(self.rows[first], sums / totals[:, None], totals)


def row_labels(rows: Matrix) -> Rows:
    """A number per row, shared by equal rows, that does not depend on the order of the rows."""
    if sparse.issparse(rows):
        # Two random projections are enough to tell different rows apart.
        rows = rows @ np.random.default_rng(0).random((rows.shape[1], 2))
    # Adding zero turns -0.0 into 0.0, whose bytes differ.
    keys = np.ascontiguousarray(rows + 0.0, dtype="<f8").view(f"V{8 * rows.shape[1]}")
    return np.unique(keys.ravel(), return_inverse=True)[1]
