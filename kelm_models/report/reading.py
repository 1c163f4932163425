"""What was read and what was done with it, in words for the terminal and the report."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from kelm_models.features.encoders import MOST_ENCODED_CATEGORIES
from kelm_models.features.split_data import SplitData
from kelm_models.features.splits import identical_rows
from kelm_models.io.columns import Column, is_missing
from kelm_models.io.roles import nearly_copies
from kelm_models.io.table import first_few

_ROLES = {"clock": "time of day", "text": "free text"}
_UNITS = {"%": "from percentages", "s": "in seconds", "K": "with K, M and B multiplied out"}
_MOST_NAMES = 40
_MOST_CHECKED_ROWS = 3000


def column_roles(data: SplitData) -> dict[str, str]:
    """What each column was used as, in the table's order."""
    dataset, preprocessor = data.dataset, data.preprocessor
    roles = {name: f"left out: {why}" for name, why in dataset.left_out.items()}
    needed = preprocessor.needed_columns()
    why = "constant or correlated" if dataset.options.max_correlation else "constant"
    for column in preprocessor.columns:
        roles[column.name] = _role(data, column) if column in needed else f"left out: {why}"
    roles |= {column.name: "time" for column in dataset.timeline.columns}
    if dataset.group:
        roles[dataset.group.name] = "group"
    task = f"classification, {len(set(data.y))} classes" if dataset.classifies else "regression"
    roles[dataset.target.name] = f"target ({task})"
    return {name: roles[name] for name in dataset.table.names}


def by_role(roles: dict[str, str]) -> dict[str, list[str]]:
    names: dict[str, list[str]] = {}
    for name, role in roles.items():
        names.setdefault(role, []).append(name)
    return names


def _role(data: SplitData, column: Column) -> str:
    values = data.dataset.values[column.name]
    parts = [_ROLES.get(column.role, column.role)]
    if column.role == "category":
        n_categories = len(set(values) - {""})
        parts.append(f"{n_categories:,} values")
        if n_categories > MOST_ENCODED_CATEGORIES:
            parts.append(f"the {MOST_ENCODED_CATEGORIES} most common used")
    if column.unit:
        parts.append(_UNITS[column.unit])
    if n_gaps := int(is_missing(values).sum()):
        parts.append(f"{n_gaps:,} missing")
    return ", ".join(parts)


def split_in_words(data: SplitData) -> str:
    dataset, forecast = data.dataset, data.preprocessor.forecast
    if dataset.test_table:
        test = f"the rows of {dataset.test_table.source}"
    elif dataset.group:
        test = f"whole groups of {dataset.group.name}"
    elif data.split == "group":
        test = "whole groups of near-identical rows"
    else:
        test = "the latest rows" if data.split == "time" else "rows drawn at random"
    folds = {"time": "forward in time", "group": "by group", "random": "shuffled"}[data.split]
    words = f"Tested on {test}" if len(data.test) else "No test rows"
    words += f"; {dataset.options.folds} folds, {folds}."
    if forecast:
        unit = "working day(s)" if forecast.in_working_days else "step(s)"
        words += f" Forecasts {forecast.horizon} {unit} ahead from the last {forecast.lags}."
    return words


def reading_summary(data: SplitData) -> list[str]:
    """The lines that a command prints before its search."""
    table = data.dataset.table
    roles = by_role(column_roles(data))
    return [
        f"Read {len(table):,} rows from {table.source}: "
        f"{len(data.train):,} to train on, {len(data.test):,} to test on.",
        *(f"  {role}: {first_few(names, _MOST_NAMES)}" for role, names in roles.items()),
        *notes(data),
        split_in_words(data),
    ]


def notes(data: SplitData) -> list[str]:
    tables = filter(None, (data.dataset.table, data.dataset.test_table))
    read = [note for table in tables for note in table.notes]
    return [*read, *_unused_rows(data), *_inferred_split(data), *_cautions(data)]


def _inferred_split(data: SplitData) -> Iterator[str]:
    dataset, options = data.dataset, data.dataset.options
    if data.split == "group" and not dataset.group and data.groups is not None:
        n_groups = len(set(data.groups[data.rows < len(dataset.table)]))
        yield (
            f"The rows fall into {n_groups:,} groups with near-identical features, as repeated "
            "measurements do, so each stays on one side. --split random would mix them."
        )
    columns = dataset.timeline.columns
    is_plain_date = len(columns) == 1 and columns[0].role == "date"
    if columns and not (is_plain_date or options.time_column or options.lags or options.split):
        names = ", ".join(column.name for column in columns)
        yield f"Took {names} as the time of each row. If it is not, add --split random."


def _unused_rows(data: SplitData) -> Iterator[str]:
    dataset = data.dataset
    y = dataset.values[dataset.target.name]
    n_unknown = int(is_missing(y).sum())
    if n_unknown:
        yield f"Left out {n_unknown:,} row(s) without a target."
    if n_other := len(y) - n_unknown - len(data.train) - len(data.test):
        lack = "a time or a known past" if data.preprocessor.forecast else "a time"
        yield f"Left out {n_other:,} row(s) without {lack}."


def _cautions(data: SplitData) -> Iterator[str]:
    dataset, train, test = data.dataset, data.train, data.test
    if not data.preprocessor.forecast:
        cases = train[:: 1 + len(train) // _MOST_CHECKED_ROWS]
        rows, y = data.rows[cases], data.y[cases]
        names = (column.name for column in dataset.features)
        if found := [
            n for n in names if nearly_copies(dataset.values[n][rows], y, dataset.classifies)
        ]:
            yield (
                f"{first_few(found, 5)} nearly copies the target. If it is not known when a "
                "prediction is needed, leave it out with --drop."
            )
    if len(test) and dataset.test_table:
        labels = identical_rows(data.X)
        if dataset.timeline.columns and data.groups is not None:  # other times make other rows
            labels = identical_rows(np.column_stack([labels, data.groups]))
        if n_copies := int(np.isin(labels[test], labels[train]).sum()):
            yield f"{n_copies:,} test row(s) overlap: they have the features of a training row."
    if (
        dataset.group
        and data.groups is not None
        and (shared := set(data.groups[test]) & set(data.groups[train]))
    ):
        yield f"{len(shared):,} group(s) overlap: they are among the test and the training rows."
    if dataset.test_table and data.split == "time" and test.min() < train.max():
        yield "Some test rows are earlier than some training rows."
    if dataset.classifies and (unseen := set(data.y[test]) - set(data.y[train])):
        yield f"No training row has the class(es) {', '.join(sorted(unseen)[:10])}."
