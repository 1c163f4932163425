"""The result of a trial, and the score that ranks it among the others."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from optuna_swarm.algorithms.base import Score
from optuna_swarm.engine.space import NumberAxis, Values

# A score begins with one of these classes, so any trial of a class beats all of the next.
_FEASIBLE, _PRUNED, _INFEASIBLE, _FAILED = range(4)
FAILURE: Score = (_FAILED,)


@dataclass(frozen=True, slots=True)
class Evaluation:
    """A finished trial.

    Attributes:
        number: The trial's number, counted from 0.
        values: The values that were evaluated, in the order in which the objective asked for them.
            A conditional parameter may be missing.
        score: From :func:`make_score`, or :data:`FAILURE`.
        constraints: The constraints' values by name. One above 0 is violated.
        unrounded: The coordinates of stepped parameters as they were proposed, before rounding.
        has_point: False if the trial ended before it used any parameter, even a fixed one.
        losses: With several objectives, the loss of each. The score's is :func:`common_loss`.
        ranges: The range that each integer or stepped parameter had in this trial.
        carried: What the rule that proposed it wants to see again when it selects.
        is_pruned: Whether it was pruned, which the score of an infeasible trial does not show.
    """

    number: int
    values: Values
    score: Score
    constraints: Mapping[str, float] = field(default_factory=dict)
    unrounded: Mapping[str, float] = field(default_factory=dict)
    has_point: bool = True
    losses: tuple[float, ...] = ()
    ranges: Mapping[str, NumberAxis] = field(default_factory=dict)
    carried: Mapping[str, Any] = field(default_factory=dict)
    is_pruned: bool = False

    @property
    def trade_off(self) -> tuple[float, ...]:
        """The losses, if there are several and they can be part of the Pareto front."""
        return self.losses if self.score == (_FEASIBLE, 0) else ()


def common_loss(losses: Sequence[float]) -> float:
    """Return the one loss; or for several, which no number can rank, 0 if all are finite."""
    if len(losses) == 1:
        return losses[0]
    return 0.0 if all(map(math.isfinite, losses)) else math.inf


def make_score(
    loss: float, constraints: Mapping[str, float] | None = None, pruned_at: float | None = None
) -> Score:
    """Return the score of a trial that did not fail. ``pruned_at`` is a pruned trial's step."""
    violation = sum(max(amount, 0.0) for amount in (constraints or {}).values())
    if violation > 0:
        return (_INFEASIBLE, violation, loss)
    if pruned_at is not None:
        # Intermediate values compare only within one step, and a later step ranks higher.
        return (_PRUNED, -pruned_at, loss)
    return (_FEASIBLE, loss)


def plain_scores(losses: Sequence[float]) -> list[Score]:
    """Return the scores of losses without constraints. NaN is a failure."""
    return [(_FEASIBLE, loss) if loss == loss else FAILURE for loss in losses]


def pareto_score(n_dominators: int, recency: float) -> Score:
    """Rank a trade-off by how many others dominate it.

    An update rule keeps scores while the front moves on, so of two equals the later one is better.
    """
    return (_FEASIBLE, n_dominators, -recency)
