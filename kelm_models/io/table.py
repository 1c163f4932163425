"""A table as its parser typed it: columns of numbers, times or text, and their names."""

import datetime
import difflib
import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from kelm_models.arrays import Mask, Rows
from kelm_models.messages import Message
from kelm_models.options import FileOptions

MAX_ROWS = 2_000_000
MAX_COLUMNS = 5_000
MAX_CELLS = 25_000_000
MAX_BYTES = 500 * 2**20
UNNAMED = "unnamed"

UNIT = re.compile(
    r"[(\[].*[)\]]|[^ ]{0,8}[%°/^·‰][^ ]{0,8}|[-1]?|units?:?|单位|text|deg(ree)?s? ?[cft]?|"
    r"[munμkcdgh]?(m[23]?|g|s|v|a|w|wh|n|nm|pa|bar|hz|j|l|t|mol|ohm|ω)|\d+[sdn]|volts|ts|rn|"
    r"db|rpm|pp[mb]|psi|rad|min|sec|hr?|hours?|days?|years?|yr|[ckf]|in|ft|lb[sf]?|pcs|eur|usd|"
    r"[$€天度秒米吨元]"
)
_SLASHED_UNIT = re.compile(r"(?<=[\u3400-\u9fff])/([^\u3400-\u9fff]+)$")  # as in 强度/MPa
_UNIT_IN_NAME = re.compile(r"\s*[(\[].*[)\]]")


