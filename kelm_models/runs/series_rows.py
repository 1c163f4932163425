"""Which rows of a table are news to the run of a series."""

from collections.abc import Callable

import numpy as np
import pandas as pd

from kelm_models.arrays import Labels, Rows
from kelm_models.io.columns import Values, is_missing
from kelm_models.io.table import Table, in_lines
from kelm_models.runs.rows import RunRows, row_keys
from kelm_models.runs.table_model import TableModel

_SURE_OVERLAP, _LONG_OVERLAP = 3, 20


def continued(
    rows: RunRows, model: TableModel, table: Table, say: Callable[[str], None]
) -> tuple[RunRows, dict[str, Labels], Rows]:
    """The run without the rows that a table completes, the table's values, and its new rows.

    A row completes the run's row of the same time if it fills a gap there, as a late laboratory
    result does, or revises a plan. Its own gaps are filled from that row.
    """
    timeline, target = rows.timeline, rows.targets[0].name
    given = [column.name for column in rows.features if table.has(column.name_in(table))]
    stamps = [column.name for column in filter(None, (*timeline.columns, timeline.series))]
    values = rows.values_in(table, stamps if timeline.columns else model.features)
    values |= {c.name: c.gaps(len(table)) for c in rows.features if c.name not in given}
    model.preprocessor.history(values, table.place_of)  # refuses repeated times
    if not timeline.columns:
        return rows, values, _past_the_overlap(rows, table, values, [target, *given])
    known_times, times = timeline.times(rows.values), timeline.times(values)
    old = pd.MultiIndex.from_arrays([timeline.labels(rows.values), known_times])
    new = pd.MultiIndex.from_arrays([timeline.labels(values), times])
    timed = np.flatnonzero(~np.isnan(known_times))
    places = old[timed].get_indexer(new)
    held, twins = np.flatnonzero(places >= 0), timed[places[places >= 0]]
    is_new = (places < 0) & (~np.isnan(times) | ~is_missing(values[target]))
    for column in rows.features if is_new.any() else ():
        if column.name in model.features:
            table.find(column.name_in(table))  # a row at a new time needs its inputs
    is_plan, adds = is_missing(rows.values[target][twins]), np.zeros(len(held), bool)
    for name in (target, *given):
        before, now = rows.values[name][twins], values[name][held]
        is_same = before == now if now.dtype == object else np.isclose(before, now, rtol=1e-3)
        is_other = ~is_same & ~is_missing(now)
        adds |= is_other & (is_missing(before) | is_plan)
        if name == target and (n_other := np.sum(is_other & ~is_plan)):
            say(f"{n_other:,} row(s) disagree with the run's target, which stays as it is.")
    known_times = known_times[timed]
    distances = np.fmax(times - known_times.max(), known_times.min() - times)
    if (far := np.flatnonzero(distances > np.ptp(known_times))).size:
        lines = in_lines(table.lines[far].tolist())
        say(f"The time in {lines} is very far from the run's. If it is a slip, --undo this update.")
    for name, own in values.items():
        known = rows.values[name][twins]
        stays = is_missing(own[held]) | (~is_plan if name == target else False)
        values[name] = own = own.copy()
        own[held[stays]] = known[stays]
    is_new[held] = adds
    # A row without a time takes no part, and the count of rows stays as it was.
    for name in (timeline.columns[0].name, target):
        rows = rows.without_measurements(twins[adds], name)
    return rows, values, np.flatnonzero(is_new)


def _past_the_overlap(rows: RunRows, table: Table, values: Values, names: list[str]) -> Rows:
    """Without times, a table follows on from the run, and may first repeat its latest rows."""
    found = []
    labels, old_labels = (rows.timeline.labels(own) for own in (values, rows.values))
    for label, places in pd.Series(labels).groupby(labels).indices.items():
        is_own = old_labels == label
        old = row_keys({name: rows.values[name][is_own] for name in names}, names)
        new = row_keys({name: values[name][places] for name in names}, names)
        n_latest, n_repeated, n_alike = np.sum(rows.batches[is_own] == rows.n_updates), 0, 0
        for start in (at for at, key in enumerate(old) if key == new[0]):
            n_shared = min(len(new), len(old) - start)
            n_same = next((n for n in range(n_shared) if old[start + n] != new[n]), n_shared)
            # A few rows may be like earlier ones by chance, unless they were the last update.
            is_sure = n_same >= _SURE_OVERLAP or len(old) - start == n_latest
            if n_same == n_shared and is_sure:
                n_repeated = n_same
                break
            if n_same > n_alike and len(set(new[:n_same])) > n_same / 2:
                n_alike = n_same
        if not n_repeated and n_alike >= _LONG_OVERLAP:
            raise ValueError(
                f"{table.place_of(places[n_alike])} differs from the run, after {n_alike:,} rows "
                "that it has. Without times the new rows cannot be told, so give only those."
            )
        found.append(places[n_repeated:])
    return np.sort(np.concatenate(found))
