"""The point of one trial: a random one, or the best candidate that an update rule draws."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np

from optuna_swarm.algorithms.base import Algorithm, overrides
from optuna_swarm.algorithms.draws import Array, Box, Draws
from optuna_swarm.engine.candidates import Ranked, clipped, moves, shaped
from optuna_swarm.engine.repeats import TriedPoints
from optuna_swarm.engine.schedule import Schedule
from optuna_swarm.engine.space import EPSILON, NumberAxis, Space, Values

# The number of moves that the surrogate ranks.
_SCREENED = 140
# Without a surrogate, this many moves are tried in turn before a repeat is nudged at random.
_SHORTLIST = 8


@dataclass
class Proposal:
    """A trial's point.

    Attributes:
        values: The parameters' values.
        unrounded: The coordinates that stepped parameters had before rounding.
        carried: What the rule wants to see again when it selects.
    """

    values: Values
    unrounded: dict[str, float] = field(default_factory=dict)
    carried: dict[str, Any] = field(default_factory=dict)


def first_shares(
    algorithm: Algorithm, shape: tuple[int, int], schedule: Schedule, *purpose: int | str
) -> Array:
    """Return an algorithm's first population, as shares of each parameter's range."""
    cube, rng = Box(np.zeros(shape[1]), np.ones(shape[1])), partial(schedule.rng, "first", *purpose)
    draws = Draws(cube, shape[0], rng(), rng)
    shares = np.asarray(algorithm.first_population(draws), float)
    inside = clipped(shaped(shares, draws, algorithm), cube, algorithm)
    if not np.allclose(inside, shares):
        raise ValueError(
            "first_population() must return shares of each range, from 0 to 1, got values from "
            f"{shares.min():g} to {shares.max():g}."
        )
    return inside


def random_shares(
    names: list[str], number: int, algorithm: Algorithm, schedule: Schedule
) -> list[float]:
    """Return a member of a first population, as a share of each named parameter's range."""
    cycle = schedule.cycle_of(number)
    begin = cycle.begin if cycle else 0
    size = cycle.first_move - begin if cycle and begin else schedule.planned_size(algorithm)
    if not (size and algorithm.plans_first_population):
        return [schedule.rng("start", number, name).random() for name in names]
    block, row = divmod(number - begin, size)
    if overrides(algorithm, "first_population"):
        shape = size, len(names)
        return first_shares(algorithm, shape, schedule, begin, block, len(names))[row].tolist()
    # The columns of a hypercube are independent. Drawn by name, they include the first trials,
    # which do not know the other parameters yet.
    columns = (first_shares(algorithm, (size, 1), schedule, begin, block, name) for name in names)
    return [column[row].item() for column in columns]


def propose_random(
    number: int, algorithm: Algorithm, schedule: Schedule, space: Space, tried: TriedPoints
) -> Proposal:
    """Propose a member of a cycle's initial population."""
    shares = random_shares(list(space.axes), number, algorithm, schedule)
    values = {
        name: axis.at(share) for (name, axis), share in zip(space.axes.items(), shares, strict=True)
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
    screen: Callable[[Array, Draws], Ranked],
) -> Proposal:
    """Propose a slot's move. ``screen`` orders a guided variant's candidates, the best first."""
    rng = schedule.rng("move", number)
    shared = partial(schedule.rng, "generation", schedule.generation(number))
    draws = Draws(space.box, _SCREENED if algorithm.guided else _SHORTLIST, rng, shared)
    points = moves(algorithm, slot, draws, space, tried)
    points, rows = screen(points, draws) if algorithm.guided else (points, np.arange(draws.count))
    if algorithm.published:
        place, values = 0, space.decode(points[0])
    else:
        decoded = enumerate(space.inside(space.decode(point)) for point in points)
        place, values = next((pair for pair in decoded if pair[1] not in tried), (0, {}))
        values = values or tried.untried_near(space.inside(space.decode(points[0])), rng)
    if tried.is_racing(number):
        values = _jitter(values, space, schedule.rng("race", number))
    # Guided moves are long enough to cross a step, so their unrounded coordinates need no storing.
    unrounded = {} if algorithm.guided else _unrounded(points[place], values, space)
    return Proposal(values, unrounded, {} if rows is None else draws.carried_by(rows[place]))


def _jitter(values: Values, space: Space, rng: np.random.Generator) -> Values:
    """Move a point very slightly, since two workers can reach one corner at the same time."""
    jittered = dict(values)
    for name, axis in space.axes.items():
        if isinstance(axis, NumberAxis) and not axis.step:
            fraction = axis.fraction(values[name])
            jittered[name] = axis.at(
                fraction + np.copysign(EPSILON, 0.5 - fraction) * (1 + rng.random())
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
