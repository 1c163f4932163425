"""The point of one trial: a random one, or the best candidate that an update rule draws."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial

import numpy as np

from optuna_swarm.algorithms.base import Algorithm, Array, Draws
from optuna_swarm.engine.candidates import moves
from optuna_swarm.engine.repeats import TriedPoints
from optuna_swarm.engine.schedule import Schedule
from optuna_swarm.engine.space import HAIR, Axis, NumberAxis, Space, Values

# The number of moves that the surrogate ranks.
_SCREENED = 140
# Without it, the number that are tried in turn before a repeated point is moved at random.
_SHORTLIST = 8


@dataclass
class Proposal:
    """Parameter values, and the coordinates that stepped parameters had before rounding."""

    values: Values
    unrounded: dict[str, float] = field(default_factory=dict)


def random_value(
    axis: Axis, name: str, number: int, algorithm: Algorithm, schedule: Schedule
) -> float:
    """Return one parameter of a random point, which does not depend on the other parameters."""
    fraction = schedule.rng("start", number, name).random()
    if algorithm.latin_hypercube:
        cycle = schedule.cycle_of(number)
        begin = cycle.begin if cycle else 0
        strata = cycle.first_move - begin if cycle and begin else schedule.hypercube_size(algorithm)
        if strata:
            block, row = divmod(number - begin, strata)
            order = schedule.rng("strata", begin, block, name).permutation(strata)
            fraction = (int(order[row]) + fraction) / strata
    return axis.at(fraction)


def propose_random(
    number: int, algorithm: Algorithm, schedule: Schedule, space: Space, tried: TriedPoints
) -> Proposal:
    """Propose a member of a cycle's initial population."""
    values = {
        name: random_value(axis, name, number, algorithm, schedule)
        for name, axis in space.axes.items()
    }
    if not algorithm.published and values in tried:
        values = tried.untried_near(values, schedule.rng("move", number))
    return Proposal(values)


def propose_move(
    number: int,
    slot: int,
    algorithm: Algorithm,
    schedule: Schedule,
    space: Space,
    tried: TriedPoints,
    screen: Callable[[Array, Draws], Array],
) -> Proposal:
    """Propose a slot's move. ``screen`` orders a guided variant's candidates, the best first."""
    rng = schedule.rng("move", number)
    shared = partial(schedule.rng, "generation", schedule.generation(number))
    draws = Draws(space.box, _SCREENED if algorithm.guided else _SHORTLIST, rng, shared)
    points = moves(algorithm, slot, draws, space, tried)
    if algorithm.guided:
        points = screen(points, draws)
    if algorithm.published:
        point, values = points[0], space.decode(points[0])
    else:
        decoded = ((point, space.inside(space.decode(point))) for point in points)
        point, values = next((pair for pair in decoded if pair[1] not in tried), (points[0], {}))
        values = values or tried.untried_near(space.inside(space.decode(point)), rng)
    if tried.is_racing(number):
        values = _jitter(values, space, schedule.rng("race", number))
    # Guided moves are long enough to cross a step, so their unrounded coordinates need no storing.
    return Proposal(values, {} if algorithm.guided else _unrounded(point, values, space))


def _jitter(values: Values, space: Space, rng: np.random.Generator) -> Values:
    """Move a point very slightly, since two workers can reach one corner at the same time."""
    jittered = dict(values)
    for name, axis in space.axes.items():
        if isinstance(axis, NumberAxis) and not axis.step:
            fraction = axis.fraction(values[name])
            jittered[name] = axis.at(
                fraction + np.copysign(HAIR, 0.5 - fraction) * (1 + rng.random())
            )
    return jittered


def _unrounded(point: Array, values: Values, space: Space) -> dict[str, float]:
    """Return the real coordinates of stepped parameters, without which small moves are lost."""
    coordinates = {name: point[space.columns[name]].item() for name in space.stepped}
    return {
        name: coordinate
        for name, coordinate in coordinates.items()
        if space.axes[name].decode([coordinate]) == values[name]
    }
