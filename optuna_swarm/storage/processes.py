"""Keeping storages whole when their process forks or ends."""

import atexit
import os
import threading
import weakref
from contextlib import AbstractContextManager, ExitStack
from multiprocessing import util
from typing import Protocol


class _Storage(Protocol):
    def close(self) -> None: ...

    def _paused(self) -> AbstractContextManager[None]: ...


_storages: weakref.WeakSet[_Storage] = weakref.WeakSet()
_storages_lock = threading.RLock()
_held_during_fork = ExitStack()


def register(storage: _Storage) -> None:
    """Pause the storage during each fork, and close it when the process ends."""
    with _storages_lock:
        _storages.add(storage)


def close_after_late_thread(storage: _Storage) -> None:
    """Close a storage after the calling thread, if the process has begun to end without it.

    A ``multiprocessing.Process`` may run its finalizers first, and wait for its threads afterwards.
    """
    thread = threading.current_thread()

    def close() -> None:
        thread.join()
        storage.close()

    if util.is_exiting() and thread is not threading.main_thread():
        threading.Thread(target=close).start()


@atexit.register
def _close_all() -> None:
    with ExitStack() as closing, _storages_lock:
        for storage in _storages:
            closing.callback(storage.close)


def _add_finalizer(_: object = None) -> None:
    util.Finalize(None, _close_all, exitpriority=0)


def _before_fork() -> None:
    # A child must inherit neither a lock that another thread holds, nor a write in progress, which
    # SQLite would roll back under the parent when the child drops the connection.
    _storages_lock.acquire()
    for storage in _storages:
        _held_during_fork.enter_context(storage._paused())


def _after_fork() -> None:
    _held_during_fork.close()
    _storages_lock.release()


# A forked multiprocessing.Process skips atexit and runs only its own finalizers. It clears them as
# it starts, which may be before or after it imports this module.
_add_finalizer()
util.register_after_fork(_storages, _add_finalizer)
if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=_before_fork, after_in_parent=_after_fork, after_in_child=_after_fork
    )
