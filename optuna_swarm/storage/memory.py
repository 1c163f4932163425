"""Optuna's in-memory storage, extended to know what is not in the file yet.

This is the only module that relies on the private fields of ``InMemoryStorage``.
"""

import copy
import json
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from datetime import datetime
from typing import Any

from optuna.distributions import BaseDistribution, CategoricalDistribution, distribution_to_json
from optuna.storages import BaseStorage, InMemoryStorage
from optuna.storages._in_memory import _StudyInfo
from optuna.study import StudyDirection
from optuna.trial import FrozenTrial, TrialState

from optuna_swarm.storage.changes import SaveState
from optuna_swarm.storage.database import StudyChanges

_TRIAL_DICTS = ("params", "distributions", "user_attrs", "system_attrs", "intermediate_values")


class TrackedMemory(InMemoryStorage):
    """An in-memory storage that tracks its unsaved changes.

    Attributes pass through JSON on their way in, so that they read the same after a resume.
    """

    def __init__(self) -> None:
        super().__init__()
        self._save_states: dict[int, SaveState] = {}

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        # No block would ever end a transaction in the copy, so it would never write its trials.
        for saved in self._save_states.values():
            saved.before_transactions.clear()

    def _before_change(self) -> None:
        """Let a subclass prepare for a change that the file will need. No lock is held."""

    def _load(self, source: BaseStorage) -> None:
        # Fields are set directly, as the public methods copy each trial and log each study.
        for study in source.get_all_studies():
            study_id = study._study_id
            info = self._studies[study_id] = _StudyInfo(study.study_name, study.directions)
            info.user_attrs, info.system_attrs = study.user_attrs, study.system_attrs
            info.trials = source.get_all_trials(study_id, deepcopy=False)
            self._study_name_to_id[info.name] = study_id
            self._prev_waiting_trial_number[study_id] = 0
            for trial in info.trials:
                self._trial_id_to_study_id_and_number[trial._trial_id] = study_id, trial.number
                info.param_distribution.update(trial.distributions)
                self._update_cache(trial._trial_id, study_id)
            self._save_states[study_id] = SaveState()
            self._save_states[study_id].note_saved({}, info.trials)

    def _skip_ids(self, study_id: int, trial_id: int) -> None:
        """Give new studies and trials higher IDs than these."""
        with self._lock:
            self._max_study_id = max(self._max_study_id, study_id)
            self._max_trial_id = max(self._max_trial_id, trial_id)

    def _unsaved(self, *, closing: bool) -> list[StudyChanges]:
        changes = []
        with self._lock:
            for study_id, saved in self._save_states.items():
                info = self._studies[study_id]
                directions = [direction.name for direction in info.directions]
                attrs, trials = saved.unsaved(info.trials, closing=closing)
                if saved.is_new or attrs or trials:
                    changes.append(
                        StudyChanges(study_id, info.name, directions, saved.is_new, attrs, trials)
                    )
        return changes

    def _note_saved(self, changes: list[StudyChanges]) -> None:
        with self._lock:
            for study in changes:
                self._save_states[study.study_id].note_saved(study.attrs, study.trials)

    @contextmanager
    def transaction(self, study_name: str) -> Iterator[None]:
        """Keep all that the block does to a study's trials, or, on an error or a kill, none.

        Blocks may be nested. An error undoes each block that it leaves, and the file gets the
        trials only after the outermost block has ended.

        Args:
            study_name: The name of the study. Only one thread may use it during the block.

        Yields:
            Nothing. Use the method in a ``with`` statement.
        """
        with self._lock:
            study_id = self.get_study_id_from_name(study_name)
            info, saved = self._studies[study_id], self._save_states[study_id]
            before = copy.copy(info)
            before.trials = list(info.trials)
            before.param_distribution = dict(info.param_distribution)
            depth = len(saved.before_transactions)
        try:
            with self._lock:
                saved.before_transactions.append(before.trials)
            yield
            if info.trials != before.trials:
                self._before_change()  # The block may have closed the storage.
        except BaseException:
            self._roll_back(study_id, before)
            raise
        finally:
            with self._lock:
                del saved.before_transactions[depth:]

    def _roll_back(self, study_id: int, before: _StudyInfo) -> None:
        with self._lock:
            if (info := self._studies.get(study_id)) is None:
                return  # The block has deleted the study.
            undone = info.trials[len(before.trials) :]
            for trial in undone:
                del self._trial_id_to_study_id_and_number[trial._trial_id]
            notes = self._save_states[study_id].forget(undone)
            info.system_attrs = {k: v for k, v in info.system_attrs.items() if k not in notes}
            info.trials, info.best_trial_id = before.trials, before.best_trial_id
            info.param_distribution = before.param_distribution
            self._prev_waiting_trial_number[study_id] = 0

    def get_trial(self, trial_id: int) -> FrozenTrial:
        trial = super().get_trial(trial_id)
        if trial.state.is_finished():
            return trial
        # Optuna's Trial writes into the object that it gets here, which would change the trials
        # that a transaction has set aside, or that the timer is writing.
        trial = copy.copy(trial)
        for name in _TRIAL_DICTS:
            setattr(trial, name, dict(getattr(trial, name)))
        return trial

    def create_new_study(
        self, directions: Sequence[StudyDirection], study_name: str | None = None
    ) -> int:
        with self._lock:
            study_id = super().create_new_study(directions, study_name)
            self._save_states[study_id] = SaveState()
            return study_id

    def delete_study(self, study_id: int) -> None:
        with self._lock:
            super().delete_study(study_id)
            del self._save_states[study_id]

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
            self._save_states[study_id].unsaved_attrs[f"study_{kind}_attributes", key] = text

    def create_new_trial(self, study_id: int, template_trial: FrozenTrial | None = None) -> int:
        self._before_change()
        if template_trial is not None:
            template_trial = copy.copy(template_trial)
            template_trial.user_attrs = _through_json(template_trial.user_attrs)
            template_trial.system_attrs = _through_json(template_trial.system_attrs)
            template_trial.datetime_start = _local(template_trial.datetime_start)
            template_trial.datetime_complete = _local(template_trial.datetime_complete)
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
        self._before_change()
        _check_storable(distribution)
        super().set_trial_param(trial_id, param_name, param_value_internal, distribution)

    def set_trial_intermediate_value(
        self, trial_id: int, step: int, intermediate_value: float
    ) -> None:
        self._before_change()
        super().set_trial_intermediate_value(trial_id, step, intermediate_value)

    def set_trial_user_attr(self, trial_id: int, key: str, value: Any) -> None:
        self._before_change()
        super().set_trial_user_attr(trial_id, key, _through_json(value))

    def set_trial_system_attr(self, trial_id: int, key: str, value: Any) -> None:
        self._before_change()
        super().set_trial_system_attr(trial_id, key, _through_json(value))

    def set_trial_state_values(
        self, trial_id: int, state: TrialState, values: Sequence[float] | None = None
    ) -> bool:
        self._before_change()
        with self._lock:
            if (trial := self._get_trial(trial_id)).state == TrialState.WAITING:
                study_id, number = self._trial_id_to_study_id_and_number[trial_id]
                self._save_states[study_id].queued[number] = trial
            return super().set_trial_state_values(trial_id, state, values)


def _local(moment: datetime | None) -> datetime | None:
    """Return local time without a zone, which is how Optuna reads a time from the file."""
    return datetime.fromtimestamp(moment.timestamp()) if moment and moment.tzinfo else moment


def _through_json(value: Any) -> Any:
    return json.loads(json.dumps(value))


def _check_storable(distribution: BaseDistribution) -> None:
    """Refuse choices that are not JSON now, or they would fail a later write of many trials."""
    if isinstance(distribution, CategoricalDistribution):
        distribution_to_json(distribution)
