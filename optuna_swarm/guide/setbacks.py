"""Which setbacks still count, since an objective may be mended while its study goes on.

Everything here follows from the archive's results and their numbers, so resuming stays exact.
"""

import math

import numpy as np

from optuna_swarm.algorithms.draws import Array, Box
from optuna_swarm.guide.archive import Observation, stack_points
from optuna_swarm.guide.covariance import Layout, squared_distances

# Failures are set aside after this many trials without one, times the root of their number.
_QUIET_TRIALS = 6
# This many later results close to a failure outweigh it.
_OUTWEIGHING = 3
# A constraint is taken to be gone once at least this many complete trials in a row lack it.
_FEWEST_WITHOUT = 4


def scaled(points: Array, box: Box) -> Array:
    """Map points to the unit cube. A parameter that was not used is put in the middle."""
    return np.nan_to_num((points - box.low) / box.width, nan=0.5)


def standing_setbacks(
    measured: list[Observation], setbacks: list[Observation], layout: Layout, n_pending: int
) -> list[Observation]:
    """Return the setbacks that the next trial is to avoid."""
    if failures := [result for result in setbacks if result.has_failed]:
        quiet = max(r.number for r in measured + setbacks) - max(r.number for r in failures)
        # After a quiet spell the guide may go anywhere, until a trial fails again. That costs a
        # failure for each running trial, so the spell is longer while some are running.
        if quiet >= _QUIET_TRIALS * math.sqrt(len(failures) * (1 + n_pending)):
            # A choice that has never worked stays closed, since the engine retries it itself.
            is_closed = layout.is_choice & ~(stack_points(measured) == 1).any(axis=0)
            lifted = {r.number for r in failures if not (r.point[is_closed] == 1).any()}
        else:
            lifted = _outweighed(failures, measured, layout.box)
        setbacks = [result for result in setbacks if result.number not in lifted]
    return setbacks


def _outweighed(failures: list[Observation], measured: list[Observation], box: Box) -> set[int]:
    """Return the numbers of the failures that later results have come close to.

    Close means within a third of the distance to the nearest earlier result.
    """
    distances = squared_distances(*(scaled(stack_points(r), box) for r in (failures, measured)))
    numbers = np.array([result.number for result in failures])
    is_later = numbers[:, None] < [result.number for result in measured]
    # With no earlier result, the reach is that of a choice that has never worked.
    reach = np.where(is_later, np.inf, distances).min(axis=1, keepdims=True, initial=2) / 3**2
    return set(numbers[(is_later & (distances < reach)).sum(axis=1) >= _OUTWEIGHING].tolist())


def dropped_constraints(results: list[Observation]) -> set[str]:
    """Return the constraints that the objective seems to set no longer.

    One that is set only in some branch comes back as soon as a trial takes that branch. It must
    then stay away twice as long to be dropped again, so that few trials are lost to it.
    """
    dropped = set()
    for name in {name for result in results for name in result.constraints}:
        if lacking := [result.number for result in results if result.lacks(name)]:
            having = sorted(result.number for result in results if name in result.constraints)
            since = [number - having[-1] for number in lacking if number > having[-1]]
            longest_gap = np.diff(having).max(initial=0)
            if len(since) >= _FEWEST_WITHOUT and max(since) > 2 * longest_gap:
                dropped.add(name)
    return dropped
