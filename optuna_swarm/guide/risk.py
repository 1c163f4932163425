"""The chance that a candidate fails, is pruned or breaks a constraint."""

from __future__ import annotations

import math
from contextlib import suppress

import numpy as np
from scipy.special import ndtr

from optuna_swarm.algorithms.base import Array, Box
from optuna_swarm.guide.archive import Observation
from optuna_swarm.guide.covariance import InputScaling, squared_distances
from optuna_swarm.guide.gaussian_process import GaussianProcess
from optuna_swarm.guide.hyperparameters import Hyperparameters

_FEWEST_GRADED = 4


def setback_risk(
    candidates: Array,
    measured: list[Observation],
    setbacks: list[Observation],
    box: Box,
    is_choice: Array,
) -> Array:
    """Return each candidate's chance of a setback, from 0 to 1."""
    risk = np.zeros(len(candidates))
    if not setbacks:
        return risk
    # A constraint that is never negative is only a flag. Its values do not show how far away the
    # boundary of the feasible region is, so they are not modelled.
    names = sorted(
        {name for result in measured for name in _constraint_names(result, is_slack=True)}
    )
    graded = [r for r in measured + setbacks if _has_finite(r, names)] if names else []
    is_feasible = not _constraint_names(measured[0], is_slack=False)
    if is_feasible and len(graded) >= _FEWEST_GRADED:
        with suppress(np.linalg.LinAlgError):
            risk = _chance_of_violation(candidates, graded, names, box, is_choice)
            explained = {
                r.number for r in graded if _constraint_names(r, is_slack=False) & set(names)
            }
            setbacks = [result for result in setbacks if result.number not in explained]
    if setbacks:
        risk = np.maximum(risk, _share_nearby(candidates, measured, setbacks, box))
    return risk


def _constraint_names(result: Observation, *, is_slack: bool) -> set[str]:
    """Return the constraints that are below 0 if ``is_slack``, and otherwise the violated ones."""
    return {name for name, v in result.constraints.items() if (v < 0 if is_slack else v > 0)}


def _has_finite(result: Observation, names: list[str]) -> bool:
    return all(math.isfinite(result.constraints.get(name, math.nan)) for name in names)


def _chance_of_violation(
    candidates: Array, results: list[Observation], names: list[str], box: Box, is_choice: Array
) -> Array:
    """Model the constraints' values, to locate the boundary on which the optimum often lies."""
    points = np.array([result.point for result in results])
    values = np.array([[result.constraints[name] for name in names] for result in results])
    scaling = InputScaling.around(points, box.width, is_choice)
    weights = np.full(points.shape[1], 0.5 / math.sqrt(points.shape[1]))
    hyper = Hyperparameters(
        scaling, weights, bowl=1, axes=0.1, quadratic=0.1, noise=1e-6, warp=math.inf
    )
    targets = values / np.maximum(np.abs(values).max(axis=0), 1e-300)
    mean, deviation = GaussianProcess(hyper, points, targets).predict(candidates)
    return 1 - ndtr(-mean / (deviation + 1e-30)).prod(axis=1)


def _share_nearby(
    candidates: Array, measured: list[Observation], setbacks: list[Observation], box: Box
) -> Array:
    """Return the share of setbacks among the results near each candidate.

    The results are weighted by inverse distance, so that scattered failures rule out no region.
    """
    known = np.array([result.point for result in measured + setbacks])
    candidates, known = (
        np.nan_to_num((points - box.low) / box.width, nan=0.5) for points in (candidates, known)
    )
    nearness = (squared_distances(candidates, known) + 1e-20) ** -3
    return nearness[:, len(measured) :].sum(axis=1) / nearness.sum(axis=1)
