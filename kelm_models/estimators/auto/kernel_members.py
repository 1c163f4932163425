"""The members of ``auto`` that are KELMs, each on a kernel that it learns."""

from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from kelm_models.arrays import Array
from kelm_models.estimators.auto.columns import Columns
from kelm_models.estimators.auto.kernel_learning import Shape, column_slopes, learn_kernel
from kelm_models.estimators.auto.likelihoods import Gaussian, Multinomial, StudentT
from kelm_models.linalg import blas
from kelm_models.linalg.cells import Cells
from kelm_models.linalg.samples import Sample
from kelm_models.linalg.solvers import Solver
from kelm_models.linalg.systems import build_system, triangle
from kelm_models.linalg.term_kernels import TermKernel
from kelm_models.predictors.calibration import Calibration
from kelm_models.predictors.layers import BoxCox, Chain, Predictor, Scaling, Softmax

# A kernel is learned on a sample of a long table, which is smaller the more features there are.
_FEWEST_LEARNED_ROWS, _MOST_LEARNED_ROWS, _MOST_LEARNED_CELLS = 1000, 30_000, 1_000_000
_SETTLING_ROWS, _SETTLING_PASSES, _FRESH_PASSES = 1500, 2, 4


@dataclass(frozen=True)
class KernelMember:
    """How one KELM is made.

    Attributes:
        likelihood: ``"gaussian"`` is least squares, on one-hot targets if there are classes.
        power: The Box-Cox power of the target: 0 for its logarithm, and 1 to leave it as it is.
        inputs: The kernel reads the features; those and their categories' effects; or their
            principal components.
        learned: A kernel and each feature's weight, to be used in place of learning them.
    """

    shape: Shape
    likelihood: Literal["gaussian", "student", "softmax"] = "gaussian"
    power: float = 1
    inputs: Literal["features", "effects", "components"] = "features"
    learned: tuple[TermKernel, Array] | None = None

    def fit(
        self, sample: Sample, classifies: bool, solver: Solver, C: float, seed: int
    ) -> tuple[Predictor, Array]:
        """The predictor, of probabilities if there are classes; and each feature's weight."""
        box_cox = self._box_cox(sample.targets)
        targets = box_cox.forward(sample.targets) if box_cox else sample.targets
        likelihood = Gaussian(targets, sample.weights, classifies)
        if self.likelihood != "gaussian":
            kind = StudentT if self.likelihood == "student" else Multinomial
            likelihood = kind(targets, sample.weights)
        kernel, feature_weights = self.learned or self.learn(sample, likelihood, seed)
        noise = kernel.noise or 1.0
        # Learning a kernel has already brought the observations most of the way.
        n_passes = (
            _FRESH_PASSES
            if self.learned
            else _SETTLING_PASSES * (len(sample) > self.shape.block_rows)
        )
        is_calibrated = classifies and self.likelihood != "softmax"
        left_out = np.empty_like(targets) if box_cox or is_calibrated else None
        while True:
            try:
                if likelihood.adapts and n_passes:
                    _settle(kernel, noise, sample.rows, likelihood, n_passes)
                observed = Sample(sample.rows, likelihood.observations, likelihood.precisions)
                fitted = solver.fit(
                    kernel, C / noise, observed, fit_intercept=False, left_out=left_out
                )
                break
            except np.linalg.LinAlgError:
                # If the targets are exact, the learned noise can be less than rounding allows.
                if (noise := 10 * noise) > 1e6 * max(C, 1):
                    raise
        output = likelihood.output_layer()
        steps: list[Predictor] = [fitted, output]
        if left_out is None:
            steps += [Softmax()] * classifies
        elif box_cox:
            # A mean that is transformed back falls short, so it is lifted to the true one.
            predicted = float(sample.weights @ box_cox(output(left_out))[:, 0])
            actual = float(sample.weights @ sample.targets[:, 0])
            steps.append(
                replace(box_cox, lift=min(actual / predicted, 2) if predicted > 0 else 1.0)
            )
        else:
            steps.append(Calibration.fit(output(left_out), targets, sample.weights, len(sample)))
        return Chain(steps), feature_weights

    def _box_cox(self, targets: Array) -> BoxCox | None:
        if self.power == 1 or targets.shape[1] > 1 or targets.min() < 0 or not np.ptp(targets):
            return None
        return BoxCox(self.power, 0.02 * float(targets.std()), float(targets.max()))

    def learn(self, sample: Sample, likelihood: Gaussian, seed: int) -> tuple[TermKernel, Array]:
        """The kernel with its noise, and each feature's weight."""
        shape, rows, rng = self.shape, sample.rows, np.random.default_rng(seed)
        most = min(
            _MOST_LEARNED_ROWS, max(_FEWEST_LEARNED_ROWS, _MOST_LEARNED_CELLS // rows.shape[1])
        )
        chosen = np.sort(rng.permutation(len(rows))[:most])
        has_ramps = any(part != "curves" for _, part in shape.terms)
        if self.inputs == "components":
            columns = Columns.of_components(rows[chosen])
        elif self.inputs == "effects":
            columns = Columns.with_effects(sample[chosen], has_ramps)
        else:
            columns = Columns.expanding(rows[chosen], has_ramps)
        shape = shape.for_table(len(chosen), int(columns.variables.max()) + 1)
        terms, noise = learn_kernel(shape, columns, rows, likelihood, chosen, seed)
        thinned = chosen[:: 1 + len(chosen) // _FEWEST_LEARNED_ROWS]
        variances = columns.basis(rows[thinned]).var(axis=0)
        falls = np.sqrt(columns.by_feature(column_slopes(terms, len(variances)) * variances))
        slopes = falls / Scaling.standardising(rows[chosen]).spread
        return TermKernel(columns.basis, terms, likelihood.amplitude, slopes, noise), falls


def _settle(
    kernel: TermKernel, noise: float, rows: Array, likelihood: Gaussian, n_passes: int
) -> None:
    """Bring every row's observation up to date with the final kernel, among its neighbours."""
    for cell in Cells.dividing(kernel.coordinates(rows), _SETTLING_ROWS)[1]:
        plain = build_system(triangle(kernel, rows[cell]), np.zeros(len(cell)))
        for _ in range(n_passes):
            factor = plain.copy(order="F")
            factor[np.diag_indices(len(cell))] += noise / likelihood.precisions[cell]
            blas.factorise(factor)
            coefficients = blas.solve(factor, likelihood.observations[cell])
            likelihood.update(cell, noise, coefficients, blas.inverse_diagonal(factor))
