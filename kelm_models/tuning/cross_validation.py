"""Held-out predictions of a single-layer kernel model, from one matrix for all folds."""

from __future__ import annotations

from collections.abc import Iterable

import numpy as np

from kelm_models.arrays import Array, Fold
from kelm_models.estimators.samples import Sample
from kelm_models.estimators.systems import build_system
from kelm_models.tuning.layout import Layout
from kelm_models.tuning.residuals import held_out_residuals


class KernelFolds:
    """``sample`` holds the rows in the order in which their kernel must be given."""

    def __init__(self, sample: Sample, folds: list[Fold]) -> None:
        self._layout = Layout.of(folds)
        self.sample = sample[self._layout.order]

    def predictions(
        self,
        kernel_blocks: Iterable[tuple[slice, Array]],
        C: float,
        targets: Array,
        fit_intercept: bool = True,
    ) -> list[Array]:
        weights = self.sample.weights
        ridge = 1 / (C * weights)
        # Residuals are linear in the targets, so a column of ones accounts for any intercept.
        # The overall mean cancels out, and is removed only to keep the numbers small.
        overall = targets.mean(axis=0)
        centred = targets - overall
        columns = np.column_stack([centred, np.ones(len(targets))])
        system = build_system(kernel_blocks, ridge)
        residuals = held_out_residuals(system, columns, self._layout, ridge)
        predictions = []
        for rest, (train, held_out) in zip(residuals, self._layout.folds, strict=True):
            share = weights[train]
            intercept = share @ centred[train] / share.sum() if fit_intercept else -overall
            predictions.append(targets[held_out] - rest[:, :-1] + rest[:, -1:] * intercept)
        return predictions
