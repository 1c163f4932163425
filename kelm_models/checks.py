"""Checks of parameters, with messages that name the value."""

import math
from numbers import Integral, Real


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
