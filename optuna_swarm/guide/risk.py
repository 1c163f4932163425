"""The chance that a candidate fails, is pruned or breaks a constraint."""

from __future__ import annotations

import math
from contextlib import suppress

import numpy as np
from scipy.special import ndtr

from optuna_swarm.algorithms.base import Array
from optuna_swarm.guide.archive import Result
from optuna_swarm.guide.covariance import Frame, squared_distances
from optuna_swarm.guide.process import Process
from optuna_swarm.guide.shape import Shape
from optuna_swarm.space import Space

_FEWEST_GRADED = 4


def setback_risk(
    candidates: Array, measured: list[Result], setbacks: list[Result], space: Space
) -> Array:
    risk = np.zeros(len(candidates))
    if not setbacks:
        return risk
    # A constraint that is never negative is a flag, and says nothing of the way to its edge.
    names = sorted({name for result in measured for name in _where(result, is_slack=True)})
    graded = [r for r in measured + setbacks if _has_finite(r, names)] if names else []
    is_feasible = not _where(measured[0], is_slack=False)
    if is_feasible and len(graded) >= _FEWEST_GRADED:
        with suppress(np.linalg.LinAlgError):
            risk = _chance_of_violation(candidates, graded, names, space)
            explained = {r.number for r in graded if _where(r, is_slack=False) & set(names)}
            setbacks = [result for result in setbacks if result.number not in explained]
    if setbacks:
        risk = np.maximum(risk, _share_nearby(candidates, measured, setbacks, space))
    return risk


def _where(result: Result, *, is_slack: bool) -> set[str]:
    """The constraints that have room to spare, or else those that are broken."""
    return {name for name, v in result.constraints.items() if (v < 0 if is_slack else v > 0)}


def _has_finite(result: Result, names: list[str]) -> bool:
    return all(math.isfinite(result.constraints.get(name, math.nan)) for name in names)


def _chance_of_violation(
    candidates: Array, results: list[Result], names: list[str], space: Space
) -> Array:
    """A constraint's values show where its edge runs, and that is where the optimum often lies."""
    points = np.array([result.point for result in results])
    values = np.array([[result.constraints[name] for name in names] for result in results])
    frame = Frame.around(points, space.box.width, space.is_choice)
    weights = np.full(points.shape[1], 0.5 / math.sqrt(points.shape[1]))
    shape = Shape(frame, weights, bowl=1, axes=0.1, quadratic=0.1, noise=1e-6, warp=math.inf)
    targets = values / np.maximum(np.abs(values).max(axis=0), 1e-300)
    mean, deviation = Process(shape, points, targets).predict(candidates)
    return 1 - ndtr(-mean / (deviation + 1e-30)).prod(axis=1)


def _share_nearby(
    candidates: Array, measured: list[Result], setbacks: list[Result], space: Space
) -> Array:
    """Weighted by nearness, so that scattered failures rule out no region."""
    known = np.array([result.point for result in measured + setbacks])
    candidates, known = (
        np.nan_to_num((points - space.box.low) / space.box.width, nan=0.5)
        for points in (candidates, known)
    )
    nearness = (squared_distances(candidates, known) + 1e-20) ** -3
    return nearness[:, len(measured) :].sum(axis=1) / nearness.sum(axis=1)
