"""The candidates for one trial: a rule's draws, kept in the box and with their choices settled."""

from __future__ import annotations

import numpy as np

from optuna_swarm.algorithms.base import Algorithm, Array, Draws
from optuna_swarm.survey import Survey

_CHOICE_NOISE = 0.5
_CHOICE_MUTATIONS = 0.5
# Powers of ten: a guided step's length against the rule's, and a disturbance against the range.
_STRETCH = (-1.0, 0.6)
_DISTURBANCE = (-2.7, -0.3)
_DISTURBED_SHARE = 0.7


def draw_candidates(algorithm: Algorithm, slot: int, draws: Draws, survey: Survey) -> Array:
    points = algorithm.propose(slot, draws)
    if np.shape(points) != draws.shape or np.isnan(points).any():
        raise ValueError(f"propose() must return shape {draws.shape} without NaN, got {points!r}.")
    if algorithm.guided:
        points = _spread(points, algorithm.position(slot), draws)
    return _with_choices(draws.box.clip(points), survey, draws.rng)


def _spread(points: Array, start: Array, draws: Draws) -> Array:
    """Vary each step's length, and disturb some of its coordinates.

    Screened moves nearly always succeed, so a small population soon shrinks to a point or a
    plane. The rules scale their steps by its extent, and by themselves could not leave it.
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


def _with_choices(points: Array, survey: Survey, rng: np.random.Generator) -> Array:
    """The rules only mix the choices that members hold, so now and then try the rarest."""
    space = survey.space
    for name in space.choices:
        weights = points[:, space.columns[name]]
        noise = _CHOICE_NOISE * rng.random(weights.shape)
        favourite = (weights + noise).argmax(axis=1)
        options = np.arange(weights.shape[1])
        rarity = noise - [survey.choice_counts[name, option] for option in options.tolist()]
        rarest = np.where(options == favourite[:, None], -np.inf, rarity).argmax(axis=1)
        mutated = rng.random(len(points)) * len(space.axes) < _CHOICE_MUTATIONS
        weights[:] = options == np.where(mutated, rarest, favourite)[:, None]
    return points
