"""What ``auto`` makes of a table's columns before it learns: categories, logarithms and ramps."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Literal

import numpy as np

from kelm_models.arrays import Array, Rows
from kelm_models.linalg.samples import Sample
from kelm_models.predictors.basis import Basis
from kelm_models.predictors.layers import Chain, Extension, Layer, Predictor, Scaling

# "curves" are the features and their logarithms, and "all" are those and the ramps.
type Part = Literal["curves", "ramps", "all"]

NUMBER, INDICATOR, LOGARITHM, RAMP, N_KINDS = range(5)

_MOST_RAMPS, _MOST_RAMPS_IN_ALL = 16, 200
_MOST_COMPONENTS = 30
# A category's mean is pulled towards the overall mean as strongly as this many rows would pull it.
_PRIOR_ROWS = 3
# Between no whitening at 0 and full whitening at 0.5, which would lift noise to the signal's level.
_WHITENING = 0.3


def variables(rows: Array) -> Rows:
    """For each feature, the number of the variable that it stands for.

    Neighbouring columns of 0 and 1 that are never 1 together are one categorical variable.
    """
    is_indicator = ((rows == 0) | (rows == 1)).all(axis=0)
    starts, taken = np.ones(rows.shape[1], dtype=bool), np.zeros(len(rows))
    for feature in np.flatnonzero(is_indicator):
        starts[feature] = not (feature and is_indicator[feature - 1]) or taken @ rows[:, feature]
        taken = rows[:, feature] + (0 if starts[feature] else taken)
    return starts.cumsum() - 1


def category_effects(sample: Sample) -> Extension:
    """Adds a column for each categorical variable, with its categories' mean targets.

    Categories of like effect then lie close together, so a kernel lets them learn from each other,
    and a tree parts them from the rest in one cut. With several outputs, there are two columns: the
    directions in which the categories differ most.
    """
    rows, centred = sample.rows, (sample.targets - sample.mean()) * sample.weights[:, None]
    owners, blocks = variables(rows), [np.zeros((rows.shape[1], 0))]
    for variable in np.flatnonzero(np.bincount(owners) > 2):
        own = rows[:, owners == variable]
        means = own.T @ centred / (sample.weights @ own + _PRIOR_ROWS)[:, None]
        axes = np.linalg.svd(means, full_matrices=False)[0][:, : 1 + (means.shape[1] > 2)]
        blocks.append(np.zeros((rows.shape[1], axes.shape[1])))
        # Rounding makes equal means equal, whatever the order of their sums.
        blocks[-1][owners == variable] = (axes * np.sign(axes[:1] + 1e-6)).round(6)
    return Extension(np.hstack(blocks))


def fold_back(extension: Extension, values: Array) -> Array:
    """A value for each feature, from those of an extension's columns. None is below zero."""
    squares = extension.weights**2
    own, added = np.split(np.maximum(values, 0), [len(squares)])
    return own + squares @ (added / np.maximum(squares.sum(axis=0), 1e-300))