@dataclass(frozen=True)
class Table:
    """Named columns of cells.

    Attributes:
        source: What messages call the table.
        columns: A Series for each name. A column that a parser could not type holds text, or in a
            workbook any mix of values.
        lines: Each row's line in the source, counted from 1.
        options: What the user said about reading the source.
        notes: What was skipped or interpreted, in sentences for the user.
        aliases: For each column, its names in other rows of the header.
        no_header: If the columns are only numbered, a sentence that says why.
        decimal: The decimal mark that the source's cells show, if any do.
        encoding: The encoding of a text file.
        declared: The columns that a DataFrame declares to be categories.
        index_names: The columns that come from a DataFrame's index.
        unreadable: For a column that has no usable values, the error to raise if it is needed.
        raw_cells: Reads the cells of given ``positions`` again, exactly as they were written. It is
            ``None`` if ``columns`` already holds them so.
        positions: Each row's place among the parsed rows, if some were left out.
        whole: The table with its empty rows and totals, if it has any.
    """

    source: str
    names: list[str]
    columns: list[pd.Series]
    lines: Rows
    options: FileOptions = field(default_factory=FileOptions)
    notes: list[str] = field(default_factory=list)
    aliases: Sequence[Sequence[str]] = ()
    no_header: str = ""
    decimal: str | None = None
    encoding: str | None = None
    declared: frozenset[str] = frozenset()
    index_names: frozenset[str] = frozenset()
    unreadable: dict[str, str] = field(default_factory=dict)
    raw_cells: Callable[[Rows], list[pd.Series]] | None = None
    positions: Rows | None = None
    whole: Table | None = None
    _distinct: dict[int, Any] = field(default_factory=dict, repr=False)

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_distinct": {}}

    def __len__(self) -> int:
        return len(self.lines)

    def take(self, rows: Rows) -> Table:
        """These rows, which remember their place in the source."""
        columns = [column.iloc[rows].reset_index(drop=True) for column in self.columns]
        positions = rows if self.positions is None else self.positions[rows]
        return replace(
            self,
            columns=columns,
            lines=self.lines[rows],
            positions=positions,
            whole=None,
            _distinct={},
        )

    def as_written(self) -> list[pd.Series]:
        """Each column with its cells as the source has them."""
        if self.raw_cells is None:
            return self.columns
        return self.raw_cells(np.arange(len(self)) if self.positions is None else self.positions)

    def place_of(self, row: int) -> str:
        return f"{self.source}, line {self.lines[row]}"

    def row(self, index: int) -> list[str]:
        return [as_text(column.iloc[index]).strip() for column in self.columns]

    def has(self, name: str) -> bool:
        return bool(self._matches(name))

    def like(self, name: str) -> str | None:
        """The one column that has this name with other spaces, or without its unit."""

        def squeezed(text: str) -> str:
            return "".join(plain(text).split())

        forms = {squeezed(form) for form in (name, without_unit(name), _SLASHED_UNIT.sub("", name))}
        found = [own for own in self.names if squeezed(own) in forms]
        return found[0] if len(found) == 1 else None

    def find(self, name: str) -> int:
        """The column with this name, whatever its letter case, its padding or its unit."""
        matches = self._matches(name)
        if len(matches) == 1:
            return matches[0]
        if matches:
            names = ", ".join(repr(self.names[place]) for place in matches[:5])
            raise ValueError(
                f"{self.source} has {len(matches)} columns named {name!r}. Name one of {names}."
            )
        nearest = difflib.get_close_matches(plain(name), self._by_name, n=1, cutoff=0.5)
        hint = f"It has: {', '.join(self.names[:20])}{', ...' if len(self.names) > 20 else ''}."
        if self.no_header:
            hint = f"{self.no_header}, so its columns are called 1 to {len(self.names)}."
        elif nearest:
            hint = f"Did you mean {self.names[self._by_name[nearest[0]][0]]!r}?"
        raise ValueError(f"{self.source} has no column {name!r}. {hint}")

    def column(self, name: str) -> pd.Series:
        place = self.find(name)
        if problem := self.unreadable.get(self.names[place]):
            raise ValueError(problem)
        return self.columns[place]

    def distinct(self, name: str) -> tuple[Rows, list[Any]]:
        """:func:`distinct_cells` of a column, which is worked out once."""
        return self.distinct_in(self.column(name))

    def distinct_in(self, column: pd.Series) -> tuple[Rows, list[Any]]:
        if id(column) not in self._distinct:  # keeping the column keeps its id from being reused
            self._distinct[id(column)] = column, distinct_cells(column)
        return self._distinct[id(column)][1]

    def error_at(self, name: str, row: int, problem: str) -> ValueError:
        """An error that names a cell by its line, its column and its text."""
        cell = as_text(self.column(name).iloc[row]).strip()[:40]
        return ValueError(f"{self.place_of(row)}, column {name!r}: {cell!r} {problem}")

    def _matches(self, name: str) -> list[int]:
        if name in self._by_exact_name:
            return [self._by_exact_name[name]]
        return self._by_name.get(plain(name), [])

    @cached_property
    def _by_exact_name(self) -> dict[str, int]:
        return {name: place for place, name in enumerate(self.names)}

    @cached_property
    def _by_name(self) -> dict[str, list[int]]:
        """Columns by name. Other header rows, and then names without their unit, rank lower."""
        ranks = [
            [[name] for name in self.names],
            self.aliases,
            [[without_unit(name), _SLASHED_UNIT.sub("", name)] for name in self.names],
        ]
        places: dict[str, list[int]] = {}
        for spellings in ranks:
            found: dict[str, list[int]] = {}
            for place, names in enumerate(spellings):
                for key in {plain(name) for name in names} - {""}:
                    found.setdefault(key, []).append(place)
            places = found | places
        return places


def plain(text: str) -> str:
    """What is left of a text when letter case, padding and the width of characters do not count."""
    return tidy(text).casefold()


def tidy(text: str) -> str:
    """A text without padding, and with characters of the usual width."""
    return " ".join(unicodedata.normalize("NFKC", text).replace("\0", "").split())


def without_unit(name: str) -> str:
    return _UNIT_IN_NAME.sub("", name)


