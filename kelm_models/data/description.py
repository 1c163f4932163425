"""What was read and what was done with it, in words for the terminal and the report."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from kelm_models.data.columns import Column, is_missing
from kelm_models.data.encoders import MOST_ENCODED_CATEGORIES
from kelm_models.data.problem import Problem
from kelm_models.data.roles import nearly_copies
from kelm_models.data.splits import identical_rows

_ROLES = {"clock": "time of day", "text": "free text"}
_MOST_CHECKED_ROWS = 3000


def column_roles(problem: Problem) -> dict[str, str]:
    """In the table's order."""
    dataset, preparation = problem.dataset, problem.preparation
    roles = {name: f"left out: {why}" for name, why in dataset.left_out.items()}
    needed = preparation.needed_columns()
    why = "constant or correlated" if dataset.options.max_correlation else "constant"
    for column in preparation.columns:
        roles[column.name] = _role(problem, column) if column in needed else f"left out: {why}"
    roles |= {column.name: "time" for column in dataset.timeline.columns}
    if dataset.group:
        roles[dataset.group.name] = "group"
    task = f"classification, {len(set(problem.y))} classes" if dataset.classifies else "regression"
    roles[dataset.target.name] = f"target ({task})"
    return {name: roles[name] for name in dataset.table.names}


def by_role(roles: dict[str, str]) -> dict[str, list[str]]:
    names: dict[str, list[str]] = {}
    for name, role in roles.items():
        names.setdefault(role, []).append(name)
    return names


def _role(problem: Problem, column: Column) -> str:
    values = problem.dataset.values[column.name]
    parts = [_ROLES.get(column.role, column.role)]
    if column.role == "category":
        n_categories = len(set(values) - {""})
        parts.append(f"{n_categories:,} values")
        if n_categories > MOST_ENCODED_CATEGORIES:
            parts.append(f"the {MOST_ENCODED_CATEGORIES} most common used")
    if n_gaps := int(is_missing(values).sum()):
        parts.append(f"{n_gaps:,} missing")
    return ", ".join(parts)


def split_in_words(problem: Problem) -> str:
    dataset, forecast = problem.dataset, problem.preparation.forecast
    if dataset.test_table:
        test = f"the rows of {dataset.test_table.source}"
    elif dataset.group:
        test = f"whole groups of {dataset.group.name}"
    else:
        test = "the latest rows" if problem.split == "time" else "rows drawn at random"
    folds = {"time": "forward in time", "group": "by group", "random": "shuffled"}[problem.split]
    words = f"Tested on {test}" if len(problem.test) else "No test rows"
    words += f"; {dataset.options.folds} folds, {folds}."
    if forecast:
        words += f" Forecasts {forecast.horizon} step(s) ahead from the last {forecast.lags}."
    return words


def notes(problem: Problem) -> list[str]:
    return [*problem.dataset.table.notes, *_unused_rows(problem), *_cautions(problem)]


def _unused_rows(problem: Problem) -> Iterator[str]:
    dataset = problem.dataset
    y = dataset.values[dataset.target.name]
    n_unknown = int(is_missing(y).sum())
    if n_unknown:
        yield f"Left out {n_unknown:,} row(s) without a target."
    if n_other := len(y) - n_unknown - len(problem.train) - len(problem.test):
        lack = "a time or a known past" if problem.preparation.forecast else "a time"
        yield f"Left out {n_other:,} row(s) without {lack}."


def _cautions(problem: Problem) -> Iterator[str]:
    dataset, train, test = problem.dataset, problem.train, problem.test
    if not problem.preparation.forecast:
        cases = train[:: 1 + len(train) // _MOST_CHECKED_ROWS]
        for column in dataset.features:
            values = dataset.values[column.name][problem.rows[cases]]
            if nearly_copies(values, problem.y[cases], dataset.classifies):
                yield (
                    f"{column.name} nearly copies the target. If it is not known when a "
                    "prediction is needed, leave it out with --drop."
                )
    if len(test) and (dataset.test_table or problem.split != "random"):
        labels = identical_rows(problem.X)
        if n_copies := int(np.isin(labels[test], labels[train]).sum()):
            yield f"{n_copies:,} test row(s) overlap: they have the features of a training row."
    if (
        dataset.group
        and problem.groups is not None
        and (shared := set(problem.groups[test]) & set(problem.groups[train]))
    ):
        yield f"{len(shared):,} group(s) overlap: they are among the test and the training rows."
    if dataset.test_table and problem.split == "time" and test.min() < train.max():
        yield "Some test rows are earlier than some training rows."
    if dataset.classifies and (unseen := set(problem.y[test]) - set(problem.y[train])):
        yield f"No training row has the class(es) {', '.join(sorted(unseen)[:10])}."
