"""Paired tests on losses of shape (seeds, contenders). Lower is better throughout."""

import math

import numpy as np
from scipy import stats

from optuna_swarm.algorithms.draws import Array

LEVEL = 0.05


def mean_ranks(losses: Array) -> Array:
    return stats.rankdata(losses, axis=1).mean(axis=0)


def friedman(losses: Array) -> float | None:
    """Return the p-value, or ``None`` with fewer than three contenders or two seeds."""
    n_seeds, n_contenders = losses.shape
    if n_contenders < 3 or n_seeds < 2:
        return None
    if not np.ptp(losses, axis=1).any():
        return 1.0
    return float(stats.friedmanchisquare(*losses.T).pvalue)


def wilcoxon(differences: Array) -> tuple[float, float]:
    """Return the two-sided p-value, and the rank-biserial correlation. Ties are left out."""
    unequal = differences[differences != 0]
    if not len(unequal):
        return 1.0, 0.0
    ranks = stats.rankdata(np.abs(unequal))
    return float(stats.wilcoxon(unequal).pvalue), float(ranks @ np.sign(unequal) / ranks.sum())


def corrected_t(differences: Array, overlap: float) -> tuple[float, float | None]:
    """Return the p-value of the corrected t-test (Nadeau and Bengio 2003), and Cohen's d.

    ``overlap`` is the number of test rows divided by the number of training rows.
    """
    if len(differences) < 2 or not differences.any():
        return 1.0, None if differences.any() else 0.0
    if not (spread := differences.std(ddof=1)):
        # The t statistic is not defined for a constant difference, so only its sign is tested.
        return wilcoxon(differences)[0], None
    effect = differences.mean() / spread
    t = effect / math.sqrt(1 / len(differences) + overlap)
    return float(2 * stats.t.sf(abs(t), len(differences) - 1)), float(effect)


def holm(p_values: Array) -> Array:
    order = np.argsort(p_values)
    adjusted = np.empty_like(p_values)
    adjusted[order] = np.maximum.accumulate(p_values[order] * np.arange(len(order), 0, -1))
    return np.minimum(adjusted, 1)


def seeds_needed(n_tests: int) -> int:
    """Return the fewest seeds at which winning on all is significant after Holm's correction."""
    return math.floor(math.log2(2 * n_tests / LEVEL)) + 1


def critical_difference(n_seeds: int, n_contenders: int) -> float:
    """Return Nemenyi's critical difference: mean ranks further apart differ significantly."""
    q = stats.studentized_range.ppf(1 - LEVEL, n_contenders, np.inf) / math.sqrt(2)
    return float(q * math.sqrt(n_contenders * (n_contenders + 1) / (6 * n_seeds)))
