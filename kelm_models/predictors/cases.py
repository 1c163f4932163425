"""A case base, and the search for nearest neighbours. Ties go to the earlier case."""

from dataclasses import dataclass, replace

import numpy as np
import scipy

from kelm_models.arrays import Array, Rows
from kelm_models.linalg.samples import Sample
from kelm_models.predictors.layers import Scaling

# To break ties, a case's number times this is added to its squared distance. That is above the
# rounding errors of points in the unit cube, and below any difference that matters.
_TIE_BREAK = 2.0**-46
_MOST_PASSES = 12
_BLOCK_ENTRIES = 2**16
# With fewer cases or more features, comparing all pairs is faster than a tree.
_FEWEST_CASES_FOR_TREE = 4000
_MOST_FEATURES_FOR_TREE = 15


@dataclass
class CaseBase:
    """Predicts the weighted mean outcome of the ``n_neighbors`` most similar cases."""

    scaling: Scaling
    feature_weights: Array
    cases: Sample
    n_neighbors: int

    def __post_init__(self) -> None:
        self._usable = np.flatnonzero(self.cases.weights)
        self._index = NeighborIndex(self.place(self.cases.rows[self._usable]))
        self._count = cases_needed(self.cases.weights[self._usable], self.n_neighbors)

    def place(self, rows: Array) -> Array:
        """The rows, scaled so that their Euclidean distance is the weighted distance."""
        return self.scaling(rows) * np.sqrt(self.feature_weights)

    def retrieve(self, rows: Array) -> tuple[Rows, Array]:
        """The cases' numbers and their shares in the prediction, most similar first."""
        found = self._usable[self._index.nearest(self.place(rows), self._count)]
        return found, shares(self.cases.weights[found], self.n_neighbors)

    def __call__(self, rows: Array) -> Array:
        found, portions = self.retrieve(rows)
        return reuse(portions, self.cases.targets[found])

    def extended(self, rows: Array, targets: Array) -> CaseBase:
        old = self.cases
        weights = np.append(old.weights, np.ones(len(rows)))
        cases = Sample(np.vstack([old.rows, rows]), np.vstack([old.targets, targets]), weights)
        return replace(self, cases=cases)


class NeighborIndex:
    """Finds nearest cases. ``ranks`` gives each case's place in the order that breaks ties."""

    def __init__(self, cases: Array, ranks: Rows | None = None) -> None:
        ranks = np.arange(len(cases)) if ranks is None else ranks
        self._centre = cases.mean(axis=0)
        centred = cases - self._centre
        norms = np.einsum("ij,ij->i", centred, centred)
        self._step = _TIE_BREAK * norms.max()
        # [query 1] times these gives the squared distances, less the query's own constant.
        self._columns = np.vstack([-2 * centred.T, norms + self._step * ranks])
        suits_tree = len(cases) > _FEWEST_CASES_FOR_TREE and len(cases.T) <= _MOST_FEATURES_FOR_TREE
        self._tree = scipy.spatial.KDTree(cases, balanced_tree=False) if suits_tree else None

    def nearest(self, queries: Array, count: int) -> Rows:
        """The cases' numbers, of shape (queries, count), nearest first."""
        n_cases = self._columns.shape[1]
        if self._tree is None or count == n_cases:
            return self.compare_all(queries, count)
        distances, found = self._tree.query(queries, count + 1)
        is_tied = (np.diff(distances**2) <= self._step * n_cases).any(axis=1)
        found = found[:, :count]
        found[is_tied] = self.compare_all(queries[is_tied], count)
        return found

    def compare_all(self, queries: Array, count: int, barred: slice = slice(0)) -> Rows:
        """:meth:`nearest` by brute force, leaving out the cases in ``barred``."""
        extended = np.ones((len(queries), len(self._columns)))
        extended[:, :-1] = queries - self._centre
        allowed = np.delete(np.arange(self._columns.shape[1]), barred) if barred.stop else None
        columns = self._columns if allowed is None else self._columns[:, allowed].copy()
        found = np.empty((len(queries), count), dtype=np.intp)
        height = max(1, min(len(queries), _BLOCK_ENTRIES // columns.shape[1]))
        room, rows = np.empty((height, columns.shape[1])), np.arange(height)
        for start in range(0, len(queries), height):
            block, size = slice(start, start + height), min(height, len(queries) - start)
            distances = np.matmul(extended[block], columns, out=room[:size])
            if count > _MOST_PASSES:
                found[block] = np.argsort(distances, axis=1, kind="stable")[:, :count]
                continue
            for place in range(count):  # several times faster than np.argpartition
                found[block, place] = best = distances.argmin(axis=1)
                distances[rows[:size], best] = np.inf
        return found if allowed is None else allowed[found]


def cases_needed(weights: Array, n_neighbors: int) -> int:
    """How many cases it can take for their weights to add up to ``n_neighbors``."""
    return min(len(weights), int(np.searchsorted(np.sort(weights).cumsum(), n_neighbors)) + 1)


def shares(weights: Array, n_neighbors: int) -> Array:
    """Each retrieved case's share. Nearer cases use up a total weight of ``n_neighbors`` first."""
    filled = np.diff(np.minimum(weights.cumsum(axis=1), n_neighbors), prepend=0)
    return filled / filled.sum(axis=1, keepdims=True)


def reuse(portions: Array, outcomes: Array) -> Array:
    """For each query, the mean of its cases' outcomes, weighted by their shares."""
    return np.einsum("qc,qct->qt", portions, outcomes)
