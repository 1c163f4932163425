"""Tables whose columns have types already: DataFrames, Parquet files and MATLAB files."""

import datetime
import io
import re
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from kelm_models.io.table import Table, check_size, distinct_names
from kelm_models.messages import Message
from kelm_models.options import FileOptions

_NAMES_A_TARGET = re.compile(r"(y|t|out|target|label|response|class)", re.IGNORECASE)


def read_frame(frame: pd.DataFrame, source: str, options: FileOptions | None = None) -> Table:
    """The frame's columns as they are, after any level of its index that has a name or times."""
    check_size(source, *frame.shape)
    names = [_name(label) for label in frame.columns]
    index = {}
    for level, label in enumerate(frame.index.names):
        values = frame.index.get_level_values(level)
        if label is not None or not isinstance(values, pd.RangeIndex):
            column = _typed(pd.Series(values))
            name = _name(label) if label is not None else "time" * (column.dtype.kind in "mM")
            if name and name not in names:
                index[name] = column
    given = [column for _, column in frame.reset_index(drop=True).items()]
    names = distinct_names([*index, *names])
    is_declared = [isinstance(column.dtype, pd.CategoricalDtype) for column in given]
    return Table(
        source,
        names,
        [*index.values(), *map(_typed, given)],
        np.arange(len(frame)) + 1,
        options or FileOptions(),
        declared=frozenset(np.array(names[len(index) :], object)[np.array(is_declared, bool)]),
        index_names=frozenset(index),
    )


def _name(label: Any) -> str:
    parts = label if isinstance(label, tuple) else [label]
    return " ".join(str(part).strip() for part in parts).strip()


def _typed(column: pd.Series) -> pd.Series:
    """The column with NumPy's type for its numbers or times, whichever type it has for them."""
    kind = column.dtype
    if isinstance(kind, pd.PeriodDtype):
        return column.dt.to_timestamp()
    if isinstance(kind, pd.SparseDtype):
        return column.sparse.to_dense()
    if isinstance(kind, pd.CategoricalDtype | pd.DatetimeTZDtype | pd.StringDtype):
        return column
    if kind.kind in "iuf" and not isinstance(kind, np.dtype):
        return pd.Series(column.to_numpy(float, na_value=np.nan))
    if kind.kind in "mM" and not isinstance(kind, np.dtype):
        column = column.astype(object)
    if column.dtype == object and (first := column.first_valid_index()) is not None:
        content = pd.api.types.infer_dtype(column) if not isinstance(column[first], str) else ""
        if content in ("integer", "floating", "mixed-integer-float", "decimal"):
            return pd.to_numeric(column).astype(float)
        if content == "period":
            return _typed(pd.Series(pd.PeriodIndex(column)))
        if content == "timedelta":
            return pd.to_timedelta(column)
        if content in ("date", "datetime"):
            zone = column[first].tzinfo if isinstance(column[first], datetime.datetime) else None
            moments = pd.to_datetime(column, utc=zone is not None)
            return moments if zone is None else moments.dt.tz_convert(zone)
    return column


def read_parquet(source: str, content: Path | bytes, options: FileOptions) -> Table:
    try:
        from pyarrow import ArrowException, parquet
    except ImportError:
        raise ValueError(
            f"{source} is a Parquet file, which needs pyarrow. Run: pip install pyarrow"
        ) from None
    try:
        with parquet.ParquetFile(
            content if isinstance(content, Path) else io.BytesIO(content)
        ) as file:
            check_size(source, file.metadata.num_rows, file.metadata.num_columns)
            return read_frame(file.read().to_pandas(), source, options)
    except (ArrowException, OSError) as error:
        raise ValueError(f"{source} cannot be read as Parquet: {error}") from None


