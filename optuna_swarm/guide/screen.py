"""Screening: ranking the candidates of a trial with the surrogate."""

from __future__ import annotations

import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache

import numpy as np
from numpy.typing import NDArray
from threadpoolctl import ThreadpoolController

from optuna_swarm.algorithms.base import Array, Box
from optuna_swarm.guide.archive import Archive, Observation
from optuna_swarm.guide.covariance import InputScaling
from optuna_swarm.guide.gaussian_process import GaussianProcess
from optuna_swarm.guide.hyperparameters import Hyperparameters, fit_hyperparameters, warped
from optuna_swarm.guide.risk import setback_risk

_FEWEST_RESULTS = 4
_CAUTION = 24
# A choice seen this often, and never with some parameter, is taken to switch that one off.
_EVIDENCE_OF_A_BRANCH = 3

_blas_lock = threading.Lock()


class Screen:
    """Ranks candidates by expected improvement. Its only state is a cache of the last fit.

    Args:
        box: The bounds of the coordinates.
        is_choice: For each coordinate, 1 if it is part of a one-hot categorical parameter.
        owners: For each coordinate, the index of its parameter.
    """

    def __init__(self, box: Box, is_choice: Array, owners: NDArray[np.intp]) -> None:
        self._box, self._is_choice, self._owners = box, is_choice, owners
        self._fitted: tuple[list[int], Hyperparameters] | None = None

    def ranking(self, candidates: Array, archive: Archive) -> NDArray[np.intp]:
        """Return the candidates' indices, the best first. With no results, the order is kept."""
        measured = archive.measured()
        if not measured:
            return np.arange(len(candidates))
        points, values = _arrays(measured)
        candidates = self._as_evaluated(candidates, points)
        promise = np.zeros(len(candidates))
        with _one_blas_thread():
            risk = setback_risk(candidates, measured, archive.setbacks, self._box, self._is_choice)
            if _is_informative(archive.snapshot) and _is_informative(measured):
                # The process learns nothing from failed trials, so its uncertainty there never
                # falls. That uncertainty must count for less, or it would draw trials for ever.
                exploration = (1 - np.minimum(risk, 0.5)) ** _CAUTION
                with suppress(np.linalg.LinAlgError):
                    hyper = self._hyperparameters(archive.snapshot)
                    process = GaussianProcess(hyper, points, warped(values, hyper.warp)[0])
                    promise = process.log_expected_improvement(candidates, exploration)
        return np.lexsort([-promise, risk > 0.5])

    def _hyperparameters(self, snapshot: list[Observation]) -> Hyperparameters:
        numbers = [result.number for result in snapshot]
        if self._fitted is None or self._fitted[0] != numbers:
            points, values = _arrays(snapshot)
            scaling = InputScaling.around(points, self._box.width, self._is_choice)
            self._fitted = numbers, fit_hyperparameters(scaling, points, values)
        return self._fitted[1]

    def _as_evaluated(self, candidates: Array, points: Array) -> Array:
        """Set to NaN the conditional parameters that were never used with a candidate's choices."""
        if not (self._is_choice.any() and np.isnan(points).any()):
            return candidates
        chosen = (points == 1) * self._is_choice
        is_known = chosen.sum(axis=0) >= _EVIDENCE_OF_A_BRANCH
        switches_off = is_known[:, None] & (chosen.T @ ~np.isnan(points) == 0)
        switches_off &= self._owners[:, None] != self._owners
        return np.where((candidates * self._is_choice) @ switches_off > 0, np.nan, candidates)


def _arrays(results: list[Observation]) -> tuple[Array, Array]:
    return np.array([r.point for r in results]), np.array([r.score[1] for r in results])


def _is_informative(ranked: list[Observation]) -> bool:
    """Return whether there are enough results to fit, and their values are not all the same."""
    return len(ranked) >= _FEWEST_RESULTS and ranked[0].score[1] / 2 < ranked[-1].score[1] / 2


@cache
def _blas_libraries() -> ThreadpoolController:
    return ThreadpoolController().select(user_api="blas")


@contextmanager
def _one_blas_thread() -> Iterator[None]:
    """Limit BLAS to one thread. More are slower on small matrices, and change the last digits."""
    with _blas_lock, _blas_libraries().limit(limits=1):
        yield
