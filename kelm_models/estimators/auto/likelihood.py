"""Learning a kernel's weights and shape by gradient steps on the marginal likelihood.

The likelihood itself prefers simple kernels, and priors pull the log-weights towards their mean.
That is what keeps hundreds of free numbers from fitting the noise of a small table.
"""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np
from scipy.optimize import minimize
from scipy.special import softmax

from kelm_models.arrays import Array
from kelm_models.linalg import blas
from kelm_models.linalg.cells import Cells
from kelm_models.linalg.samples import Sample
from kelm_models.linalg.systems import mirror
from kelm_models.predictors.weighted import (
    CONSTANT,
    LAPLACIAN,
    MATERN,
    N_CURVES,
    RBF,
    Embedding,
    MonotoneCurves,
    WeightedKernel,
)

# The likelihood is summed over blocks of nearby rows, so that its cost grows linearly.
_BLOCK_ROWS = 550
_STEPS = 40
_LEAST_NOISE = 1e-7
_LIMIT = 12.0


@dataclass(frozen=True)
class Prior:
    """What a kernel may use, and the standard deviations of its parameters' logarithms."""

    kernels: tuple[int, ...]
    curves: tuple[int, ...]
    weight_spread: float
    mix_spread: float = 2


def learn_kernel(
    prior: Prior, curves: MonotoneCurves, sample: Sample
) -> tuple[Array, WeightedKernel]:
    """Each feature's mix of the curves, and a kernel that is scaled to suit C = 1."""
    likelihood = MarginalLikelihood(prior, curves, sample)
    found = np.zeros(len(likelihood.spreads))
    if sample.targets.any():
        options = {"maxfun": _STEPS, "maxiter": _STEPS, "maxcor": 30}
        bounds = [(-_LIMIT, _LIMIT)] * len(found)
        found = minimize(likelihood, found, jac=True, bounds=bounds, options=options).x
    mixes, kernel, noise = likelihood.unpack(found)
    return mixes, WeightedKernel(kernel.amplitudes / noise, kernel.smooth, kernel.rough)


class MarginalLikelihood:
    """The negative log posterior and its gradient, with the kernel's overall scale profiled out.

    The parameters are logarithms: of the smooth and the rough kernels' scales, the noise, the
    amplitudes, each feature's weight, the rough kernel's departure from it, and the mixes.
    """

    def __init__(self, prior: Prior, curves: MonotoneCurves, sample: Sample) -> None:
        self._prior, self._curves, self._sample = prior, curves, sample
        self._values = curves(sample.rows)
        _, self._blocks = Cells.dividing(self._values[:, 1], _BLOCK_ROWS)
        d = sample.rows.shape[1]
        sizes = [2, 1, len(prior.kernels), d, d, d * len(prior.curves)]
        self._cuts = np.cumsum(sizes)[:-1]
        self.spreads = np.repeat([3, 4, 3, prior.weight_spread, 1, prior.mix_spread], sizes)

    def unpack(self, logs: Array) -> tuple[Array, WeightedKernel, float]:
        scales, noise, used, weights, departures, logits = np.split(logs, self._cuts)
        d = len(weights)
        amplitudes, mixes = np.zeros(CONSTANT + 1), np.zeros((N_CURVES, d))
        amplitudes[[*self._prior.kernels, CONSTANT]] = [*np.exp(used - 1), 1]
        mixes[list(self._prior.curves)] = softmax(logits.reshape(-1, d), axis=0)
        # With parameters of zero, two random rows are moderately alike at any number of features.
        smooth = np.exp(scales[0] + weights) * 0.5 / math.sqrt(d)
        rough = np.exp(scales[1] + weights + departures) * 0.3 / d
        kernel = WeightedKernel(amplitudes, smooth, rough)
        return mixes, kernel, math.exp(noise[0] - 3) + _LEAST_NOISE

    def __call__(self, logs: Array) -> tuple[float, Array]:
        mixes, kernel, noise = self.unpack(logs)
        rows = Embedding(self._curves, mixes).of_curves(self._values)
        sample = Sample(rows, self._sample.targets, self._sample.weights)
        try:
            blocks = [_Block(kernel, noise, sample[members]) for members in self._blocks]
        except np.linalg.LinAlgError:
            return 1e12, np.zeros_like(logs)
        misfit = sum(block.misfit for block in blocks)
        value = len(sample) / 2 * math.log(misfit) + sum(block.volume for block in blocks)

        transformed = rows[:, : len(kernel.smooth)]
        by_smooth, by_rough = np.zeros_like(transformed), np.zeros_like(transformed)
        by_noise, by_amplitude = 0.0, np.zeros(len(self._prior.kernels))
        for members, block in zip(self._blocks, blocks, strict=True):
            slopes = block.slopes(len(sample) / misfit)
            by_noise += np.sum(slopes.diagonal() / sample.weights[members]) * (noise - _LEAST_NOISE)
            by_amplitude += [np.vdot(slopes, block.terms[kind]) for kind in self._prior.kernels]
            by_smooth[members], by_rough[members] = block.feature_gradients(
                slopes, transformed[members]
            )
        smooth, rough = (by_smooth * transformed).sum(axis=0), (by_rough * transformed).sum(axis=0)
        by_mix = np.einsum("nd,nkd->kd", by_smooth + by_rough, self._values)
        by_logit = (mixes * (by_mix - (by_mix * mixes).sum(axis=0)))[list(self._prior.curves)]
        overall = [smooth.sum(), rough.sum(), by_noise]
        gradient = np.concatenate([overall, by_amplitude, smooth + rough, rough, by_logit.ravel()])
        value += np.sum((logs / self.spreads) ** 2) / 2
        return value, gradient + logs / self.spreads**2


