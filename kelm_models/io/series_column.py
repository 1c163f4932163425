"""Finding the column that tells several series in one table apart."""

import re

import numpy as np
import pandas as pd

from kelm_models.arrays import Array, Rows
from kelm_models.io import names
from kelm_models.io.columns import Column, Values
from kelm_models.io.table import Table
from kelm_models.io.timeline import Timeline
from kelm_models.messages import Message
from kelm_models.options import shell_line

_FEWEST_ROWS = 10
_MOST_TURNS = 50


def find_series_column(
    columns: list[Column], target: Column, values: Values, timeline: Timeline, table: Table
) -> str | None:
    """The column that explains why times repeat. Series that take turns get a question."""
    times = timeline.times(values)
    labels = {}
    for column in sorted(columns, key=lambda column: column.role != "category"):
        own = values[column.name]
        if column.role == "category" or (column.role == "number" and not (own % 1).any()):
            codes, distinct = pd.factorize(own)
            if 1 < len(distinct) <= len(own) / _FEWEST_ROWS:
                labels[column.name] = codes
    if pd.Index(times).duplicated().mean() > 0.1:
        # A clock change may repeat a few times within a series.
        fitting = (n for n in labels if _repeats(labels[n], times) < 0.005)
        if name := min(fitting, key=lambda name: labels[name].max(), default=None):
            words = Message("Took {column} as the column that tells the series apart.", column=name)
            table.notes.append(words)
        return name
    if not timeline.columns:
        _refuse_stacked(columns, values, table)
    for name, codes in labels.items() if target.role == "number" else ():
        is_cycle = re.search(names.CYCLE, names.words(name)) or codes.max() >= _MOST_TURNS
        if not is_cycle and _take_turns(codes, times, values[target.name]):
            raise ValueError(
                f"The rows of {table.source} look like {codes.max() + 1} series that take turns, "
                f"one for each {name!r}. To forecast each, add "
                f"{shell_line(['--series-column', name])}. If they are one series, add "
                f"{shell_line(['--role', f'{name}=category'])}."
            )
    return None


def _refuse_stacked(columns: list[Column], values: Values, table: Table) -> None:
    """Series may stand one under another, with a column that counts up anew in each."""
    numbers = [column for column in columns if column.role == "number"]
    falls = {c.name: np.diff(values[c.name]) <= 0 for c in numbers}
    clocks = {n: own for n, own in falls.items() if 0 < own.sum() < len(own) / 2}
    for column in columns if clocks else ():
        codes = pd.factorize(values[column.name])[0]
        is_change = np.diff(codes) != 0
        for clock in (n for n in clocks if np.array_equal(clocks[n], is_change)):
            if is_change.sum() == codes.max():
                flags = ["--series-column", column.name, "--time-column", clock]
                raise ValueError(
                    f"The rows of {table.source} look like {codes.max() + 1} series, in each of "
                    f"which {clock!r} starts again. To forecast each, add {shell_line(flags)}. If "
                    f"they are one series, add {shell_line(['--role', f'{clock}=number'])}."
                )


def _repeats(codes: Rows, times: Array) -> float:
    return float(pd.MultiIndex.from_arrays([codes, times]).duplicated().mean())


def _take_turns(codes: Rows, times: Array, y: Array) -> bool:
    """Whether the labels go round in turn, or often change and take the target with them."""
    order = np.argsort(times, kind="stable")
    codes, own, n_labels = codes[order], pd.Series(y[order]), codes.max() + 1
    if np.mean(np.diff(codes) != 0) < 0.4:
        return False
    is_closer = own.groupby(codes).diff().abs().mean() < 0.5 * own.diff().abs().mean()
    return bool(is_closer or np.mean(codes[n_labels:] == codes[:-n_labels]) > 0.95)
