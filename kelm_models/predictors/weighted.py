"""The transforms and the kernel of ``auto`` in model files of formats 2 and 3."""

from dataclasses import dataclass
from functools import partial
from typing import ClassVar

import numpy as np
from scipy.spatial.distance import cdist

from kelm_models.arrays import Array
from kelm_models.linalg.kernels import Gram, decay
from kelm_models.linalg.pairs import FEWEST_BLOCK_ROWS
from kelm_models.predictors.layers import Scaling

RBF, MATERN, LAPLACIAN, LINEAR, CONSTANT = range(5)
_BLOCK_ENTRIES = 2**18


@dataclass
class MonotoneCurves:
    """Rising curves of each feature: itself, a logarithm, and soft steps between quantiles.

    Each is standardised on the rows that they were made for.
    """

    origin: Array
    knee: Array
    middles: Array
    widths: Array
    scaling: Scaling

    def __call__(self, rows: Array) -> Array:
        """The value of every curve, of shape (rows, curves, features)."""
        logarithm = np.arcsinh((rows - self.origin) / self.knee)
        steps = np.tanh((rows[:, None] - self.middles) / self.widths)
        return self.scaling(np.concatenate([rows[:, None], logarithm[:, None], steps], axis=1))


@dataclass
class Embedding:
    """Rows as the kernel reads them: their transformed features, then their standardised ones."""

    curves: MonotoneCurves
    mixes: Array

    def __call__(self, rows: Array) -> Array:
        pieces = np.array_split(rows, 1 + rows.size // _BLOCK_ENTRIES)
        return np.concatenate([self._of_curves(self.curves(piece)) for piece in pieces])

    def _of_curves(self, values: Array) -> Array:
        return np.hstack([np.einsum("nkd,kd->nd", values, self.mixes), values[:, 0]])


@dataclass
class WeightedKernel:
    """A sum of RBF, Matérn 3/2, Laplacian, linear and constant kernels.

    With r = |smooth * (u - v)| and s = sum(rough * |u - v|) for transformed rows u and v:

    amplitudes . [exp(-r^2 / 2), (1 + sqrt(3) r) exp(-sqrt(3) r), exp(-s), a.b / features, 1]
    """

    block_rows: ClassVar = FEWEST_BLOCK_ROWS

    amplitudes: Array
    smooth: Array
    rough: Array

    def gram(self, rows: Array) -> Gram:
        return partial(self._between, self._views(rows))

    def coordinates(self, rows: Array) -> Array:
        a = self.amplitudes
        slopes = (a[RBF] + 3 * a[MATERN]) * self.smooth**2 + a[LAPLACIAN] * self.rough
        return rows[:, : len(self.smooth)] * np.sqrt(slopes / slopes.sum())

    def _views(self, rows: Array) -> tuple[Array, ...]:
        transformed, plain = rows[:, : len(self.smooth)], rows[:, len(self.smooth) :]
        smooth = transformed * self.smooth
        norms = np.einsum("ij,ij->i", smooth, smooth)
        return smooth, norms, transformed * self.rough, plain / np.sqrt(len(self.smooth))

    def _between(self, fixed: tuple[Array, ...], others: Array, first: int = 0) -> Array:
        terms = self._terms(self._views(others), fixed, first)
        total = self.amplitudes[CONSTANT]
        for kind, values in terms.items():
            values *= self.amplitudes[kind]
            total = np.add(values, total, out=values)
        return total

    def _terms(
        self, others: tuple[Array, ...], fixed: tuple[Array, ...], first: int
    ) -> dict[int, Array]:
        smooth, norms, rough, plain = (view[first:] for view in fixed)
        terms = {}
        if self.amplitudes[RBF] or self.amplitudes[MATERN]:
            squares = (-2 * others[0]) @ smooth.T
            squares += norms
            squares += others[1][:, None]
            np.maximum(squares, 0, out=squares)
            if self.amplitudes[RBF]:
                terms[RBF] = decay(squares, 0.5)
            if self.amplitudes[MATERN]:
                squares *= 3
                distances = np.sqrt(squares, out=squares)
                falloff = decay(distances)
                distances += 1
                terms[MATERN] = np.multiply(distances, falloff, out=distances)
        if self.amplitudes[LAPLACIAN]:
            terms[LAPLACIAN] = decay(cdist(others[2], rough, "cityblock"))
        if self.amplitudes[LINEAR]:
            terms[LINEAR] = others[3] @ plain.T
        return terms
