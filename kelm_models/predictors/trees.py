"""Decision trees as arrays."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from kelm_models.arrays import Array, Rows
from kelm_models.predictors.layers import Predictor

_BLOCK_ROWS = 256


@dataclass
class Forest:
    """Trees whose nodes share one set of arrays. Both children of a leaf are the leaf itself."""

    roots: Rows
    features: Rows
    thresholds: Array
    children: Rows
    values: Array
    depth: int

    @classmethod
    def of(cls, trees: Sequence[Any], values: Sequence[Array]) -> Forest:
        """From the ``tree_`` of each of scikit-learn's trees, and the values of its nodes."""
        roots = np.cumsum([0, *(tree.node_count for tree in trees[:-1])])
        children = []
        for root, tree in zip(roots, trees, strict=True):
            pairs = np.column_stack([tree.children_left, tree.children_right])
            children.append(root + np.where(pairs < 0, np.arange(len(pairs))[:, None], pairs))
        return cls(
            roots,
            np.concatenate([tree.feature for tree in trees]).clip(0),
            np.concatenate([tree.threshold for tree in trees]),
            np.concatenate(children).ravel(),
            np.concatenate(values),
            max(tree.max_depth for tree in trees),
        )

    def leaves(self, rows: Array) -> Rows:
        """Each row's leaf in each tree."""
        found = np.empty((len(rows), len(self.roots)), dtype=np.intp)
        for start in range(0, len(rows), _BLOCK_ROWS):
            block = rows[start : start + _BLOCK_ROWS]
            # Flat arrays of one shape are the quickest to work on, above all for a single row.
            offsets = np.arange(0, block.size, block.shape[1]).repeat(len(self.roots))
            cells, nodes = block.ravel(), self.roots[None].repeat(len(block), axis=0).ravel()
            for _ in range(self.depth):
                values = cells[self.features[nodes] + offsets]
                nodes = self.children[nodes + nodes + (values > self.thresholds[nodes])]
            found[start : start + _BLOCK_ROWS] = nodes.reshape(len(block), -1)
        return found


@dataclass
class TreeSum:
    """``bias`` plus the values of a row's leaves. The trees read ``inputs(rows)``."""

    inputs: Predictor
    forest: Forest
    bias: Array

    def __call__(self, rows: Array) -> Array:
        sums = np.empty((len(rows), len(self.bias)))
        for start in range(0, len(rows), _BLOCK_ROWS):
            leaves = self.forest.leaves(self.inputs(rows[start : start + _BLOCK_ROWS]))
            sums[start : start + _BLOCK_ROWS] = self.forest.values[leaves].sum(axis=1)
        return sums + self.bias
