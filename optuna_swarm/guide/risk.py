"""The chance that a candidate fails, is pruned or breaks a constraint."""

import math
from contextlib import suppress

import numpy as np
from scipy.special import ndtr

from optuna_swarm.algorithms.draws import Array
from optuna_swarm.guide.archive import Observation, stack_points
from optuna_swarm.guide.covariance import InputScaling, Layout, squared_distances
from optuna_swarm.guide.gaussian_process import GaussianProcess
from optuna_swarm.guide.hyperparameters import Hyperparameters

_FEWEST_GRADED = 4


class SetbackRisk:
    """Gives each candidate's chance of a setback, from 0 to 1."""

    def __init__(
        self, measured: list[Observation], setbacks: list[Observation], layout: Layout
    ) -> None:
        self._box, self.is_possible = layout.box, bool(setbacks)
        self._process: GaussianProcess | None = None
        # A constraint that is never negative is only a flag. Its values do not show how far away
        # the boundary of the feasible region is, so they are not modelled.
        slack = (_constraint_names(result, is_slack=True) for result in measured if setbacks)
        names = sorted(set().union(*slack))
        graded = [r for r in measured + setbacks if _has_finite(r, names)] if names else []
        is_feasible = not _constraint_names(measured[0], is_slack=False)
        if is_feasible and len(graded) >= _FEWEST_GRADED:
            with suppress(np.linalg.LinAlgError):
                self._process = _constraint_process(graded, names, layout)
                explained = {
                    r.number for r in graded if _constraint_names(r, is_slack=False) & set(names)
                }
                setbacks = [result for result in setbacks if result.number not in explained]
        self._n_measured = len(measured)
        self._known = self._scaled(stack_points(measured + setbacks)) if setbacks else None

    def __call__(self, candidates: Array) -> Array:
        risk = np.zeros(len(candidates))
        if self._process:
            mean, deviation = self._process.predict(candidates)
            risk = 1 - ndtr(-mean / (deviation + 1e-30)).prod(axis=1)
        if self._known is not None:
            # Results count by inverse distance, so that scattered failures rule out no region.
            nearness = (squared_distances(self._scaled(candidates), self._known) + 1e-20) ** -3
            share = nearness[:, self._n_measured :].sum(axis=1) / nearness.sum(axis=1)
            risk = np.maximum(risk, share)
        return risk

    def _scaled(self, points: Array) -> Array:
        return np.nan_to_num((points - self._box.low) / self._box.width, nan=0.5)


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
