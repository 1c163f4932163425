"""Which rows of a table are news to the run of a series."""

import numpy as np
import pandas as pd

from kelm_models.arrays import Labels, Rows
from kelm_models.io.columns import Values, is_missing
from kelm_models.runs.rows import RunRows, row_keys


def continued(
    rows: RunRows, values: dict[str, Labels], given: list[str]
) -> tuple[RunRows, Rows, int]:
    """The run without rows that new ones complete, the new rows, and how many disagree with it.

    A row completes the run's row of the same time if it fills a gap there, as when a laboratory
    result or the outcome of a plan comes in. Its own gaps in ``values`` are filled from that row.
    ``given`` names the inputs that the table has.
    """
    timeline, target = rows.timeline, rows.targets[0].name
    if not timeline.columns:
        return rows, _past_the_overlap(rows, values, [target, *given]), 0
    old, new = (
        pd.MultiIndex.from_arrays([timeline.labels(own), timeline.times(own)])
        for own in (rows.values, values)
    )
    timed = np.flatnonzero(~np.isnan(timeline.times(rows.values)))
    places = old[timed].get_indexer(new)
    held, twins = np.flatnonzero(places >= 0), timed[places[places >= 0]]
    adds = np.any(
        [
            is_missing(rows.values[n][twins]) & ~is_missing(values[n][held])
            for n in (target, *given)
        ],
        axis=0,
    )
    before, now = rows.values[target][twins], values[target][held]
    is_same = before == now if now.dtype == object else np.isclose(before, now, rtol=1e-3)
    n_other = int(np.sum(~is_same & ~is_missing(before) & ~is_missing(now)))
    for name, own in values.items():
        known = rows.values[name][twins]
        stays = is_missing(own[held]) | (name not in given and ~is_missing(known))
        values[name] = own = own.copy()
        own[held[stays]] = known[stays]
    # A row without a time takes no part, and the count of rows stays as it was.
    rows = rows.without_measurements(twins[adds], timeline.columns[0].name)
    is_new = ~np.isnan(timeline.times(values)) | ~is_missing(values[target])
    is_new[held] = adds
    return rows.without_measurements(twins[adds], target), np.flatnonzero(is_new), n_other


def _past_the_overlap(rows: RunRows, values: Values, names: list[str]) -> Rows:
    """Without times, a table follows on from the run, and may first repeat its latest rows."""
    found = []
    labels, old_labels = (rows.timeline.labels(own) for own in (values, rows.values))
    for label, places in pd.Series(labels).groupby(labels).indices.items():
        old = row_keys({name: rows.values[name][old_labels == label] for name in names}, names)
        new = row_keys({name: values[name][places] for name in names}, names)
        starts = (at for at, key in enumerate(old) if key == new[0])
        overlaps = (range(at, min(at + len(new), len(old))) for at in starts)
        same = (own for own in overlaps if all(old[at] == new[at - own.start] for at in own))
        # A short table may be like an earlier stretch by chance.
        found.append(places[next((len(own) for own in same if len(own) >= 3), 0) :])
    return np.sort(np.concatenate(found))
