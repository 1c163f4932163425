"""A column's cells as values: numbers and seconds with NaN for a gap, or words with ""."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Literal, TypeAlias

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from kelm_models.arrays import Array, Labels
from kelm_models.io import dates
from kelm_models.io.numbers import (
    LARGEST,
    NO_LABEL,
    NO_VALUE,
    decimal_mark,
    lone_number,
    marks_that_fit,
    plain,
    to_number,
    written,
)
from kelm_models.io.table import Table
from kelm_models.options import FileOptions

Role: TypeAlias = Literal["number", "category", "text", "date", "clock"]
# Each column's values, by its name.
Values: TypeAlias = Mapping[str, Labels]

_TRUTHS = {"true": 1.0, "false": 0.0}


@dataclass
class Column:
    """``missing`` holds the user's own markers of a gap."""

    name: str
    role: Role
    missing: Sequence[str] = ()
    date_order: str | None = None

    @property
    def holds_words(self) -> bool:
        return self.role in ("category", "text")

    def with_options(self, options: FileOptions | None) -> Column:
        """A copy that also obeys what the user says about a new file."""
        if options is None:
            return self
        order = options.date_order or self.date_order
        return replace(self, missing=[*self.missing, *options.missing], date_order=order)

    def read(self, table: Table) -> Labels:
        """The first cell that does not suit the role is an error."""
        cells = table.cells(self.name)
        if self.role == "number":
            return self._numbers(table, cells)
        if self.role == "clock":
            return self._converted(
                table, lambda ones: np.array([*map(dates.to_clock, ones)]), "a time of day"
            )
        if self.role == "date":
            order = self.order_of_dates(table)
            return self._converted(table, lambda ones: dates.to_seconds(ones, order), "a date")
        codes, distinct = pd.factorize(np.array(cells, dtype=object))
        return np.array([self._word(cell) for cell in distinct], dtype=object)[codes]

    def is_gap(self, cell: str, markers: frozenset[str] = NO_VALUE) -> bool:
        text = plain(cell[:80])
        return text in markers or text in map(plain, self.missing)

    def order_of_dates(self, table: Table) -> str:
        fitting, doubtful = dates.orders_that_fit(dict.fromkeys(table.cells(self.name)))
        if self.date_order == "ymd" or self.date_order in fitting:
            return str(self.date_order)
        if doubtful:
            problem = "may have the day or the month first. Say which with --date-order dmy or mdy."
            raise table.trouble(self.name, doubtful, problem)
        return fitting[0]

    def _word(self, cell: str) -> str:
        if self.is_gap(cell, NO_LABEL):
            return ""
        # A spreadsheet may turn the class 1 into 1.0, 1,0 or TRUE.
        marks, text = marks_that_fit(cell) if "." in cell or "," in cell else "", plain(cell)
        number = to_number(cell, marks) if len(marks) == 1 else _TRUTHS.get(text, math.nan)
        return text if math.isnan(number) else written(number)

    def _numbers(self, table: Table, cells: list[str]) -> Array:
        mark = decimal_mark(cells) or table.usual_mark
        values = plain_numbers(cells, mark or ".")
        if values is None:
            if mark is None and (
                cell := next((c for c in cells if "," in c and marks_that_fit(c)), None)
            ):
                problem = "may have a decimal comma or a thousands comma. Save it with neither."
                raise table.trouble(self.name, cell, problem)

            def convert(ones: list[str]) -> Array:
                return np.array(
                    [_TRUTHS.get(c.strip().lower(), to_number(c, mark or ".")) for c in ones]
                )

            values = self._converted(table, convert, "a number")
        markers = [lone_number(marker) for marker in self.missing]
        values[np.isin(values, markers)] = np.nan
        return values

    def _converted(self, table: Table, convert: Callable[[list[str]], Array], what: str) -> Array:
        codes, distinct = pd.factorize(np.array(table.cells(self.name), dtype=object))
        values = convert(distinct.tolist()).astype(float)
        for cell in distinct[np.isnan(values)]:
            if not self.is_gap(cell):
                remedy = "Correct it, or use --missing if it marks a gap, --role or --drop."
                raise table.trouble(self.name, cell, f"is not {what}. {remedy}")
        if self.role != "number" and self.missing:
            values[[self.is_gap(cell) for cell in distinct]] = np.nan
        return values[codes]


def is_missing(values: Labels) -> NDArray[np.bool_]:
    return values == "" if values.dtype == object else np.isnan(values)


def plain_numbers(cells: list[str], mark: str) -> Array | None:
    """The quick way, for a column that holds nothing but numbers as programs write them."""
    text = "\t".join(cells)
    # Python's float() takes an underscore for grouping.
    if "_" in text or (mark == "," and "." in text):
        return None
    pointed = text.replace(",", ".").split("\t") if mark == "," else cells
    with suppress(ValueError):
        values = np.array([cell or "nan" for cell in pointed] if "" in pointed else pointed, float)
        if len(values) == len(cells) and not (np.abs(values) >= LARGEST).any():
            return values
    return None
