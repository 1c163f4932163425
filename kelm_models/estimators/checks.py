"""Checks of parameters and weights, with messages that name the value."""

import math
from numbers import Integral, Real

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils import check_array

from kelm_models.arrays import Array


def is_number(value: object) -> bool:
    return isinstance(value, Real) and math.isfinite(value)


def require(holds: bool, name: str, value: object, expected: str) -> None:
    if not holds:
        raise ValueError(f"{name} must be {expected}, got {value!r}.")


def require_positive(**values: float) -> None:
    for name, value in values.items():
        require(is_number(value) and value > 0, name, value, "a positive number")


def require_count(**values: int) -> None:
    for name, value in values.items():
        is_count = isinstance(value, Integral) and value >= 1
        require(is_count, name, value, "a whole number of at least 1")


def checked_weights(weights: ArrayLike | None, length: int, name: str = "sample_weight") -> Array:
    if weights is None:
        return np.ones(length)
    values = check_array(weights, ensure_2d=False, dtype=np.float64, input_name=name)
    require(values.shape == (length,), f"The shape of {name}", values.shape, str((length,)))
    require(values.min() >= 0, name, float(values.min()), "at least 0")
    return values
