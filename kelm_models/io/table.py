"""A table's cells as they were written."""

from __future__ import annotations

import difflib
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import pandas as pd

from kelm_models.io.numbers import decimal_mark, plain, written

MAX_ROWS = 2_000_000
MAX_COLUMNS = 5_000
MAX_CELLS = 25_000_000


@dataclass(frozen=True)
class Table:
    """``lines`` holds each row's line number in ``source``, and ``notes`` what was skipped."""

    source: str
    names: list[str]
    columns: list[list[str]]
    lines: Sequence[int]
    notes: list[str] = field(default_factory=list)
    has_header: bool = True

    @classmethod
    def of_frame(cls, frame: pd.DataFrame, source: str = "The table") -> Table:
        check_size(source, *frame.shape)
        if isinstance(frame.index, pd.DatetimeIndex):
            frame = frame.reset_index(names=frame.index.name or "time")
        cells = frame.astype(object).where(frame.notna(), "")
        columns = [list(map(as_cell, column.tolist())) for _, column in cells.items()]
        return cls(source, [str(name).strip() for name in frame], columns, range(1, len(frame) + 1))

    def __len__(self) -> int:
        return len(self.lines)

    def take(self, rows: Sequence[int]) -> Table:
        columns = [[cells[row] for row in rows] for cells in self.columns]
        return replace(self, columns=columns, lines=[self.lines[row] for row in rows])

    def has(self, name: str) -> bool:
        return plain(name) in self._by_plain_name

    def find(self, name: str) -> int:
        """The column with this name, whatever its letter case and padding."""
        alike = self._by_plain_name.get(plain(name), [])
        matches = [index for index in alike if self.names[index] == name] or alike
        if len(matches) > 1:
            raise ValueError(
                f"{self.source} has {len(matches)} columns named {name!r}. Rename one."
            )
        if matches:
            return matches[0]
        nearest = difflib.get_close_matches(plain(name), self._by_plain_name, n=1, cutoff=0.5)
        hint = f"It has: {', '.join(self.names[:20])}{', ...' if len(self.names) > 20 else ''}."
        if not self.has_header:
            hint = f"It has no header, so its columns are called 1 to {len(self.names)}."
        elif nearest:
            hint = f"Did you mean {self.names[self._by_plain_name[nearest[0]][0]]!r}?"
        raise ValueError(f"{self.source} has no column {name!r}. {hint}")

    def cells(self, name: str) -> list[str]:
        return self.columns[self.find(name)]

    def trouble(self, name: str, cell: str, problem: str) -> ValueError:
        """An error that names the first line with this cell."""
        line = self.lines[self.cells(name).index(cell)]
        return ValueError(f"{self.source}, line {line}, column {name!r}: {cell[:40]!r} {problem}")

    @cached_property
    def usual_mark(self) -> str | None:
        """The decimal mark of the columns that tell theirs, if they agree."""
        marks = {decimal_mark(cells[:1000]) for cells in self.columns} - {None}
        return marks.pop() if len(marks) == 1 else None

    @cached_property
    def _by_plain_name(self) -> dict[str, list[int]]:
        places: dict[str, list[int]] = {}
        for index, name in enumerate(self.names):
            places.setdefault(plain(name), []).append(index)
        return places


def as_cell(value: Any) -> str:
    return written(float(value)) if isinstance(value, float) else str(value)


def check_size(source: str, n_rows: int, n_columns: int) -> None:
    limits = {"rows": MAX_ROWS, "columns": MAX_COLUMNS, "cells": MAX_CELLS}
    for count, (what, limit) in zip(
        (n_rows, n_columns, n_rows * n_columns), limits.items(), strict=True
    ):
        if count > limit:
            raise ValueError(f"{source} has more than the limit of {limit:,} {what}.")
