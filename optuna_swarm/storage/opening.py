"""Opening the storage that a user names by a path or a URL."""

import os
import random
import re
import time
from collections.abc import Iterator
from contextlib import contextmanager

from optuna.exceptions import StorageInternalError
from optuna.storages import BaseStorage, JournalStorage, RDBStorage, get_storage
from optuna.storages.journal import JournalFileBackend, JournalFileOpenLock

from optuna_swarm.reporting.passwords import SECRET_PARAMETER, hide_passwords
from optuna_swarm.storage.batched import BatchedSQLiteStorage
from optuna_swarm.storage.database import StorageError
from optuna_swarm.storage.locations import sqlite_file

type StorageLike = str | os.PathLike[str] | BaseStorage | None

_JOURNAL_SUFFIXES = (".log", ".journal")
_CONNECTION_ATTEMPTS = 5
# What follows the credentials of a URL: a host, a port, a database and a query, each optional.
_ADDRESS = re.compile(r"(\[[^\]@]*\]|[^@:/?]*)(:\d*)?(/[^@?]*)?(\?[\w.]+=.*)?")


@contextmanager
def open_storage(storage: StorageLike, *, shared: bool = False) -> Iterator[BaseStorage]:
    """Open the storage that a path, a URL or a storage object stands for, in a ``with`` block.

    When the block ends, all trials have been written, except that a storage object stays open and
    may hold running trials back. A study can still be read afterwards.

    Args:
        storage: ``None`` gives a storage in memory, and a storage object is used as it is. A path
            that ends in ``.log`` or ``.journal`` gives a ``JournalStorage``. Any other path, or a
            plain ``sqlite:///`` URL, gives a :class:`BatchedSQLiteStorage`. Any other URL gives an
            ``RDBStorage``, and its password need not be escaped.
        shared: Whether other processes may write too. A ``sqlite:///`` URL then gives an
            ``RDBStorage``, and ``None`` or the path of a SQLite file is refused.

    Yields:
        The open storage.

    Raises:
        ValueError: If ``shared`` is true, and the storage cannot be shared.
        optuna_swarm.storage.StorageError: If the storage cannot be opened. The message never
            shows a password.

    Example:
        >>> import optuna, tempfile
        >>> with tempfile.TemporaryDirectory() as folder:
        ...     with open_storage(f"{folder}/study.db") as storage:
        ...         study = optuna.create_study(storage=storage)
        ...         study.optimize(lambda trial: trial.suggest_float("x", 0, 1), n_trials=3)
        >>> len(study.trials)
        3
    """
    if isinstance(storage, BaseStorage) or (storage is None and not shared):
        given = get_storage(storage)
        yield given
        if isinstance(given, BatchedSQLiteStorage):
            given.flush()
        return
    location = "" if storage is None else os.fspath(storage)
    path = sqlite_file(location)
    if shared or path is None or location.endswith(_JOURNAL_SUFFIXES):
        yield _shared_storage(location)
    else:
        with BatchedSQLiteStorage(path) as batched:
            yield batched


def _shared_storage(location: str) -> BaseStorage:
    """Open one of Optuna's own storages, which any number of workers can write to."""
    from sqlalchemy import make_url
    from sqlalchemy.exc import ArgumentError, SQLAlchemyError

    if "://" not in location:
        if not location.endswith(_JOURNAL_SUFFIXES):
            raise ValueError(
                "The storage must be a database URL, or a journal file ending in .log."
            )
        # The default lock is a symbolic link, which Windows reserves for administrators.
        return JournalStorage(JournalFileBackend(location, JournalFileOpenLock(location)))
    url, shown = escape_url(location), hide_passwords(location)
    try:
        parsed = make_url(url)
    except ArgumentError, ValueError:
        # SQLAlchemy's message may quote the password, which it takes for a port.
        raise StorageError(f"Cannot open the storage, as this is no valid URL: {shown}") from None
    # Workers that start together on an empty database collide while creating its tables.
    for _ in range(_CONNECTION_ATTEMPTS):
        try:
            return get_storage(RDBStorage(url, engine_kwargs={"pool_pre_ping": True}))
        except ImportError:
            reason = "its driver is missing; for PostgreSQL, install this package's postgres extra"
            break
        except (SQLAlchemyError, StorageInternalError, RuntimeError, ValueError) as error:
            reason = str(getattr(error, "orig", error)).partition("\n")[0].rstrip(".")
            time.sleep(random.SystemRandom().random() / 2)
    # The driver may quote a part of the URL that could belong to the password.
    for part in (parsed.password, parsed.host, parsed.database, *parsed.query):
        if part and part not in shown:
            reason = re.sub(rf"(?<!\w){re.escape(part)}(?!\w)", "***", reason)
    # The URL comes last, because hiding a password in its query may hide the rest of the line.
    raise StorageError(f"Cannot open the storage ({hide_passwords(reason)}): {shown}")


def escape_url(url: str) -> str:
    """Escape what SQLAlchemy's parser would misread in a user name or password.

    That parser ends a password at its first ``@``, and takes an ``@`` in the query for the end of
    a password. Here the credentials end at the first ``@`` that a valid address follows.
    """
    scheme, _, rest = url.partition("://")
    starts = [0] if rest.startswith("/") else [0, *(at.end() for at in re.finditer("@", rest))]
    start = next((start for start in starts if _ADDRESS.fullmatch(rest, start)), starts[-1])
    user, colon, password = rest[:start].removesuffix("@").partition(":")
    if colon:
        credentials = f"{user.replace('/', '%2F')}:{password.replace('@', '%40')}@"
    else:
        credentials = rest[:start]
    address, mark, query = rest[start:].partition("?")
    query = SECRET_PARAMETER.sub(lambda m: m["key"] + m["value"].replace("&", "%26"), query)
    # Optuna takes a URL for a template, and its error would quote what stands between braces.
    braces = str.maketrans({"{": "%7B", "}": "%7D"})
    credentials, query = credentials.translate(braces), query.translate(braces)
    return f"{scheme}://{credentials}{address}{mark}{query.replace('@', '%40')}"