def read_matlab(source: str, content: bytes, options: FileOptions) -> Table:
    """One matrix, or several that share a length, such as X and Y, side by side."""
    from scipy.io import loadmat

    shapes = _matrix_shapes(source, content)
    chosen, n_rows = _chosen_matrices(source, shapes, options.sheet)
    check_size(source, n_rows, sum(shapes[name][0] * shapes[name][1] for name in chosen) // n_rows)
    stored = loadmat(io.BytesIO(content), variable_names=chosen)
    if any(np.iscomplexobj(stored[name]) for name in chosen):
        raise ValueError(f"{source} holds complex numbers. Save their parts as real columns.")
    matrices = {
        name: stored[name] if len(stored[name]) == n_rows else stored[name].T for name in chosen
    }
    if options.sheet is None:  # targets go last
        order = sorted(
            chosen, key=lambda n: (bool(_NAMES_A_TARGET.match(n)), -matrices[n].shape[1])
        )
        matrices = {name: matrices[name] for name in order}
    named = [
        f"{name}{place + 1}" if matrix.shape[1] > 1 else name
        for name, matrix in matrices.items()
        for place in range(matrix.shape[1])
    ]
    numbered = [str(place + 1) for place in range(len(named))]
    names, aliases = (numbered, named) if len(chosen) == 1 else (named, numbered)
    frame = pd.DataFrame(np.hstack([*matrices.values()]).astype(float), columns=names)
    turned = ", ".join(name for name in chosen if shapes[name][0] != n_rows)
    notes: list[str] = [Message("Took each column of {names} as a row.", names=turned)]
    return replace(
        read_frame(frame, source, options),
        aliases=[[alias] for alias in aliases],
        no_header="It is one matrix" if len(chosen) == 1 else "",
        notes=notes if turned else [],
    )


def _matrix_shapes(source: str, content: bytes) -> dict[str, tuple[int, int]]:
    from scipy.io import whosmat

    try:
        listed = whosmat(io.BytesIO(content))
    except NotImplementedError:
        raise ValueError(
            f"{source} is a MATLAB 7.3 file, which is not supported. Save it with save(..., '-v7')."
        ) from None
    except Exception as error:  # a damaged file can fail anywhere in SciPy's reader
        raise ValueError(f"{source} cannot be read as a MATLAB file: {error}.") from None
    shapes = {
        name: shape
        for name, shape, kind in listed
        if len(shape) == 2 and max(shape) > 1 and min(shape) > 0
        and re.fullmatch(r"double|single|logical|u?int\d+", kind)
    }  # fmt: skip
    if not shapes:
        raise ValueError(
            f"{source} holds no matrix of numbers. Save a table, struct or cell array with "
            "writetable or writecell."
        )
    return shapes


def _chosen_matrices(
    source: str, shapes: dict[str, tuple[int, int]], sheet: str | None
) -> tuple[list[str], int]:
    """The names of the table's matrices, and its number of rows."""
    chosen = [*shapes] if sheet is None else str(sheet).replace(",", " ").split()
    listing = ", ".join(f"{name} ({rows}x{columns})" for name, (rows, columns) in shapes.items())
    doubt = ValueError(
        f"{source} holds {listing}. Name the matrices of one table, as in --sheet X,Y."
    )
    if not chosen or not shapes.keys() >= set(chosen):
        raise doubt
    if len(chosen) == 1:  # MATLAB's toolboxes keep a sample in each column, as a flat matrix shows
        rows, columns = shapes[chosen[0]]
        is_flat = 1 < rows < 10 <= columns / 5 or (rows == 1 and columns >= 50)
        return chosen, columns if is_flat else rows
    lengths = set.intersection(*(set(shapes[name]) for name in chosen)) - {1}
    n_wide = sum(min(shapes[name]) > 1 for name in chosen)
    is_pair = len(chosen) == 2 and sum(bool(_NAMES_A_TARGET.match(name)) for name in chosen) == 1
    if not lengths or (sheet is None and n_wide > 1 and not is_pair):
        raise doubt
    return chosen, max(lengths)
