"""Choosing, on training rows, the lags that add to what a forecast already has."""

from collections.abc import Iterable, Sequence

import numpy as np

from kelm_models.arrays import Array
from kelm_models.features.series.history import Cases, History, Lag

_STRETCHES, _SHORTLIST, _MOST_CHOSEN = 30, 8, 24
# A lag must explain this share of what is left, and stand so many standard errors clear of chance.
_LEAST_GAIN, _LEAST_EVIDENCE = 0.002, 4.0


def helpful_lags(
    history: History, cases: Cases, y: Array, base: Array, groups: Iterable[Sequence[Lag]]
) -> list[Lag]:
    """Forward selection for one step, by what a line or a parabola in a lag adds to ``base``.

    Args:
        history: Where the lags are read.
        cases: In the order of time.
        y: What is to be explained, with a column for each class or one for a number.
        base: The features that are used in any case.
        groups: The lags to try, for one source at a time.
    """
    vectors, sizes, _ = np.linalg.svd(_standard(base), full_matrices=False)
    basis = vectors[:, sizes > 1e-6 * sizes.max(initial=0)]
    left = _without(basis, _standard(y))
    lags, columns = list[Lag](), []
    for group in groups:
        lines = _standard(np.column_stack([history.read(lag, cases) for lag in group]))
        history.forget()
        tried = _without(basis, np.hstack([lines, _standard(np.minimum(lines**2, 9))]))
        best = np.argsort(-_gains(tried, left), kind="stable")[:_SHORTLIST]
        lags += [group[place % len(group)] for place in best]
        columns.append(tried[:, best])
    if not lags:
        return []
    tried, chosen, spare = np.hstack(columns), list[Lag](), len(y) - basis.shape[1]
    starts = np.unique(np.arange(_STRETCHES) * len(y) // _STRETCHES)
    while len(chosen) < _MOST_CHOSEN and spare > 5:
        gains = _gains(tried, left)
        # Neighbouring errors are alike, so the evidence is counted by stretches of time.
        slopes = tried.T @ left / np.maximum((tried**2).sum(axis=0), 1e-9)[:, None]
        main = np.abs(slopes).argmax(axis=1)
        slope = slopes[np.arange(len(main)), main]
        parts = tried * left[:, main]
        noise = np.linalg.norm(np.add.reduceat(parts - slope * tried**2, starts), axis=0)
        is_clear = np.abs(parts.sum(axis=0)) * np.sqrt(spare / len(y)) > _LEAST_EVIDENCE * noise
        gains *= is_clear & (gains > max(_LEAST_GAIN, 1 - np.exp(-(_LEAST_EVIDENCE**2) / spare)))
        if not gains.any():
            break
        chosen.append(lags[place := int(gains.argmax())])
        direction = tried[:, [place]] / np.linalg.norm(tried[:, place])
        left, tried, spare = _without(direction, left), _without(direction, tried), spare - 1
    return chosen


def _standard(columns: Array) -> Array:
    """With a mean of 0, which also stands in for gaps, and a deviation of 1."""
    is_known = ~np.isnan(columns)
    means = np.nansum(columns, axis=0) / np.maximum(is_known.sum(axis=0), 1)
    centred = np.where(is_known, columns - means, 0)
    spread = centred.std(axis=0)
    return centred / np.where(spread > 1e-12 * np.abs(means), spread, np.inf)


def _without(basis: Array, columns: Array) -> Array:
    return columns - basis @ (basis.T @ columns)


def _gains(columns: Array, left: Array) -> Array:
    """The share of ``left`` that each column explains. What is left of a copy is only rounding."""
    sizes, total = (columns**2).sum(axis=0), max((left**2).sum(), 1e-9 * len(left))
    return (
        ((columns.T @ left) ** 2).sum(axis=1)
        / np.where(sizes > 1e-7 * len(left), sizes, np.inf)
        / total
    )
