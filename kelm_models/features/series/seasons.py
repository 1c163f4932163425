"""Finding the lengths of the cycles that a series has."""

from collections.abc import Sequence

import numpy as np
from scipy import fft

from kelm_models.arrays import Array
from kelm_models.options import MOST_STEPS

_MOST_REPEATS = 8
# In standard errors. A length that no calendar suggests is one of many that chance may favour.
_EXPECTED, _UNEXPECTED = 2.5, 5.5


def find_seasons(moves: Array, span: int, expected: Sequence[int]) -> list[int]:
    """Up to two lengths at which the moves from step to step repeat, the shorter first.

    Args:
        moves: Those of all series on one line, with NaN for gaps.
        span: The steps of the longest series.
        expected: The calendar's cycles, in rising order.
    """
    is_known = ~np.isnan(moves)
    if not (size := np.abs(moves[is_known]).mean() if is_known.any() else 0):
        return []
    # A few spikes must not pass for a cycle.
    held = np.clip(moves - np.nanmean(moves), -4 * size, 4 * size)
    products, n_pairs = (_lagged_products(own) for own in (np.nan_to_num(held), 1.0 * is_known))
    correlations = products / np.maximum(n_pairs, 1) / max(products[0] / n_pairs[0], 1e-300)

    def evidence(season: int, shorter: int = 1) -> float:
        """How far the lags of whole seasons stand out among those of the shorter cycle."""
        longest = season * min(_MOST_REPEATS, max(span // (2 * season), 1))
        own, others = (correlations[n : longest + 1 : n] for n in (season, shorter))
        return float(
            (own.mean() - others.mean())
            * np.sqrt(n_pairs[season : longest + 1 : season].sum().clip(0))
        )

    longest, found = min(span // 2, MOST_STEPS), list[int]()
    for season in (own for own in expected if 1 < own <= longest):
        shorter = found[-1] if found and not season % found[-1] else 1
        if evidence(season, shorter) > _EXPECTED:
            found.append(season)
    scores = {season: evidence(season) for season in range(2, min(span // 3, longest) + 1)}
    best = max(scores, key=scores.__getitem__, default=0)
    rival = max((scores.get(season, 0) for season in found), default=0)
    if best and scores[best] > max(_UNEXPECTED, 2 * rival):
        # Two cycles repeat as well as one does.
        found = [min(n for n in scores if not best % n and scores[n] > 0.8 * scores[best])]
    return found[:2]


def _lagged_products(values: Array) -> Array:
    size = fft.next_fast_len(2 * len(values), real=True)
    return fft.irfft(np.abs(fft.rfft(values, size)) ** 2, size)[: len(values)]
