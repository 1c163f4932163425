"""A forecast from the target's own past, by a kernel over time.

The series is taken as a sum of noise, levels, slopes and seasonal patterns that each fade at their
own rate, as in structural models (Harvey 1989). Their variances are fitted by likelihood. The best
forecast is then a fixed weighting of the latest moves, much as in exponential smoothing.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.linalg import solve_triangular, toeplitz

from kelm_models.arrays import Array, Rows

_LEVELS, _SLOPES, _PATTERNS = (0, 0.5, 0.8, 0.95), (0.5, 0.8, 0.95, 0.99), (0.5, 0.9, 0.99)
_ROUNDS = 25


@dataclass
class Smoother:
    """Forecasts the change from the origin, from a window of the target that runs back from it.

    Attributes:
        covariances: Of two moves from step to step, by how far apart they are.
        length: The steps in a window.
        floor: If the series is taken in logarithms, the least value that they are taken of.
    """

    covariances: Array
    length: int
    floor: float | None

    def __post_init__(self) -> None:
        n_moves, covariances = self.length - 1, self.covariances
        factor = np.linalg.cholesky(toeplitz(covariances[:n_moves]))
        self._whitening = solve_triangular(factor, np.eye(n_moves), lower=True).T
        apart = np.arange(n_moves)[:, None] + np.arange(1, len(covariances) - n_moves + 1)
        self._weights = self._whitening.T @ covariances[apart].cumsum(axis=1)

    @classmethod
    def fit(
        cls, windows: Array, series: Rows, seasons: Sequence[int], last: int, floor: float | None
    ) -> tuple[Smoother, float]:
        """Also gives the loss, by which fits with and without logarithms compare.

        The ``windows`` are whole, and in the order of time. Each of their ``series`` has its own
        scale, and ``last`` is the farthest step.
        """
        moves = _moves(windows, floor)
        squares = (
            np.bincount(series, np.mean(moves**2, axis=1))[series] / np.bincount(series)[series]
        )
        sizes = np.sqrt(squares + 1e-12 * squares.mean() + 1e-200)
        moves /= sizes[:, None]
        n_moves = moves.shape[1]
        parts = _parts(n_moves + last, [s for s in seasons if s <= n_moves])
        weights = np.linspace(0.05, 1, len(moves))  # later windows are more like those to come
        scatter = (moves.T * weights) @ moves / weights.sum()
        scale = np.trace(scatter) / n_moves or 1.0
        apart = np.abs(np.subtract.outer(*[np.arange(n_moves)] * 2))
        variances = np.full(len(parts), 1 / len(parts))
        for _ in range(_ROUNDS):  # each round lowers the loss, and keeps the variances positive
            covariances = variances @ parts + 1e-8 * (np.arange(parts.shape[1]) == 0)
            inverse = np.linalg.inv(covariances[apart])
            pull, push = (
                parts[:, :n_moves] @ np.bincount(apart.ravel(), own.ravel())
                for own in (inverse @ scatter @ inverse / scale, inverse)
            )
            variances *= np.maximum(pull / push, 1e-2) ** 0.75
        loss = np.log(scale) + np.linalg.slogdet(covariances[apart])[1] / n_moves
        loss += 2 * np.average(np.log(sizes), weights=weights)
        if floor is not None:
            loss += 2 * np.average(np.log(np.maximum(windows, floor)).mean(axis=1), weights=weights)
        return cls(covariances, n_moves + 1, floor), float(loss)

    def __call__(self, windows: Array) -> Array:
        """A column for each step from 1. A window that ends early tells nothing more from there."""
        moves = _moves(windows, self.floor)
        is_gap = np.isnan(moves)
        surprises = np.where(is_gap, 0, np.nan_to_num(moves) @ self._whitening)
        changes = surprises @ self._weights
        if self.floor is None:
            return changes
        return np.maximum(windows[:, :1], self.floor) * np.expm1(np.minimum(changes, 3))


def _moves(windows: Array, floor: float | None) -> Array:
    return -np.diff(windows if floor is None else np.log(np.maximum(windows, floor)), axis=1)


def _parts(n_lags: int, seasons: Sequence[int]) -> Array:
    """For each part of a series, the correlations of its moves."""
    lags = np.abs(np.arange(-1, n_lags + 1))
    values = [float(rate) ** lags for rate in _LEVELS]
    for season in seasons:
        angles = 2 * np.pi * lags / season
        shapes = (lags % season == 0) - 1 / season, np.cos(angles) + np.cos(2 * angles) / 4
        values += [shape * rate ** (lags / season) for shape in shapes for rate in _PATTERNS]
    slopes = [float(rate) ** lags[1:-1] for rate in (0, *_SLOPES, 1)]
    parts = np.vstack([-np.diff(values, 2, axis=1), slopes])
    return parts / parts[:, :1]
