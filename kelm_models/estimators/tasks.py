"""Regression and classification as one problem: a matrix of targets, one-hot for classes."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils.class_weight import compute_class_weight
from sklearn.utils.multiclass import check_classification_targets

from kelm_models.arrays import Array, Labels, Matrix
from kelm_models.estimators.checks import checked_weights
from kelm_models.estimators.samples import Sample

ClassWeight: TypeAlias = Mapping[Any, float] | str | None

MAX_CLASSES = 200
_MOST_NUMBERED_CLASSES = 20
_FEWEST_ROWS_PER_NUMBERED_CLASS = 4


@dataclass
class Task:
    """``classes`` is ``None`` for regression. ``is_flat`` tells that y is a vector."""

    classes: Labels | None
    is_flat: bool = True

    @classmethod
    def of(cls, y: Labels, classifies: bool) -> Task:
        if not classifies:
            return cls(None, y.ndim == 1)
        check_classification_targets(y)
        classes = np.unique(y)
        if not 2 <= len(classes) <= MAX_CLASSES:
            raise ValueError(
                f"Classification takes 2 to {MAX_CLASSES} classes, got {len(classes):,} class(es)."
            )
        return cls(classes)

    def sample(
        self,
        rows: Matrix,
        y: Labels,
        sample_weight: ArrayLike | None = None,
        class_weight: ClassWeight = None,
    ) -> Sample:
        weights = checked_weights(sample_weight, len(y))
        targets = self.encode(y)
        if class_weight is not None and weights.any():
            with np.errstate(divide="ignore"):  # a class whose rows all weigh nothing
                by_class = compute_class_weight(
                    class_weight, classes=self.classes, y=y, sample_weight=weights
                )
            weights = weights * np.nan_to_num(by_class, posinf=0)[targets.argmax(axis=1)]
        if not weights.any():
            raise ValueError("All weights are zero, so there is nothing to fit.")
        return Sample(rows, targets, weights)

    def encode(self, y: Labels) -> Array:
        if self.classes is None:
            return np.array(y, dtype=float).reshape(len(y), -1)
        return (y[:, None] == self.classes).astype(float)

    def decode(self, outputs: Array) -> Labels:
        if self.classes is None:
            return outputs[:, 0] if self.is_flat else outputs
        return self.classes[outputs.argmax(axis=1)]


def looks_like_classes(y: Labels) -> bool:
    """Words, two whole numbers, or a few that count up from 0 or 1 and each fill several rows."""
    if y.ndim > 1:
        return False
    if y.dtype.kind not in "iuf":
        return not all(isinstance(value, float) for value in y.tolist())
    values = np.unique(y)
    if (values % 1).any() or len(values) * _FEWEST_ROWS_PER_NUMBERED_CLASS > len(y):
        return False
    is_numbering = values[0] in (0, 1) and values[-1] - values[0] <= len(values)
    return len(values) == 2 or (is_numbering and 2 < len(values) <= _MOST_NUMBERED_CLASSES)
