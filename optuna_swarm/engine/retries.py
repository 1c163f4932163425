"""Trying a choice again whose latest trials failed, since the cause may have been mended.

The guide has no loss for such a choice, so it would hardly return to it of its own accord.
"""

import math

import numpy as np

from optuna_swarm.engine.space import Space, Values
from optuna_swarm.guide.archive import Archive

# At most one trial in this many is a retry, however many choices fail.
_PERIOD = 8
# A choice rests for this many trials for each of its failures in a row, times the root of the
# number of failing choices.
_REST_PER_FAILURE = 4


def retried_choices(archive: Archive, number: int, space: Space, fixed: Values) -> Values:
    """Return the choices that this trial is to take as a retry. Mostly there are none."""
    failures = [result for result in archive.setbacks if result.has_failed]
    if number % _PERIOD or not failures:
        return {}
    others = [r for r in archive.measured() + archive.setbacks if not r.has_failed]
    failing = []
    for name in space.choices:
        columns = space.columns[name]
        for column in range(columns.start, columns.stop) if name not in fixed else ():
            worked = max((r.number for r in others if r.point[column] == 1), default=-1)
            if streak := [r for r in failures if r.point[column] == 1 and r.number > worked]:
                failing.append((name, streak[-1], len(streak)))
    rest = _REST_PER_FAILURE * math.sqrt(len(failing))
    due = [(name, last.point) for name, last, n in failing if number - last.number >= rest * n]
    if not due:
        return {}
    name, failed = due[number // _PERIOD % len(due)]
    # A conditional choice is reached only through the other choices of the trial that failed.
    is_reached = not np.isnan(archive.best[0].point[space.columns[name]]).any()
    taken = {
        each: failed[space.columns[each]] for each in ([name] if is_reached else space.choices)
    }
    return {each: int(hot.argmax()) for each, hot in taken.items() if not np.isnan(hot).any()}
