"""From an update rule to the parameter values of one trial."""

from __future__ import annotations

from dataclasses import dataclass, field
from functools import partial

import numpy as np

from optuna_swarm.algorithms.base import Algorithm, Array, Draws
from optuna_swarm.candidates import draw_candidates
from optuna_swarm.history import History
from optuna_swarm.plan import Plan
from optuna_swarm.randomness import stream
from optuna_swarm.repeats import untried_near
from optuna_swarm.space import Axis, NumberAxis, Space, Values
from optuna_swarm.survey import Survey

_SCREENED = 200
# How many candidates are tried in turn before a repeat is moved by other means.
_SHORTLIST = 8
# Far below what an objective can tell apart, far above rounding.
_RACE_JITTER = 1e-9


@dataclass
class Proposal:
    values: Values
    # Stepped parameter -> [value, coordinate before rounding]
    unrounded: dict[str, list[float]] = field(default_factory=dict)


def random_value(axis: Axis, name: str, number: int, plan: Plan, algorithm: Algorithm) -> float:
    """One parameter of a random point. It needs no knowledge of the other parameters."""
    fraction = stream(plan.seed, "start", number, name).random()
    if algorithm.latin_hypercube:
        cycle = plan.cycle_of(number)
        begin = cycle.begin if cycle else 0
        strata = cycle.first_move - begin if cycle and begin else plan.hypercube_size(algorithm)
        if strata:
            block, row = divmod(number - begin, strata)
            order = stream(plan.seed, "strata", begin, block, name).permutation(strata)
            fraction = (int(order[row]) + fraction) / strata
    return axis.at(fraction)


def propose_random(number: int, plan: Plan, algorithm: Algorithm, survey: Survey) -> Proposal:
    values = {
        name: random_value(axis, name, number, plan, algorithm)
        for name, axis in survey.space.axes.items()
    }
    if not algorithm.published and survey.is_tried(values):
        values = untried_near(values, survey, stream(plan.seed, "move", number))
    return Proposal(values)


def propose_move(number: int, slot: int, plan: Plan, history: History, survey: Survey) -> Proposal:
    algorithm, space = history.search.algorithm, survey.space
    rng = stream(plan.seed, "move", number)
    shared = partial(stream, plan.seed, "generation", plan.generation(number))
    draws = Draws(space.box, _SCREENED if algorithm.guided else _SHORTLIST, rng, shared)
    points = draw_candidates(algorithm, slot, draws, survey)
    if algorithm.guided:
        points = points[history.ranking(space.rounded(points))[:_SHORTLIST]]
    for point in points:
        values = space.decode(point)
        if algorithm.published or not survey.is_tried(values):
            break
    else:
        point = points[0]
        values = untried_near(space.decode(point), survey, rng)
    if survey.is_racing(number):
        values = _jittered(values, space, stream(plan.seed, "race", number))
    # A guided move is not too small to cross a step, so it is spared a write to the storage.
    return Proposal(values, {} if algorithm.guided else _unrounded(point, values, space))


def _jittered(values: Values, space: Space, rng: np.random.Generator) -> Values:
    """Two workers can reach one point, say a corner, before either has stored it."""
    jittered = dict(values)
    for name, axis in space.axes.items():
        if isinstance(axis, NumberAxis) and not axis.step:
            fraction = axis.fraction(values[name])
            jittered[name] = axis.at(
                fraction + np.copysign(_RACE_JITTER, 0.5 - fraction) * rng.random()
            )
    return jittered


def _unrounded(point: Array, values: Values, space: Space) -> dict[str, list[float]]:
    """Stepped parameters stay real in the state, or small moves would never add up."""
    coordinates = {name: point[space.columns[name]].tolist() for name in space.stepped}
    return {
        name: [values[name], *coordinate]
        for name, coordinate in coordinates.items()
        if space.axes[name].decode(coordinate) == values[name]
    }
