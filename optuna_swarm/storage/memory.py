"""Optuna's in-memory storage, extended to know what is not in the file yet.

This is the only module that relies on the private fields of ``InMemoryStorage``.
"""

from __future__ import annotations

import copy
import json
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

from optuna.distributions import BaseDistribution, CategoricalDistribution, distribution_to_json
from optuna.storages import BaseStorage, InMemoryStorage
from optuna.storages._in_memory import _StudyInfo
from optuna.study import StudyDirection
from optuna.trial import FrozenTrial, TrialState

from optuna_swarm.storage.database import StudyChanges


@dataclass
class _Ledger:
    is_new: bool = True
    n_saved: int = 0
    saved_unfinished: set[int] = field(default_factory=set)
    unsaved_attrs: dict[tuple[str, str], str] = field(default_factory=dict)
    # Running trials as they stood in the queue. Saved that way, they are run again after a kill.
    queued: dict[int, FrozenTrial] = field(default_factory=dict)
    before_transaction: list[FrozenTrial] | None = None

    def unsaved(self, trials: list[FrozenTrial]) -> list[FrozenTrial]:
        if self.before_transaction is not None:
            trials = self.before_transaction
        finished = [trials[n] for n in sorted(self.saved_unfinished) if _is_finished(trials[n])]
        new = [
            trial if _is_finished(trial) else self.queued.get(trial.number, trial)
            for trial in trials[self.n_saved :]
        ]
        # A running trial is saved only to keep the numbers of later ones free of gaps.
        while new and new[-1].state == TrialState.RUNNING:
            new.pop()
        return finished + [trial if _is_finished(trial) else copy.deepcopy(trial) for trial in new]

    def note_saved(self, trials: list[FrozenTrial]) -> None:
        self.is_new = False
        for trial in trials:
            self.n_saved = max(self.n_saved, trial.number + 1)
            if _is_finished(trial):
                self.saved_unfinished.discard(trial.number)
                self.queued.pop(trial.number, None)
            else:
                self.saved_unfinished.add(trial.number)


