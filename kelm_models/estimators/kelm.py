"""The kernel extreme learning machine (Huang, Zhou, Ding and Zhang 2012)."""

import warnings
from collections.abc import Mapping
from typing import Any, Literal

from scipy.linalg import LinAlgWarning

from kelm_models.arrays import Array, Matrix
from kelm_models.checks import is_number, require, require_count, require_positive
from kelm_models.estimators.base import (
    ILL_CONDITIONED,
    Model,
    Regressor,
    ScoringClassifier,
    parameters,
)
from kelm_models.linalg.kernels import HybridKernel
from kelm_models.linalg.pairs import squared_norms
from kelm_models.linalg.samples import Sample
from kelm_models.linalg.solvers import MEMORY_BUDGET, Solver
from kelm_models.linalg.systems import is_well_conditioned
from kelm_models.predictors.layers import Predictor

SOLVER_SETTINGS = ("solver", "memory_budget")
_KERNELS = ("rbf", "poly", "polynomial", "linear", "hybrid")


@parameters
class KernelModel(Model):
    """A model that solves the linear system of a kernel matrix, or approximates it.

    Args:
        solver: ``"exact"``, ``"nystroem"``, or ``"auto"``, which is exact while the kernel matrix
            fits in ``memory_budget``.
        memory_budget: The largest kernel matrix, in MiB.
    """

    solver: str = "auto"
    memory_budget: float = MEMORY_BUDGET

    def make_solver(self) -> Solver:
        return Solver(self.solver, self.memory_budget)

    def approximates(self, n_rows: int) -> bool:
        return self.make_solver().approximates(n_rows)


def solver_of(settings: Mapping[str, Any]) -> Solver:
    """The solver that a model with these parameters would use."""
    own = {name: settings[name] for name in SOLVER_SETTINGS if name in settings}
    return KernelModel(**own).make_solver()


@parameters
class HybridKernelModel(KernelModel):
    """A model on a mix of an RBF and a polynomial kernel.

    Args:
        kernel: ``"rbf"``, ``"poly"`` (or ``"polynomial"``), ``"linear"`` or ``"hybrid"``, which is
            ``mix * exp(-gamma |a - b|^2) + (1 - mix) * (poly_scale * a.b + coef0)^degree``.
        C: The ridge penalty is ``1 / C``, so larger values follow the training rows more closely.
        gamma: The RBF's inverse squared width. By default 1 / the number of features.
        mix: The RBF's share of the hybrid kernel, from 0 to 1.
        degree: The polynomial's degree.
        poly_scale: The polynomial's scale: a positive number, or ``"gamma"`` to tie it to that.
        coef0: The polynomial's constant.
    """

    kernel: str = "rbf"
    C: float = 1.0
    gamma: float | None = None
    mix: float = 0.5
    degree: int = 3
    poly_scale: float | Literal["gamma"] = 1.0
    coef0: float = 1.0

    def make_kernel(self, n_features: int) -> HybridKernel:
        """The kernel that the parameters describe, once they are found valid."""
        gamma = 1 / n_features if self.gamma is None else self.gamma
        scale: Any = gamma if self.poly_scale == "gamma" else self.poly_scale
        require(self.kernel in _KERNELS, "kernel", self.kernel, f"one of {_KERNELS}")
        require_positive(C=self.C, gamma=gamma, poly_scale=scale)
        # Beyond these limits the kernel may not be positive definite.
        require(is_number(self.mix) and 0 <= self.mix <= 1, "mix", self.mix, "from 0 to 1")
        require(is_number(self.coef0) and self.coef0 >= 0, "coef0", self.coef0, "at least 0")
        require_count(degree=self.degree)
        if self.kernel == "linear":
            return HybridKernel(mix=0, gamma=gamma)
        mix = {"rbf": 1, "hybrid": self.mix}.get(self.kernel, 0)
        return HybridKernel(mix, gamma, scale, self.coef0, self.degree)

    def is_well_conditioned(self, sample: Sample) -> bool:
        diagonal = self.make_kernel(sample.rows.shape[1]).diagonal(squared_norms(sample.rows))
        return is_well_conditioned(diagonal, 1 / (self.C * sample.weights))


@parameters
class KELM(HybridKernelModel):
    """What the KELM regressor and classifier share.

    Args:
        fit_intercept: Whether to fit the targets' deviations from their mean.

    Attributes:
        X_fit_: The training rows. Only an exact fit has them.
        dual_coef_: The rows' coefficients, of shape (rows,) or (rows, outputs), in an exact fit.
        intercept_: A number, or one for each output, in an exact fit.
    """

    fit_intercept: bool = True

    def accepts_sparse(self) -> bool:
        return True

    def solve(self, sample: Sample) -> Predictor:
        kernel = self.make_kernel(sample.rows.shape[1])
        if not self.is_well_conditioned(sample):
            warnings.warn(ILL_CONDITIONED, LinAlgWarning, stacklevel=4)
        return self.make_solver().fit(kernel, self.C, sample, fit_intercept=self.fit_intercept)

    @property
    def X_fit_(self) -> Matrix:
        return self._of_exact_fit("centres")

    @property
    def dual_coef_(self) -> Array:
        coefficients = self._of_exact_fit("coefficients")
        return coefficients[:, 0] if self._has_one_output() else coefficients

    @property
    def intercept_(self) -> Array:
        intercept = self._of_exact_fit("intercept")
        return intercept[0] if self._has_one_output() else intercept

    def _of_exact_fit(self, name: str) -> Any:
        if self.is_approximate_:
            raise AttributeError("Only an exact fit has X_fit_, dual_coef_ and intercept_.")
        return getattr(self.predictor_, name)

    def _has_one_output(self) -> bool:
        return self.task_.is_flat and self.task_.classes is None


@parameters
class KELMRegressor(Regressor, KELM):
    """A kernel extreme learning machine for one numeric target or several.

    It equals kernel ridge regression with ``alpha = 1 / C``. Features are used as given, so put
    them on one scale first. They may be sparse.

    Example:
        >>> model = KELMRegressor(kernel="linear", C=1e6).fit([[-1], [0], [1]], [1, 3, 5])
        >>> model.predict([[2]]).round(3)
        array([7.])
    """


@parameters
class KELMClassifier(ScoringClassifier, KELM):
    """A kernel extreme learning machine for classes: a :class:`KELMRegressor` on one-hot targets.

    Example:
        >>> KELMClassifier().fit([[0], [1], [5], [6]], list("aabb")).predict([[4]]).tolist()
        ['b']
    """
