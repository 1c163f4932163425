"""The members of ``auto``: KELMs with kernels of different shapes."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy.special import boxcox
from scipy.stats import skew

from kelm_models.arrays import Array
from kelm_models.estimators.auto.likelihood import Prior, learn_kernel
from kelm_models.linalg.samples import Sample
from kelm_models.linalg.solvers import Solver
from kelm_models.predictors.layers import Average, Chain, Predictor, Scaling
from kelm_models.predictors.weighted import (
    LAPLACIAN,
    LINEAR,
    MATERN,
    N_CURVES,
    RBF,
    BoxCox,
    Embedding,
    MonotoneCurves,
    WeightedKernel,
)

_ALL_KERNELS = (RBF, MATERN, LAPLACIAN, LINEAR)
_PLAIN_AND_LOG, _ALL_CURVES = (0, 1), tuple(range(N_CURVES))
_PRIORS = {
    "mixed": Prior(_ALL_KERNELS, _PLAIN_AND_LOG, weight_spread=2),
    "smooth": Prior((RBF,), _PLAIN_AND_LOG, weight_spread=1),
    "steps": Prior((LAPLACIAN,), _ALL_CURVES, weight_spread=1.5, mix_spread=2.5),
    "ranks": Prior((LAPLACIAN,), _ALL_CURVES, weight_spread=0.6, mix_spread=0.7),
    "even": Prior(_ALL_KERNELS, _PLAIN_AND_LOG, weight_spread=0.5, mix_spread=1),
    "smooth ranks": Prior((RBF,), _ALL_CURVES[2:], weight_spread=0.7, mix_spread=0.3),
    "plain": Prior((RBF, MATERN, LINEAR), (0,), weight_spread=0.2),
    "root": Prior(_ALL_KERNELS, _PLAIN_AND_LOG, weight_spread=1),
}
# A kernel is learned on a sample of the rows, which is smaller the more features there are.
_MOST_LEARNED_CELLS = 300_000
_FEWEST_LEARNED_ROWS = 400


def candidates(targets: Array, classifies: bool, is_small: bool) -> dict[str, BoxCox | None]:
    """The names of the priors worth trying, each with its transform of the target."""
    names = ["mixed", "smooth", "steps"]
    if classifies:  # a label tells less than a number, so these priors are tighter
        names = ["mixed", "even", "ranks", "smooth ranks"]
    transforms = dict.fromkeys(names + ["plain"] * is_small)
    box_cox = None if classifies else _least_skewed(targets)
    return transforms | {"root": box_cox} if box_cox else transforms


def _least_skewed(targets: Array) -> BoxCox | None:
    """The square root or the logarithm, if either leaves the target less skewed than it is."""
    if targets.shape[1] > 1 or targets.min() < 0 or targets.std() <= 1e-6 * targets.mean():
        return None
    shift, top = 0.02 * float(targets.std()), float(targets.max())
    power = min((1.0, 0.5, 0.0), key=lambda p: abs(skew(boxcox(targets[:, 0] + shift, p))))
    return None if power == 1 else BoxCox(power, shift, top)


@dataclass
class Member:
    """A learned kernel with its transforms.

    Attributes:
        name: The name of the prior that it was learned under.
        mixes: Each feature's share of each curve, of shape (curves, features).
        box_cox: The transform of the target, if there is one.
        share: Its weight in the average of all members.
    """

    name: str
    mixes: Array
    kernel: WeightedKernel
    box_cox: BoxCox | None
    share: float = 1.0

    @classmethod
    def learn(
        cls, name: str, box_cox: BoxCox | None, curves: MonotoneCurves, distinct: Sample
    ) -> Member:
        """Learn a kernel under the prior ``name``, from rows that all differ."""
        size = max(_FEWEST_LEARNED_ROWS, _MOST_LEARNED_CELLS // distinct.rows.shape[1])
        sample = distinct[np.sort(np.random.default_rng(0).permutation(len(distinct))[:size])]
        targets = box_cox.forward(sample.targets) if box_cox else sample.targets
        scaling = Scaling.standardising(targets)
        # One-hot targets are only centred. Scaling would make a rare class count like a common one.
        is_one_hot = targets.shape[1] > 1 and np.allclose(targets.sum(axis=1), 1)
        scaled = targets - scaling.offset if is_one_hot else scaling(targets)
        mixes, kernel = learn_kernel(_PRIORS[name], curves, replace(sample, targets=scaled))
        return cls(name, mixes, kernel, box_cox)

    def targets(self, sample: Sample) -> Array:
        return self.box_cox.forward(sample.targets) if self.box_cox else sample.targets

    def adjusted(
        self,
        gamma: float = 1.0,
        roughness: float = 1.0,
        transform: float = 1.0,
        contrast: float = 1.0,
        weights: Array | float = 1.0,
    ) -> Member:
        """A copy with the factors that a study searches. A factor of 1 changes nothing."""
        mixes, amplitudes = self.mixes.copy(), self.kernel.amplitudes.copy()
        mixes[1:] *= transform
        amplitudes[LAPLACIAN] *= roughness
        amplitudes[RBF] /= roughness

        def rescaled(learned: Array, order: int) -> Array:
            powers = learned**contrast
            size = np.linalg.norm(learned, order) / np.linalg.norm(powers, order)
            return powers * size * weights * np.sqrt(gamma)

        smooth, rough = rescaled(self.kernel.smooth, 2), rescaled(self.kernel.rough, 1)
        kernel = WeightedKernel(amplitudes, smooth, rough)
        return replace(self, mixes=mixes / mixes.sum(axis=0), kernel=kernel)


def fit_members(
    members: Sequence[Member], curves: MonotoneCurves, C: float, solver: Solver, sample: Sample
) -> Average:
    """Fit a KELM for each member, and average them by their shares."""
    parts: list[Predictor] = []
    for member in members:
        embed = Embedding(curves, member.mixes)
        embedded = Sample(embed(sample.rows), member.targets(sample), sample.weights)
        fitted = solver.fit(member.kernel, C, embedded)
        parts.append(Chain([embed, fitted, member.box_cox] if member.box_cox else [embed, fitted]))
    return Average(parts, np.array([member.share for member in members]))
