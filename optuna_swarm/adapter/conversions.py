"""Converting Optuna's distributions and trials into the engine's axes and evaluations."""

from __future__ import annotations

import math
from typing import Any

from optuna.distributions import (
    BaseDistribution,
    CategoricalDistribution,
    FloatDistribution,
    IntDistribution,
)
from optuna.study import StudyDirection
from optuna.trial import FrozenTrial, TrialState

from optuna_swarm.algorithms.base import Score
from optuna_swarm.engine.evaluation import FAILURE, Evaluation, make_score
from optuna_swarm.engine.space import Axis, ChoiceAxis, NumberAxis, Values

# This user attribute of a trial holds the number of its generation.
GENERATION_KEY = "generation"
# This system attribute maps a stepped parameter's name to [value, coordinate before rounding].
UNROUNDED_KEY = "optuna_swarm:unrounded"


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


def score_of(trial: FrozenTrial, direction: StudyDirection) -> Score:
    """Return the score of a finished trial. Lower is better, whatever the study's direction."""
    if trial.state == TrialState.FAIL:
        return FAILURE
    sign = -1 if direction == StudyDirection.MAXIMIZE else 1
    loss = math.inf if trial.value is None else sign * trial.value
    pruned_at = None
    if trial.state == TrialState.PRUNED:
        pruned_at = -math.inf if trial.last_step is None else trial.last_step
    return make_score(loss, trial.constraints, pruned_at)


def evaluation_of(trial: FrozenTrial, direction: StudyDirection) -> Evaluation:
    # A proposal's coordinate counts only if the trial used the value, which a fixed one overrides.
    unrounded = {
        name: coordinate
        for name, (value, coordinate) in trial.system_attrs.get(UNROUNDED_KEY, {}).items()
        if trial.params.get(name) == value
    }
    score, has_point = score_of(trial, direction), bool(trial.params)
    return Evaluation(
        trial.number, values_of(trial), score, trial.constraints, unrounded, has_point
    )


def generation_of(trial: FrozenTrial) -> int:
    """Return a trial's generation. With a sampler that has none, ten trials count as one."""
    number = trial.user_attrs.get(GENERATION_KEY)
    return number if isinstance(number, int) else trial.number // 10
