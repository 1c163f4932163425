"""Tying a study to what it was made with, so that unlike trials are never mixed."""

import hashlib
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
from optuna import Study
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


def claim(study: Study, key: str, settings: Mapping[str, Any]) -> Mapping[str, Any]:
    """The settings that the study was made with. A study that has none takes these."""
    if (stored := study.user_attrs.get(key)) is not None:
        return stored
    study.set_user_attr(key, dict(settings))
    return settings


def differences(stored: Mapping[str, Any], settings: Mapping[str, Any]) -> list[str]:
    return [name for name in {**settings, **stored} if stored.get(name) != settings.get(name)]
