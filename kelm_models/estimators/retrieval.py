"""Finding the cases nearest to a query. Of equally near ones, the earlier comes first."""

from __future__ import annotations

import numpy as np
from scipy.spatial import KDTree

from kelm_models.arrays import Array, Rows

# A case's number, times this, is added to its squared distance: above the rounding errors of
# points in the unit cube, and below any difference that means something.
_TIE_BREAK = 2.0**-46
_MOST_PASSES = 12
_BLOCK_ENTRIES = 2**16
# With fewer cases or more features, comparing all pairs is faster than a tree.
_FEWEST_CASES_FOR_TREE = 4000
_MOST_FEATURES_FOR_TREE = 15


class Index:
    """``ranks`` gives each case's place in the order that breaks ties."""

    def __init__(self, cases: Array, ranks: Rows | None = None) -> None:
        ranks = np.arange(len(cases)) if ranks is None else ranks
        self._centre = cases.mean(axis=0)
        centred = cases - self._centre
        norms = np.einsum("ij,ij->i", centred, centred)
        self._step = _TIE_BREAK * norms.max()
        # [query 1] times these gives the squared distances, less the query's own constant.
        self._columns = np.vstack([-2 * centred.T, norms + self._step * ranks])
        suits_tree = len(cases) > _FEWEST_CASES_FOR_TREE and len(cases.T) <= _MOST_FEATURES_FOR_TREE
        self._tree = KDTree(cases, balanced_tree=False) if suits_tree else None

    def nearest(self, queries: Array, count: int) -> Rows:
        """Of shape (queries, count), nearest first."""
        n_cases = self._columns.shape[1]
        if self._tree is None or count == n_cases:
            return self.compare_all(queries, count)
        distances, found = self._tree.query(queries, count + 1)
        is_tied = (np.diff(distances**2) <= self._step * n_cases).any(axis=1)
        found = found[:, :count]
        found[is_tied] = self.compare_all(queries[is_tied], count)
        return found

    def compare_all(self, queries: Array, count: int, barred: slice = slice(0)) -> Rows:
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
    """Each retrieved case fills as many of the places as it weighs, until all are filled."""
    filled = np.diff(np.minimum(weights.cumsum(axis=1), n_neighbors), prepend=0)
    return filled / filled.sum(axis=1, keepdims=True)


def reuse(portions: Array, outcomes: Array) -> Array:
    return np.einsum("qc,qct->qt", portions, outcomes)
