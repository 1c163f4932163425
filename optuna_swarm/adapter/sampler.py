"""The Optuna sampler that runs any algorithm, and the text that identifies a sampler."""

import copy
import threading
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, ClassVar, Self
from weakref import WeakKeyDictionary

import numpy as np
from optuna import Study
from optuna.distributions import BaseDistribution
from optuna.samplers import BaseSampler
from optuna.storages import BaseStorage
from optuna.trial import FrozenTrial, TrialState

from optuna_swarm.adapter import private, tags
from optuna_swarm.adapter.conversions import (
    CARRIED_KEY,
    GENERATION_KEY,
    OWN_GENERATION_KEY,
    UNROUNDED_KEY,
    make_axis,
    stored_generation,
    to_param,
)
from optuna_swarm.adapter.replay import Settings, StudyReplay
from optuna_swarm.algorithms.base import VARIANTS, Algorithm, Variant, check_variant, with_variant
from optuna_swarm.engine.schedule import SMALLEST_POPULATION, optional_whole_number


class SwarmSampler(BaseSampler):
    """A sampler that proposes trials in generations, by the rules of an :class:`Algorithm`.

    It is the base of all samplers in this package. Use it directly for an algorithm of your own.
    The study is the only state, so a study that is stopped between trials and resumed gets the
    trials of an unbroken one. Every trial carries the user attribute ``generation``. A study may
    have several objectives.

    Args:
        algorithm: The update rules, with their constants. The sampler keeps a copy.
        n_trials: How many trials the study is to hold in all; the schedules span them. Without
            it, or past it, the search runs in cycles of growing length that keep the best points.
        population_size: The number of members, at least 4. By default it is the paper's for
            ``"published"``, and otherwise follows from the number of parameters and trials.
        seed: The seed of all random numbers. Without it, one is drawn and stored in the study.
        variant: ``"published"`` follows the paper, which may favour optima near zero.
            ``"unbiased"`` removes that bias and does not repeat a point. ``"guided"`` also
            draws many candidates for each trial, and lets a surrogate pick one.

    Raises:
        ValueError: If an argument is out of range.

    Example:
        >>> import optuna
        >>> class TowardsTheLeader(Algorithm):
        ...     def propose(self, slot, draws):
        ...         x = self.members.points[slot]
        ...         return x + 2 * draws.vector() * (self.leader - x)
        >>> study = optuna.create_study(sampler=SwarmSampler(TowardsTheLeader(), seed=0))
        >>> study.optimize(lambda trial: (trial.suggest_float("x", -5, 5) - 2) ** 2, n_trials=30)
        >>> round(study.best_params["x"])
        2
    """

    _tag: ClassVar[str] = "SwarmSampler"
    #: The variants that this class accepts.
    variants: ClassVar[tuple[str, ...]] = VARIANTS

    def __init__(
        self,
        algorithm: Algorithm,
        *,
        n_trials: int | None = None,
        population_size: int | None = None,
        seed: int | None = None,
        variant: Variant = "guided",
    ) -> None:
        check_variant(variant, self.variants)
        self._settings = Settings(
            with_variant(algorithm, variant),
            variant,
            optional_whole_number("n_trials", n_trials, 1),
            optional_whole_number("population_size", population_size, SMALLEST_POPULATION),
            optional_whole_number("seed", seed, 0),
        )
        self._drop_caches()

    def _drop_caches(self) -> None:
        self._lock = threading.RLock()
        self._replays: WeakKeyDictionary[BaseStorage, dict[str, StudyReplay]] = WeakKeyDictionary()

    def __getstate__(self) -> dict[str, Any]:
        caches = ("_lock", "_replays")
        return {name: value for name, value in vars(self).items() if name not in caches}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self._drop_caches()

    def __repr__(self) -> str:
        arguments = ", ".join(f"{name}={value!r}" for name, value in vars(self._settings).items())
        return f"{type(self).__name__}({arguments})"

    @property
    def variant(self) -> str:
        """``"published"``, ``"unbiased"`` or ``"guided"``."""
        return self._settings.variant

    @property
    def settings(self) -> Settings:
        """The ``algorithm``, ``variant``, ``n_trials``, ``population_size`` and ``seed``."""
        return self._settings

    def for_run(self, n_trials: int, seed: int) -> Self:
        """Copy the sampler for one run of a comparison.

        Args:
            n_trials: The copy's budget, unless this sampler has one.
            seed: The copy's seed.

        Returns:
            A new sampler with the same algorithm and variant.
        """
        twin, budget = copy.copy(self), self._settings.n_trials or n_trials
        twin._settings = replace(self._settings, n_trials=budget, seed=seed)
        return twin

    def before_trial(self, study: Study, trial: FrozenTrial) -> None:
        """Give a new trial its place in the schedule, and its user attribute ``generation``.

        Args:
            study: The study that is being optimised.
            trial: The trial that has just started.
        """
        with self._lock:
            generation = self._replay(study, trial).begin_trial(study, trial.number)
        is_ours = private.is_retry(trial) and OWN_GENERATION_KEY not in trial.system_attrs
        if GENERATION_KEY in trial.user_attrs and not is_ours:
            private.set_trial_system_attr(study, trial, OWN_GENERATION_KEY, generation)
        else:
            private.set_trial_user_attr(study, trial, GENERATION_KEY, generation)

    def after_trial(
        self, study: Study, trial: FrozenTrial, state: TrialState, values: Sequence[float] | None
    ) -> None:
        """Keep the trial's generation elsewhere, if the objective has set ``generation`` itself.

        Args:
            study: The study that is being optimised.
            trial: The trial that is about to finish.
            state: Its state. It is not used.
            values: Its values. They are not used.
        """
        with self._lock:
            replay = self._replays.get(private.storage_of(study), {}).get(study.study_name)
            generation = replay.end_trial(trial.number) if replay else None
        if generation is not None and generation != stored_generation(trial):
            private.set_trial_system_attr(study, trial, OWN_GENERATION_KEY, generation)

    def infer_relative_search_space(
        self, study: Study, trial: FrozenTrial
    ) -> dict[str, BaseDistribution]:
        """Find the parameters that are searched together.

        Args:
            study: The study that is being optimised.
            trial: The running trial.

        Returns:
            The latest distribution of every parameter that a finished trial has used, conditional
            ones included.
        """
        with self._lock:
            replay = self._replay(study, trial)
            replay.refresh(study, trial.number)
            return dict(replay.distributions)

    def sample_relative(
        self, study: Study, trial: FrozenTrial, search_space: dict[str, BaseDistribution]
    ) -> dict[str, Any]:
        """Propose a trial's point by the algorithm's rules.

        Args:
            study: The study that is being optimised.
            trial: The running trial.
            search_space: The distributions from :meth:`infer_relative_search_space`.

        Returns:
            A value for each parameter of ``search_space``.
        """
        with self._lock:
            replay = self._replay(study, trial)
            proposal, known = replay.propose(study, trial), replay.distributions
        if proposal.unrounded:
            pairs = {name: [proposal.values[name], x] for name, x in proposal.unrounded.items()}
            private.set_trial_system_attr(study, trial, UNROUNDED_KEY, pairs)
        if proposal.carried:
            carried = {name: np.asarray(value).tolist() for name, value in proposal.carried.items()}
            private.set_trial_system_attr(study, trial, CARRIED_KEY, carried)
        return {
            name: to_param(distribution, proposal.values[name])
            if known.get(name) == distribution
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
        """Sample a parameter that is new, or whose new range does not hold the proposed value.

        Args:
            study: The study that is being optimised.
            trial: The running trial.
            param_name: The parameter's name.
            param_distribution: Its distribution in this trial.

        Returns:
            A random value for a new parameter, and otherwise the proposal scaled to the new range.
        """
        axis = make_axis(param_distribution)
        with self._lock:
            value = self._replay(study, trial).single_value(trial, param_name, axis)
        return to_param(param_distribution, value)

    def _replay(self, study: Study, trial: FrozenTrial) -> StudyReplay:
        replays = self._replays.setdefault(private.storage_of(study), {})
        if study.study_name not in replays:
            replays[study.study_name] = StudyReplay(self._settings, study, trial.number)
        return replays[study.study_name]


def sampler_identity(sampler: BaseSampler) -> str:
    """Return a text that tells a sampler from others, to store beside its results.

    The text of a swarm sampler holds all of its settings, and stays the same in later releases.
    Any other sampler is known only by the name of its class. An :class:`Algorithm` of your own is
    known by its class name and attributes, or by its ``__repr__`` if you have given it one.

    Args:
        sampler: Any Optuna sampler.

    Returns:
        One line of text.

    Example:
        >>> from optuna_swarm import make_sampler
        >>> sampler_identity(make_sampler("tpe"))
        'TPESampler'
        >>> sampler_identity(make_sampler("gwo", seed=1))  # doctest: +ELLIPSIS
        "GWOSampler(algorithm=Wolves(), variant='unbiased', n_trials=None, ..., seed=1)"
    """
    if not isinstance(sampler, SwarmSampler):
        return type(sampler).__name__
    settings = sampler._settings
    arguments = {
        "algorithm": tags.algorithm_identity(settings.algorithm),
        "variant": f"'{settings.variant}'",
        "n_trials": str(settings.n_trials),
        "population_size": str(settings.population_size),
        "seed": str(settings.seed),
    }
    return tags.without_addresses(tags.identity(sampler, arguments))
