"""A table, and any table of test rows, read into values: each column with its role."""

import copy
import re
from collections.abc import Collection, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import cast, get_args

import numpy as np
import pandas as pd

from kelm_models.arrays import Labels
from kelm_models.io import names
from kelm_models.io.columns import Column, Role, is_missing
from kelm_models.io.frames import read_frame
from kelm_models.io.gap_markers import settle_gap_markers
from kelm_models.io.numbers import lone_number
from kelm_models.io.reading import Source, read_table
from kelm_models.io.roles import (
    IDENTIFIER,
    ROW_NUMBER,
    infer_column,
    is_all_different,
    reason_to_drop,
    settle_spellings,
)
from kelm_models.io.series_column import find_series_column
from kelm_models.io.slips import ask_about_dittos, without_slipped_targets
from kelm_models.io.subjects import find_subject_column
from kelm_models.io.table import Table, as_text
from kelm_models.io.timeline import AmbiguousTimeError, Timeline, find_timeline
from kelm_models.messages import Message
from kelm_models.options import DataOptions, assignments
from kelm_models.predictors.tasks import MAX_CLASSES, looks_like_classes

_MOST_NAMED_CLASSES = 50


@dataclass
class Dataset:
    """The columns of a table by their use.

    Attributes:
        target: The column that is predicted.
        other_targets: Further columns of numbers, which other models of the run predict.
        timeline: The columns that give each row's time, if there are any.
        group: The column whose values must stay on one side of a split, if there is one.
        values: Each column's values in the rows of ``table``, then in those of ``test_table``.
        left_out: For each column that is not used, why.
        spellings: For each class, how the table most often writes it.
        series_names: The same for each series.
        is_boolean: Whether the target came as booleans.
    """

    table: Table
    test_table: Table | None
    options: DataOptions
    target: Column = field(init=False)
    features: list[Column] = field(default_factory=list)
    timeline: Timeline = field(default_factory=lambda: Timeline([]))
    group: Column | None = None
    values: dict[str, Labels] = field(default_factory=dict)
    left_out: dict[str, str] = field(default_factory=dict)
    spellings: dict[str, str] = field(default_factory=dict)
    other_targets: list[Column] = field(default_factory=list)
    is_boolean: bool = False
    series_names: dict[str, str] = field(default_factory=dict)

    @classmethod
    def read(
        cls,
        source: Source,
        target: str | Sequence[str],
        options: DataOptions,
        keep: Collection[str] = (),
    ) -> Dataset:
        """Read a table. The columns in ``keep`` stay even if they look like identifiers."""
        wanted = [target] if isinstance(target, str) else list(target)
        table = read_table(source, options, needs=wanted)
        if not len(table):
            raise ValueError(f"{table.source} has a header and no rows.")
        places = (-1 if n.lower() == "last" and not table.has(n) else table.find(n) for n in wanted)
        targets = [table.names[place] for place in places]
        if len(targets) != 1:
            options = _for_several(targets, table, options)
        dataset = cls(table, None, options)
        dataset.target, *dataset.other_targets = (
            dataset._read_column(dataset._target_column(name)) for name in targets
        )
        columns = dataset._read_columns(targets)
        numeric = [c for c in (*dataset.targets, *columns) if c.role == "number"]
        real = [lone_number(text) for text in options.not_missing]
        settle_gap_markers(numeric, dataset.values, table, real)
        for column in (c for c in dataset.targets if c.role == "number" and not options.steps):
            dataset._leave_out_slips(column, real)
        dataset._find_time(columns)
        dataset._find_series(columns)
        dataset._find_group(columns)
        dataset._choose_features(columns, keep)
        # In a series, a slow sensor or a laboratory fills a column just so.
        if not (dataset.timeline.columns or options.steps or options.split == "time"):
            settled = {*dataset._given_roles(), *keep}
            for column in (c for c in dataset.features if c.name not in settled):
                ask_about_dittos(column, dataset.values[column.name])
        if options.test_data is not None:
            dataset._read_test_rows(options.test_data)
        if series := dataset.timeline.series:
            for own in filter(None, (dataset.test_table, table)):
                dataset.series_names |= series.spellings(own)
        dataset._settle_task()
        return dataset

    @classmethod
    def without_target(cls, table: Table, options: DataOptions) -> Dataset:
        """The features of an estimator's ``X``.

        An estimator cannot ask the user, so a date that may or may not be the time is a feature.
        Nor can it say what it left out, so a column that only counts up is kept.
        """
        dataset = cls(table, None, options)
        columns = dataset._read_columns([])
        with suppress(AmbiguousTimeError):
            dataset._find_time(columns)
        counting = [
            c.name for c in columns if reason_to_drop(c, dataset.values[c.name]) == ROW_NUMBER
        ]
        dataset._choose_features(columns, counting)
        return dataset

    @property
    def classifies(self) -> bool:
        return self.target.role == "category"

    @property
    def known(self) -> list[str]:
        """The names of the inputs that are known in advance."""
        return [str(self._named(name)) for name in self.options.known]

    @property
    def targets(self) -> list[Column]:
        return [self.target, *self.other_targets]

    def for_each_target(self) -> list[Dataset]:
        """This data set with each of its targets as the one that is predicted. All share values."""
        views = [copy.copy(self) for _ in self.targets]
        for view, target in zip(views, self.targets, strict=True):
            view.target, view.other_targets = target, [c for c in self.targets if c is not target]
        return views

    def place_of(self, row: int) -> str:
        """Where a row stands, such as ``data.csv, line 7``."""
        if self.test_table and row >= len(self.table):
            return self.test_table.place_of(row - len(self.table))
        return self.table.place_of(row)

    def _named(self, name: str | None) -> str | None:
        return None if name is None else self.table.names[self.table.find(str(name))]

    def _given_roles(self) -> dict[str | None, Role]:
        roles = {}
        for name, role in assignments("--role", self.options.role, "COLUMN=ROLE"):
            if role.lower() not in get_args(Role):
                raise ValueError(f"--role takes {', '.join(get_args(Role))}; got {role!r}.")
            roles[self._named(name)] = cast(Role, role.lower())
        return roles

    def _target_column(self, name: str) -> Column:
        task, options = self.options.task, self.options
        if name in map(self._named, (options.time_column, options.group_column)):
            raise ValueError("The target cannot also be the time column or the group column.")
        if name in (*self.known, self._named(options.series_column)):
            raise ValueError("The target cannot also be the series column or known in advance.")
        role = self._given_roles().get(name) or ("number" if task == "regression" else None)
        column = infer_column(self.table, name, role)
        if column.role in ("date", "clock") and task is None:
            raise ValueError(
                f"{name!r} holds dates or times, and a target must be numbers or classes. If they "
                "are durations or numbers, add --task regression."
            )
        return column if column.role == "number" else replace(column, role="category")

    def _read_column(self, column: Column) -> Column:
        column.fills_down = column.name in map(self._named, self.options.fill_down)
        if column.role == "category":
            settle_spellings(column, self.table)
        self.values[column.name] = column.read(self.table, learns=True)
        return column

    def _read_columns(self, targets: Collection[str]) -> list[Column]:
        """Read every column but the targets and those that are dropped."""
        options, roles = self.options, self._given_roles()
        self.left_out = {str(self._named(name)): Message("dropped") for name in options.drop}
        time_name, group_name = map(
            self._named, (options.time_column, options.group_column or options.series_column)
        )
        if dropped := self.left_out.keys() & self.known:
            raise ValueError(f"{min(dropped)!r} is given to both --drop and --known.")
        columns = []
        for name in self.table.names:
            role = "category" if name == group_name else roles.get(name)
            if name in targets or (name in self.left_out and name not in (time_name, group_name)):
                continue
            column = infer_column(self.table, name, role)
            is_free = column.role == "category" and role is None and name != time_name
            if is_free and is_all_different(self.table.column(name)):
                self.left_out[name] = IDENTIFIER
            else:
                columns.append(self._read_column(column))
        return columns

    def _leave_out_slips(self, target: Column, real: Collection[float]) -> None:
        values = self.values[target.name]
        if self.options.task != "classification" and not _are_classes(
            target.name, values[~np.isnan(values)]
        ):
            self.values[target.name] = without_slipped_targets(target, values, self.table, real)

    def _find_time(self, columns: list[Column]) -> None:
        options, values = self.options, self.values
        if options.split not in (None, "time") or options.group_column is not None:
            return
        series = next((c for c in columns if c.name == self._named(options.series_column)), None)
        if series:  # the times start again with each series, so the longest alone shows them best
            codes = pd.factorize(values[series.name])[0]
            values = {
                name: own[codes == np.bincount(codes).argmax()] for name, own in values.items()
            }
        timeline = find_timeline(columns, values, options, self._named(options.time_column))
        self.timeline = replace(timeline or self.timeline, series=series)

    def _find_series(self, columns: list[Column]) -> None:
        """Take the column that tells a forecast's series apart, if the user has named none."""
        if not self.options.steps or self.options.series_column:
            return
        taken = {*self._given_roles(), *self.known, *(c.name for c in self.timeline.columns)}
        free = [column for column in columns if column.name not in taken]
        if name := find_series_column(free, self.target, self.values, self.timeline, self.table):
            self.options = replace(self.options, series_column=name)
            place = [column.name for column in columns].index(name)
            columns[place] = self._read_column(infer_column(self.table, name, "category"))
            self._find_time(columns)

    def _find_group(self, columns: list[Column]) -> None:
        if (name := self._named(self.options.group_column)) is not None:
            self.group = next(column for column in columns if column.name == name)
        elif not (self.options.split or self.options.steps or self.options.time_column):
            free = [column for column in columns if column.name not in self._given_roles()]
            self.group = find_subject_column(
                free, self.target, self.values, self.timeline, self.table
            )

    def _choose_features(self, columns: list[Column], keep: Collection[str]) -> None:
        options = self.options
        named = map(self._named, (options.time_column, options.series_column))
        wanted = {*self._given_roles(), *keep, *self.known, *named}
        # A calendar stands in for dates. A count such as the cycle may well be what drives the
        # target, so it stays a feature, unless the user names it as the time or forecasts.
        is_replaced = self.timeline.has_dates or options.time_column or options.steps
        times = [column.name for column in self.timeline.columns]
        for column in columns:
            name = column.name
            if column is self.group or (name in times and is_replaced):
                continue
            reason = None
            if name not in wanted and name not in times:
                is_index = name in self.table.index_names
                reason = Message("index") if is_index else reason_to_drop(column, self.values[name])
                if (
                    column.role == "date"
                    and times
                    and np.array_equal(self.values[name], self.timeline.times(self.values))
                ):
                    reason = Message("repeats the time")
            if reason:
                self.left_out[name] = reason
            else:
                self.features.append(column)

    def _read_test_rows(self, source: Source) -> None:
        used = [*self.targets, *self.features, *self.timeline.columns, *filter(None, [self.group])]
        columns = {column.name: column for column in used}
        options = replace(self.options, sheet=None, header=None)
        if isinstance(source, pd.DataFrame):
            source = read_frame(source, "The test table", options)
        table = read_table(source, options, needs=columns, usual_encoding=self.table.encoding)
        for name, column in columns.items():
            self.values[name] = np.append(self.values[name], column.read(table))
        self.test_table = table

    def _settle_task(self) -> None:
        """Turn a target of numbers into classes if it is those, and find the classes' spellings."""
        name, task = self.target.name, self.options.task
        values, is_numeric = self.values[name], not self.classifies
        if is_numeric:
            own = values[: len(self.table)]
            if task == "regression" or not (task or _are_classes(name, own[~np.isnan(own)])):
                return
        codes, classes = pd.factorize(values, use_na_sentinel=False)
        if (n_classes := int((~is_missing(classes)).sum())) > MAX_CLASSES:
            raise ValueError(
                f"{name!r} has {n_classes:,} values, past the limit of {MAX_CLASSES} classes."
            )
        self.values[name] = values = np.array(list(map(as_text, classes)), dtype=object)[codes]
        self.is_boolean = self.table.column(name).dtype.kind == "b"
        self.target, start = replace(self.target, role="category"), 0
        for table in filter(None, (self.table, self.test_table)):
            codes, cells = table.distinct(self.target.name_in(table))
            words = values[start + np.unique(codes, return_index=True)[1]]
            for place in np.argsort(-np.bincount(codes), kind="stable").tolist():
                # A number is written plainly, as 1 for 1.0, but keeps its leading zeros.
                text = as_text(cells[place]).strip()
                is_plain = is_numeric and not text.isdecimal()
                self.spellings.setdefault(words[place], words[place] if is_plain else text)
            start += len(table)


