"""Fitting a kernel model: exactly while its matrix fits a memory budget, and by Nyström beyond."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
import psutil

from kelm_models.arrays import Array
from kelm_models.estimators import blas
from kelm_models.estimators.checks import require, require_positive
from kelm_models.estimators.kernels import Kernel
from kelm_models.estimators.nystroem import fit_nystroem
from kelm_models.estimators.predictors import Expansion, Predictor
from kelm_models.estimators.samples import Sample
from kelm_models.estimators.systems import build_system, triangle

MEMORY_BUDGET = 1024  # MiB, which holds the matrix of 11,585 rows
_METHODS = ("auto", "exact", "nystroem")


@dataclass(frozen=True)
class Solver:
    method: str = "auto"
    memory_budget: float = MEMORY_BUDGET

    def approximates(self, n_rows: int) -> bool:
        """Raises ``ValueError`` if an exact fit is asked for and the machine cannot hold it."""
        require(self.method in _METHODS, "solver", self.method, f"one of {_METHODS}")
        require_positive(memory_budget=self.memory_budget)
        needed = 8 * n_rows**2
        is_over_budget = needed > self.memory_budget * 2**20
        if self.method != "exact":
            return is_over_budget or self.method == "nystroem"
        if is_over_budget and needed > (free := psutil.virtual_memory().available):
            raise ValueError(
                f"An exact fit of {n_rows:,} rows needs {needed / 2**30:,.1f} GiB of memory, and "
                f"{free / 2**30:,.1f} GiB are free. Leave the solver at 'auto' to approximate it."
            )
        return False

    def fit(
        self,
        kernel: Kernel,
        C: float,
        sample: Sample,
        *,
        fit_intercept: bool = True,
        left_out: Array | None = None,
    ) -> Predictor:
        """``left_out``, if given, is filled with each row's prediction by all the other rows."""
        intercept = sample.mean() * fit_intercept
        if self.approximates(len(sample)):
            return fit_nystroem(kernel, C, sample, intercept, self.memory_budget, left_out)
        factor = build_system(triangle(kernel, sample.rows), 1 / (C * sample.weights))
        blas.factorise(factor)
        coefficients = blas.solve(factor, sample.targets - intercept)
        if not np.isfinite(coefficients).all():  # an overflow does not always stop LAPACK
            raise np.linalg.LinAlgError
        if left_out is not None:
            left_out[:] = sample.targets - coefficients / blas.inverse_diagonal(factor)[:, None]
        return Expansion(kernel, sample.rows, coefficients, intercept)
