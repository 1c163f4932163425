"""The SQLite file and its lock."""

import sqlite3
import zlib
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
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

    study_id: int
    name: str
    directions: list[str]
    is_new: bool
    # This maps (table, attribute's key) to the value as JSON.
    attrs: dict[tuple[str, str], str] = field(default_factory=dict)
    trials: list[FrozenTrial] = field(default_factory=list)


class Database:
    """A SQLite file with Optuna's schema, locked against other writers.

    Args:
        checksums: The values that :attr:`checksum` may have, if the caller knows the trials.

    Attributes:
        checksum: The checksum of all trial rows, which shows if another program changes them.
    """

    def __init__(self, path: Path, checksums: Collection[int] = ()) -> None:
        self._path = path
        with ExitStack() as resources, self._as_storage_error("open"):
            lock = FileLock(f"{path}.lock", timeout=0, thread_local=False)
            resources.enter_context(lock)
            self._connection = resources.enter_context(closing(self._connect()))
            self._prepare_schema()
            self._data_version: int | None = None
            self.checksum = self._checksum()
            if checksums and self.checksum not in checksums:
                raise self._changed_outside()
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
                self._write_study(study)
                self._write_trials(study)

    def checksum_after(self, studies: Iterable[StudyChanges]) -> int:
        """Return what :attr:`checksum` would be if these changes were written."""
        checksum = self.checksum
        with self._as_storage_error("read"):
            for study in studies:
                checksum -= self._checksum(_where(self._stored_ids(study)))
                checksum += sum(map(_checksum_of, _tables(study).values()))
        return checksum

    def last_ids(self) -> tuple[int, int]:
        """Return the highest ID of a study and that of a trial, or 0 where there is none."""
        query = "SELECT (SELECT max(study_id) FROM studies), (SELECT max(trial_id) FROM trials)"
        with self._as_storage_error("read"):
            study_id, trial_id = self._connection.execute(query).fetchone()
        return study_id or 0, trial_id or 0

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

    def _write_study(self, study: StudyChanges) -> None:
        execute, identity = self._connection.execute, (study.study_id, study.name)
        query = "SELECT study_id, study_name FROM studies WHERE study_id = ? OR study_name = ?"
        found = execute(query, identity).fetchall()
        if study.is_new and not found:
            execute("INSERT INTO studies (study_id, study_name) VALUES (?, ?)", identity)
            self._connection.executemany(
                "INSERT INTO study_directions (study_id, objective, direction) VALUES (?, ?, ?)",
                [(study.study_id, *objective) for objective in enumerate(study.directions)],
            )
        elif found != [identity]:
            raise self._changed_outside()
        for (table, key), value in study.attrs.items():
            execute(
                f"REPLACE INTO {table} (study_id, key, value_json) VALUES (?, ?, ?)",
                (study.study_id, key, value),
            )

    def _write_trials(self, study: StudyChanges) -> None:
        self._delete_trials(self._stored_ids(study))
        for table, rows in _tables(study).items():
            marks = ", ".join("?" * len(rows[0]))
            insert = f"INSERT INTO {table} ({_columns(table)}) VALUES ({marks})"
            self._connection.executemany(insert, rows)
            self.checksum += _checksum_of(rows)

    def _stored_ids(self, study: StudyChanges) -> list[int]:
        """Return the IDs of the changed trials of which the file holds an earlier state."""
        if not (changed := {trial._trial_id for trial in study.trials}):
            return []
        query = "SELECT trial_id FROM trials WHERE trial_id >= ?"
        stored = self._connection.execute(query, (min(changed),))
        return [trial_id for (trial_id,) in stored if trial_id in changed]

    def _delete_trials(self, trial_ids: list[int]) -> None:
        if trial_ids:
            where = _where(trial_ids)
            self.checksum -= self._checksum(where)
            for table in ("trial_heartbeats", *TRIAL_TABLES):
                self._connection.execute(f"DELETE FROM {table} {where}")


def _rdb_storage(connection: sqlite3.Connection) -> RDBStorage:
    # Optuna gets a connection, because a URL would misread characters such as "?" in the path.
    return RDBStorage("sqlite://", engine_kwargs={"creator": lambda: connection})


def _tables(study: StudyChanges) -> dict[str, list[Row]]:
    tables = defaultdict(list)
    for trial in study.trials:
        for table, row in trial_rows(trial, study.study_id):
            tables[table].append((trial._trial_id, *row))
    return tables


def _where(trial_ids: list[int]) -> str:
    return f"WHERE trial_id IN ({', '.join(map(str, trial_ids))})"


def _columns(table: str) -> str:
    return ", ".join(("trial_id", *TRIAL_TABLES[table]))


def _checksum_of(rows: Iterable[Row]) -> int:
    return sum(zlib.crc32(repr(row).encode()) for row in rows)