class TrackedMemory(InMemoryStorage):
    """Attributes pass through JSON on their way in, so they read the same after a resume."""

    def __init__(self) -> None:
        super().__init__()
        self._ledgers: dict[int, _Ledger] = {}

    def _before_change(self) -> None:
        """Called, with no lock held, before anything that adds to the file."""

    def _load(self, source: BaseStorage) -> None:
        # Filled in directly: the public methods would copy every trial and log every study.
        for study_id, study in enumerate(source.get_all_studies()):
            info = self._studies[study_id] = _StudyInfo(study.study_name, study.directions)
            info.user_attrs, info.system_attrs = study.user_attrs, study.system_attrs
            info.trials = source.get_all_trials(study._study_id, deepcopy=False)
            self._study_name_to_id[info.name] = self._max_study_id = study_id
            self._prev_waiting_trial_number[study_id] = 0
            for trial in info.trials:
                trial._trial_id = self._max_trial_id = self._max_trial_id + 1
                self._trial_id_to_study_id_and_number[trial._trial_id] = study_id, trial.number
                info.param_distribution.update(trial.distributions)
                self._update_cache(trial._trial_id, study_id)
            self._ledgers[study_id] = _Ledger()
            self._ledgers[study_id].note_saved(info.trials)

    def _save(self, write: Callable[[list[StudyChanges]], None]) -> None:
        """Hand over what is new. The studies stay usable while ``write`` waits for the disk."""
        pending = []
        with self._lock:
            for study_id, ledger in self._ledgers.items():
                info = self._studies[study_id]
                directions = [direction.name for direction in info.directions]
                attrs, trials = dict(ledger.unsaved_attrs), ledger.unsaved(info.trials)
                if ledger.is_new or attrs or trials:
                    changes = StudyChanges(info.name, directions, ledger.is_new, attrs, trials)
                    pending.append((ledger, changes))
        if pending:
            write([changes for _, changes in pending])
        with self._lock:
            for ledger, changes in pending:
                ledger.note_saved(changes.trials)
                ledger.unsaved_attrs = dict(ledger.unsaved_attrs.items() - changes.attrs.items())

    @contextmanager
    def transaction(self, study_name: str) -> Iterator[None]:
        """Keep all that the block does to a study's trials, or, on an error or a kill, none.

        Only one thread may use the study meanwhile.
        """
        with self._lock:
            study_id = self.get_study_id_from_name(study_name)
            info, ledger = self._studies[study_id], self._ledgers[study_id]
            before, best_trial_id = list(info.trials), info.best_trial_id
            ledger.before_transaction = before
        try:
            yield
        except BaseException:
            with self._lock:
                for trial in info.trials[len(before) :]:
                    del self._trial_id_to_study_id_and_number[trial._trial_id]
                    ledger.queued.pop(trial.number, None)
                info.best_trial_id = best_trial_id
                info.trials = [
                    ledger.queued.get(t.number, t) if t.state == TrialState.WAITING else t
                    for t in before
                ]
                self._prev_waiting_trial_number[study_id] = 0
                ledger.before_transaction = None
            raise
        ledger.before_transaction = None

    def create_new_study(
        self, directions: Sequence[StudyDirection], study_name: str | None = None
    ) -> int:
        self._before_change()
        with self._lock:
            study_id = super().create_new_study(directions, study_name)
            self._ledgers[study_id] = _Ledger()
            return study_id

    def delete_study(self, study_id: int) -> None:
        with self._lock:
            super().delete_study(study_id)
            del self._ledgers[study_id]

    def set_study_user_attr(self, study_id: int, key: str, value: Any) -> None:
        self._set_study_attr(super().set_study_user_attr, "user", study_id, key, value)

    def set_study_system_attr(self, study_id: int, key: str, value: Any) -> None:
        self._set_study_attr(super().set_study_system_attr, "system", study_id, key, value)

    def _set_study_attr(
        self, setter: Callable[..., None], kind: str, study_id: int, key: str, value: Any
    ) -> None:
        self._before_change()
        text = json.dumps(value)
        with self._lock:
            setter(study_id, key, json.loads(text))
            self._ledgers[study_id].unsaved_attrs[f"study_{kind}_attributes", key] = text

    def create_new_trial(self, study_id: int, template_trial: FrozenTrial | None = None) -> int:
        self._before_change()
        if template_trial is not None:
            template_trial = copy.copy(template_trial)
            template_trial.user_attrs = _through_json(template_trial.user_attrs)
            template_trial.system_attrs = _through_json(template_trial.system_attrs)
            for distribution in template_trial.distributions.values():
                _check_storable(distribution)
        return super().create_new_trial(study_id, template_trial)

    def set_trial_param(
        self,
        trial_id: int,
        param_name: str,
        param_value_internal: float,
        distribution: BaseDistribution,
    ) -> None:
        _check_storable(distribution)
        super().set_trial_param(trial_id, param_name, param_value_internal, distribution)

    def set_trial_user_attr(self, trial_id: int, key: str, value: Any) -> None:
        super().set_trial_user_attr(trial_id, key, _through_json(value))

    def set_trial_system_attr(self, trial_id: int, key: str, value: Any) -> None:
        super().set_trial_system_attr(trial_id, key, _through_json(value))

    def set_trial_state_values(
        self, trial_id: int, state: TrialState, values: Sequence[float] | None = None
    ) -> bool:
        self._before_change()
        with self._lock:
            if (trial := self._get_trial(trial_id)).state == TrialState.WAITING:
                study_id, number = self._trial_id_to_study_id_and_number[trial_id]
                self._ledgers[study_id].queued[number] = copy.deepcopy(trial)
            return super().set_trial_state_values(trial_id, state, values)


def _is_finished(trial: FrozenTrial) -> bool:
    return trial.state.is_finished()


def _through_json(value: Any) -> Any:
    return json.loads(json.dumps(value))


def _check_storable(distribution: BaseDistribution) -> None:
    """Raise now, as stock storage does, and not in a later write that holds other trials."""
    if isinstance(distribution, CategoricalDistribution):
        distribution_to_json(distribution)
