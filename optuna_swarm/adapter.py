"""The one class that turns an algorithm into an Optuna sampler."""

from __future__ import annotations

import copy
import threading
from dataclasses import replace
from numbers import Integral
from typing import Any, ClassVar, Literal, Self, TypeAlias, TypedDict
from weakref import WeakKeyDictionary

from optuna import Study
from optuna.distributions import BaseDistribution
from optuna.samplers import BaseSampler
from optuna.storages import BaseStorage
from optuna.trial import FrozenTrial

from optuna_swarm import _optuna
from optuna_swarm.algorithms.base import Algorithm
from optuna_swarm.plan import SMALLEST_POPULATION
from optuna_swarm.results import UNROUNDED_KEY
from optuna_swarm.space import make_axis, to_param
from optuna_swarm.tracker import Settings, Tracker

Variant: TypeAlias = Literal["published", "unbiased", "guided"]


class SamplerOptions(TypedDict, total=False):
    n_trials: int | None
    population_size: int | None
    seed: int | None
    variant: Variant


class SwarmSampler(BaseSampler):
    """Proposes trials in generations, by the rules of an :class:`Algorithm`.

    The study is the only state, so a study that is stopped between trials and resumed gets the
    trials of an unbroken one. Every trial carries the user attribute ``generation``.

    Args:
        algorithm: The update rules, with their constants.
        n_trials: How many trials the study is to hold in all; the schedules span them. Without
            it, or past it, the search runs in cycles of growing length that keep the best points.
        population_size: At least 4. By default the source's for ``"published"``, and otherwise
            sized from the number of parameters and trials.
        seed: Without it, a seed is drawn once and stored in the study.
        variant: ``"published"`` follows the source, which favours optima near zero.
            ``"unbiased"`` removes that bias and does not repeat a point. ``"guided"`` also
            draws many candidates for each trial, and lets a surrogate pick one.
    """

    variants: ClassVar[tuple[str, ...]] = ("published", "unbiased", "guided")

    def __init__(
        self,
        algorithm: Algorithm,
        *,
        n_trials: int | None = None,
        population_size: int | None = None,
        seed: int | None = None,
        variant: Variant = "guided",
    ) -> None:
        if variant not in self.variants:
            raise ValueError(f"variant must be one of {self.variants}, got {variant!r}.")
        algorithm = copy.deepcopy(algorithm)
        algorithm.published = variant == "published"
        algorithm.guided = variant == "guided"
        self._settings = Settings(
            algorithm,
            variant,
            _whole_number("n_trials", n_trials, 1),
            _whole_number("population_size", population_size, SMALLEST_POPULATION),
            _whole_number("seed", seed, 0),
        )
        self._drop_caches()

    def _drop_caches(self) -> None:
        self._lock = threading.RLock()
        self._trackers: WeakKeyDictionary[BaseStorage, dict[str, Tracker]] = WeakKeyDictionary()

    def __getstate__(self) -> dict[str, Any]:
        caches = ("_lock", "_trackers")
        return {name: value for name, value in vars(self).items() if name not in caches}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self._drop_caches()

    def __repr__(self) -> str:
        arguments = ", ".join(f"{name}={value!r}" for name, value in vars(self._settings).items())
        return f"{type(self).__name__}({arguments})"

    @property
    def variant(self) -> str:
        return self._settings.variant

    def for_run(self, n_trials: int, seed: int) -> Self:
        """A copy with this seed, and with this budget unless it has one."""
        twin, budget = copy.copy(self), self._settings.n_trials or n_trials
        twin._settings = replace(self._settings, n_trials=budget, seed=seed)
        return twin

    def before_trial(self, study: Study, trial: FrozenTrial) -> None:
        # An error raised here would leave the trial running; the sampling methods raise it.
        if len(study.directions) == 1:
            with self._lock:
                generation = self._tracker(study, trial).open_trial(study, trial.number)
            _optuna.set_trial_user_attr(study, trial, "generation", generation)

    def infer_relative_search_space(
        self, study: Study, trial: FrozenTrial
    ) -> dict[str, BaseDistribution]:
        with self._lock:
            tracker = self._tracker(study, trial)
            tracker.refresh(study, trial.number)
            return dict(tracker.survey.space.distributions)

    def sample_relative(
        self, study: Study, trial: FrozenTrial, search_space: dict[str, BaseDistribution]
    ) -> dict[str, Any]:
        with self._lock:
            tracker = self._tracker(study, trial)
            proposal, space = tracker.propose(study, trial.number), tracker.survey.space
        if proposal.unrounded:
            _optuna.set_trial_system_attr(study, trial, UNROUNDED_KEY, proposal.unrounded)
        return {
            name: to_param(space.axes[name], proposal.values[name])
            if space.distributions.get(name) == distribution
            else self.sample_independent(study, trial, name, distribution)
            for name, distribution in search_space.items()
        }

    def sample_independent(
        self,
        study: Study,
        trial: FrozenTrial,
        param_name: str,
        param_distribution: BaseDistribution,
    ) -> Any:
        """Serves a parameter that is new, or whose range has left the proposal outside it."""
        axis = make_axis(param_distribution)
        with self._lock:
            value = self._tracker(study, trial).single_value(trial.number, param_name, axis)
        return to_param(axis, value)

    def _tracker(self, study: Study, trial: FrozenTrial) -> Tracker:
        if len(study.directions) > 1:
            raise ValueError(
                f"{type(self).__name__} optimises one objective. "
                "For several, use optuna.samplers.NSGAIISampler."
            )
        trackers = self._trackers.setdefault(_optuna.storage_of(study), {})
        if study.study_name not in trackers:
            trackers[study.study_name] = Tracker(self._settings, study, trial.number)
        return trackers[study.study_name]


def _whole_number(name: str, value: int | None, smallest: int) -> int | None:
    if value is None:
        return None
    if not isinstance(value, Integral) or value < smallest:
        raise ValueError(f"{name} must be a whole number of at least {smallest}, got {value!r}.")
    return int(value)
