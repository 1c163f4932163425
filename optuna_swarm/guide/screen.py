"""Screening: scoring the candidates of a trial with the surrogate."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress

import numpy as np
from numpy.typing import NDArray

from optuna_swarm.algorithms.draws import Array
from optuna_swarm.guide.acquisition import LossModel, choose_acquisition
from optuna_swarm.guide.archive import Archive, Observation, stack_losses, stack_points
from optuna_swarm.guide.covariance import Layout
from optuna_swarm.guide.hyperparameters import ONE_LOSS, ONE_OF_SEVERAL, Hyperparameters
from optuna_swarm.guide.relevance import fit_relevant
from optuna_swarm.guide.risk import SetbackRisk
from optuna_swarm.guide.threads import one_blas_thread

_FEWEST_RESULTS = 4
# A candidate's uncertainty is scaled by its chance of success to this power.
_CAUTION = 24
# Uncertainty counts this many times at the start of a cycle, and the inverse at its end.
_EARLY_EXPLORATION = 1.5
# Pending trials already explore, by keeping each other apart.
_EXPLORATION_IF_PENDING = 0.7
# A choice seen this often, and never with some parameter, is taken to switch that one off.
_EVIDENCE_OF_A_BRANCH = 3

# The BLAS limit holds for the whole process, so threads must set and restore it in turn.
_blas_lock = threading.Lock()


class Screen:
    """Models an archive for each trial. Its only state is a cache of the last fit."""

    def __init__(self, layout: Layout) -> None:
        self._layout = layout
        self._fitted: tuple[list[int], dict[int, Hyperparameters]] = [], {}

    @contextmanager
    def surrogate(
        self, archive: Archive, pending: Array, progress: float, rng: np.random.Generator
    ) -> Iterator[Surrogate]:
        """Model an archive that has results, and the points that are being evaluated."""
        measured, models = archive.measured(), []
        points, losses = stack_points(measured), stack_losses(measured)
        exploration = _EARLY_EXPLORATION ** (1 - 2 * progress)
        exploration *= _EXPLORATION_IF_PENDING if len(pending) else 1
        with _blas_lock, one_blas_thread():
            with suppress(np.linalg.LinAlgError):
                models = [
                    LossModel(hyper, np.vstack([points, pending]), losses[:, column])
                    for column, hyper in self._hyperparameters(archive.snapshot).items()
                    if _is_informative(losses[:, column])
                ]
            risk = SetbackRisk(measured, archive.setbacks, self._layout, len(pending))
            yield Surrogate(models, risk, points, self._layout, exploration, rng)

    def _hyperparameters(self, snapshot: list[Observation]) -> dict[int, Hyperparameters]:
        numbers = [result.number for result in snapshot]
        if self._fitted[0] != numbers:
            points, losses = stack_points(snapshot), stack_losses(snapshot)
            prior = ONE_LOSS if losses.shape[1] == 1 else ONE_OF_SEVERAL
            fits = {
                column: fit_relevant(points, values, self._layout, prior)
                for column, values in enumerate(losses.T)
                if _is_informative(values)
            }
            self._fitted = numbers, fits
        return self._fitted[1]


class Surrogate:
    """The models of the losses and of the risk, which score the candidates of one trial.

    Attributes:
        n_losses: The number of losses that it can predict.
        donor: A good result's point, with NaN for the parameters that it did not use.
        is_idle: For each coordinate, whether nothing seems to depend on it.
    """

    def __init__(
        self,
        models: list[LossModel],
        risk: SetbackRisk,
        points: Array,
        layout: Layout,
        exploration: float,
        rng: np.random.Generator,
    ) -> None:
        self._acquisition, donor = choose_acquisition(models, rng)
        self._risk, self._exploration = risk, exploration
        self._switches = _switches(points, layout)
        self.n_losses, self.donor = len(models), points[donor]
        # A parameter that moves no loss may still decide whether a trial succeeds.
        self.is_idle = np.full(points.shape[1], bool(models) and not risk.is_possible)
        for model in models:
            self.is_idle &= np.isinf(model.hyper.scaling.spread)

    def __call__(self, candidates: Array) -> tuple[Array, NDArray[np.bool_]]:
        """Return each candidate's acquisition value, and whether a setback is likely."""
        if self._switches is not None:
            candidates = np.where(candidates @ self._switches > 0, np.nan, candidates)
        risk = self._risk(candidates)
        # The process learns nothing from failed trials, so its uncertainty there never falls.
        # That uncertainty must count for less, or it would draw trials for ever.
        exploration = self._exploration * (1 - np.minimum(risk, 0.5)) ** _CAUTION
        return self._acquisition(candidates, exploration), risk > 0.5


def _switches(points: Array, layout: Layout) -> Array | None:
    """Return which choices have never been seen together with which conditional parameters."""
    if not (layout.is_choice.any() and np.isnan(points).any()):
        return None
    chosen = ((points == 1) & layout.is_choice).astype(float)
    is_known = chosen.sum(axis=0) >= _EVIDENCE_OF_A_BRANCH
    is_unseen = chosen.T @ ~np.isnan(points) == 0
    return (is_known[:, None] & is_unseen & (layout.owners[:, None] != layout.owners)).astype(float)


def _is_informative(values: Array) -> bool:
    """Return whether there are enough results to fit, and their values are not all the same."""
    return bool(len(values) >= _FEWEST_RESULTS and values.min() / 2 < values.max() / 2)
