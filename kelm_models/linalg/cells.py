"""Dividing points into equally large cells of neighbours."""

import math
from dataclasses import dataclass

import numpy as np

from kelm_models.arrays import Array, Matrix, Rows

_POWER_ITERATIONS = 8


@dataclass
class Cells:
    """A balanced binary tree of cuts. Node i has the children 2i + 1 and 2i + 2."""

    directions: Array
    thresholds: Array

    @classmethod
    def dividing(cls, points: Matrix, largest: int) -> tuple[Cells, list[Rows]]:
        """Halve the points across their longest axis until no cell has more than ``largest``."""
        n_cuts = 2 ** max(0, math.ceil(math.log2(points.shape[0] / largest))) - 1
        cells = cls(np.zeros((n_cuts, points.shape[1])), np.zeros(n_cuts))
        members = [np.arange(points.shape[0])]
        for node in range(n_cuts):
            rows = members.pop(0)
            cells.directions[node] = _longest_axis(points[rows])
            places = points[rows] @ cells.directions[node]
            cells.thresholds[node] = np.median(places)
            members += np.array_split(rows[np.argsort(places, kind="stable")], 2)
        return cells, members

    def sort(self, points: Matrix) -> list[Rows]:
        """For each cell, the indices of the points that fall into it."""
        members = [np.arange(points.shape[0])]
        for direction, threshold in zip(self.directions, self.thresholds, strict=True):
            rows = members.pop(0)
            is_above = points[rows] @ direction > threshold
            members += [rows[~is_above], rows[is_above]]
        return members


def _longest_axis(points: Matrix) -> Array:
    axis = np.random.default_rng(0).normal(size=points.shape[1])
    for _ in range(_POWER_ITERATIONS):
        places = points @ axis
        axis = points.T @ (places - places.mean())
        axis /= np.linalg.norm(axis) or 1
    return axis
