"""One run of a comparison, its result, and the base class of the runners."""

import re
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from optuna.samplers import BaseSampler
from optuna.trial import FrozenTrial

from optuna_swarm.algorithms.draws import Array
from optuna_swarm.comparison.fingerprints import (
    Fingerprint,
    changes,
    digest,
    fingerprint,
    unchanged,
)
from optuna_swarm.comparison.samplers import NO_VARIANT, Entrant, build_sampler, sampler_fingerprint

# Two evaluations of one point may differ by this share, since sums may be taken in another order.
_ROUNDING = 1e-9


@dataclass(frozen=True)
class ComparisonRun:
    """One run of a comparison: one sampler on one model or objective, with one seed.

    Attributes:
        model: The name of the model or objective.
        entrant: The sampler, with its ``name`` in the tables, its ``variant`` (``None`` for
            Optuna's own samplers) and a ``label`` of both. For a sampler that was given as
            ``"woa:published"``, the name is its key for :func:`make_sampler`, here ``"woa"``.
        seed: The seed of this run.

    Example:
        >>> from optuna_swarm import compare
        >>> def objective(trial):
        ...     return trial.suggest_float("x", 0, 1)
        >>> run = compare(objective, ["woa:published"], n_trials=5, seeds=1, n_jobs=1).runs[0].run
        >>> run.entrant.label, run.name
        ('woa (published)', 'objective-woa-published-0')
    """

    model: str
    entrant: Entrant
    seed: int

    @property
    def name(self) -> str:
        """A name that no other run has, and that is safe as a file name on any system."""
        label = f"{self.model}-{self.entrant.name}-{self.entrant.variant or NO_VARIANT}"
        safe = re.sub(r"[^a-z0-9-]", "_", label)[:60]
        return f"{safe}-{self.seed}" if safe == label else f"{safe}-{digest(label)}-{self.seed}"

    def make_sampler(self, n_trials: int) -> BaseSampler:
        """Build the sampler of this run.

        Args:
            n_trials: The budget, for a swarm sampler that was given without one.

        Returns:
            A new sampler. One of Optuna's that was given as an object is copied as it is, so
            pass it to :func:`seed_sampler`.
        """
        return build_sampler(self.entrant.source, n_trials, self.seed)