class _Block:
    """One block's part of the likelihood. S is its kernel matrix plus the noise."""

    def __init__(self, kernel: WeightedKernel, noise: float, sample: Sample) -> None:
        self._kernel = kernel
        self.terms, self._falloff = kernel.terms(sample.rows)
        system = np.full((len(sample), len(sample)), kernel.amplitudes[CONSTANT])
        for kind, values in self.terms.items():
            values *= kernel.amplitudes[kind]
            system += values
        system[np.diag_indices(len(sample))] += noise / sample.weights
        self._factor = system.T
        blas.factorise(self._factor)
        self._alpha = blas.solve(self._factor, sample.targets)
        self.misfit = float(np.vdot(self._alpha, sample.targets))
        self.volume = float(np.log(self._factor.diagonal()).sum())

    def slopes(self, precision: float) -> Array:
        """The likelihood's derivative by each entry of S. The factor is overwritten."""
        blas.invert(self._factor)
        blas.subtract_gram(self._factor, self._alpha * math.sqrt(precision))
        mirror(self._factor)
        self._factor *= 0.5
        return self._factor.T

    def feature_gradients(self, slopes: Array, transformed: Array) -> tuple[Array, Array]:
        """The derivatives by the transformed features, through the smooth and rough kernels."""
        kernel = self._kernel
        smooth, rough = np.zeros_like(transformed), np.zeros_like(transformed)
        parts = [self.terms[RBF]] if RBF in self.terms else []
        if self._falloff is not None:
            parts.append(self._falloff * (3 * kernel.amplitudes[MATERN]))
        for part in parts:
            pull = slopes * part
            smooth += pull @ transformed - pull.sum(axis=1)[:, None] * transformed
        if LAPLACIAN in self.terms:
            pull = (slopes * self.terms[LAPLACIAN]).astype(np.float32)
            signs = np.empty_like(pull)
            for feature, column in enumerate(np.ascontiguousarray(transformed.T, np.float32)):
                np.sign(column - column[:, None], out=signs)
                rough[:, feature] = np.vecdot(pull, signs)
        return 2 * smooth * kernel.smooth**2, 2 * rough * kernel.rough