def unit_of(name: str) -> str:
    """The unit at the end of a name such as ``strength (MPa)``, or nothing."""
    found = re.search(r"[(\[]([^\s()\[\]]{1,6})[)\]]$", tidy(name)) or _SLASHED_UNIT.search(name)
    # Capitals such as GT or ID are mostly abbreviations, though a few would pass for units.
    is_unit = (
        found
        and UNIT.fullmatch(plain(found[1]))
        and not re.fullmatch(r"[A-Z]+[B-IK-MO-UX-Z]", found[1])
    )
    return found[1] if found and is_unit else ""


def as_text(cell: Any) -> str:
    """A cell of any type as text. A gap is empty, and a whole number has no decimals."""
    if isinstance(cell, str):
        return cell
    if isinstance(cell, bytes):
        return cell.decode(errors="replace")
    if isinstance(cell, float | np.floating):
        return "" if cell != cell else repr(float(cell) + 0.0).removesuffix(".0")
    if cell is None or cell is pd.NA or cell is pd.NaT:
        return ""
    if isinstance(cell, datetime.timedelta) and cell.days >= 0:
        minutes, seconds = divmod(cell.total_seconds(), 60)
        fraction = f"{seconds:09.6f}".rstrip("0").rstrip(".")
        return f"{minutes // 60:.0f}:{minutes % 60:02.0f}:{fraction}"
    return str(cell)


def distinct_cells(column: pd.Series) -> tuple[Rows, list[Any]]:
    """Each row's place in the list of the column's different cells, and that list."""
    try:
        codes, cells = pd.factorize(column.astype(object) if column.dtype.kind == "S" else column)
    except TypeError:  # cells such as lists cannot be hashed
        codes, cells = pd.factorize(column.map(as_text))
    if len(codes) and codes.min() < 0:
        return np.where(codes < 0, len(cells), codes), [*cells.tolist(), ""]
    return codes, cells.tolist()


def holds_numbers(column: pd.Series) -> bool:
    return column.dtype.kind in "iuf"


def distinct_names(names: Sequence[str]) -> list[str]:
    """Give each nameless column a name, and number the columns that share one."""
    counts, seen = Counter(names), Counter[str]()
    renamed = []
    for place, name in enumerate(names, 1):
        seen[name] += 1
        own = f"{name} ({seen[name]})" if counts[name] > 1 else name
        renamed.append(own if name else f"{UNNAMED} {place}")
    return renamed


def check_size(source: str, n_rows: int, n_columns: int) -> None:
    limits = {"rows": MAX_ROWS, "columns": MAX_COLUMNS, "cells": MAX_CELLS}
    counts = (n_rows, n_columns, n_rows * n_columns)
    for count, (what, limit) in zip(counts, limits.items(), strict=True):
        if count > limit:
            raise TooLargeError(f"{source} has more than the limit of {limit:,} {what}.")


def check_bytes(source: str, n_bytes: int, limit: int = MAX_BYTES) -> None:
    if n_bytes > limit:
        raise TooLargeError(f"{source} holds more than the limit of {limit >> 20:,} MiB.")


class TooLargeError(ValueError):
    """The input is past a stated limit."""


def in_lines(numbers: Sequence[int]) -> str:
    """``line 3``, or ``lines 3, 4``, cut short after the first few."""
    shown = first_few(list(map(str, numbers)), 8)
    return Message("lines {n}", n=shown) if len(numbers) > 1 else Message("line {n}", n=shown)


def first_few(items: Sequence[str], most: int) -> str:
    """The items, separated by commas, and cut short after ``most`` of them."""
    first, n_more = ", ".join(items[:most]), len(items) - most
    return Message("{first} and {n:,} more", first=first, n=n_more) if n_more > 0 else first


def is_blank(column: pd.Series) -> Mask:
    """Which cells are empty or hold only spaces."""
    if column.dtype.kind in "iufmM":
        return column.isna().to_numpy()
    codes, cells = distinct_cells(column)
    return np.array([not as_text(cell).strip("\0\x1a \t\xa0") for cell in cells], bool)[codes]
