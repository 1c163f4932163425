"""The private Optuna names that samplers need, in one place.

Optuna has no public way to write system attributes, and under ``HyperbandPruner`` the study that
a sampler is given hides the trials of other brackets.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
from optuna import Study
from optuna.samplers import BaseSampler, PartialFixedSampler, QMCSampler
from optuna.samplers._lazy_random_state import LazyRandomState
from optuna.storages import BaseStorage
from optuna.trial import FrozenTrial, TrialState, create_trial


def storage_of(study: Study) -> BaseStorage:
    return study._storage


def all_trials(study: Study) -> list[FrozenTrial]:
    """Return every trial, indexed by its number. The trials are not copies."""
    trials = study._storage.get_all_trials(study._study_id, deepcopy=False)
    if not trials or trials[-1].number == len(trials) - 1:
        return trials
    # While threads add trials, Optuna's cache of a database can hold one and lack an earlier one.
    known = {trial.number: trial for trial in trials}
    return [known.get(number) or _placeholder(number) for number in range(max(known) + 1)]


def _placeholder(number: int) -> FrozenTrial:
    trial = create_trial(state=TrialState.WAITING)
    trial.number = number
    return trial


def fixed_params(study: Study, trial: FrozenTrial) -> dict[str, Any]:
    """Return the parameters that ``enqueue_trial`` or a ``PartialFixedSampler`` has settled."""
    is_partial = isinstance(study.sampler, PartialFixedSampler)
    by_sampler = vars(study.sampler)["_fixed_params"] if is_partial else {}
    return by_sampler | trial.system_attrs.get("fixed_params", {})


def is_retry(trial: FrozenTrial) -> bool:
    """Return whether a trial repeats a failed one, whose attributes it has then taken over."""
    return "failed_trial" in trial.system_attrs


def get_study_attr(study: Study, key: str) -> Any:
    return study._storage.get_study_system_attrs(study._study_id).get(key)


def set_study_attr(study: Study, key: str, value: Any) -> None:
    study._storage.set_study_system_attr(study._study_id, key, value)


def set_trial_system_attr(study: Study, trial: FrozenTrial, key: str, value: Any) -> None:
    study._storage.set_trial_system_attr(trial._trial_id, key, value)


def set_trial_user_attr(study: Study, trial: FrozenTrial, key: str, value: Any) -> None:
    study._storage.set_trial_user_attr(trial._trial_id, key, value)
    # The objective reads ``trial.user_attrs`` from this snapshot, not from the storage.
    trial.user_attrs[key] = value


def seed_qmc(sampler: BaseSampler, seed: int) -> None:
    """Give a ``QMCSampler`` that has not been used the scrambling of a seed."""
    if isinstance(sampler, QMCSampler):
        sampler._seed = seed


def seed_sampler(sampler: BaseSampler, seed: int | Sequence[int]) -> None:
    """Seed one of Optuna's samplers in place. Optuna itself takes a seed only in the constructor.

    Optuna's samplers restart their random numbers on resume, and workers with one seed repeat each
    other. Seeding by the trial's number avoids both. Swarm samplers do that themselves, and are
    left as they are. So are the order of a ``GridSampler`` and the scrambling of a ``QMCSampler``,
    which must stay the same throughout a study.

    Args:
        sampler: The sampler. Samplers within it are seeded too.
        seed: With a whole number, the sampler goes on as if it were newly built with that seed.
            With a sequence of them, such as a seed and a trial's number, each of the sampler's
            generators gets a stream of its own.

    Example:
        >>> import optuna
        >>> def first_value(sampler):
        ...     return optuna.create_study(sampler=sampler).ask().suggest_float("x", 0, 1)
        >>> sampler = optuna.samplers.TPESampler()
        >>> seed_sampler(sampler, 7)
        >>> first_value(sampler) == first_value(optuna.samplers.TPESampler(seed=7))
        True
    """
    for place, part in enumerate(vars(sampler).values()):
        part_seed = seed if isinstance(seed, int | np.integer) else [*seed, place]
        if isinstance(part, BaseSampler):
            seed_sampler(part, part_seed)
        elif isinstance(part, LazyRandomState):
            part.rng.seed(part_seed)
