"""The chance that a candidate fails, is pruned or breaks a constraint."""

import math
from collections import defaultdict
from contextlib import suppress
from typing import NamedTuple

import numpy as np
from scipy.special import ndtr

from optuna_swarm.algorithms.draws import Array
from optuna_swarm.guide.archive import Observation, stack_points
from optuna_swarm.guide.covariance import InputScaling, Layout, squared_distances
from optuna_swarm.guide.gaussian_process import GaussianProcess
from optuna_swarm.guide.hyperparameters import Hyperparameters
from optuna_swarm.guide.setbacks import dropped_constraints, scaled, standing_setbacks

_FEWEST_GRADED = 4


class _ConstraintModel(NamedTuple):
    """The process of constraints that are set together, and where they are and are not set."""

    process: GaussianProcess
    having: Array
    lacking: Array | None


class SetbackRisk:
    """Gives each candidate's chance of a setback, from 0 to 1."""

    def __init__(
        self,
        measured: list[Observation],
        setbacks: list[Observation],
        layout: Layout,
        n_pending: int = 0,
    ) -> None:
        self._box, self.is_possible = layout.box, bool(setbacks)
        self._models: list[_ConstraintModel] = []
        if setbacks:
            setbacks = standing_setbacks(measured, setbacks, layout, n_pending)
            if not _constraint_names(measured[0], is_slack=False):
                setbacks = self._model_constraints(measured, setbacks, layout)
        self._measured = self._scaled(measured) if setbacks else None
        self._setbacks = self._scaled(setbacks) if setbacks else None

    def __call__(self, candidates: Array) -> Array:
        safety = np.ones(len(candidates))
        for process, having, lacking in self._models:
            mean, deviation = process.predict(candidates)
            holds = ndtr(-mean / (deviation + 1e-30)).prod(axis=1)
            if lacking is not None:
                # As for Optuna, a trial that does not set a constraint satisfies it.
                holds = 1 - (1 - holds) * _share(scaled(candidates, self._box), lacking, having)
            safety *= holds
        if self._measured is None or self._setbacks is None:
            return 1 - safety
        share = _share(scaled(candidates, self._box), self._measured, self._setbacks)
        return np.maximum(1 - safety, share)

    def _model_constraints(
        self, measured: list[Observation], setbacks: list[Observation], layout: Layout
    ) -> list[Observation]:
        """Model the constraints that are in force, and return the setbacks left to explain."""
        results = measured + setbacks
        dropped = dropped_constraints(results)
        explained = {
            result.number
            for result in setbacks
            if (violated := _constraint_names(result, is_slack=False)) and violated <= dropped
        }
        # A constraint that is never negative is only a flag. Its values do not show how far away
        # the boundary of the feasible region is, so they are not modelled.
        slack = (_constraint_names(result, is_slack=True) for result in measured if setbacks)
        # Constraints share a process if the same results lack them.
        groups: dict[tuple[int, ...], list[str]] = defaultdict(list)
        for name in sorted(set().union(*slack) - dropped):
            groups[tuple(i for i, result in enumerate(results) if result.lacks(name))].append(name)
        for places, names in groups.items():
            if len(graded := [r for r in results if _has_finite(r, names)]) < _FEWEST_GRADED:
                continue
            with suppress(np.linalg.LinAlgError):
                process = _constraint_process(graded, names, layout)
                lacking = self._scaled([results[place] for place in places]) if places else None
                self._models.append(_ConstraintModel(process, self._scaled(graded), lacking))
                explained |= {
                    r.number for r in graded if _constraint_names(r, is_slack=False) & set(names)
                }
        return [result for result in setbacks if result.number not in explained]

    def _scaled(self, results: list[Observation]) -> Array:
        return scaled(stack_points(results), self._box)


def _share(candidates: Array, others: Array, counted: Array) -> Array:
    """Return the share of ``counted`` among the points around each candidate.

    Points count by inverse distance, so that scattered failures rule out no region.
    """
    nearness = (squared_distances(candidates, np.vstack([others, counted])) + 1e-20) ** -3
    return nearness[:, len(others) :].sum(axis=1) / nearness.sum(axis=1)


def _constraint_names(result: Observation, *, is_slack: bool) -> set[str]:
    """Return the constraints that are below 0 if ``is_slack``, and otherwise the violated ones."""
    return {name for name, v in result.constraints.items() if (v < 0 if is_slack else v > 0)}


def _has_finite(result: Observation, names: list[str]) -> bool:
    return all(math.isfinite(result.constraints.get(name, math.nan)) for name in names)


def _constraint_process(
    results: list[Observation], names: list[str], layout: Layout
) -> GaussianProcess:
    """Model the constraints' values, to locate the boundary on which the optimum often lies."""
    points = stack_points(results)
    values = np.array([[result.constraints[name] for name in names] for result in results])
    scaling = InputScaling.around(points, layout)
    weights = np.full(points.shape[1], 0.5 / math.sqrt(points.shape[1]))
    hyper = Hyperparameters(
        scaling, weights, bowl=1, axes=0.1, quadratic=0.1, noise=1e-6, warp=math.inf
    )
    targets = values / np.maximum(np.abs(values).max(axis=0), 1e-300)
    return GaussianProcess(hyper, points, targets)
