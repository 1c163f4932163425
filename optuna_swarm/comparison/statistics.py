"""Summaries of scores, and paired tests on losses of shape (seeds, contenders).

Lower is better throughout. Scores span the whole range of floats, where squares and sums underflow
or overflow, so summaries use the exact arithmetic of the standard library.
"""

import math
import statistics
from collections.abc import Iterable

import numpy as np
from scipy import stats

from optuna_swarm.algorithms.draws import Array

LEVEL = 0.05


def mean(scores: Iterable[float]) -> float:
    known = _known(scores)
    return statistics.mean(known) if known else math.nan


def median(scores: Iterable[float]) -> float:
    known = sorted(_known(scores))
    return mean(known[(len(known) - 1) // 2 : len(known) // 2 + 1])


def std(scores: Iterable[float]) -> float:
    """Return the sample's standard deviation, or NaN for a single score or an infinite one."""
    known = _known(scores)
    if len(known) < 2 or not all(map(math.isfinite, known)):
        return math.nan
    try:
        return statistics.stdev(known)
    except OverflowError:
        return math.inf


def _known(scores: Iterable[float]) -> list[float]:
    return [float(score) for score in scores if not math.isnan(score)]


def gains(before: Array, after: Array) -> Array:
    """Return by how much each loss fell. Two infinite losses tie."""
    with np.errstate(over="ignore", invalid="ignore"):
        return np.where(before == after, 0.0, before - after)


def all_tie(losses: Array) -> bool:
    return bool((losses == losses[:, :1]).all())


def mean_ranks(losses: Array) -> Array:
    return stats.rankdata(losses, axis=1).mean(axis=0)


def friedman(losses: Array) -> float | None:
    """Return the p-value, or ``None`` with fewer than three contenders or two seeds."""
    n_seeds, n_contenders = losses.shape
    if n_contenders < 3 or n_seeds < 2:
        return None
    if all_tie(losses):
        return 1.0
    return float(stats.friedmanchisquare(*losses.T).pvalue)


def wilcoxon(differences: Array) -> tuple[float, float]:
    """Return the two-sided p-value, and the rank-biserial correlation. Ties are left out."""
    unequal = differences[differences != 0]
    if not len(unequal):
        return 1.0, 0.0
    signed = stats.rankdata(np.abs(unequal)) * np.sign(unequal)
    return float(stats.wilcoxon(signed).pvalue), float(signed.sum() / np.abs(signed).sum())


def corrected_t(differences: Array, overlap: float) -> tuple[float, float | None]:
    """Return the p-value of the corrected t-test (Nadeau and Bengio 2003), and Cohen's d.

    ``overlap`` is the number of test rows divided by the number of training rows.
    """
    if len(differences) < 2 or not differences.any():
        return 1.0, None if differences.any() else 0.0
    if not 0 < (spread := std(differences)) < math.inf:
        # A constant or infinite difference has no t statistic, so its signed ranks are tested.
        return wilcoxon(differences)[0], None
    effect = mean(differences) / spread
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
