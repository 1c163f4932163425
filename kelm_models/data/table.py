"""A table's cells as they were written, and its columns as numbers."""

from __future__ import annotations

import difflib
import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import chain

import numpy as np

from kelm_models.arrays import Array
from kelm_models.data.numbers import decimal_mark, to_number

# Squares of larger numbers overflow.
_LARGEST = 1e150


@dataclass(frozen=True)
class Table:
    """``lines`` holds each row's line number in the file called ``source``."""

    source: str
    names: list[str]
    columns: list[list[str]]
    lines: list[int]

    def __len__(self) -> int:
        return len(self.lines)

    def take(self, rows: Sequence[int]) -> Table:
        columns = [[cells[row] for row in rows] for cells in self.columns]
        return Table(self.source, self.names, columns, [self.lines[row] for row in rows])

    def has(self, name: str) -> bool:
        return plain(name) in map(plain, self.names)

    def find(self, name: str) -> int:
        """The column with this name, whatever its letter case and padding."""
        matches = [i for i, known in enumerate(self.names) if known == name] or [
            i for i, known in enumerate(self.names) if plain(known) == plain(name)
        ]
        if len(matches) > 1:
            raise ValueError(
                f"{self.source} has {len(matches)} columns named {name!r}. Rename one."
            )
        if matches:
            return matches[0]
        by_plain_name = {plain(known): known for known in self.names}
        nearest = difflib.get_close_matches(plain(name), by_plain_name, n=1, cutoff=0.5)
        shown = ", ".join(self.names[:20]) + (", ..." if len(self.names) > 20 else "")
        hint = f"Did you mean {by_plain_name[nearest[0]]!r}?" if nearest else f"It has: {shown}."
        raise ValueError(f"{self.source} has no column {name!r}. {hint}")

    def numbers(self, names: Sequence[str]) -> Array:
        """Of shape (rows, names). The first cell that is not a finite number is an error."""
        columns = [self.columns[self.find(name)] for name in names]
        mark = decimal_mark(chain.from_iterable(columns))
        values = np.empty((len(self), len(names)))
        for index, (name, cells) in enumerate(zip(names, columns, strict=True)):
            values[:, index] = [
                self._number(cell, mark, name, line)
                for cell, line in zip(cells, self.lines, strict=True)
            ]
        return values

    def _number(self, cell: str, mark: str | None, name: str, line: int) -> float:
        if mark is None and "," in cell:
            problem = (
                f"{cell!r} may have a decimal comma or a thousands comma. Save it with neither"
            )
        else:
            try:
                value = to_number(cell, mark or ".")
            except ValueError:
                value = math.nan
            if abs(value) < _LARGEST:
                return value
            problem = (
                f"{cell[:40]!r} is not a usable number" if cell.strip() else "the cell is empty"
            )
        raise ValueError(f"{self.source}, line {line}, column {name!r}: {problem}.")


def plain(name: str) -> str:
    return " ".join(name.split()).casefold()


def unnamed(index: int) -> str:
    return f"unnamed {index + 1}"
