"""A sum of kernels from smooth to rough, on weighted and transformed features."""

from __future__ import annotations

from dataclasses import dataclass
from functools import partial

import numpy as np
from scipy.spatial.distance import cdist

from kelm_models.arrays import Array
from kelm_models.estimators.kernels import Gram, decay
from kelm_models.estimators.weighted.transforms import Curves

RBF, MATERN, LAPLACIAN, LINEAR, CONSTANT = range(5)
_BLOCK_ENTRIES = 2**18


@dataclass
class Embedding:
    """Rows as the kernel reads them: their transformed features, then their standardised ones."""

    curves: Curves
    mixes: Array

    def __call__(self, rows: Array) -> Array:
        pieces = np.array_split(rows, 1 + rows.size // _BLOCK_ENTRIES)
        return np.concatenate([self.of_curves(self.curves(piece)) for piece in pieces])

    def of_curves(self, values: Array) -> Array:
        return np.hstack([np.einsum("nkd,kd->nd", values, self.mixes), values[:, 0]])


@dataclass
class WeightedKernel:
    """With r = |smooth * (u - v)| and s = sum(rough * |u - v|) for transformed rows u and v:

    amplitudes . [exp(-r^2 / 2), (1 + sqrt(3) r) exp(-sqrt(3) r), exp(-s), a.b / features, 1]
    """

    amplitudes: Array
    smooth: Array
    rough: Array

    def gram(self, rows: Array) -> Gram:
        return partial(self._between, self._views(rows))

    def coordinates(self, rows: Array) -> Array:
        a = self.amplitudes
        slopes = (a[RBF] + 3 * a[MATERN]) * self.smooth**2 + a[LAPLACIAN] * self.rough
        return rows[:, : len(self.smooth)] * np.sqrt(slopes / slopes.sum())

    def relevance(self) -> Array:
        """How far the kernel falls over one standard deviation of each feature, as shares."""
        steps = np.eye(len(self.smooth) + 1, 2 * len(self.smooth), k=-1)
        values = self.gram(steps[:1])(steps)[:, 0]
        fall = np.sqrt(np.maximum(values[0] - values[1:], 1e-300))
        return fall / fall.sum()

    def terms(self, rows: Array) -> tuple[dict[int, Array], Array | None]:
        """Each kernel of the rows against themselves, and the Matérn's exponential factor."""
        views = self._views(rows)
        return self._terms(views, views, 0)

    def _views(self, rows: Array) -> tuple[Array, ...]:
        transformed, plain = rows[:, : len(self.smooth)], rows[:, len(self.smooth) :]
        smooth = transformed * self.smooth
        norms = np.einsum("ij,ij->i", smooth, smooth)
        return smooth, norms, transformed * self.rough, plain / np.sqrt(len(self.smooth))

    def _between(self, fixed: tuple[Array, ...], others: Array, first: int = 0) -> Array:
        terms, _ = self._terms(self._views(others), fixed, first)
        total = self.amplitudes[CONSTANT]
        for kind, values in terms.items():
            values *= self.amplitudes[kind]
            total = np.add(values, total, out=values)
        return total

    def _terms(
        self, others: tuple[Array, ...], fixed: tuple[Array, ...], first: int
    ) -> tuple[dict[int, Array], Array | None]:
        smooth, norms, rough, plain = (view[first:] for view in fixed)
        terms, falloff = {}, None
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
        return terms, falloff
