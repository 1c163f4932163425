"""Regression and classification as one problem: a matrix of targets, one-hot for classes."""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from kelm_models.arrays import Array, Labels

MAX_CLASSES = 200
_MOST_NUMBERED_CLASSES = 20
_FEWEST_ROWS_PER_NUMBERED_CLASS = 4


@dataclass
class Task:
    """Converts between the user's y and a matrix of targets.

    Attributes:
        classes: The sorted labels, or ``None`` for regression.
        is_flat: Whether y is a vector.
    """

    classes: Labels | None
    is_flat: bool = True

    @property
    def classifies(self) -> bool:
        return self.classes is not None

    def encode(self, y: Labels) -> Array:
        if self.classes is None:
            return np.array(y, dtype=float).reshape(len(y), -1)
        return (y[:, None] == self.classes).astype(float)

    def decode(self, outputs: Array) -> Labels:
        if self.classes is None:
            return outputs[:, 0] if self.is_flat else outputs
        return self.classes[outputs.argmax(axis=1)]


def looks_like_classes(y: Labels) -> bool:
    """True for words, two whole numbers, or a few that number classes from 0 or 1."""
    if y.ndim > 1:
        return False
    if y.dtype.kind not in "iuf":
        return not all(isinstance(value, float) for value in y.tolist())
    values, counts = np.unique(y, return_counts=True)
    if (values % 1).any() or len(values) * _FEWEST_ROWS_PER_NUMBERED_CLASS > len(y):
        return False
    is_numbering = values[0] in (0, 1) and values[-1] - values[0] <= len(values)
    is_few = is_numbering and 2 < len(values) <= _MOST_NUMBERED_CLASSES
    return len(values) == 2 or (is_few and not _thins_out(counts))


def _thins_out(counts: Labels) -> bool:
    """Whether ever higher values get ever rarer, as counts of events do and codes do not."""
    tail = counts[counts.argmax() :].astype(float)
    if len(tail) < 4:
        return False
    # A count may exceed the one before it by chance.
    is_falling = all(b - a <= 1.5 * (a + b) ** 0.5 for a, b in pairwise(tail.tolist()))
    return bool(is_falling and tail[-1] <= max(2, 0.015 * counts.sum()) and tail[-1] <= tail[1] / 5)
