"""Cross-validation of a KELM, doing once whatever does not depend on its parameters."""

from __future__ import annotations

import math

import numpy as np

from kelm_models.arrays import Array
from kelm_models.estimators.kelm import KELMRegressor
from kelm_models.estimators.kernels import Pairs
from kelm_models.estimators.solvers import build_system, is_well_conditioned
from kelm_models.tuning.folds import Fold, Layout
from kelm_models.tuning.residuals import held_out_residuals


class KernelCrossValidation:
    """Holds one n-by-n matrix. Each evaluation, on whatever thread, uses two more."""

    def __init__(self, features: Array, targets: Array, folds: list[Fold]) -> None:
        self._layout = Layout.of(folds)
        rows = features[self._layout.order]
        self._n_features = rows.shape[1]
        self._triangle = list(Pairs(rows).triangle())
        self._squared_norms = np.einsum("ij,ij->i", rows, rows)
        self.working_bytes = 2 * 8 * len(rows) ** 2

        targets = targets[self._layout.order].reshape(len(rows), -1)
        # Residuals are linear in the targets, so a column of ones accounts for any intercept.
        # The overall mean cancels out, and is removed only to keep the numbers small.
        self._overall_mean = targets.mean(axis=0)
        centred = targets - self._overall_mean
        self._targets = np.column_stack([centred, np.ones(len(rows))])
        self._fold_means = [centred[train].mean(axis=0) for train, _ in self._layout.folds]

    def mean_rmse(self, model: KELMRegressor) -> float:
        """The mean over folds and targets; infinite if rounding errors could decide it."""
        kernel = model.make_kernel(self._n_features)
        if not is_well_conditioned(kernel, model.C, self._squared_norms):
            return math.inf
        system = build_system(kernel, model.C, self._triangle, len(self._targets))
        try:
            residuals = held_out_residuals(system, self._targets, self._layout, 1 / model.C)
        except np.linalg.LinAlgError:
            return math.inf
        errors = []
        for columns, fold_mean in zip(residuals, self._fold_means, strict=True):
            intercept = fold_mean if model.fit_intercept else -self._overall_mean
            squares = (columns[:, :-1] - columns[:, -1:] * intercept) ** 2
            errors.append(np.sqrt(squares.mean(axis=0)))
        return float(np.mean(errors))
