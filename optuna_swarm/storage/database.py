"""The SQLite file and its lock."""

from __future__ import annotations

import sqlite3
import zlib
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass, field
from pathlib import Path

from filelock import FileLock, Timeout
from optuna.exceptions import StorageInternalError
from optuna.storages import RDBStorage
from optuna.trial import FrozenTrial

from optuna_swarm.storage.rows import SCHEMA_REVISION, TRIAL_TABLES, Row, trial_rows

_BUSY_SECONDS = 30
_STUDY_TABLES = ("study_directions", "study_user_attributes", "study_system_attributes", "studies")


class StorageError(StorageInternalError):
    """A storage cannot be opened or written. What it held before is intact."""


@dataclass
class StudyChanges:
    """The changes to one study since it was last written."""

    name: str
    directions: list[str]
    is_new: bool
    # This maps (table, attribute's key) to the value as JSON.
    attrs: dict[tuple[str, str], str] = field(default_factory=dict)
    trials: list[FrozenTrial] = field(default_factory=list)


class Database:
    """A SQLite file with Optuna's schema, locked against other writers.

    Args:
        checksum: What :attr:`checksum` was when the caller last held the file.

    Attributes:
        checksum: The checksum of all trial rows, which shows if another program changes them.
    """

    def __init__(self, path: Path, checksum: int | None = None) -> None:
        self._path = path
        with ExitStack() as resources, self._as_storage_error("open"):
            lock = FileLock(f"{path}.lock", timeout=0, thread_local=False)
            resources.enter_context(lock)
            self._connection = resources.enter_context(closing(self._connect()))
            self._prepare_schema()
            self._data_version: int | None = None
            self.checksum = self._checksum() if checksum is None else checksum
            self._check_unchanged()
            self.close = resources.pop_all().close

    @contextmanager
    def reader(self) -> Iterator[RDBStorage]:
        with self._as_storage_error("read"), closing(self._connect()) as connection:
            yield _rdb_storage(connection)

    def write(self, studies: Iterable[StudyChanges]) -> None:
        """Store all of the changes or none. Writing the same ones again does no harm."""
        with self._transaction():
            for study in studies:
                study_id = self._study_id(study)
                for (table, key), value in study.attrs.items():
                    self._connection.execute(
                        f"REPLACE INTO {table} (study_id, key, value_json) VALUES (?, ?, ?)",
                        (study_id, key, value),
                    )
                if study.trials:
                    self._write_trials(study_id, study.trials)

    def delete_study(self, name: str) -> None:
        with self._transaction():
            study = "SELECT study_id FROM studies WHERE study_name = ?"
            trials = f"SELECT trial_id FROM trials WHERE study_id IN ({study})"
            self._delete_trials([row[0] for row in self._connection.execute(trials, (name,))])
            for table in _STUDY_TABLES:
                self._connection.execute(
                    f"DELETE FROM {table} WHERE study_id IN ({study})", (name,)
                )

    def _connect(self) -> sqlite3.Connection:
        return sqlite3.connect(self._path, timeout=_BUSY_SECONDS, check_same_thread=False)

    def _prepare_schema(self) -> None:
        tables = {row[0] for row in self._connection.execute("SELECT name FROM sqlite_master")}
        if not tables:
            # Optuna commits table by table, so a kill could leave half a schema. The schema is
            # therefore built in memory, and copied to the file in one step.
            with closing(sqlite3.connect(":memory:")) as blank:
                _rdb_storage(blank)
                blank.backup(self._connection)
        elif not {"alembic_version", "trials"} <= tables:
            raise StorageError(f"{self._path} is not an Optuna database.")
        found = [row[0] for row in self._connection.execute("SELECT * FROM alembic_version")]
        if found != [SCHEMA_REVISION]:
            raise StorageError(
                f"{self._path} has Optuna's schema version {', '.join(found)}, and only "
                f"{SCHEMA_REVISION} is known here. Run 'optuna storage upgrade' on an older file; "
                "for a newer one, upgrade optuna-swarm."
            )

    @contextmanager
    def _as_storage_error(self, action: str) -> Iterator[None]:
        try:
            yield
        except Timeout:
            raise StorageError(
                f"{self._path} is in use by another run, and takes one writer at a time. "
                "Let that run finish, or close its storage."
            ) from None
        except (sqlite3.Error, OSError) as error:
            raise StorageError(f"Cannot {action} {self._path}: {error}.") from error

    @contextmanager
    def _transaction(self) -> Iterator[None]:
        checksum = self.checksum
        try:
            with self._as_storage_error("write to"), self._connection:
                self._connection.execute("BEGIN IMMEDIATE")
                self._check_unchanged()
                yield
        except BaseException:
            self.checksum = checksum
            raise

    def _check_unchanged(self) -> None:
        # The data version changes only when another connection commits. That may be harmless, such
        # as a note from the dashboard, so the checksum of the trials decides.
        (version,) = self._connection.execute("PRAGMA data_version").fetchone()
        if version != self._data_version and self._checksum() != self.checksum:
            raise self._changed_outside()
        self._data_version = version

    def _changed_outside(self) -> StorageError:
        return StorageError(
            f"Another program changed the studies or trials in {self._path} while this one had "
            "them open. Start again to go on from what the file holds now."
        )

    def _checksum(self, where: str = "") -> int:
        return sum(
            _checksum_of(self._connection.execute(f"SELECT {_columns(table)} FROM {table} {where}"))
            for table in TRIAL_TABLES
        )

    def _study_id(self, study: StudyChanges) -> int:
        execute = self._connection.execute
        found = execute("SELECT study_id FROM studies WHERE study_name = ?", (study.name,))
        if row := found.fetchone():
            return row[0]
        if not study.is_new:
            raise self._changed_outside()
        execute("INSERT INTO studies (study_name) VALUES (?)", (study.name,))
        study_id = self._study_id(study)
        self._connection.executemany(
            "INSERT INTO study_directions (study_id, objective, direction) VALUES (?, ?, ?)",
            [(study_id, *objective) for objective in enumerate(study.directions)],
        )
        return study_id

    def _write_trials(self, study_id: int, trials: list[FrozenTrial]) -> None:
        execute = self._connection.execute
        stored = "SELECT number, trial_id FROM trials WHERE study_id = ? AND number >= ?"
        trial_ids = dict(execute(stored, (study_id, trials[0].number)))
        (last_id,) = execute("SELECT coalesce(max(trial_id), 0) FROM trials").fetchone()
        self._delete_trials([trial_ids[t.number] for t in trials if t.number in trial_ids])
        tables: dict[str, list[Row]] = defaultdict(list)
        for trial in trials:
            # Readers cache trials by ID, so a trial that was stored unfinished keeps its ID.
            if trial.number not in trial_ids:
                trial_ids[trial.number] = last_id = last_id + 1
            for table, row in trial_rows(trial, study_id):
                tables[table].append((trial_ids[trial.number], *row))
        for table, rows in tables.items():
            marks = ", ".join("?" * len(rows[0]))
            insert = f"INSERT INTO {table} ({_columns(table)}) VALUES ({marks})"
            self._connection.executemany(insert, rows)
            self.checksum += _checksum_of(rows)

    def _delete_trials(self, trial_ids: list[int]) -> None:
        if trial_ids:
            where = f"WHERE trial_id IN ({', '.join(map(str, trial_ids))})"
            self.checksum -= self._checksum(where)
            for table in ("trial_heartbeats", *TRIAL_TABLES):
                self._connection.execute(f"DELETE FROM {table} {where}")


def _rdb_storage(connection: sqlite3.Connection) -> RDBStorage:
    # Optuna gets a connection, because a URL would misread characters such as "?" in the path.
    return RDBStorage("sqlite://", engine_kwargs={"creator": lambda: connection})


def _columns(table: str) -> str:
    return ", ".join(("trial_id", *TRIAL_TABLES[table]))


def _checksum_of(rows: Iterable[Row]) -> int:
    return sum(zlib.crc32(repr(row).encode()) for row in rows)
