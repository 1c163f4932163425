"""What a trial tells a sampler: where it was, and how it ranks."""

import math

from optuna.study import StudyDirection
from optuna.trial import FrozenTrial, TrialState

from optuna_swarm.algorithms.base import Score
from optuna_swarm.space import Values

# Maps the name of a stepped parameter to its proposed [value, coordinate before rounding].
UNROUNDED_KEY = "optuna_swarm:unrounded"

_FEASIBLE, _PRUNED, _INFEASIBLE, _FAILED = range(4)


def values_of(trial: FrozenTrial) -> Values:
    """The values of the parameters that a sampler has a say in."""
    return {
        name: distribution.to_internal_repr(trial.params[name])
        for name, distribution in trial.distributions.items()
        if name in trial.params and not distribution.single()
    }


def unrounded_of(trial: FrozenTrial) -> dict[str, float]:
    """Coordinates before rounding, for the proposals that the trial really used."""
    proposed = trial.system_attrs.get(UNROUNDED_KEY, {})
    return {
        name: coordinate
        for name, (value, coordinate) in proposed.items()
        if trial.params.get(name) == value
    }


def score_of(trial: FrozenTrial, direction: StudyDirection) -> Score:
    if trial.state == TrialState.FAIL:
        return (_FAILED,)
    sign = -1 if direction == StudyDirection.MAXIMIZE else 1
    value = math.inf if trial.value is None else sign * trial.value
    violation = sum(max(amount, 0.0) for amount in trial.constraints.values())
    if violation > 0:
        return (_INFEASIBLE, violation, value)
    if trial.state == TrialState.PRUNED:
        # An intermediate value compares only with those of the same step.
        return (_PRUNED, math.inf if trial.last_step is None else -trial.last_step, value)
    return (_FEASIBLE, value)


def generation_of(trial: FrozenTrial) -> int:
    """With a sampler that has no generations, ten trials count as one."""
    number = trial.user_attrs.get("generation")
    return number if isinstance(number, int) else trial.number // 10
