"""Deciding which changes to a study the file should get."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, field

from optuna.trial import FrozenTrial, TrialState

# The dashboard keeps a trial's note among the study's attributes, under the trial's ID.
_NOTE_KEY = re.compile(r"dashboard:(\d+):")
_NOTE_TABLE = "study_system_attributes"


@dataclass
class SaveState:
    """What the file holds of one study.

    A trial in memory is replaced when it changes, so its identity shows whether it has changed.

    Attributes:
        is_new: Whether the study itself is not in the file yet.
        n_saved: The number of trials in the file.
        saved_unfinished: The trials that are unfinished in the file, by number.
        unsaved_attrs: The JSON of the study attributes to write, by table and key.
        queued: Running trials as they stood in the queue, by number.
        before_transactions: The trials at the start of each open transaction, outermost first.
    """

    is_new: bool = True
    n_saved: int = 0
    saved_unfinished: dict[int, FrozenTrial] = field(default_factory=dict)
    unsaved_attrs: dict[tuple[str, str], str] = field(default_factory=dict)
    queued: dict[int, FrozenTrial] = field(default_factory=dict)
    before_transactions: list[list[FrozenTrial]] = field(default_factory=list)

    def unsaved(
        self, trials: list[FrozenTrial], *, closing: bool
    ) -> tuple[dict[tuple[str, str], str], list[FrozenTrial]]:
        """Return the attributes and trials to write.

        Running trials are held back until the storage closes, so that they are run again after
        a kill. One that came from the queue is written as waiting until then.
        """
        committed = self.before_transactions[0] if self.before_transactions else trials
        old = [committed[number] for number in self.saved_unfinished]
        new = committed[self.n_saved :]
        if not closing:
            old, new = self._requeued(old), self._requeued(new)
            # A running trial that a later one follows is written, to keep the numbers whole.
            while new and new[-1].state == TrialState.RUNNING:
                new.pop()
        # A note waits for its trial, or after a kill it would pass to the next one with that ID.
        held = self._notes(trials[self.n_saved + len(new) :])
        attrs = {key: text for key, text in self.unsaved_attrs.items() if key not in held}
        return attrs, [t for t in old if t is not self.saved_unfinished[t.number]] + new

    def note_saved(self, attrs: dict[tuple[str, str], str], trials: list[FrozenTrial]) -> None:
        self.is_new = False
        self.unsaved_attrs = dict(self.unsaved_attrs.items() - attrs.items())
        for trial in trials:
            self.n_saved = max(self.n_saved, trial.number + 1)
            if trial.state != TrialState.WAITING:
                self.queued.pop(trial.number, None)
            if trial.state.is_finished():
                self.saved_unfinished.pop(trial.number, None)
            else:
                self.saved_unfinished[trial.number] = trial

    def forget(self, trials: list[FrozenTrial]) -> set[str]:
        """Forget trials that were never saved, and return the keys of their notes."""
        for trial in trials:
            self.queued.pop(trial.number, None)
        notes = self._notes(trials)
        for note in notes:
            del self.unsaved_attrs[note]
        return {key for _, key in notes}

    def _requeued(self, trials: Iterable[FrozenTrial]) -> list[FrozenTrial]:
        return [
            self.queued.get(t.number, t) if t.state == TrialState.RUNNING else t for t in trials
        ]

    def _notes(self, trials: list[FrozenTrial]) -> set[tuple[str, str]]:
        trial_ids = {trial._trial_id for trial in trials}
        return {
            (table, key)
            for table, key in self.unsaved_attrs
            if table == _NOTE_TABLE and (note := _NOTE_KEY.match(key)) and int(note[1]) in trial_ids
        }
