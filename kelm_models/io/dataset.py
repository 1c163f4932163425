"""A table, and any file of test rows, read into values: each column with its role."""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass, field, replace
from typing import cast, get_args

import numpy as np
import pandas as pd

from kelm_models.arrays import Labels
from kelm_models.io.columns import Column, Role
from kelm_models.io.dates import DAY
from kelm_models.io.numbers import written
from kelm_models.io.reading import Source, read_table
from kelm_models.io.roles import infer_role, uselessness
from kelm_models.io.table import Table
from kelm_models.io.timeline import Timeline
from kelm_models.options import DataOptions, assignments
from kelm_models.predictors.tasks import MAX_CLASSES, looks_like_classes

_FEWEST_MOMENTS = 10


@dataclass
class Dataset:
    """``values`` holds the rows of ``table``, then those of ``test_table``.

    Attributes:
        left_out: For each column that is not used, why.
        spellings: For each class, how the table most often writes it.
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

    @classmethod
    def read(
        cls, source: Source, target: str, options: DataOptions, keep: Collection[str] = ()
    ) -> Dataset:
        """Read a table. The columns in ``keep`` stay even if they look like identifiers."""
        table = read_table(source, sheet=options.sheet, encoding=options.encoding, needs=[target])
        if not len(table):
            raise ValueError(f"{table.source} has a header and no rows.")
        is_last = target.lower() == "last" and not table.has(target)
        target = table.names[-1 if is_last else table.find(target)]
        test_table = None
        if options.test_data is not None:
            test_table = read_table(options.test_data, encoding=options.encoding, needs=[target])
        dataset = cls(table, test_table, options)
        dataset._read_target(target, options.task)
        dataset._read_features(target, keep)
        return dataset

    @classmethod
    def without_target(cls, table: Table, options: DataOptions) -> Dataset:
        dataset = cls(table, None, options)
        dataset._read_features("", ())
        return dataset

    @property
    def classifies(self) -> bool:
        return self.target.role == "category"

    def _named(self, name: str) -> str:
        return self.table.names[self.table.find(name)]

    def _given_roles(self) -> dict[str, Role]:
        roles = {}
        for name, role in assignments("--role", self.options.role, "COLUMN=ROLE"):
            if role.lower() not in get_args(Role):
                raise ValueError(f"--role takes {', '.join(get_args(Role))}; got {role!r}.")
            roles[self._named(name)] = cast(Role, role.lower())
        return roles

    def _column(self, name: str, role: Role | None) -> Column:
        column = Column(name, "category", self.options.missing, self.options.date_order)
        column.role = role or infer_role(self.table, column)
        if column.role == "date":
            column.date_order = column.order_of_dates(self.table)
        self.values[name] = column.read(self.table)
        return column

    def _add_test_rows(self, column: Column) -> None:
        if self.test_table is not None:
            self.values[column.name] = np.append(
                self.values[column.name], column.read(self.test_table)
            )

    def _read_target(self, name: str, task: str | None) -> None:
        given = self._given_roles().get(name)
        column = self._column(name, given or ("number" if task == "regression" else None))
        values = self.values[name]
        if column.role in ("date", "clock") and task is None:
            raise ValueError(
                f"{name!r} holds dates or times, and a target must be numbers or classes."
            )
        is_numeric = column.role == "number"
        if (
            not is_numeric
            or task == "classification"
            or (task is None and looks_like_classes(values[~np.isnan(values)]))
        ):
            if column.role not in ("number", "category"):
                column = self._column(name, "category")
            self._add_test_rows(column)
            if is_numeric:
                words = ["" if np.isnan(v) else written(v) for v in self.values[name].tolist()]
                self.values[name] = np.array(words, dtype=object)
            self.target = replace(column, role="category")
            self._settle_spellings(is_numeric)
        else:
            self._add_test_rows(column)
            self.target = column

    def _settle_spellings(self, is_numeric: bool) -> None:
        name = self.target.name
        words = self.values[name]
        if (n_classes := len(set(words) - {""})) > MAX_CLASSES:
            raise ValueError(
                f"{name!r} has {n_classes:,} values, past the limit of {MAX_CLASSES} classes."
            )
        cells = [*self.table.cells(name), *(self.test_table.cells(name) if self.test_table else [])]
        for (word, cell), _ in Counter(zip(words, cells, strict=True)).most_common():
            self.spellings.setdefault(word, word if is_numeric else cell.strip())

    def _read_features(self, target: str, keep: Collection[str]) -> None:
        options, roles = self.options, self._given_roles()
        self.left_out = {self._named(name): "dropped" for name in options.drop}
        time_name = options.time_column and self._named(options.time_column)
        group_name = options.group_column and self._named(options.group_column)
        if target in (time_name, group_name):
            raise ValueError("The target cannot also be the time column or the group column.")
        if group_name:
            self.group = self._column(group_name, "category")
            self._add_test_rows(self.group)
        for name in self.table.names:
            if name in (target, group_name) or (name in self.left_out and name != time_name):
                continue
            column = self._column(name, roles.get(name))
            is_wanted = name in roles or name in keep or name == time_name
            if not is_wanted and (reason := uselessness(column, self.values[name])):
                self.left_out[name] = reason
            else:
                self.features.append(column)
        if options.split in (None, "time") and not group_name:
            self._find_timeline(time_name)
        for column in (*self.features, *self.timeline.columns):
            self._add_test_rows(column)

    def _find_timeline(self, name: str | None) -> None:
        clocks = [column for column in self.features if column.role == "clock"]
        for column in self.features:
            if column.name != name if name else column.role != "date":
                continue
            if column.role not in ("date", "number", "clock"):
                raise ValueError(f"--time-column needs dates or numbers, and {name!r} holds words.")
            times = self.values[column.name]
            lacks_clock = column.role == "date" and not np.nansum(times % DAY)
            timeline = Timeline([column, *clocks[: int(lacks_clock)]])
            times = pd.Series(timeline.times(self.values))
            if name or (times.nunique() >= _FEWEST_MOMENTS and times.notna().mean() > 0.9):
                self.timeline = timeline
                self.features = [c for c in self.features if c not in timeline.columns]
                return
