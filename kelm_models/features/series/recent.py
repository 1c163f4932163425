"""The latest rows of a run, which its model keeps as history for the tables that follow on."""

import numpy as np
import pandas as pd

from kelm_models.arrays import Labels, Rows
from kelm_models.features.preprocessor import Preprocessor
from kelm_models.features.series.history import Grid
from kelm_models.io.columns import Values

_KEPT_MEMORIES = 4
# A spreadsheet may have rounded a value by this share of its column's deviation.
_ROUNDING = 0.05


def latest_rows(steps: Preprocessor, values: Values, grid: Grid) -> list[Labels]:
    """Each needed column in the last rows of every series."""
    assert steps.forecast is not None
    in_order = pd.Series(grid.rows[grid.rows >= 0])
    n_rows = _KEPT_MEMORIES * steps.forecast.memory + steps.forecast.last + 1
    rows = in_order.groupby(grid.series[in_order]).tail(n_rows).to_numpy()
    return [values[column.name][rows] for column in steps.needed_columns()]


def with_history(steps: Preprocessor, values: Values, grid: Grid, latest: list[Labels]) -> Values:
    """A table's values, and then those of the ``latest`` rows that lead up to it."""
    recent = {column.name: column.gaps(len(latest[0])) for column in steps.columns}
    for column, own in zip(steps.needed_columns(), latest, strict=True):
        recent[column.name] = own.astype(values[column.name].dtype)
    rows = _leading_up(steps, recent, values, grid)
    return {name: np.append(own, recent[name][rows]) for name, own in values.items()}


def _leading_up(steps: Preprocessor, recent: Values, values: Values, grid: Grid) -> Rows:
    """The recent rows before a series' first, unless that shows it to be another series."""
    assert steps.forecast is not None
    timeline, firsts = steps.timeline, np.flatnonzero(grid.ages == 0)
    if not len(firsts):
        return firsts
    times, starts = timeline.times(recent), grid.times[firsts]
    own = pd.Index(timeline.labels(values)[firsts]).get_indexer(timeline.labels(recent))
    is_other = np.zeros(len(firsts), bool)
    same = np.flatnonzero((own >= 0) & (times == starts[own]))
    for column in steps.input_columns[0][:1]:
        old, new = recent[column.name][same], values[column.name][firsts[own[same]]]
        is_other[own[same]] = np.abs(old - new) > _ROUNDING * pd.Series(recent[column.name]).std()
    is_earlier = (own >= 0) & (times < starts[own]) & ~is_other[own]
    reach = steps.forecast.clock.ahead(times, np.full(len(times), steps.forecast.memory))
    return np.flatnonzero(is_earlier & np.isin(own, own[is_earlier & (reach >= starts[own])]))
