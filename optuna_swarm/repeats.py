"""Finding an untried point close to one that has been tried."""

import math
from collections.abc import Iterator

import numpy as np

from optuna_swarm.space import Space, Values
from optuna_swarm.survey import Survey

_NUDGES = 32
_LONGEST_SCAN = 200_000


def untried_near(values: Values, survey: Survey, rng: np.random.Generator) -> Values:
    """The first untried point that a widening search finds, or else ``values``."""
    if survey.exhausted:
        return values
    for candidates in (_nudges(values, survey.space, rng), _grid(values, survey.space, rng)):
        for candidate in candidates:
            if not survey.is_tried(candidate):
                return candidate
    survey.exhausted = survey.space.size <= _LONGEST_SCAN
    return values


def _nudges(values: Values, space: Space, rng: np.random.Generator) -> Iterator[Values]:
    names = list(space.axes)
    for attempt in range(_NUDGES):
        nudged = dict(values)
        reach = 10 ** rng.uniform(-2.5, -0.5) * (1 + attempt / 4)
        for index in rng.integers(len(names), size=1 + attempt // 4):
            name = names[index]
            nudged[name] = space.axes[name].near(values[name], reach, rng)
        yield nudged


def _grid(values: Values, space: Space, rng: np.random.Generator) -> Iterator[Values]:
    """Every combination of the discrete parameters, from a random one onwards."""
    discrete = {name: axis for name, axis in space.axes.items() if axis.size < math.inf}
    size = math.prod(int(axis.size) for axis in discrete.values())
    offset = int(rng.integers(min(size, 2**62)))
    for cell in range(offset, offset + min(size, _LONGEST_SCAN)):
        candidate = dict(values)
        for name, axis in discrete.items():
            cell, index = divmod(cell, int(axis.size))
            candidate[name] = axis.nth(index)
        yield candidate
