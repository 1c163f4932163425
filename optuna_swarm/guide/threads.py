"""Holding BLAS at one thread, for the surrogate and for the runs of a comparison.

More threads are slower on small matrices. They also change the last digits of a result, which
must not depend on the number of cores or jobs.
"""

import sys
from contextlib import AbstractContextManager
from functools import lru_cache
from typing import Any

from threadpoolctl import ThreadpoolController


def one_blas_thread() -> AbstractContextManager[Any]:
    return _blas_libraries(len(sys.modules)).limit(limits=1)


@lru_cache(1)
def _blas_libraries(n_modules: int) -> ThreadpoolController:
    """Find the loaded libraries. That takes milliseconds, so it is redone only after an import."""
    return ThreadpoolController().select(user_api="blas")
