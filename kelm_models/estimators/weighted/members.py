"""The differently shaped KELMs that `auto` averages."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from kelm_models.arrays import Array
from kelm_models.estimators.predictors import Scaling
from kelm_models.estimators.samples import Sample
from kelm_models.estimators.weighted.evidence import Prior, learn_kernel
from kelm_models.estimators.weighted.kernel import LAPLACIAN, LINEAR, MATERN, RBF, WeightedKernel
from kelm_models.estimators.weighted.transforms import N_CURVES, Curves, Root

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


def candidates(targets: Array, classifies: bool, is_short: bool) -> dict[str, Root | None]:
    """The priors worth trying, each with its transform of the target."""
    names = ["mixed", "smooth", "steps"]
    if classifies:  # a label tells less than a number, so these priors are tighter
        names = ["mixed", "even", "ranks", "smooth ranks"]
    roots = dict.fromkeys(names + ["plain"] * is_short)
    root = None if classifies else Root.suiting(targets)
    return roots | {"root": root} if root else roots


@dataclass
class Member:
    """A kernel with its transforms, and its share of the average. ``name`` is that of its prior."""

    name: str
    mixes: Array
    kernel: WeightedKernel
    root: Root | None
    share: float = 1.0

    @classmethod
    def learned(cls, name: str, root: Root | None, curves: Curves, sample: Sample) -> Member:
        targets = root.forward(sample.targets) if root else sample.targets
        scaling = Scaling.standardising(targets)
        # One-hot columns keep their sizes, or a rare class would count as much as a common one.
        is_one_hot = targets.shape[1] > 1 and np.allclose(targets.sum(axis=1), 1)
        scaled = targets - scaling.offset if is_one_hot else scaling(targets)
        mixes, kernel = learn_kernel(_PRIORS[name], curves, replace(sample, targets=scaled))
        return cls(name, mixes, kernel, root)

    def targets(self, sample: Sample) -> Array:
        return self.root.forward(sample.targets) if self.root else sample.targets

    def adjusted(
        self, gamma: float, roughness: float, transform: float, contrast: float, weights: Array
    ) -> Member:
        """Each setting leaves the member as it is at 1."""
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
