"""Tying a study to what it was made with, so that unlike trials are never mixed."""

import hashlib
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray
from optuna import Study


def digest(arrays: Iterable[NDArray[Any]]) -> str:
    """The same for equal numbers on every platform."""
    summary = hashlib.sha256()
    for array in arrays:
        summary.update(f"{array.shape}".encode())
        summary.update(np.ascontiguousarray(array, dtype="<f8").data)
    return summary.hexdigest()[:16]


def claim(study: Study, key: str, settings: Mapping[str, Any]) -> list[str]:
    """Store ``settings`` in a study that has none. Return how they differ from those it has."""
    stored = study.user_attrs.get(key)
    if stored is None:
        study.set_user_attr(key, dict(settings))
        return []
    return [name for name in {**settings, **stored} if stored.get(name) != settings.get(name)]
