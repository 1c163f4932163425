"""Random splits that keep identical rows together, so that none is tested on its own copy.

Where all rows differ, they are scikit-learn's splits for the same seed.
"""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np
from sklearn.model_selection import KFold, train_test_split

from kelm_models.arrays import Array, Rows


def identical_rows(features: Array) -> Rows:
    """A label per row, shared by equal rows and counted in order of first appearance."""
    _, first, labels = np.unique(features, axis=0, return_index=True, return_inverse=True)
    return np.argsort(np.argsort(first))[labels.ravel()]


def random_folds(labels: Rows, n_folds: int, seed: int) -> Iterator[tuple[Rows, Rows]]:
    n_labels = labels.max() + 1
    if n_labels < n_folds:
        raise ValueError(
            f"Too few rows: {n_folds} folds need at least {n_folds} different training rows or "
            f"groups, got {n_labels} (n_samples={len(labels)})."
        )
    for _, held_out in KFold(n_folds, shuffle=True, random_state=seed).split(range(n_labels)):
        yield _rows_by_label(labels, held_out)


def random_holdout(labels: Rows, test_size: float, seed: int) -> tuple[Rows, Rows]:
    """Training and test rows. ``test_size`` is a share of the labels."""
    held_out = np.arange(0)
    if test_size:
        every_label = np.arange(labels.max() + 1)
        _, held_out = train_test_split(every_label, test_size=test_size, random_state=seed)
    return _rows_by_label(labels, held_out)


def _rows_by_label(labels: Rows, held_out: Rows) -> tuple[Rows, Rows]:
    is_held_out = np.isin(labels, held_out)
    return np.flatnonzero(~is_held_out), np.flatnonzero(is_held_out)
