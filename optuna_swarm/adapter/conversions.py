"""Converting Optuna's distributions and trials into the engine's axes and evaluations."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from optuna.distributions import (
    BaseDistribution,
    CategoricalDistribution,
    FloatDistribution,
    IntDistribution,
)
from optuna.study import StudyDirection
from optuna.trial import FrozenTrial, TrialState

from optuna_swarm.algorithms.base import Score
from optuna_swarm.engine.evaluation import FAILURE, Evaluation, common_loss, make_score
from optuna_swarm.engine.space import Axis, ChoiceAxis, NumberAxis, Values

# This user attribute of a trial holds the number of its generation.
GENERATION_KEY = "generation"
# This system attribute holds it instead if the user has taken that name.
OWN_GENERATION_KEY = "optuna_swarm:generation"
# This system attribute maps a stepped parameter's name to [value, coordinate before rounding].
UNROUNDED_KEY = "optuna_swarm:unrounded"
# This system attribute holds the numbers that a rule carries from its move to its selection.
CARRIED_KEY = "optuna_swarm:carried"
_TRIALS_PER_GENERATION = 10


def make_axis(distribution: BaseDistribution) -> Axis:
    if isinstance(distribution, CategoricalDistribution):
        return ChoiceAxis(len(distribution.choices))
    if isinstance(distribution, FloatDistribution | IntDistribution):
        return NumberAxis(distribution.low, distribution.high, distribution.step, distribution.log)
    raise ValueError(f"Only float, int and categorical parameters are searched: {distribution}.")


def to_param(distribution: BaseDistribution, value: float) -> Any:
    """Return a value as the objective receives it: a plain number, or the choice itself."""
    if isinstance(distribution, FloatDistribution):
        return float(value)
    return distribution.to_external_repr(value)


def values_of(trial: FrozenTrial) -> Values:
    """Return a trial's values, without the parameters that can take only one."""
    return {
        name: distribution.to_internal_repr(trial.params[name])
        for name, distribution in trial.distributions.items()
        if name in trial.params and not distribution.single()
    }


def losses_of(trial: FrozenTrial, directions: Sequence[StudyDirection]) -> tuple[float, ...]:
    """Return a trial's values with such signs that lower is better, or infinity if it has none."""
    if trial.values is None:
        return (math.inf,) * len(directions)
    pairs = zip(trial.values, directions, strict=True)
    return tuple(-value if way == StudyDirection.MAXIMIZE else value for value, way in pairs)


def score_of(trial: FrozenTrial, directions: Sequence[StudyDirection]) -> Score:
    """Return the score of a finished trial. Lower is better, whatever the study's directions."""
    if trial.state == TrialState.FAIL:
        return FAILURE
    loss = common_loss(losses_of(trial, directions))
    pruned_at = None
    if trial.state == TrialState.PRUNED:
        pruned_at = -math.inf if trial.last_step is None else trial.last_step
    return make_score(loss, trial.constraints, pruned_at)


def is_feasible(trial: FrozenTrial) -> bool:
    """Return whether a trial is complete and meets all constraints."""
    return trial.state == TrialState.COMPLETE and all(v <= 0 for v in trial.constraints.values())


def evaluation_of(trial: FrozenTrial, directions: Sequence[StudyDirection]) -> Evaluation:
    # A proposal's coordinate counts only if the trial used the value, which a fixed one overrides.
    unrounded = {
        name: coordinate
        for name, (value, coordinate) in trial.system_attrs.get(UNROUNDED_KEY, {}).items()
        if trial.params.get(name) == value
    }
    ranges = {
        name: axis
        for name, distribution in trial.distributions.items()
        if getattr(distribution, "step", None)
        and isinstance(axis := make_axis(distribution), NumberAxis)
    }
    carried = {
        name: np.array(value) if isinstance(value, list) else value
        for name, value in trial.system_attrs.get(CARRIED_KEY, {}).items()
    }
    return Evaluation(
        trial.number,
        values_of(trial),
        score_of(trial, directions),
        trial.constraints,
        unrounded,
        has_point=bool(trial.params),
        losses=losses_of(trial, directions) if len(directions) > 1 else (),
        ranges=ranges,
        carried=carried,
        is_pruned=trial.state == TrialState.PRUNED,
    )


def stored_generation(trial: FrozenTrial) -> int | None:
    """Return the generation that a sampler has given to a trial, if any has."""
    # Optuna's genetic samplers name their system attribute as ours is named.
    stored = (value for key, value in trial.system_attrs.items() if key.endswith(":generation"))
    number = next(stored, trial.user_attrs.get(GENERATION_KEY))
    return number if isinstance(number, int) else None


def generation_of(trial: FrozenTrial) -> int:
    """Return a trial's generation. With a sampler that has none, ten trials count as one."""
    number = stored_generation(trial)
    return trial.number // _TRIALS_PER_GENERATION if number is None else number


def generations_of(trials: Sequence[FrozenTrial]) -> list[int]:
    """Return the generation of each of a study's trials, which are in the order of their numbers.

    Where only some have one, the others must not be counted on a scale of their own. Those before
    the first join generation 0, and later ones, such as added trials, count on from the last.
    """
    stored = [stored_generation(trial) for trial in trials]
    if all(number is None for number in stored):
        return [generation_of(trial) for trial in trials]
    generations, last, last_number = [], 0, None
    for trial, number in zip(trials, stored, strict=True):
        if number is not None:
            last, last_number = number, trial.number
        passed = 0 if last_number is None else trial.number - last_number
        generations.append(last + passed // _TRIALS_PER_GENERATION)
    return generations
