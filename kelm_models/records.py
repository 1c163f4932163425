"""Dataclasses of arrays as plain data, and back.

Their names and fields are thus a stored format, and changing one needs a migration.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import fields, is_dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse


def to_record(value: Any, arrays: list[NDArray[Any]] | None = None) -> Any:
    """What JSON can hold. Arrays of numbers go to ``arrays`` if it is given, or else inline."""
    if is_dataclass(value):
        parts = {f.name: to_record(getattr(value, f.name), arrays) for f in fields(value)}
        return {"class": type(value).__name__, "fields": parts}
    if sparse.issparse(value):
        parts_of_csr = [value.data, value.indices, value.indptr]
        return {"sparse": to_record(parts_of_csr, arrays), "shape": list(map(int, value.shape))}
    if isinstance(value, np.ndarray):
        if arrays is None or value.dtype.kind not in "iuf":
            return {"values": value.tolist()}
        arrays.append(value)
        return {"array": len(arrays) - 1}
    if isinstance(value, list | tuple):
        return [to_record(item, arrays) for item in value]
    return value.item() if isinstance(value, np.generic) else value


def from_record(record: Any, classes: Iterable[type], arrays: Sequence[NDArray[Any]] = ()) -> Any:
    """Builds nothing but ``classes``, so a record cannot choose code to run."""
    by_name = {kind.__name__: kind for kind in classes}

    def built(part: Any) -> Any:
        if isinstance(part, list):
            return list(map(built, part))
        if not isinstance(part, dict):
            return part
        if "values" in part:
            return np.array(part["values"])
        if "array" in part:
            return arrays[part["array"]]
        if "sparse" in part:
            matrix = sparse.csr_array(tuple(built(part["sparse"])), tuple(part["shape"]))
            matrix.check_format()  # indices out of bounds would read foreign memory
            return matrix
        return by_name[part["class"]](**{name: built(v) for name, v in part["fields"].items()})

    return built(record)
