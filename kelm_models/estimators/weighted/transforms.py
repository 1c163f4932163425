"""Monotone transforms of the features and of the target."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy.special import boxcox, inv_boxcox
from scipy.stats import skew

from kelm_models.arrays import Array
from kelm_models.estimators.predictors import Scaling

N_STEPS = 8
N_CURVES = 2 + N_STEPS


@dataclass
class Curves:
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
    def of(cls, rows: Array) -> Curves:
        spread = Scaling.standardising(rows).spread
        # Power laws are measured from zero, if the feature stays above it.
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
        """Of shape (rows, curves, features)."""
        logarithm = np.arcsinh((rows - self.origin) / self.knee)
        steps = np.tanh((rows[:, None] - self.middles) / self.widths)
        return self.scaling(np.concatenate([rows[:, None], logarithm[:, None], steps], axis=1))


@dataclass
class Root:
    """A Box-Cox transform for a target that is never negative and has a long upper tail."""

    power: float
    shift: float
    top: float
    lift: float = 1.0

    @classmethod
    def suiting(cls, targets: Array) -> Root | None:
        if targets.shape[1] > 1 or targets.min() < 0 or targets.std() <= 1e-6 * targets.mean():
            return None
        shift, top = 0.02 * float(targets.std()), float(targets.max())
        power = min((1.0, 0.5, 0.0), key=lambda p: abs(skew(boxcox(targets[:, 0] + shift, p))))
        return None if power == 1 else cls(power, shift, top)

    def forward(self, targets: Array) -> Array:
        return boxcox(np.maximum(targets, 0) + self.shift, self.power)

    def __call__(self, outputs: Array) -> Array:
        """Back to the target. Beyond its known range the curve goes on straight, not steeper."""
        low, high = self.forward(np.array([0, self.top]))
        inside = inv_boxcox(np.clip(outputs, low, high), self.power) - self.shift
        beyond = np.maximum(outputs - high, 0) * (self.top + self.shift) ** (1 - self.power)
        return self.lift * (inside + beyond)