@dataclass(frozen=True, eq=False)
class Steps:
    """A curve over ``length`` trials that takes each of ``values`` from one of ``trials`` on."""

    trials: NDArray[np.intp]
    values: Array
    length: int

    @classmethod
    def of(cls, curve: ArrayLike, most: int | None = None) -> Self:
        """Keep where a curve changes, or only where it has changed at ``most`` even distances."""
        values = np.asarray(curve, float)
        trials = np.arange(len(values))
        if most and len(values) > most:
            trials = np.append(0, np.arange(1, most + 1) * len(values) // most - 1)
        kept = values[trials]
        is_new = ~np.isnan(kept)
        is_new[1:] &= kept[1:] != kept[:-1]
        return cls(trials[is_new], kept[is_new], len(values))

    def at(self, trials: NDArray[np.intp]) -> Array:
        """Return the values after these trials, counted from 0, and NaN before the first step."""
        return np.append(np.nan, self.values)[np.searchsorted(self.trials, trials, side="right")]


@dataclass(frozen=True, eq=False)
class RunResult:
    """What one run of a comparison found.

    Attributes:
        run: The run's model, sampler and seed.
        params: The parameters of the best trial. With several objectives, or without a feasible
            trial, there is none.
        test: Test metrics by name, if there are any.
        seconds: The time that the run took, since it was last resumed.
        steps: :attr:`curve`, in compact form.
        path: A digest of the points that were tried, which tells whether seeds made a difference.
        validation: A score of the run that its search has not seen, if it gave one.
        front: With several objectives, the feasible trials on the run's Pareto front.
        losses: With several objectives, a row for each trial, from which the curve is measured.
        is_current: False if it was stored by a release whose samplers may take other steps.
        is_infeasible: Whether all complete trials broke a constraint, with one objective.
        population_size: The number of members that a swarm sampler started with.
    """

    run: ComparisonRun
    params: dict[str, Any]
    test: dict[str, float | None]
    seconds: float
    steps: Steps = field(repr=False)
    path: str = field(repr=False)
    validation: float | None = None
    front: list[FrozenTrial] = field(default_factory=list, repr=False)
    losses: Array = field(default_factory=lambda: np.empty((0, 0)), repr=False)
    is_current: bool = field(default=True, repr=False)
    is_infeasible: bool = field(default=False, repr=False)
    population_size: int | None = field(default=None, repr=False)

    @property
    def curve(self) -> list[float]:
        """The best score after each trial, and NaN until there is one, or else the hypervolume."""
        return self.steps.at(np.arange(self.steps.length)).tolist()

    @property
    def score(self) -> float:
        """What the run is ranked by: its validation score, or else its best one."""
        return float(self.steps.values[-1]) if self.validation is None else self.validation


class Runner(ABC):
    """Runs and stores the runs on one problem. Jobs run in workers, and all else in the caller."""

    def __init__(self, subject: Any, n_trials: int, folder: Path | None, noisy: bool) -> None:
        self._subject, self._n_trials, self._folder, self._noisy = subject, n_trials, folder, noisy
        self._before: dict[str, Fingerprint] = {}

    def note_fingerprint(self, run: ComparisonRun) -> None:
        """Digest the objective and the sampler in the calling process, before any run."""
        if run.entrant.label not in self._before:
            self._before[run.entrant.label] = self._fingerprint(run)

    def is_as_noted(self, run: ComparisonRun) -> bool:
        """Return whether this process has the caller's objective and sampler."""
        return not changes(self._before[run.entrant.label], self._fingerprint(run))

    def _changes(self, run: ComparisonRun, stored: Fingerprint) -> list[str]:
        return changes(stored, self._before[run.entrant.label])

    def _stable_fingerprint(self, run: ComparisonRun) -> Fingerprint:
        return unchanged(self._before[run.entrant.label], self._fingerprint(run))

    def _fingerprint(self, run: ComparisonRun) -> Fingerprint:
        own = fingerprint(run.model, self._subject)
        return own | sampler_fingerprint(run.entrant, self._n_trials)

    @abstractmethod
    def recall_job(self, run: ComparisonRun) -> Callable[[], Any] | None:
        """Return a job that checks what is stored of a run, if anything is.

        The job raises :class:`StaleError`, or gives ``None`` for a run that has not finished.
        """

    @abstractmethod
    def run_job(self, run: ComparisonRun) -> Callable[[], Any]:
        """Return a job that brings a run to its end."""

    @abstractmethod
    def keep(self, run: ComparisonRun, outcome: Any) -> RunResult:
        """Store what a job gave, unless the job has done that, and return the run's result."""


class StaleError(ValueError):
    """A stored run of a comparison is not what the same run would give now.

    Example:
        >>> import tempfile
        >>> from optuna_swarm import Problem, compare
        >>> with tempfile.TemporaryDirectory() as out:
        ...     for f in (min, max):
        ...         try:
        ...             _ = compare(Problem(f, [(0, 1)] * 2), "de", n_trials=50, out=out, n_jobs=1)
        ...         except StaleError as error:
        ...             print(str(error)[:21])
        objective has changed
    """


def stale_point(run: ComparisonRun, then: object, now: object, changed: list[str]) -> StaleError:
    noise = " If it is noisy and has not changed, pass noisy=True." * (not changed)
    return StaleError(
        f"{run.model} has changed since {run.entrant.label} ran on it{_since(changed)}: a "
        f"stored point gave {then} then, and gives {now} now. Nothing was overwritten. Use "
        f"another folder, or another name for the problem.{noise}"
    )


def stale_run(run: ComparisonRun, changed: list[str]) -> StaleError:
    return StaleError(
        f"The stored run of {run.entrant.label} on {run.model} cannot be shown to be what it "
        f"would give now{_since(changed)}. Nothing was overwritten. Use another folder, or "
        "give the sampler or the problem that has changed a new name."
    )


def _since(changed: list[str]) -> str:
    return f" (changed: {', '.join(changed[:3])})" if changed else ""


def are_same(then: ArrayLike, now: ArrayLike) -> bool:
    """Return whether two lists of values differ by no more than rounding."""
    return np.shape(then) == np.shape(now) and np.allclose(then, now, _ROUNDING, 0, equal_nan=True)
