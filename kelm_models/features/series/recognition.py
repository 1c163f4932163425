"""Recognising a series in a table without times, and a sensor that has frozen."""

from collections.abc import Iterable

import numpy as np
import pandas as pd

from kelm_models.arrays import Array, Labels

_FAR = 10
SHORTEST_FREEZE = 20
_FEWEST_ROWS = 50
_FEWEST_LEVELS = 30


def looks_like_series(features: Iterable[Array], target: Labels) -> bool:
    """Whether the target and half of the numbers drift from row to row.

    A sorted column never turns back, what goes with it is as far from its neighbour as from a row
    ten further on, and the settings of an experiment's grid stand still or have few levels.
    """
    levels = pd.factorize(target)[0] if target.dtype == object else target
    if len(target) < _FEWEST_ROWS or not _drifts(levels):
        return False
    turning = [values for values in map(_present, features) if _turns(values)]
    n_drifting = sum(
        len(np.unique(values)) >= _FEWEST_LEVELS
        and np.mean(np.diff(values) == 0) < 0.5
        and _drifts(values)
        for values in turning
    )
    return bool(n_drifting > 0 and 2 * n_drifting >= len(turning))


def _present(values: Array) -> Array:
    return values[~np.isnan(values)]


def _turns(values: Array) -> bool:
    steps = np.diff(values)
    return bool((steps > 0).any() and (steps < 0).any())


def _drifts(values: Array) -> bool:
    ranks = pd.Series(_present(values)).rank().to_numpy()
    if len(ranks) < _FEWEST_ROWS or not _turns(ranks):
        return False
    far = np.mean(
        [np.mean((ranks[lag:] - ranks[:-lag]) ** 2) for lag in range(_FAR // 2, _FAR + 1)]
    )
    return bool(np.mean(np.diff(ranks) ** 2) < 0.5 * far)


def frozen_stretches(values: Array) -> list[range]:
    """The long runs of one value in a column that otherwise keeps moving.

    A column may well rest at either end of its range, or again and again at a set point.
    """
    rows = np.flatnonzero(~np.isnan(values))
    if len(rows) < 2 * SHORTEST_FREEZE:
        return []
    known = values[rows]
    starts = np.flatnonzero(np.diff(known, prepend=np.inf))
    lengths, levels = np.diff(starts, append=len(known)), known[starts]
    is_long, margin = lengths >= SHORTEST_FREEZE, 0.01 * np.ptp(known)
    if np.sum(lengths == 1) < max(0.8 * len(lengths), SHORTEST_FREEZE) or is_long.sum() > 10:
        return []
    is_long &= (levels > known.min() + margin) & (levels < known.max() - margin) & (levels != 0)
    firsts, lasts = rows[starts[is_long]], rows[(starts + lengths - 1)[is_long]]
    return [*map(range, firsts, lasts + 1, strict=True)]
