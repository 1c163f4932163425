"""The point of one trial: a random one, or the best candidate that an update rule draws."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial

import numpy as np
from numpy.typing import NDArray

from optuna_swarm.algorithms.base import Algorithm, Array, Draws
from optuna_swarm.engine.repeats import TriedPoints
from optuna_swarm.engine.schedule import Schedule
from optuna_swarm.engine.space import Axis, NumberAxis, Space, Values

# The number of candidates that the surrogate ranks.
_SCREENED = 200
# The number of candidates that are tried in turn before a repeated point is moved at random.
_SHORTLIST = 8
# This share of a range is too small for an objective to notice, and too large to be rounded away.
_RACE_JITTER = 1e-9
_CHOICE_NOISE = 0.5
# The expected number of choices that mutate in a candidate, if all parameters are categorical.
_CHOICE_MUTATIONS = 0.5
# These are powers of ten: a guided step's length relative to the rule's step, and the size of a
# disturbance relative to the range.
_STRETCH = (-1.0, 0.6)
_DISTURBANCE = (-2.7, -0.3)
_DISTURBED_SHARE = 0.7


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
    rank: Callable[[Array], NDArray[np.intp]],
) -> Proposal:
    """Propose a slot's move. ``rank`` orders a guided variant's candidates, the best first."""
    rng = schedule.rng("move", number)
    shared = partial(schedule.rng, "generation", schedule.generation(number))
    draws = Draws(space.box, _SCREENED if algorithm.guided else _SHORTLIST, rng, shared)
    points = _settle_choices(_draw_candidates(algorithm, slot, draws), space, tried, rng)
    if algorithm.guided:
        points = points[rank(space.rounded(points))[:_SHORTLIST]]
    for point in points:
        values = space.decode(point)
        if algorithm.published or values not in tried:
            break
    else:
        point = points[0]
        values = tried.untried_near(space.decode(point), rng)
    if tried.is_racing(number):
        values = _jitter(values, space, schedule.rng("race", number))
    # Guided moves are long enough to cross a step, so their unrounded coordinates need no storing.
    return Proposal(values, {} if algorithm.guided else _unrounded(point, values, space))


def _draw_candidates(algorithm: Algorithm, slot: int, draws: Draws) -> Array:
    points = algorithm.propose(slot, draws)
    if np.shape(points) != draws.shape or np.isnan(points).any():
        raise ValueError(f"propose() must return shape {draws.shape} without NaN, got {points!r}.")
    if algorithm.guided:
        points = _spread(points, algorithm.position(slot), draws)
    return draws.box.clip(points)


def _spread(points: Array, start: Array, draws: Draws) -> Array:
    """Vary each step's length, and disturb some of its coordinates.

    Screened moves nearly always succeed, so a small population soon shrinks to a point or a
    plane. The rules scale their steps by the population's extent, and could never leave it.
    """
    column = (draws.count, 1)
    stretched = start + (points - start) * 10 ** draws.rng.uniform(*_STRETCH, column)
    disturbed = draws.mask(draws.scalar() ** 3) & (draws.scalar() < _DISTURBED_SHARE)
    reach = draws.box.width * 10 ** draws.rng.uniform(*_DISTURBANCE, column)
    varied = stretched + disturbed * reach * draws.rng.standard_normal(draws.shape)
    # Long steps would pile up on the bounds, so half of those that overshoot stop short of them.
    clipped = draws.box.clip(varied)
    short = start + (clipped - start) * draws.vector()
    return np.where((clipped != varied) & (draws.scalar() < 0.5), short, varied)


def _settle_choices(
    points: Array, space: Space, tried: TriedPoints, rng: np.random.Generator
) -> Array:
    """Make each categorical parameter one-hot, and sometimes mutate it to the least tried choice.

    The mutation is needed because the rules only mix the choices that the members already hold.
    """
    for name in space.choices:
        weights = points[:, space.columns[name]]
        noise = _CHOICE_NOISE * rng.random(weights.shape)
        favourite = (weights + noise).argmax(axis=1)
        options = np.arange(weights.shape[1])
        rarity = noise - [tried.choice_counts[name, option] for option in options.tolist()]
        rarest = np.where(options == favourite[:, None], -np.inf, rarity).argmax(axis=1)
        mutated = rng.random(len(points)) * len(space.axes) < _CHOICE_MUTATIONS
        weights[:] = options == np.where(mutated, rarest, favourite)[:, None]
    return points


def _jitter(values: Values, space: Space, rng: np.random.Generator) -> Values:
    """Move a point very slightly, since two workers can reach one corner at the same time."""
    jittered = dict(values)
    for name, axis in space.axes.items():
        if isinstance(axis, NumberAxis) and not axis.step:
            fraction = axis.fraction(values[name])
            jittered[name] = axis.at(
                fraction + np.copysign(_RACE_JITTER, 0.5 - fraction) * rng.random()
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
