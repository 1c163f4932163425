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
    """The file cannot be opened or written. What it held before is intact."""


@dataclass
class StudyChanges:
    """What one study has gained since it was last written."""

    name: str
    directions: list[str]
    is_new: bool
    # (table, key) -> JSON
    attrs: dict[tuple[str, str], str] = field(default_factory=dict)
    trials: list[FrozenTrial] = field(default_factory=list)


class Database:
    """Sole write access to a file with Optuna's schema.

    Args:
        checksum: What :attr:`checksum` was when the caller last held the file.

    Attributes:
        checksum: Of all trial rows, to notice when another program changes them.
    """

    def __init__(self, path: Path, checksum: int | None = None) -> None:
        self._path = path
        with ExitStack() as resources, self._explaining("open"):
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
        with self._explaining("read"), closing(self._connect()) as connection:
            yield _stock_storage(connection)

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
            # Optuna commits table by table. Copying a finished schema cannot stop halfway.
            with closing(sqlite3.connect(":memory:")) as blank:
                _stock_storage(blank)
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
    def _explaining(self, action: str) -> Iterator[None]:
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
            with self._explaining("write to"), self._connection:
                self._connection.execute("BEGIN IMMEDIATE")
                self._check_unchanged()
                yield
        except BaseException:
            self.checksum = checksum
            raise

    def _check_unchanged(self) -> None:
        # The data version moves only when another connection commits, say a dashboard note.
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
            # Readers remember trials by id, so one that was stored unfinished keeps its own.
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


def _stock_storage(connection: sqlite3.Connection) -> RDBStorage:
    # A connection instead of a URL, in which some characters of a path would have a meaning.
    return RDBStorage("sqlite://", engine_kwargs={"creator": lambda: connection})


def _columns(table: str) -> str:
    return ", ".join(("trial_id", *TRIAL_TABLES[table]))


def _checksum_of(rows: Iterable[Row]) -> int:
    return sum(zlib.crc32(repr(row).encode()) for row in rows)