def _for_several(targets: list[str], table: Table, options: DataOptions) -> DataOptions:
    """The options for several targets, which are all read as numbers."""
    if not targets or len(set(targets)) < len(targets):
        raise ValueError(f"--target takes one or more different columns, got {targets}.")
    if options.steps:
        raise ValueError("A forecast takes one target. Tune a run for each.")
    words = [name for name in targets if infer_column(table, name, None).role != "number"]
    if options.task == "classification" or (words and options.task is None):
        raise ValueError(
            f"Several targets must all be numbers, and {(words or targets)[0]!r} is taken as "
            "classes. Tune a run of its own for it."
        )
    return replace(options, task="regression")


def _are_classes(name: str, numbers: Labels) -> bool:
    """A name such as ``fault_code`` or ``n_visits`` settles what the values alone leave open."""
    if not len(numbers) or (numbers[:1000] % 1).any() or (numbers % 1).any():
        return False
    words, n_values = names.words(name), len(pd.unique(numbers))
    is_class, is_count = (bool(re.search(p, words)) for p in (names.CLASS, names.COUNT))
    if is_class and not is_count and n_values <= min(_MOST_NAMED_CLASSES, len(numbers) / 4):
        return True
    return looks_like_classes(numbers) and (n_values == 2 or is_class or not is_count)
