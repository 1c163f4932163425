"""Ranges that depend on earlier parameters, as in ``suggest_int("b", 1, a)``."""

import math

from optuna_swarm.engine.evaluation import Evaluation
from optuna_swarm.engine.space import NumberAxis, Space, Values


class DependentRanges:
    """Predicts the values that a trial will get, so that a repeat is recognised beforehand.

    A value that its range does not hold is scaled into it. That is known only when the objective
    asks, so this keeps a tree: after given values, which parameter came next, and in what range.

    Attributes:
        widest: For each parameter that has had several ranges, one that holds them all.
    """

    def __init__(self) -> None:
        self.widest: dict[str, NumberAxis] = {}
        # A node is known by a hash of the values that lead to it.
        self._nodes: dict[int, tuple[str, NumberAxis | None]] = {}
        self._first: dict[str, NumberAxis] = {}

    def add(self, evaluation: Evaluation, space: Space) -> None:
        path, node = {}, 0
        for name, value in evaluation.values.items():
            if name not in space.axes or space.axes[name].size == math.inf:
                break  # No two trials share what comes after a float.
            path[node] = name, evaluation.ranges.get(name)
            node = _child(node, name, value)
        if any(self._nodes.get(node, step) != step for node, step in path.items()):
            self.widest, self._nodes, self._first = {}, {}, {}  # The objective has been edited.
        self._nodes |= path
        for name, axis in path.values():
            if axis and axis != self._first.setdefault(name, axis):
                known = self.widest.get(name, self._first[name])
                ends = min(axis.minimum, known.minimum), max(axis.maximum, known.maximum)
                self.widest[name] = NumberAxis(*ends, axis.step, axis.log)

    def as_evaluated(self, values: Values, fixed: Values, space: Space) -> Values:
        values, node = values | fixed, 0
        while self.widest and node in self._nodes:
            name, axis = self._nodes[node]
            known = space.stepped.get(name)
            if axis and known and name not in fixed and not axis.holds(values[name]):
                values[name] = axis.at(known.fraction(values[name]))
            node = _child(node, name, values[name])
        return values


def _child(node: int, name: str, value: float) -> int:
    return hash((node, name, str(float(value))))  # As numbers, -1 and -2 have the same hash.
