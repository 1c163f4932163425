"""What a guided search with one objective does once it has found a local optimum.

While the last digits still improve, some trials jump in one parameter. When nothing has improved
for long, the search starts afresh. The study keeps its best trial either way.
"""

import numpy as np
from numpy.typing import NDArray

from optuna_swarm.algorithms.draws import Array, Draws
from optuna_swarm.engine.space import Space
from optuna_swarm.guide.archive import Archive, stack_points

_FEWEST_RESULTS, _LEADING = 20, 6
# The leading results have converged, or are tied, if their losses lie within these shares of the
# archive's range of losses.
_CONVERGED, _TIED = 1e-5, 1e-14
# They are near each other, or have collapsed, if they lie within these shares of each range.
_NEAR, _COLLAPSED = 1e-2, 1e-3
# The share of trials that jump, in a short search and in a long one.
_EARLY_JUMPS, _LATE_JUMPS, _LONG_SEARCH = 0.5, 0.1, 100
# The patience is the number of results without a gain that make a stall. It grows with the
# number of parameters.
_PATIENCE, _PATIENCE_PER_PARAMETER = 30, 5
# A search starts afresh only if the trials that are left number this many times the patience.
_SHORTEST_START = 1.5


def jumps(archive: Archive, is_free: NDArray[np.bool_], draws: Draws, space: Space) -> Array | None:
    """Return the best point with one float drawn anew, if this trial is to jump.

    The tighter the good results hold a parameter, the more it matters and the more often it jumps.
    Without such trials, the parameter that converged first would look the least important.
    """
    share = _EARLY_JUMPS if len(archive.best) < _LONG_SEARCH else _LATE_JUMPS
    if not _has_converged(archive, _CONVERGED) or draws.rng.random() >= share:
        return None
    distances = _distances(archive, len(archive.best) // 2, space)
    is_float = is_free & (space.steps == 0) & ~np.isnan(best := archive.best[0].point)
    if not is_float.any() or _rms(distances[:_LEADING, is_float]).max() > _NEAR:
        return None
    odds = is_float / (np.median(distances, axis=0) + 1e-30) ** 3
    jumping = np.arange(len(odds)) == draws.rng.choice(len(odds), p=odds / odds.sum())
    random = draws.point()
    return np.where(jumping | np.isnan(best), random, draws.box.clip(best))


def has_stalled(archive: Archive, space: Space, trials_left: int) -> bool:
    patience = _PATIENCE + _PATIENCE_PER_PARAMETER * len(space.axes)
    if archive.since_gain < patience or trials_left < _SHORTEST_START * patience:
        return False
    has_collapsed = _rms(_distances(archive, _LEADING, space)).max() < _COLLAPSED
    return bool(has_collapsed or _has_converged(archive, _TIED))


def _has_converged(archive: Archive, share: float) -> bool:
    if archive.front or len(archive.best) < _FEWEST_RESULTS:
        return False
    measured = archive.measured()
    best, last, worst = (measured[place].score[1] / 2 for place in (0, _LEADING - 1, -1))
    return last - best < share * (worst - best)


def _distances(archive: Archive, count: int, space: Space) -> Array:
    """Return how far the best results lie from the very best, as shares of each range."""
    points = stack_points(archive.best[:count])
    return np.nan_to_num(np.abs(points - points[0]) / space.box.width)


def _rms(distances: Array) -> Array:
    return np.sqrt((distances**2).mean(axis=0))
