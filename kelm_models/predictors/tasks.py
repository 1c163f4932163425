"""Regression and classification as one problem: a matrix of targets, one-hot for classes."""

from __future__ import annotations

from dataclasses import dataclass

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
    """True for words, two whole numbers, or a few frequent ones that count up from 0 or 1."""
    if y.ndim > 1:
        return False
    if y.dtype.kind not in "iuf":
        return not all(isinstance(value, float) for value in y.tolist())
    values = np.unique(y)
    if (values % 1).any() or len(values) * _FEWEST_ROWS_PER_NUMBERED_CLASS > len(y):
        return False
    is_numbering = values[0] in (0, 1) and values[-1] - values[0] <= len(values)
    return len(values) == 2 or (is_numbering and 2 < len(values) <= _MOST_NUMBERED_CLASSES)
