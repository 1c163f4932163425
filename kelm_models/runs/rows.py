"""The rows that a run has learned from, which it keeps for designs and updates."""

import math
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field, fields, replace
from datetime import timedelta
from itertools import pairwise
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import pandas as pd

from kelm_models.arrays import Labels, Mask, Rows
from kelm_models.io.columns import Column, Values, is_missing
from kelm_models.io.roles import CONSTANT
from kelm_models.io.table import Table, as_text, plain
from kelm_models.io.timeline import Timeline
from kelm_models.io.writing import as_csv_table
from kelm_models.messages import Message
from kelm_models.options import DataOptions, TuneOptions
from kelm_models.records import from_record, to_record
from kelm_models.runs.model_file import archive_bytes, read_archive

if TYPE_CHECKING:
    from kelm_models.features.split_data import SplitData

# The fields that are stored as records, and as arrays. All others are plain JSON.
_RECORDS = ("targets", "features", "timeline", "group", "batches", "lines", "test_rows")
# If more rows than this share repeat another exactly, a new row that does so may well be real.
_USUAL_REPEATS = 0.02
_MOST_ALIKE = 100


@dataclass
class RunRows:
    """Every row of a run as values, and what else a refit needs without the run's study.

    The names of the fields are keys of the stored form.

    Attributes:
        spellings: For each class, how the table most often writes it.
        categories: The same for the words of each input.
        values: Each column's values: in the tuned table, any test table, and then each update.
        batches: For each row, the number of the update that added it, or 0.
        sources: What messages call the tables that the rows came from, and each one's row count.
        lines: Each row's line in its source.
        test_rows: The test rows, in the order of ``test_table``.
        test_table: Their column names, and their cells as they were written.
        names: All columns of the tuned table, in its order.
        constants: The value of each that was left out because it has only one.
        reading: The options for reading, which the folds and the features depend on.
        tuning: The options of the search.
        feature_names: For each target, the features that its parameters were tuned for.
        sections: For each target, its sections of the report.
        updates: For each target, how its model did on each update's rows before it learned them.
        n_calibrated: The number of rows when the models were last cross-validated.
    """

    targets: list[Column]
    features: list[Column]
    timeline: Timeline
    group: Column | None
    spellings: dict[str, str]
    categories: dict[str, dict[str, str]]
    is_boolean: bool
    values: dict[str, Labels]
    batches: Rows
    sources: list[tuple[str, int]]
    lines: Rows
    split: str
    test_rows: Rows
    test_table: tuple[list[str], list[list[Any]]]
    names: list[str]
    constants: dict[str, str]
    reading: dict[str, Any]
    tuning: dict[str, Any]
    feature_names: list[list[str]]
    updates: list[list[dict[str, Any]]]
    n_calibrated: int
    settings: dict[str, Any] = field(default_factory=dict)
    sections: list[dict[str, Any]] = field(default_factory=list)

    @classmethod
    def of(cls, splits: Sequence[SplitData], tuning: TuneOptions) -> Self:
        """The rows of a table, from the split of each target."""
        first, dataset = splits[0], splits[0].dataset
        tables = [table for table in (dataset.table, dataset.test_table) if table]
        test_rows = pd.unique(np.concatenate([own.rows[own.test] for own in splits]))
        lines = np.concatenate([table.lines for table in tables])
        used = [*dataset.targets, *dataset.features, *dataset.timeline.columns, dataset.group]
        reading = {
            option.name: getattr(dataset.options, option.name) for option in fields(dataset.options)
        }
        return cls(
            dataset.targets,
            dataset.features,
            dataset.timeline,
            dataset.group,
            dataset.spellings,
            {c.name: c.spellings(dataset.table) for c in dataset.features if c.role == "category"},
            dataset.is_boolean,
            {column.name: dataset.values[column.name] for column in used if column},
            np.zeros(len(lines), np.intp),
            [(table.source, len(table)) for table in tables],
            lines,
            first.split,
            test_rows,
            as_csv_table(first.written(test_rows)),
            dataset.table.names,
            {
                name: _cells(dataset.table, name)[0]
                for name, why in dataset.left_out.items()
                if why == CONSTANT
            },
            reading | {"test_data": None},
            asdict(tuning),
            [
                own.preprocessor.feature_names() if tuning.model.lower() == "cbr" else []
                for own in splits
            ],
            [[] for _ in splits],
            len(lines),
        )

    @classmethod
    def read(cls, path: Path) -> RunRows:
        def build(description: Any, stored: dict[str, Any]) -> RunRows:
            arrays = stored["arrays"]
            values = {
                name: np.array(own, object) if isinstance(own, list) else from_record(own, arrays)
                for name, own in description["values"].items()
            }
            records = {name: from_record(description[name], arrays) for name in _RECORDS}
            return cls(**description | records | {"values": values})

        return read_archive(path, build, "a file of rows")

    def to_bytes(self) -> bytes:
        arrays: list[Any] = []
        values = {
            name: own.tolist() if own.dtype == object else to_record(own, arrays)
            for name, own in self.values.items()
        }
        records = {name: to_record(getattr(self, name), arrays) for name in _RECORDS}
        return archive_bytes(vars(self) | records | {"values": values}, arrays)

    def __len__(self) -> int:
        return len(self.lines)

    @property
    def n_updates(self) -> int:
        return int(self.batches[-1])

    @property
    def options(self) -> TuneOptions:
        return TuneOptions(**self.tuning)

    @property
    def is_forecast(self) -> bool:
        return bool(DataOptions(**self.reading).steps)

    def place_of(self, row: int) -> str:
        """Where a row came from, such as ``line 7 of data.csv``."""
        table = np.searchsorted(np.cumsum([n for _, n in self.sources]), row, side="right")
        return Message("line {n} of {source}", n=self.lines[row], source=self.sources[table][0])

    def written(self, column: Column, values: Labels) -> Labels:
        """Values as the user would write them, so that they read back the same."""
        if column.holds_words:
            spellings = self.categories.get(
                column.name, self.spellings if column in self.targets else {}
            )
            return np.array([spellings.get(word, word) for word in values], object)
        if column.role == "date":
            return np.array(Timeline([column]).written(values), object)
        if column.role == "clock":
            return np.array(
                ["" if np.isnan(s) else as_text(timedelta(seconds=s)) for s in values], object
            )
        is_whole = not (self.values[column.name] % 1 > 0).any() and not (values % 1).any()
        return values.astype(np.int64) if is_whole and np.abs(values).max() < 2**53 else values

    def values_in(self, table: Table, needed: Sequence[str]) -> dict[str, Labels]:
        """The values of new rows. A target that the table lacks is not measured.

        Unless a model has ``needed`` it, a missing input or time is that of the run's last row,
        and without a column of groups each row is a group.
        """
        values = {
            column.name: own.read(table)
            if (own := column.found_in(table))
            else column.gaps(len(table))
            for column in self.targets
        }
        for column in filter(None, (*self.features, *self.timeline.columns, self.group)):
            known = self.values[column.name]
            if column.name in needed or table.has(column.name_in(table)):
                values[column.name] = column.read(table)
            elif column is self.group:
                values[column.name] = np.array(
                    [f"row {len(self) + at}" for at in range(len(table))], object
                )
            else:
                values[column.name] = np.full(len(table), known[-1], known.dtype)
        return values

    def are_measured(self, values: Values) -> Mask:
        """Which of these rows have a value of any target."""
        return ~np.all([is_missing(values[column.name]) for column in self.targets], axis=0)

    def now_varying(self, table: Table) -> list[str]:
        """The columns that were left out as constant, and have other values in a table."""
        present = filter(table.has, self.constants)
        return [name for name in present if set(_cells(table, name)) - {self.constants[name], ""}]

    def are_new(self, values: Values, target: str, compared: Sequence[str]) -> Mask:
        """Which of these measurements of a target the run does not hold yet.

        A measurement is held as often as a row has its value and the same ``compared`` columns.
        """
        names = [target, *compared]
        is_known, is_given = (~is_missing(own[target]) for own in (self.values, values))
        old, new = (row_keys(own, names) for own in (self.values, values))
        held = Counter(key for key, known in zip(old, is_known, strict=True) if known)
        if has_repeats := len(held) < (1 - _USUAL_REPEATS) * is_known.sum():
            held = self._batches_within(Counter(new), old, is_known)
        is_new = is_given.copy()
        for row in np.flatnonzero(is_given).tolist():
            is_new[row] = held[new[row]] <= 0
            held[new[row]] -= 1
        if has_repeats or self.values[target].dtype == object:
            return is_new
        # A spreadsheet saves numbers as it shows them, so an earlier update may come back rounded.
        added = defaultdict(list)
        for row in np.flatnonzero(is_known & (self.batches > 0)).tolist():
            added[old[row][0]].append(old[row])
        for row in np.flatnonzero(is_new).tolist():
            alike = (key for key in added[new[row][0]][-_MOST_ALIKE:] if held[key] > 0)
            if key := next(
                (key for key in alike if all(map(_rounds_to, key, new[row], strict=True))), None
            ):
                is_new[row], held[key] = False, held[key] - 1
        return is_new

    def _batches_within(
        self, offered: Counter[Any], old: list[Any], is_known: Mask
    ) -> Counter[Any]:
        """The rows of each earlier table that is offered again whole."""
        held = Counter[Any]()
        ends = np.cumsum([0, *(n for _, n in self.sources)]).tolist()
        for start, end in pairwise(ends):
            own = Counter(old[row] for row in range(start, end) if is_known[row])
            if own <= offered - held:
                held += own
        return held

    def including(self, values: Values, table: Table) -> Self:
        """These rows and those of a table, as the next update."""
        source, lines = table.source, table.lines
        given = (c for c in self.features if c.role == "category" and table.has(c.name_in(table)))
        categories = {c.name: c.spellings(table) | self.categories[c.name] for c in given}
        target = self.targets[0].found_in(table) or self.targets[0]
        spellings = self.spellings and target.spellings(table) | self.spellings
        return replace(
            self,
            values={name: np.append(own, values[name]) for name, own in self.values.items()},
            spellings=spellings,
            categories=self.categories | categories,
            batches=np.append(self.batches, [self.n_updates + 1] * len(lines)),
            sources=[*self.sources, (source, len(lines))],
            lines=np.append(self.lines, lines),
        )

    def without_measurements(self, rows: Rows, target: str) -> Self:
        values = self.values[target].copy()
        values[rows] = "" if values.dtype == object else np.nan
        return replace(self, values=self.values | {target: values})

    def with_updates_of(self, earlier: RunRows) -> Self:
        """These rows of a repeated search, and those that updates had added to the same table."""
        if len(self) != (earlier.batches == 0).sum() or self.values.keys() != earlier.values.keys():
            raise ValueError(
                "The table has other rows or columns than when the run was updated. Repeat the "
                "earlier command, or choose another --out."
            )
        kept = ("values", "spellings", "categories", "batches", "sources", "lines", "updates")
        return replace(self, **{name: getattr(earlier, name) for name in kept})


def _rounds_to(exact: Any, shown: Any) -> bool:
    if isinstance(exact, str) or exact == shown:
        return exact == shown
    return any(math.isclose(round(exact, digits), shown, rel_tol=1e-8) for digits in range(7))


def _cells(table: Table, name: str) -> list[str]:
    """A column's different cells in a plain form, with any empty one last."""
    return sorted({plain(as_text(cell)) for cell in table.distinct(name)[1]}, reverse=True)


def row_keys(values: Values, names: Sequence[str]) -> list[tuple[Any, ...]]:
    """Each row as a tuple. Fractions keep nine digits, which survive saving in any program."""
    columns = []
    for own in map(values.__getitem__, names):
        if own.dtype != object:
            mantissas, exponents = np.frexp(own)
            rounded = np.ldexp(np.rint(mantissas * 2**30) / 2**30, exponents)
            own = np.nan_to_num(np.where(own % 1, rounded, own), nan=np.inf)
        columns.append(own.tolist())
    return list(zip(*columns, strict=True))
