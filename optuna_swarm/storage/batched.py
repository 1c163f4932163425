"""The storage that keeps studies in memory and writes them to a SQLite file on a timer."""

import os
import threading
import weakref
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import Any, Self

from optuna import Study
from optuna.storages import BaseStorage
from optuna.study import StudyDirection
from optuna.trial import FrozenTrial

from optuna_swarm.reporting.passwords import hide_passwords
from optuna_swarm.storage.database import Database, StorageError
from optuna_swarm.storage.locations import sqlite_file
from optuna_swarm.storage.memory import TrackedMemory
from optuna_swarm.storage.processes import close_after_late_thread, register

_FLUSH_SECONDS = 1.0


class BatchedSQLiteStorage(TrackedMemory):
    """A storage that serves studies from memory, and appends them to an Optuna SQLite file.

    Finished and waiting trials and study attributes are written in one transaction every second,
    on :meth:`close` and when the process ends. Running trials are written only at those last two
    times, so a kill leaves none behind. Stock Optuna and the dashboard can read the file meanwhile.

    There is one writer at a time. A closed or unpickled storage can be read, and takes the file
    again at its next change. A deep copy is the storage itself, as it stands for the same file.
    A forked child can read a storage that its parent had open, and cannot change it.

    Args:
        path: The SQLite file, which is created if it is missing. A ``sqlite:///`` URL without a
            query names the same file as it does in Optuna.

    Attributes:
        path: The absolute path of the file.

    Raises:
        ValueError: If ``path`` is any other URL.
        optuna_swarm.storage.StorageError: If the file is in use, is not a known Optuna database,
            cannot be written, or has had its trials changed by another program.

    Example:
        >>> import optuna, tempfile
        >>> with tempfile.TemporaryDirectory() as folder:
        ...     with BatchedSQLiteStorage(f"{folder}/study.db") as storage:
        ...         study = optuna.create_study(study_name="s", storage=storage)
        ...         study.optimize(lambda trial: trial.suggest_float("x", 0, 1), n_trials=5)
        ...     with BatchedSQLiteStorage(f"{folder}/study.db") as storage:
        ...         len(optuna.load_study(study_name="s", storage=storage).trials)
        5
    """

    def __init__(self, path: str | os.PathLike[str]) -> None:
        super().__init__()
        self._database: Database | None = None
        self._file_lock = threading.RLock()
        self._flush_failed = False
        self._checksums: tuple[int, ...] = ()
        if (file := sqlite_file(path)) is None:
            raise ValueError(
                "path must be a file or a plain sqlite:/// URL, and open_storage takes other "
                f"URLs. Got {hide_passwords(os.fspath(path))}"
            )
        self.path = file
        register(self)
        try:
            with self._file_lock, self._open().reader() as stored:
                self._load(stored)
                self._skip_ids(*self._open().last_ids())
        except BaseException:
            self._release()
            raise

    def flush(self) -> None:
        """Write now what the timer would write. Running trials wait for :meth:`close`.

        Raises:
            optuna_swarm.storage.StorageError: If the file cannot be written.
        """
        self._write(closing=False)

    def close(self) -> None:
        """Write all changes to the file, running trials included, and release its lock.

        Raises:
            optuna_swarm.storage.StorageError: If the file cannot be written.
        """
        with self._file_lock:
            try:
                self._write(closing=True)
            finally:
                self._release()

    def delete_study(self, study_id: int) -> None:
        """Delete a study from memory and, at once, from the file.

        Args:
            study_id: The ID of the study.
        """
        with self._file_lock:
            self._open().delete_study(self.get_study_name_from_id(study_id))
            super().delete_study(study_id)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __del__(self) -> None:
        if getattr(self, "_database", None):
            self.close()

    def __deepcopy__(self, memo: object) -> Self:
        return self

    def __getstate__(self) -> dict[str, Any]:
        with self._file_lock:
            self.flush()
            checksums = self._checksums
            if self._database:
                checksums = (self._database.checksum,)
            if database := self._own_database():
                # The copy may also go on after this storage has closed on its running trials.
                checksums += (database.checksum_after(self._unsaved(closing=True)),)
            detached = {"_database": None, "_file_lock": None, "_stop_timer": None}
            return super().__getstate__() | detached | {"_checksums": checksums}

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        self._file_lock = threading.RLock()
        register(self)

    def _before_change(self) -> None:
        if not self._own_database():
            self._open()

    @contextmanager
    def _paused(self) -> Iterator[None]:
        with self._file_lock, self._lock:
            yield

    def create_new_study(
        self, directions: Sequence[StudyDirection], study_name: str | None = None
    ) -> int:
        # The dashboard may add studies too, so a study takes the file's next ID, and at once.
        with self._file_lock:
            self._skip_ids(*self._open().last_ids())
            study_id = super().create_new_study(directions, study_name)
            self.flush()
            return study_id

    def create_new_trial(self, study_id: int, template_trial: FrozenTrial | None = None) -> int:
        if self._flush_failed:
            # The timer's thread cannot raise its error to the user. Writing again here raises it
            # between two trials.
            self.flush()
        return super().create_new_trial(study_id, template_trial)

    def _own_database(self) -> Database | None:
        """Return the open file, unless this process has only inherited it in a fork."""
        return self._database if self._database and self._process == os.getpid() else None

    def _write(self, *, closing: bool) -> None:
        # Only the file is locked during the write, so the studies stay usable.
        with self._file_lock:
            if database := self._own_database():
                if changes := self._unsaved(closing=closing):
                    database.write(changes)
                    self._note_saved(changes)
                self._flush_failed = False

    def _open(self) -> Database:
        with self._file_lock:
            if self._database is None:
                self._process = os.getpid()
                self._stop_timer = threading.Event()
                self._database = Database(self.path, self._checksums)
                arguments = weakref.ref(self), self._stop_timer
                threading.Thread(target=_flush_regularly, args=arguments, daemon=True).start()
                close_after_late_thread(self)
            elif not self._own_database():
                raise StorageError(f"{self.path} takes one writer, which is the parent process.")
            return self._database

    def _release(self) -> None:
        if database := self._own_database():
            self._database = None
            self._checksums = (database.checksum,)
            self._stop_timer.set()
            database.close()


def transaction(study: Study, storage: BaseStorage) -> AbstractContextManager[None]:
    """Keep all trials of a ``with`` block or, after an error or a kill, none of them.

    Only :class:`BatchedSQLiteStorage` has transactions. On any other storage the block just runs.

    Args:
        study: The study. Only one thread may use it during the block.
        storage: The storage that holds the study.

    Returns:
        A context manager.

    Example:
        >>> import contextlib, optuna, tempfile
        >>> with tempfile.TemporaryDirectory() as folder:
        ...     with BatchedSQLiteStorage(f"{folder}/study.db") as storage:
        ...         study = optuna.create_study(storage=storage)
        ...         with contextlib.suppress(KeyboardInterrupt), transaction(study, storage):
        ...             _ = study.tell(study.ask(), 1.0)
        ...             raise KeyboardInterrupt
        >>> study.trials
        []
    """
    if isinstance(storage, BatchedSQLiteStorage):
        return storage.transaction(study.study_name)
    return nullcontext()


def _flush_regularly(reference: weakref.ref[BatchedSQLiteStorage], stop: threading.Event) -> None:
    while not stop.wait(_FLUSH_SECONDS) and (storage := reference()):
        try:
            storage.flush()
        except StorageError:
            storage._flush_failed = True
        del storage
