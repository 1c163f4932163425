"""Fewer features, by a correlation filter or by principal components. Neither looks at targets."""

from __future__ import annotations

import numpy as np

from kelm_models.arrays import Array, Rows
from kelm_models.estimators.predictors import Layer, Scaling


def uncorrelated(features: Array, limit: float) -> Rows:
    """Each feature that correlates with no earlier kept one by more than ``limit``."""
    scaled = Scaling.standardising(features)(features)
    correlations = np.abs(scaled.T @ scaled) / len(scaled)
    kept: list[int] = []
    for feature, row in enumerate(correlations):
        if not (row[kept] > limit).any():
            kept.append(feature)
    return np.array(kept)


def principal_components(features: Array, amount: float) -> Layer:
    """Of the standardised features: ``amount`` of them, or below 1 that share of the variance."""
    if amount > features.shape[1]:
        raise ValueError(f"--pca asks for {amount:g} components of {features.shape[1]} features.")
    scaling = Scaling.standardising(features)
    scaled = scaling(features)
    variances, axes = (part[..., ::-1] for part in np.linalg.eigh(scaled.T @ scaled))
    shares = variances.cumsum() / variances.sum()
    axes = axes[:, : int(amount) if amount >= 1 else np.searchsorted(shares, amount) + 1]
    # An axis's sign is arbitrary, and must not depend on the machine.
    axes = axes * np.sign(axes[np.abs(axes).round(6).argmax(axis=0), np.arange(axes.shape[1])])
    weights = axes / scaling.spread[:, None]
    return Layer(weights, -scaling.offset @ weights)
