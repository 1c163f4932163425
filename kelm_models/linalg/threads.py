"""Parallel work whose results do not depend on the number of threads.

A threaded BLAS splits its sums by the thread count, which changes their last digits. So BLAS is
held at one thread, and whole tasks, such as trials, run in parallel instead.
"""

import threading
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from contextvars import ContextVar
from functools import cache
from typing import Any

from threadpoolctl import ThreadpoolController

_FEWEST_THREADED_ROWS = 500
_n_threads = ContextVar("n_threads", default=1)
# Finding the loaded libraries takes longer than a small fit.
_blas_libraries = cache(lambda: ThreadpoolController().select(user_api="blas"))


def _limit_blas() -> AbstractContextManager[Any]:
    """OpenBLAS applies this limit to the whole process, and MKL to the calling thread alone."""
    return _blas_libraries().limit(limits=1)


class _ProcessLimit:
    """Holds the limit of a process-wide BLAS from the first user's start to the last one's end.

    Users on different threads end in any order, so none of them can restore the setting that it
    found. A thread of its own takes the limit, since threadpoolctl lets only that thread lift it.
    """

    def __init__(self) -> None:
        self._lock, self._n_users, self._limit = threading.Lock(), 0, ExitStack()

    def __enter__(self) -> None:
        with self._lock:
            if not self._n_users:
                self._holder = ThreadPoolExecutor(1)
                self._holder.submit(lambda: self._limit.enter_context(_limit_blas())).result()
            self._n_users += 1

    def __exit__(self, *error: object) -> None:
        with self._lock:
            self._n_users -= 1
            if not self._n_users:
                self._holder.submit(self._limit.close).result()
                self._holder.shutdown()


_process_limit = _ProcessLimit()


@contextmanager
def reproducible_threads(n_threads: int | None = 1) -> Iterator[None]:
    """Within this block BLAS uses one thread, and :func:`thread_map` uses ``n_threads``.

    ``None`` keeps the number of an enclosing block.
    """
    token = _n_threads.set(n_threads or _n_threads.get())
    try:
        with _process_limit, _limit_blas():
            yield
    finally:
        _n_threads.reset(token)


def threads_to_predict(n_rows: int, n_jobs: int | None = -1) -> AbstractContextManager[None]:
    """A :func:`reproducible_threads` block, unless the rows are too few to gain."""
    if n_rows < _FEWEST_THREADED_ROWS:
        return nullcontext()
    from joblib import effective_n_jobs  # It is slow to import, and a few rows do without it.

    return reproducible_threads(effective_n_jobs(n_jobs))


def thread_map[Item, Result](
    work: Callable[[Item], Result], items: Iterable[Item]
) -> Iterator[Result]:
    """Like ``map``, but in parallel inside a :func:`reproducible_threads` block."""
    if (n_threads := _n_threads.get()) == 1:
        yield from map(work, items)
        return

    def limited(item: Item) -> Result:
        with _limit_blas():
            return work(item)

    with ThreadPoolExecutor(n_threads) as pool:
        yield from pool.map(limited, items)
