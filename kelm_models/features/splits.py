"""Splits that leak nothing: by label, so that copies and groups stay together, or forward in time.

Where all rows differ, the random ones are scikit-learn's splits for the same seed.
"""

import warnings
from collections.abc import Iterator
from typing import Any

import numpy as np
from sklearn.model_selection import KFold, StratifiedKFold, TimeSeriesSplit, train_test_split

from kelm_models.arrays import Fold, Labels, Matrix, Rows
from kelm_models.linalg.samples import row_labels

_FEWEST_KINDS, _FEWEST_REPLICATES = 10, 3


def identical_rows(features: Matrix) -> Rows:
    """A label per row, shared by equal rows and counted in order of first appearance."""
    _, first, labels = np.unique(row_labels(features), return_index=True, return_inverse=True)
    return np.argsort(np.argsort(first))[labels]


def copies(features: Matrix) -> Rows:
    """A label per row, shared by the rows that must stay on one side of a random split.

    Those are equal rows, unless new rows will repeat them too: if there are only a few kinds of
    row, or the features are the one-hot columns of a single category.
    """
    labels = identical_rows(features)
    n_kinds = labels.max() + 1
    if n_kinds == 1 or len(labels) < _FEWEST_REPLICATES * n_kinds:
        return labels
    are_levels = n_kinds < _FEWEST_KINDS or (
        isinstance(features, np.ndarray)
        and np.count_nonzero(features, axis=1).max() == 1
        and np.isin(features, (0, 1)).all()
    )
    return np.arange(len(labels)) if are_levels else labels


def random_folds(
    labels: Rows, n_folds: int, seed: int, classes: Labels | None = None
) -> Iterator[Fold]:
    n_labels = labels.max() + 1
    if n_labels < n_folds:
        raise ValueError(
            f"Too few rows: {n_folds} folds need at least {n_folds} different training rows or "
            f"groups, got {n_labels} (n_samples={len(labels)}). Use fewer folds."
        )
    strata = _strata(labels, classes)
    kind = KFold if strata is None or np.bincount(strata).max() < n_folds else StratifiedKFold
    with warnings.catch_warnings(action="ignore"):  # that a rare class misses some folds
        splits = list(kind(n_folds, shuffle=True, random_state=seed).split(range(n_labels), strata))
    return (_rows_by_label(labels, held_out) for _, held_out in splits)


def random_holdout(
    labels: Rows, test_size: float, seed: int, classes: Labels | None = None
) -> Fold:
    """Training and test rows. ``test_size`` is a share of the labels."""
    drawn, strata = np.arange(labels.max() + 1), _strata(labels, classes)
    if not test_size:
        return _rows_by_label(labels, drawn[:0])
    if strata is not None:
        is_shared = np.bincount(strata)[strata] > 1  # the only row of a class is trained on
        if is_shared.sum() * min(test_size, 1 - test_size) >= len(np.unique(strata)):
            drawn, strata = drawn[is_shared], strata[is_shared]
        else:
            strata = None
    _, held_out = train_test_split(drawn, test_size=test_size, random_state=seed, stratify=strata)
    return _rows_by_label(labels, held_out)


def _strata(labels: Rows, classes: Labels | None) -> Rows | None:
    """The class of each label's first row."""
    if classes is None:
        return None
    return np.unique(classes, return_inverse=True)[1][np.unique(labels, return_index=True)[1]]


def _rows_by_label(labels: Rows, held_out: Rows) -> Fold:
    is_held_out = np.isin(labels, held_out)
    return np.flatnonzero(~is_held_out), np.flatnonzero(is_held_out)


class ForwardSplit(TimeSeriesSplit):
    """Expanding windows over moments, given as ``groups``, so that none is cut in two."""

    def split(self, X: Matrix, y: Any = None, groups: Any = None) -> Iterator[Fold]:
        moments, labels = np.unique(groups, return_inverse=True)
        if (size := (len(moments) - self.gap) // (self.n_splits + 1)) < 1:
            raise ValueError(
                f"Too few rows: {len(moments)} moments cannot make {self.n_splits} forward folds "
                f"with a gap of {self.gap}. Use fewer folds."
            )
        for train, held_out in TimeSeriesSplit(self.n_splits, test_size=size, gap=self.gap).split(
            moments
        ):
            yield np.flatnonzero(labels <= train[-1]), np.flatnonzero(np.isin(labels, held_out))
