"""What was read and what was done with it, in words for the terminal and the report."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice

import numpy as np
import pandas as pd

from kelm_models.arrays import Rows
from kelm_models.features.encoders import MOST_ENCODED_CATEGORIES
from kelm_models.features.series.recognition import frozen_stretches
from kelm_models.features.split_data import SplitData
from kelm_models.features.splits import identical_rows
from kelm_models.io.columns import Column, is_missing
from kelm_models.io.numbers import lone_number
from kelm_models.io.roles import CONSTANT, nearly_copies
from kelm_models.io.slips import are_slips
from kelm_models.io.table import first_few, in_lines
from kelm_models.messages import Message, joined

_ROLES = {
    "number": Message("number"),
    "category": Message("category"),
    "date": Message("date"),
    "clock": Message("time of day"),
    "text": Message("free text"),
}
_UNITS = {
    "%": Message("from percentages"),
    "s": Message("in seconds"),
    "K": Message("with K, M and B multiplied out"),
}
_FOLDS = {
    "time": Message("forward in time"),
    "group": Message("by group"),
    "random": Message("shuffled"),
}
_MOST_NAMES, _MOST_SUSPECTS = 40, 3
_MOST_CHECKED_ROWS = 3000


def column_roles(data: SplitData) -> dict[str, str]:
    """What each column was used as, in the table's order."""
    dataset, preprocessor = data.dataset, data.preprocessor
    needed, roles, left_out = preprocessor.needed_columns(), {}, dict(dataset.left_out)
    why = Message("constant or correlated") if dataset.options.max_correlation else CONSTANT
    why = Message("does not help") if data.history else why
    for column in preprocessor.columns:
        if column in needed:
            roles[column.name] = _role(data, column)
        else:
            left_out[column.name] = why
    roles |= {name: Message("left out: {why}", why=why) for name, why in left_out.items()}
    roles |= {column.name: Message("time") for column in dataset.timeline.columns}
    if dataset.timeline.series:
        roles[dataset.timeline.series.name] = Message(
            "series ({n:,})", n=len(set(dataset.series_names) - {""})
        )
    if dataset.group:
        roles[dataset.group.name] = Message("group")
    roles |= {column.name: Message("target (regression)") for column in dataset.other_targets}
    roles[dataset.target.name] = (
        Message("target (classification, {n} classes)", n=len(set(data.y)))
        if dataset.classifies
        else Message("target (regression)")
    )
    return {name: roles[name] for name in dataset.table.names}


def by_role(roles: dict[str, str]) -> dict[str, list[str]]:
    names: dict[str, list[str]] = {}
    for name, role in roles.items():
        names.setdefault(role, []).append(name)
    return names


def _role(data: SplitData, column: Column) -> str:
    values = data.dataset.values[column.name]
    parts = [_ROLES[column.role]]
    if column.role == "category":
        n_categories = len(set(values) - {""})
        parts.append(Message("{n:,} values", n=n_categories))
        if n_categories > MOST_ENCODED_CATEGORIES:
            parts.append(Message("the {n} most common used", n=MOST_ENCODED_CATEGORIES))
    if column.name in data.dataset.known:
        parts.append(Message("known in advance"))
    if column.unit:
        parts.append(_UNITS[column.unit])
    if n_gaps := int(is_missing(values).sum()):
        parts.append(Message("{n:,} missing", n=n_gaps))
    return joined(parts)


def split_in_words(data: SplitData) -> str:
    dataset, forecast = data.dataset, data.preprocessor.forecast
    if not len(data.test):
        test = Message("No test rows")
    elif dataset.test_table:
        test = Message("Tested on the rows of {source}", source=dataset.test_table.source)
    elif dataset.group:
        test = Message("Tested on whole groups of {column}", column=dataset.group.name)
    elif data.split == "group":
        test = Message("Tested on whole groups of near-identical rows")
    elif data.split == "time":
        test = Message("Tested on the latest rows")
    else:
        test = Message("Tested on rows drawn at random")
    words = Message(
        "{test}; {n} folds, {how}.", test=test, n=dataset.options.folds, how=_FOLDS[data.split]
    )
    if not forecast:
        return words
    if not forecast.last:
        ahead = Message(
            "Estimates the target from the last {n:,} step(s) of the inputs.", n=forecast.memory
        )
        return joined([words, ahead], " ")
    steps = {"low": forecast.first, "high": forecast.last}
    ahead = Message(
        "Forecasts {horizon} {unit} ahead from the last {lags}.",
        horizon=forecast.last
        if forecast.first == forecast.last
        else Message("{low} to {high}", **steps),
        unit=Message("working day(s)") if forecast.clock.in_working_days else Message("step(s)"),
        lags=forecast.memory,
    )
    seasons = Message(
        "Its seasons, in steps: {lengths}.", lengths=joined(map(str, forecast.seasons))
    )
    return joined([words, ahead, *[seasons] * bool(forecast.seasons)], " ")


def reading_summary(splits: Sequence[SplitData]) -> list[str]:
    """The lines that a command prints before its search, given the split of each target."""
    data, table = splits[0], splits[0].dataset.table
    n_train = data.n_train_rows or _n_distinct(own.rows[own.train] for own in splits)
    n_test = _n_distinct(own.rows[own.test] for own in splits)
    roles = by_role(column_roles(data))
    by_target = [notes(own) for own in splits]
    said = (
        note
        if all(note in others for others in by_target)
        else f"{own.dataset.target.name}: {note}"
        for own, its_notes in zip(splits, by_target, strict=True)
        for note in its_notes
    )
    return [
        f"Read {len(table):,} rows from {table.source}: "
        f"{n_train:,} to train on, {n_test:,} to test on.",
        *(f"  {role}: {first_few(names, _MOST_NAMES)}" for role, names in roles.items()),
        *dict.fromkeys(said),
        split_in_words(data),
    ]


