"""From what a user passes as ``storage`` to an open storage."""

from __future__ import annotations

import os
import random
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TypeAlias

from optuna.exceptions import StorageInternalError
from optuna.storages import BaseStorage, JournalStorage, RDBStorage, get_storage
from optuna.storages.journal import JournalFileBackend, JournalFileOpenLock

from optuna_swarm.storage.batched import BatchedSQLiteStorage
from optuna_swarm.storage.database import StorageError
from optuna_swarm.storage.passwords import hide_passwords, with_escaped_password

StorageLike: TypeAlias = str | os.PathLike[str] | BaseStorage | None

_SQLITE = "sqlite:///"
_JOURNAL_SUFFIXES = (".log", ".journal")
_CONNECTION_ATTEMPTS = 5


@contextmanager
def opened(storage: StorageLike) -> Iterator[BaseStorage]:
    """A SQLite file, given by its path or a plain URL, is written in batches and closed after."""
    if storage is None or isinstance(storage, BaseStorage):
        given = get_storage(storage)
        yield given
        if isinstance(given, BatchedSQLiteStorage):
            given.flush()
        return
    location = os.fspath(storage)
    path = location.removeprefix(_SQLITE)
    is_special_sqlite = path != location and (path == ":memory:" or "?" in path)
    if "://" in path or is_special_sqlite or location.endswith(_JOURNAL_SUFFIXES):
        yield shared_storage(location)
    else:
        with BatchedSQLiteStorage(path) as batched:
            yield batched


def shared_storage(location: str) -> BaseStorage:
    """One of Optuna's own storages, which any number of workers can write to."""
    from sqlalchemy.exc import SQLAlchemyError

    if "://" not in location:
        if not location.endswith(_JOURNAL_SUFFIXES):
            raise ValueError(
                "The storage must be a database URL, or a journal file ending in .log."
            )
        # The default lock is a symbolic link, which Windows reserves for administrators.
        return JournalStorage(JournalFileBackend(location, JournalFileOpenLock(location)))
    url = with_escaped_password(location)
    # Workers that start together on an empty database collide while creating its tables.
    for _ in range(_CONNECTION_ATTEMPTS):
        try:
            return get_storage(RDBStorage(url, engine_kwargs={"pool_pre_ping": True}))
        except ImportError:
            reason = "its driver is missing. For PostgreSQL, install this package's postgres extra"
            break
        except (SQLAlchemyError, StorageInternalError, RuntimeError, ValueError) as error:
            reason = str(getattr(error, "orig", error)).partition("\n")[0].rstrip(".")
            time.sleep(random.SystemRandom().random() / 2)
    raise StorageError(hide_passwords(f"Cannot open {url}: {reason}."))
