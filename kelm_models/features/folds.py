"""The folds that a search is scored on. For a long table, they cover a sample of its rows."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from numbers import Integral
from typing import Any

import numpy as np
from sklearn.model_selection import TimeSeriesSplit, check_cv

from kelm_models.arrays import Fold, Labels, Rows
from kelm_models.features.splits import ForwardSplit, copies, random_folds
from kelm_models.linalg.samples import Sample

MAX_SEARCH_ROWS = 15_000  # a search then holds 5 GiB
_MOST_CALIBRATION_ROWS = 30_000
_ROWS_KEPT_PER_CLASS = 5
_STRETCHES = 50


@dataclass(frozen=True)
class Folds:
    """Cross-validation folds over the rows of a table.

    Attributes:
        pairs: The training and held-out rows of each fold.
        calibration_fold: Set if ``pairs`` cover only a sample. Their errors then overstate those
            of the final model, so its uncertainty is learned from this one larger fold.
        units: A label for each row, shared by rows that are no news to each other: copies, the
            rows of a group, or in a series those of a stretch of time, counted from the earliest.
        is_series: Whether the folds go forward in time.
    """

    pairs: list[Fold]
    calibration_fold: Fold | None
    units: Rows
    is_series: bool

    @classmethod
    def draw(
        cls,
        cv: Any,
        sample: Sample,
        y: Labels,
        groups: Labels | None,
        classifies: bool,
        search_rows: int,
        seed: int,
    ) -> Folds:
        """A user's splitter is obeyed, except that rows without weight take no part."""
        rows = np.arange(len(y))  # indexing turns masks and negative numbers into row numbers
        is_usable = sample.weights > 0
        usable = rows[is_usable]
        if isinstance(cv, ForwardSplit) and groups is not None:  # its groups are the rows' times
            usable = usable[np.argsort(groups[usable], kind="stable")]
        is_long, is_series = len(usable) > search_rows, isinstance(cv, TimeSeriesSplit)
        classes, rng = y if classifies else None, np.random.default_rng(seed)
        if is_series:
            units = np.zeros_like(rows)
            units[usable] = np.arange(len(usable)) * _STRETCHES // len(usable)
        else:
            units = copies(sample.rows) if groups is None else _numbered(groups)
        splits: Iterable[Fold]
        if isinstance(cv, Integral):
            splits = random_folds(units, int(cv), seed, classes)
        else:
            if is_long and is_series:
                rows = usable[-search_rows:]
            splitter = check_cv(cv, y, classifier=classifies)
            splits = splitter.split(
                sample.rows[rows], y[rows], None if groups is None else groups[rows]
            )
        is_searched = is_usable
        if is_long and not is_series:
            is_searched = np.isin(rows, _subsample(usable, classes, search_rows, rng))

        pairs = []
        for split in splits:
            whole = [np.sort(rows[part]) for part in split]
            train, held_out = (part[is_searched[part]] for part in whole)
            if len(train) and len(held_out):
                pairs.append((train, held_out))
                last = [part[is_usable[part]] for part in whole]
        if not pairs:
            raise ValueError("cv must give at least one fold with training and held-out rows.")
        if not is_long:
            return cls(pairs, None, units, is_series)
        train, held_out = last
        if is_series:
            earlier = usable[: np.flatnonzero(np.isin(usable, train))[-1] + 1]
            train = earlier[-_MOST_CALIBRATION_ROWS:]
        else:
            train = _subsample(train, None, _MOST_CALIBRATION_ROWS, rng)
            held_out = _subsample(held_out, None, 2 * search_rows, rng)
        return cls(pairs, (train, held_out), units, is_series)

    @cached_property
    def rows(self) -> Rows:
        """The rows that any fold uses, in order."""
        is_used = np.zeros(max(part[-1] for pair in self.pairs for part in pair) + 1, dtype=bool)
        for train, held_out in self.pairs:
            is_used[train] = is_used[held_out] = True
        return np.flatnonzero(is_used)

    def renumbered(self) -> list[Fold]:
        """The pairs, as positions within ``rows``."""
        position = np.zeros(self.rows[-1] + 1, dtype=np.intp)
        position[self.rows] = np.arange(len(self.rows))
        return [(position[train], position[held_out]) for train, held_out in self.pairs]


def _numbered(labels: Labels) -> Rows:
    return np.unique(labels, return_inverse=True)[1]


def _subsample(rows: Rows, classes: Labels | None, size: int, rng: np.random.Generator) -> Rows:
    shuffled = rng.permutation(rows)
    if classes is not None:  # a few rows of each class go first, so that a rare one is not lost
        numbers = _numbered(classes[shuffled])
        is_late = np.ones(len(rows), dtype=bool)
        for number in range(numbers.max() + 1):
            is_late[np.flatnonzero(numbers == number)[:_ROWS_KEPT_PER_CLASS]] = False
        shuffled = shuffled[np.argsort(is_late, kind="stable")]
    return np.sort(shuffled[:size])