@dataclass(frozen=True)
class Columns:
    """An expansion of the features, and what its columns stand for.

    Attributes:
        variables: For each column, its variable. The columns of one share a weight in the kernel.
        by_feature: Sums values of the columns for each feature.
        kinds: For each column, whether it is a number, an indicator, a logarithm or a ramp.
    """

    basis: Predictor
    variables: Rows
    by_feature: Callable[[Array], Any]
    kinds: Rows

    @classmethod
    def expanding(cls, rows: Array, has_ramps: bool) -> Columns:
        n_features, rising = rows.shape[1], np.sort(rows, axis=0)
        # Values that differ only by rounding are one level.
        is_new = np.diff(rising, axis=0) > 10 * np.spacing(np.abs(rising).max(axis=0))
        n_levels = 1 + is_new.sum(axis=0)
        numbers = np.flatnonzero(n_levels > 2)
        origins, knees = _logarithms(rows[:, numbers])
        ramped, starts, widths = [], [], []
        most = int(np.clip(_MOST_RAMPS_IN_ALL // max(len(numbers), 1), 2, _MOST_RAMPS))
        quantiles = np.linspace(0, len(rows) - 1, most + 1).round().astype(int)
        for feature in np.flatnonzero(n_levels > 1) if has_ramps else ():
            is_first = np.append(True, is_new[:, feature])
            knots = rising[is_first, feature]
            if len(knots) > most + 1:
                knots = knots[np.unique(is_first.cumsum()[quantiles] - 1)]
            ramped += [feature] * (len(knots) - 1)
            starts += [*knots[:-1]]
            widths += [*np.diff(knots)]
        sources = np.array([*numbers, *ramped], dtype=np.intp)
        shifts = Scaling(np.append(origins, starts), np.append(knees, widths))
        basis = Basis(sources, shifts, len(numbers), Scaling(np.zeros(1), np.ones(1)))
        basis.scaling = Scaling.standardising(basis(rows))
        # Every variable starts with the same say. A number shares its own with its logarithm, and
        # a rare category gets no more than a common one.
        n_curves, spread = n_features + len(numbers), basis.scaling.spread
        spread[:n_features][n_levels == 2] = (rising[-1] - rising[0])[n_levels == 2] / 2
        spread[[*numbers, *range(n_features, n_curves)]] *= np.sqrt(2)
        spread[n_curves:] = (
            np.sqrt(np.maximum(np.bincount(ramped)[ramped] / 3, 0.5)) if ramped else 1
        )
        features = np.append(np.arange(n_features), sources)
        plain = np.where(n_levels > 2, NUMBER, INDICATOR)
        kinds = np.append(plain, np.repeat([LOGARITHM, RAMP], [len(numbers), len(ramped)]))
        return cls(basis, variables(rows)[features], partial(np.bincount, features), kinds)

    @classmethod
    def with_effects(cls, sample: Sample, has_ramps: bool) -> Columns:
        """The expansion of the features and of their categories' effects."""
        extension = category_effects(sample)
        plain = cls.expanding(extension(sample.rows), has_ramps)
        basis = Chain([extension, plain.basis])
        return replace(
            plain, basis=basis, by_feature=lambda v: fold_back(extension, plain.by_feature(v))
        )

    @classmethod
    def of_components(cls, rows: Array) -> Columns:
        """Principal components, which suit spectra and other closely related features."""
        scaling = Scaling.standardising(rows)
        scaled = scaling(rows)
        is_wide = scaled.shape[1] > len(scaled)
        variances, axes = np.linalg.eigh(scaled @ scaled.T if is_wide else scaled.T @ scaled)
        count = int(np.clip((variances > 1e-9 * variances[-1]).sum(), 1, _MOST_COMPONENTS))
        variances, axes = np.maximum(variances[-count:], 1e-100), axes[:, -count:]
        if is_wide:
            axes = scaled.T @ axes / np.sqrt(variances)
        weights = axes * variances**-_WHITENING
        weights *= np.sqrt(count * len(rows) / np.sum(variances ** (1 - 2 * _WHITENING)))
        basis = Chain([scaling, Layer(weights, np.zeros(count))])
        return cls(basis, np.arange(count), partial(np.matmul, axes**2), np.full(count, NUMBER))

    def part(self, name: Part) -> slice:
        cut = int(np.sum(self.kinds != RAMP))
        return slice(cut if name == "ramps" else 0, cut if name == "curves" else None)


def _logarithms(numbers: Array) -> tuple[Array, Array]:
    """A logarithm starts at zero, or at the minimum of a feature that goes below zero."""
    origins = np.minimum(numbers.min(axis=0), 0)
    heights = numbers - origins
    knees = np.array([np.quantile(own[own > 0], 0.02) for own in heights.T])
    return origins, np.where(origins < 0, np.maximum(knees, np.median(heights, axis=0) / 4), knees)
