"""The candidates of a trial: a rule's moves, and how the guided variant varies and screens them."""

import math
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from numpy.typing import NDArray

from optuna_swarm.algorithms.base import Algorithm
from optuna_swarm.algorithms.draws import Array, Box, Draws, as_rows
from optuna_swarm.engine.repeats import TriedPoints
from optuna_swarm.engine.space import Space

if TYPE_CHECKING:
    from optuna_swarm.guide.screen import Surrogate

_CHOICE_NOISE = 0.5
# The expected number of choices that mutate in a candidate, if all parameters are categorical.
_CHOICE_MUTATIONS = 0.5
# These are powers of ten: a guided step's length relative to the rule's step, and the size of a
# disturbance relative to the range.
_STRETCH = (-1.5, 0.6)
_DISTURBANCE = (-2.7, -0.3)
_DISTURBED_SHARE = 0.7
# This share of the moves takes some of its integers and choices from a good result.
_BORROWING_SHARE = 0.3
# The number of best candidates that are blended, and the number of blends in a round. There is one
# round, or two with several losses.
_PARENTS, _BLENDS = 8, 48
_BLEND_DEVIATION = 0.6


class Ranked(NamedTuple):
    """Candidates, the best first, and the row of the rule's move that each stems from, if any."""

    points: Array
    rows: NDArray[np.intp] | None


def shaped(points: Array, draws: Draws, algorithm: Algorithm) -> Array:
    """Return what a rule has drawn, or raise ``ValueError`` if it has the wrong shape."""
    if (shape := np.asarray(points).shape) != draws.shape:
        raise ValueError(
            f"A rule of {type(algorithm).__name__} must return shape {draws.shape}, as "
            f"draws.shape, got {shape}."
        )
    return points


def clipped(points: Array, box: Box, algorithm: Algorithm) -> Array:
    """Clip a rule's points to the box, or raise ``ValueError`` if they hold NaN."""
    inside = box.clip(points)
    if math.isnan(inside.sum()):  # A dot product would be quicker, but wakes the threads of BLAS.
        raise ValueError(
            f"A rule of {type(algorithm).__name__} must return points without NaN, but "
            f"{np.isnan(inside).any(axis=1).sum()} of {len(inside)} have one. Look for 0 / 0, or "
            "for a root or logarithm of a negative number."
        )
    return inside


def moves(algorithm: Algorithm, slot: int, draws: Draws, space: Space, tried: TriedPoints) -> Array:
    """Return the points that a slot's rule draws, within the box and with one choice each."""
    proposed = shaped(as_rows(algorithm.propose(slot, draws), draws), draws, algorithm)
    points = clipped(proposed, draws.box, algorithm)
    if algorithm.guided:
        points = draws.box.clip(_spread(proposed, algorithm.position(slot), draws))
    return _settle_choices(points, space, tried, draws.rng)


def screened(
    points: Array, surrogate: Surrogate, draws: Draws, space: Space, settled: Array
) -> Ranked:
    """Return moves and their blends, the best first. ``settled`` is NaN for a free parameter."""
    new, new_rows = points, np.arange(len(points))
    if (can_borrow := (space.steps > 0) & ~np.isnan(surrogate.donor)).any():
        is_borrowed = draws.rng.random((len(points), len(space.axes))) < draws.scalar()
        is_borrowed &= draws.scalar() < _BORROWING_SHARE
        new = np.where(
            is_borrowed[:, space.owners] & can_borrow, draws.box.clip(surrogate.donor), new
        )
    is_free, scored = np.isnan(settled), []
    for remaining in range(min(surrogate.n_losses, 2), -1, -1):
        new = np.where(is_free, space.rounded(new), settled)
        if space.size < np.inf:
            # On a grid, most candidates are copies of each other. A sum with irrational weights
            # tells rows apart faster than comparing them does.
            distinct = np.unique((new * np.sin(np.arange(len(is_free)) + 1)).sum(1), True)[1]
            new, new_rows = new[distinct], new_rows[distinct]
        scored.append((new, new_rows, *surrogate(new)))
        points, rows, acquisition, is_risky = map(np.concatenate, zip(*scored, strict=True))
        order = np.lexsort([-acquisition, is_risky])
        if remaining:
            blends, parents = _blends(points[order[:_PARENTS]], space, draws.rng)
            new, new_rows = draws.box.clip(blends), rows[order[parents]]
    return Ranked(points[order], rows[order])


def _blends(
    ranked: Array, space: Space, rng: np.random.Generator
) -> tuple[Array, NDArray[np.intp]]:
    """Move good candidates along their differences, and mix their choices.

    The second array has the index of the candidate that each blend started from.
    """
    shares = rng.random((3, _BLENDS))
    shares[0] **= 2  # The better a candidate is, the more blends start from it.
    start, one, other = ranked[parents := (shares * len(ranked)).astype(int)]
    moved = start + (one - other) * rng.normal(0, _BLEND_DEVIATION, (_BLENDS, 1))
    if space.choices:
        is_kept = rng.random((_BLENDS, len(space.axes))) < rng.random((_BLENDS, 1))
        moved = np.where(space.is_choice, np.where(is_kept[:, space.owners], start, other), moved)
    return moved, parents[0]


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
    inside = draws.box.clip(varied)
    short = start + (inside - start) * draws.vector()
    return np.where((inside != varied) & (draws.scalar() < 0.5), short, varied)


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
