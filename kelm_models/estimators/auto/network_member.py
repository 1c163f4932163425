"""The member of ``auto`` that is a few small neural networks.

A kernel weighs each feature by itself. A network finds directions that mix several.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import softmax

from kelm_models.arrays import Array, Labels
from kelm_models.estimators.auto.columns import Columns
from kelm_models.estimators.auto.likelihoods import Gaussian
from kelm_models.linalg.samples import Sample
from kelm_models.linalg.solvers import Solver
from kelm_models.predictors.layers import Average, Chain, Layer, Predictor, Softmax

_BATCH_ROWS, _WARM_UP_STEPS = 128, 20
_RATE, _MOMENTUM, _SQUARE_DECAY = 0.02, 0.9, 0.95  # of Adam
# The networks learn from a sample of a long table.
_MOST_CELLS, _FEWEST_SAMPLED_ROWS = 2_000_000, 1000
# The penalty on each parameter, in the order of `gradients`, against a sum of errors.
_PENALTIES = 0.2, 0.2, 0, 2, 0, 2, 0


@dataclass(frozen=True)
class Networks:
    """Networks with two layers of rectifiers, behind a learned scale for each input."""

    n_networks: int = 4
    width: int = 64
    n_steps: int = 250

    def fit(
        self, sample: Sample, classifies: bool, solver: Solver, C: float, seed: int
    ) -> tuple[Predictor, Array]:
        rng = np.random.default_rng(seed)
        most = max(_FEWEST_SAMPLED_ROWS, _MOST_CELLS // sample.rows.shape[1])
        sample = sample[np.sort(rng.permutation(len(sample))[:most])]
        columns = Columns.expanding(sample.rows, has_ramps=False)
        inputs, standardised = columns.basis(sample.rows), Gaussian(sample.targets, sample.weights)
        size = np.sqrt(inputs.var(axis=0).sum()) or 1.0
        targets = sample.targets if classifies else standardised.observations
        scales, *arrays = self._train(
            Sample(inputs / size, targets, sample.weights), classifies, rng
        )
        arrays[0] = arrays[0] * scales.mT / size
        networks: list[Predictor] = []
        for a, b, c, d, e, f in zip(*arrays, strict=True):
            layers = Layer(a, b[0], "relu"), Layer(c, d[0], "relu"), Layer(e, f[0])
            networks.append(
                Chain([*layers, Softmax() if classifies else standardised.output_layer()])
            )
        average = Average(networks, np.full(self.n_networks, 1 / self.n_networks))
        reliance = columns.by_feature((arrays[0] ** 2).sum(axis=(0, 2)) * inputs.var(axis=0))
        return Chain([columns.basis, average]), np.sqrt(reliance)

    def _train(self, sample: Sample, classifies: bool, rng: np.random.Generator) -> list[Array]:
        """All the networks at once: each array has them along its first axis."""
        rows, targets = sample.rows.astype(np.float32), sample.targets.astype(np.float32)
        n, width, n_outputs = self.n_networks, self.width, targets.shape[1]
        sizes = [(1, rows.shape[1]), (rows.shape[1], width), (1, width), (width, width)]
        sizes += [(1, width), (width, n_outputs), (1, n_outputs)]
        starts = zip(
            [1, 0, 0, 0, 0, 0, 0], [0, 0.7, 0.5, width**-0.5, 0, 0.02, 0], sizes, strict=True
        )
        arrays: list[Any] = [
            rng.normal(mean, sd, (n, *size)).astype(np.float32) for mean, sd, size in starts
        ]
        means, squares = ([np.zeros_like(array) for array in arrays] for _ in range(2))
        n_steps = self.n_steps * int(np.clip(len(rows) // 2000, 1, 8))
        shape = n_steps, n, min(len(rows), _BATCH_ROWS)
        batches = rng.choice(len(rows), shape, p=sample.weights / sample.weights.sum())
        for step, batch in enumerate(batches, 1):
            slopes = gradients(arrays, rows[batch], targets[batch], classifies)
            rate = _RATE * min(step / _WARM_UP_STEPS, 1 - step / (n_steps + 1))
            for array, slope, mean, square, penalty in zip(
                arrays, slopes, means, squares, _PENALTIES, strict=True
            ):
                slope += array * (penalty / len(rows))
                mean += (1 - _MOMENTUM) * (slope - mean)
                square += (1 - _SQUARE_DECAY) * (slope * slope - square)
                # The offset keeps a dead unit's numbers from becoming subnormal, and slow.
                array -= rate * mean / (np.sqrt(square) + 1e-6) + 1e-10
        return [array.astype(float) for array in arrays]


def gradients(arrays: list[Array], rows: Array, targets: Labels, classifies: bool) -> list[Array]:
    """The derivatives of the mean log loss, or of half the mean squared error, by each array."""
    scales, first, first_bias, second, second_bias, last, last_bias = arrays
    inputs = rows * scales
    lower = np.maximum(inputs @ first + first_bias, 0)
    upper = np.maximum(lower @ second + second_bias, 0)
    outputs = upper @ last + last_bias
    by_output = ((softmax(outputs, axis=2) if classifies else outputs) - targets) / rows.shape[1]
    by_upper = by_output @ last.mT * (upper > 0)
    by_lower = by_upper @ second.mT * (lower > 0)
    found = [(by_lower @ first.mT * rows).sum(axis=1, keepdims=True)]
    for before, slopes in ((inputs, by_lower), (lower, by_upper), (upper, by_output)):
        found += [before.mT @ slopes, slopes.sum(axis=1, keepdims=True)]
    return found