def _n_distinct(rows: Iterable[Rows]) -> int:
    return len(np.unique(np.concatenate([*rows])))


def notes(data: SplitData) -> list[str]:
    tables = filter(None, (data.dataset.table, data.dataset.test_table))
    read = [note for table in tables for note in table.notes]
    return [
        *read,
        *_unused_rows(data),
        *_inferred_split(data),
        *_cautions(data),
        *_slips(data),
        *_frozen(data),
    ]


def _inferred_split(data: SplitData) -> Iterator[str]:
    dataset, options = data.dataset, data.dataset.options
    if data.split == "group" and not dataset.group and data.groups is not None:
        n_groups = len(set(data.groups[data.rows < len(dataset.table)]))
        yield Message(
            "The rows fall into {n:,} groups with near-identical features, as repeated "
            "measurements do, so each stays on one side. --split random would mix them.",
            n=n_groups,
        )
    columns = dataset.timeline.columns
    is_plain_date = len(columns) == 1 and columns[0].role == "date"
    if columns and not (is_plain_date or options.time_column or options.steps or options.split):
        names = ", ".join(column.name for column in columns)
        yield Message(
            "Took {columns} as the time of each row. If it is not, add --split random.",
            columns=names,
        )


def _unused_rows(data: SplitData) -> Iterator[str]:
    dataset = data.dataset
    y = dataset.values[dataset.target.name]
    n_unknown = int(is_missing(y).sum())
    if n_unknown and not data.history:  # in a series they are history, or plans
        yield Message("Left out {n:,} row(s) without a target.", n=n_unknown)
    if n_other := len(y) - n_unknown - sum(data.row_counts.values()):
        if data.history:
            yield Message("{n:,} row(s) serve only as history, or have no time.", n=n_other)
        else:
            yield Message("Left out {n:,} row(s) without a time.", n=n_other)


def _slips(data: SplitData) -> Iterator[str]:
    """An input's slips stay in, since such a row is flagged and cannot make a model run away."""
    dataset, table = data.dataset, data.dataset.table
    real = [lone_number(text) for text in dataset.options.not_missing]
    numbers = (
        (c.name, dataset.values[c.name][: len(table)])
        for c in dataset.features
        if c.role == "number"
    )
    found = ((name, own, are_slips(own) & ~np.isin(own, real)) for name, own in numbers)
    for name, own, is_slip in islice((one for one in found if one[2].any()), _MOST_SUSPECTS):
        yield Message(
            "{column} is {value:g} in {lines}, far from its other values. Check it for a slip.",
            column=name,
            value=own[is_slip][0],
            lines=in_lines(table.lines[is_slip].tolist()),
        )


def _frozen(data: SplitData) -> Iterator[str]:
    dataset = data.dataset
    if data.split != "time":
        return
    timeline, values = dataset.timeline, dataset.values
    order = np.lexsort((timeline.times(values), pd.factorize(timeline.labels(values))[0]))
    numbers = (c for c in (dataset.target, *dataset.features) if c.role == "number")
    found = ((c.name, frozen_stretches(values[c.name][order])) for c in numbers)
    for name, runs in islice((pair for pair in found if pair[1]), _MOST_SUSPECTS):
        run = max(runs, key=len)
        row = order[run.start]
        tables = filter(None, (dataset.table, dataset.test_table))
        yield Message(
            "{column} stays at {value:g} for {n:,} rows from line {line}, as a frozen sensor does. "
            "If it froze, empty those cells.",
            column=name,
            value=values[name][row],
            n=len(run),
            line=int(np.concatenate([table.lines for table in tables])[row]),
        )


def _cautions(data: SplitData) -> Iterator[str]:
    dataset, train, test = data.dataset, data.train, data.test
    if not data.preprocessor.forecast:
        cases = train[:: 1 + len(train) // _MOST_CHECKED_ROWS]
        rows, y = data.rows[cases], data.y[cases]
        names = (column.name for column in dataset.features)
        if found := [
            n for n in names if nearly_copies(dataset.values[n][rows], y, dataset.classifies)
        ]:
            yield Message(
                "{columns} nearly copies the target. If it is not known when a prediction is "
                "needed, leave it out with --drop.",
                columns=first_few(found, 5),
            )
    if len(test) and dataset.test_table and not data.history:
        labels = identical_rows(data.X)
        if dataset.timeline.columns and data.groups is not None:  # other times make other rows
            labels = identical_rows(np.column_stack([labels, data.groups]))
        if n_copies := int(np.isin(labels[test], labels[train]).sum()):
            yield Message(
                "{n:,} test row(s) overlap: they have the features of a training row.", n=n_copies
            )
    if (
        dataset.group
        and data.groups is not None
        and (shared := set(data.groups[test]) & set(data.groups[train]))
    ):
        yield Message(
            "{n:,} group(s) overlap: they are among the test and the training rows.", n=len(shared)
        )
    if (
        dataset.test_table
        and data.groups is not None
        and data.split == "time"
        and data.groups[test].min() < data.groups[train].max()
    ):
        yield Message("Some test rows are earlier than some training rows.")
    counts = Counter(dataset.values[dataset.target.name] if dataset.classifies else ())
    if lone := [dataset.spellings[word] for word, n in counts.items() if word and n == 1]:
        yield Message(
            "Only one row has the class {labels}. If that is another spelling of a class, "
            "correct it.",
            labels=first_few(sorted(lone), 10),
        )
    if dataset.classifies and (unseen := set(data.y[test]) - set(data.y[train])):
        yield Message(
            "No training row has the class(es) {labels}.", labels=first_few(sorted(unseen), 10)
        )
