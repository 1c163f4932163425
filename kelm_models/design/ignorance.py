"""How little is known of a result at each design, by a Gaussian process on the measured rows.

An interval also holds the noise of a measurement, which no further experiment can remove. This is
only the part that one can.
"""

import numpy as np
from scipy.linalg import solve_triangular

from kelm_models.arrays import Array
from kelm_models.estimators.auto.kernel_learning import Shape
from kelm_models.estimators.auto.kernel_members import KernelMember
from kelm_models.estimators.auto.likelihoods import Gaussian
from kelm_models.linalg.samples import Sample

_MOST_ROWS = 1500
_SHAPE = Shape((("matern", "curves"),), curve_spread=0.5, rate=0.25)
_LEAST_NOISE = 1e-6


class Process:
    """The posterior of a Matérn kernel that is learned on rows of features and their results."""

    def __init__(self, rows: Array, results: Array) -> None:
        sample = Sample(rows, results[:, None], np.ones(len(rows))).merged()
        sample = sample[np.sort(np.random.default_rng(0).permutation(len(sample))[:_MOST_ROWS])]
        likelihood = Gaussian(sample.targets, sample.weights)
        self.kernel, _ = KernelMember(_SHAPE).learn(sample, likelihood, seed=0)
        self._prior = self.kernel.constant + self.kernel.terms[0].amplitude
        self.noise = max(self.kernel.noise or 0, _LEAST_NOISE * self._prior)
        self._gram, self._output = self.kernel.gram(sample.rows), likelihood.output_layer()
        system = self._gram(sample.rows) + np.diag(self.noise / likelihood.precisions)
        self._factor = np.linalg.cholesky(system)
        self._weights = solve_triangular(self._factor, likelihood.observations, lower=True)

    def at(self, designs: Array) -> Ignorance:
        explained = solve_triangular(
            self._factor, self._gram(designs).T, lower=True, check_finite=False
        )
        variances = self._prior - np.einsum("ij,ij->j", explained, explained)
        means = self._output(explained.T @ self._weights)[:, 0]
        return Ignorance(self, designs, explained, variances, means, self._output.weights.item())


class Ignorance:
    """The deviations at some designs, which shrink as some of those are chosen for measuring."""

    def __init__(
        self,
        process: Process,
        designs: Array,
        explained: Array,
        variances: Array,
        means: Array,
        unit: float,
    ) -> None:
        self._process, self._designs, self._unit = process, designs, unit
        self._explained, self._variances, self.means = [explained], variances, means

    @property
    def deviations(self) -> Array:
        return self._unit * np.sqrt(np.maximum(self._variances, 0))

    def expect(self, chosen: int) -> None:
        """Count a design as measured. What is then left unknown does not depend on its result."""
        process = self._process
        shared = process.kernel.gram(self._designs[[chosen]])(self._designs)[:, 0]
        shared -= sum(part[:, chosen] @ part for part in self._explained)
        shared /= np.sqrt(max(self._variances[chosen], 0) + process.noise)
        self._explained.append(shared[None])
        self._variances = self._variances - shared**2
