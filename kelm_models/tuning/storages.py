"""From what a user passes as ``storage`` to an open storage."""

from __future__ import annotations

import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TypeAlias

from optuna.storages import BaseStorage, get_storage

from optuna_swarm import BatchedSQLiteStorage

StorageLike: TypeAlias = str | os.PathLike[str] | BaseStorage | None

_SQLITE = "sqlite:///"


@contextmanager
def opened(storage: StorageLike) -> Iterator[BaseStorage]:
    """A path or a plain SQLite URL is written in batches, and closed afterwards."""
    if storage is None or isinstance(storage, BaseStorage):
        given = get_storage(storage)
        yield given
        if isinstance(given, BatchedSQLiteStorage):
            given.flush()
        return
    location = os.fspath(storage)
    path = location.removeprefix(_SQLITE)
    if "://" in path or path == ":memory:" or (path != location and "?" in path):
        yield get_storage(location)
    else:
        with BatchedSQLiteStorage(path) as batched:
            yield batched
