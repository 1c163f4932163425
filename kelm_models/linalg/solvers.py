"""Fitting a kernel model: exactly while its matrix fits a memory budget, and by Nyström beyond."""

from dataclasses import dataclass

import numpy as np

from kelm_models.arrays import Array
from kelm_models.checks import require, require_positive
from kelm_models.linalg import blas
from kelm_models.linalg.kernels import Kernel, KernelExpansion
from kelm_models.linalg.memory import available_memory
from kelm_models.linalg.nystroem import CellwiseExpansion, fit_nystroem
from kelm_models.linalg.samples import Sample
from kelm_models.linalg.systems import build_system, triangle

MEMORY_BUDGET = 1024  # MiB, which holds the matrix of 11,585 rows
# A smaller matrix is fitted without asking how much memory is free, which takes time.
_LARGEST_UNCHECKED_BYTES = 64 * 2**20
_METHODS = ("auto", "exact", "nystroem")


@dataclass(frozen=True)
class Solver:
    method: str = "auto"
    memory_budget: float = MEMORY_BUDGET

    def approximates(self, n_rows: int) -> bool:
        """Whether a fit of this many rows is approximate.

        Raises ``ValueError`` if it is exact and the free memory cannot hold it.
        """
        require(self.method in _METHODS, "solver", self.method, f"one of {_METHODS}")
        require_positive(memory_budget=self.memory_budget)
        needed = 8 * n_rows**2
        is_over_budget = needed > self.memory_budget * 2**20
        if self.method == "nystroem" or (self.method == "auto" and is_over_budget):
            return True
        if needed > _LARGEST_UNCHECKED_BYTES and needed > (free := available_memory()):
            raise ValueError(
                f"An exact fit of {n_rows:,} rows needs {needed / 2**30:,.1f} GiB of memory, and "
                f"{free / 2**30:,.1f} GiB are free. To approximate it, leave the parameter solver "
                f"at 'auto' and keep memory_budget below {free >> 20:,} (MiB)."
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
    ) -> KernelExpansion | CellwiseExpansion:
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
        return KernelExpansion(kernel, sample.rows, coefficients, intercept)
