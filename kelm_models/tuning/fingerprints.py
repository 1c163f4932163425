"""A short stand-in for arrays, by which a study recognises its data."""

import hashlib
from collections.abc import Iterable

import numpy as np
from scipy import sparse

from kelm_models.arrays import Matrix


def digest(arrays: Iterable[Matrix]) -> str:
    """The same for equal numbers on every platform."""
    summary = hashlib.sha256()
    for array in arrays:
        summary.update(f"{array.shape}".encode())
        for part in sparse.find(array) if sparse.issparse(array) else [array]:
            summary.update(np.ascontiguousarray(part, dtype="<f8").data)
    return summary.hexdigest()[:16]
