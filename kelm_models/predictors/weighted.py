"""The parts of ``auto``: transforms of the features and the target, and a weighted kernel."""

from __future__ import annotations

from dataclasses import dataclass
from functools import partial

import numpy as np
from scipy.spatial.distance import cdist
from scipy.special import boxcox, inv_boxcox

from kelm_models.arrays import Array
from kelm_models.linalg.kernels import Gram, decay
from kelm_models.predictors.layers import Scaling

RBF, MATERN, LAPLACIAN, LINEAR, CONSTANT = range(5)
N_STEPS = 8
N_CURVES = 2 + N_STEPS
_BLOCK_ENTRIES = 2**18


@dataclass
class MonotoneCurves:
    """Rising curves of each feature: itself, a logarithm, and soft steps between quantiles.

    A positive mix of them can stretch whichever part of a feature's range matters. Each is
    standardised on the rows that they were made for.
    """

    origin: Array
    knee: Array
    middles: Array
    widths: Array
    scaling: Scaling

    @classmethod
    def of(cls, rows: Array) -> MonotoneCurves:
        spread = Scaling.standardising(rows).spread
        # The logarithm starts at zero, or at the minimum of a feature that goes below zero.
        origin = np.minimum(rows.min(axis=0), 0)
        heights = rows - origin
        knee = np.array([np.quantile(h[h > 0], 0.02) if h.any() else 1 for h in heights.T])
        knee = np.where(origin < 0, np.maximum(knee, np.median(heights, axis=0) / 4), knee)
        edges = np.quantile(rows, np.linspace(0.01, 0.99, N_STEPS + 1), axis=0)
        widths = np.maximum(0.75 * np.diff(edges, axis=0), 0.03 * spread)
        unscaled = Scaling(np.zeros(1), np.ones(1))
        curves = cls(origin, knee, (edges[1:] + edges[:-1]) / 2, widths, unscaled)
        curves.scaling = Scaling.standardising(curves(rows))
        return curves

    def __call__(self, rows: Array) -> Array:
        """The value of every curve, of shape (rows, curves, features)."""
        logarithm = np.arcsinh((rows - self.origin) / self.knee)
        steps = np.tanh((rows[:, None] - self.middles) / self.widths)
        return self.scaling(np.concatenate([rows[:, None], logarithm[:, None], steps], axis=1))


@dataclass
class BoxCox:
    """A Box-Cox transform for a target that is never negative and has a long upper tail.

    ``top`` is the largest training target. ``lift`` corrects the bias of transforming back.
    """

    power: float
    shift: float
    top: float
    lift: float = 1.0

    def forward(self, targets: Array) -> Array:
        return boxcox(np.maximum(targets, 0) + self.shift, self.power)

    def __call__(self, outputs: Array) -> Array:
        """The inverse transform. Above ``top`` it goes on as a straight line."""
        low, high = self.forward(np.array([0, self.top]))
        inside = inv_boxcox(np.clip(outputs, low, high), self.power) - self.shift
        beyond = np.maximum(outputs - high, 0) * (self.top + self.shift) ** (1 - self.power)
        return self.lift * (inside + beyond)


@dataclass
class Embedding:
    """Rows as the kernel reads them: their transformed features, then their standardised ones."""

    curves: MonotoneCurves
    mixes: Array

    def __call__(self, rows: Array) -> Array:
        pieces = np.array_split(rows, 1 + rows.size // _BLOCK_ENTRIES)
        return np.concatenate([self.of_curves(self.curves(piece)) for piece in pieces])

    def of_curves(self, values: Array) -> Array:
        return np.hstack([np.einsum("nkd,kd->nd", values, self.mixes), values[:, 0]])


@dataclass
class WeightedKernel:
    """A sum of RBF, Matérn 3/2, Laplacian, linear and constant kernels.

    With r = |smooth * (u - v)| and s = sum(rough * |u - v|) for transformed rows u and v:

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
        """Each term's kernel matrix of the rows, and the exponential factor of the Matérn term."""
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
