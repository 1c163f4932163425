"""Ranking candidates by what the results so far promise for them."""

from __future__ import annotations

import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache

import numpy as np
from numpy.typing import NDArray
from threadpoolctl import ThreadpoolController

from optuna_swarm.algorithms.base import Array
from optuna_swarm.guide.archive import Archive, Result
from optuna_swarm.guide.covariance import Frame
from optuna_swarm.guide.process import Process
from optuna_swarm.guide.risk import setback_risk
from optuna_swarm.guide.shape import Shape, fit_shape, warped
from optuna_swarm.space import Space

_FEWEST_RESULTS = 4
_CAUTION = 24
# A choice seen this often, and never with some parameter, is taken to switch that one off.
_EVIDENCE_OF_A_BRANCH = 3

_blas_lock = threading.Lock()


class Screen:
    """Holds only a cache: its answers depend on their arguments alone."""

    def __init__(self, space: Space) -> None:
        self._space = space
        self._fitted: tuple[list[int], Shape] | None = None

    def ranking(self, candidates: Array, archive: Archive) -> NDArray[np.intp]:
        """From most to least promising. With nothing to go by, the order is kept."""
        measured = archive.measured()
        if not measured:
            return np.arange(len(candidates))
        points, values = _arrays(measured)
        candidates = self._as_evaluated(candidates, points)
        promise = np.zeros(len(candidates))
        with _one_blas_thread():
            risk = setback_risk(candidates, measured, archive.setbacks, self._space)
            if _is_informative(archive.snapshot) and _is_informative(measured):
                # The process never learns where trials fail, and would stay curious for ever.
                curiosity = (1 - np.minimum(risk, 0.5)) ** _CAUTION
                with suppress(np.linalg.LinAlgError):
                    shape = self._shape(archive.snapshot)
                    process = Process(shape, points, warped(values, shape.warp)[0])
                    promise = process.log_expected_improvement(candidates, curiosity)
        return np.lexsort([-promise, risk > 0.5])

    def _shape(self, snapshot: list[Result]) -> Shape:
        numbers = [result.number for result in snapshot]
        if self._fitted is None or self._fitted[0] != numbers:
            points, values = _arrays(snapshot)
            frame = Frame.around(points, self._space.box.width, self._space.is_choice)
            self._fitted = numbers, fit_shape(frame, points, values)
        return self._fitted[1]

    def _as_evaluated(self, candidates: Array, points: Array) -> Array:
        """NaN for the parameters that a candidate's choices have always switched off."""
        if not (self._space.choices and np.isnan(points).any()):
            return candidates
        chosen = (points == 1) * self._space.is_choice
        is_known = chosen.sum(axis=0) >= _EVIDENCE_OF_A_BRANCH
        switches_off = is_known[:, None] & (chosen.T @ ~np.isnan(points) == 0)
        switches_off &= self._space.owners[:, None] != self._space.owners
        return np.where((candidates * self._space.is_choice) @ switches_off > 0, np.nan, candidates)


def _arrays(results: list[Result]) -> tuple[Array, Array]:
    return np.array([r.point for r in results]), np.array([r.score[1] for r in results])


def _is_informative(ranked: list[Result]) -> bool:
    return len(ranked) >= _FEWEST_RESULTS and ranked[0].score[1] / 2 < ranked[-1].score[1] / 2


@cache
def _blas_libraries() -> ThreadpoolController:
    return ThreadpoolController().select(user_api="blas")


@contextmanager
def _one_blas_thread() -> Iterator[None]:
    """More threads are slower on matrices this small, and would change the last digits."""
    with _blas_lock, _blas_libraries().limit(limits=1):
        yield
