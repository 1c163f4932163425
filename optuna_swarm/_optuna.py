"""The private Optuna names that samplers need, in one place.

Optuna has no public way to write system attributes, and under ``HyperbandPruner`` the study that
a sampler is given hides the trials of other brackets.
"""

from typing import Any

from optuna import Study
from optuna.samplers import BaseSampler
from optuna.samplers._lazy_random_state import LazyRandomState
from optuna.storages import BaseStorage
from optuna.trial import FrozenTrial, TrialState, create_trial


def storage_of(study: Study) -> BaseStorage:
    return study._storage


def all_trials(study: Study) -> list[FrozenTrial]:
    """Every trial, indexed by its number. They are not copies."""
    trials = study._storage.get_all_trials(study._study_id, deepcopy=False)
    if not trials or trials[-1].number == len(trials) - 1:
        return trials
    # While threads add trials, Optuna's cache of a database can hold one and lack an earlier one.
    known = {trial.number: trial for trial in trials}
    return [known.get(number) or _unseen(number) for number in range(max(known) + 1)]


def _unseen(number: int) -> FrozenTrial:
    trial = create_trial(state=TrialState.WAITING)
    trial.number = number
    return trial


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


def seed_sampler(sampler: BaseSampler, *key: int) -> None:
    """Seed the generators of one of Optuna's samplers, which take a seed only when built."""
    for place, part in enumerate(vars(sampler).values()):
        if isinstance(part, BaseSampler):
            seed_sampler(part, *key, place)
        elif isinstance(part, LazyRandomState):
            part.rng.seed([*key, place])
