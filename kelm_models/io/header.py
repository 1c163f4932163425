"""Finding the table among a sheet's rows: its header, and any titles, units and totals."""

from __future__ import annotations

import math
import re
from collections import Counter
from typing import TypeAlias

from kelm_models.io.dates import looks_like_date, to_clock
from kelm_models.io.numbers import NO_VALUE, marks_that_fit, plain
from kelm_models.io.table import Table, check_size

# A row's line number in the file, and its cells.
Row: TypeAlias = tuple[int, list[str]]

UNNAMED = "unnamed"
SAMPLE_ROWS = 200
_UNIT = re.compile(
    r"[(\[].*[)\]]|[^ ]{0,8}[%°/^·‰][^ ]{0,8}|[-1]?|units?:?|单位|text|deg(ree)?s? ?[cf]?|"
    r"[munμkcdgh]?(m[23]?|g|s|v|a|w|wh|n|nm|pa|bar|hz|j|l|t|mol|ohm|ω)|"
    r"db|rpm|pp[mb]|psi|rad|min|sec|h|hours?|days?|years?|[ckf]|in|ft|lbs?|pcs|eur|usd|[$€天度秒米吨元]"
)
_SUMMARY = re.compile(r"((grand |sub)?totals?|sum|average|mean|合计|总计|平均值?):?")


def usual_width(rows: list[Row]) -> int:
    widths = Counter(len(cells) for _, cells in rows)
    return max(widths, key=lambda width: (widths[width], width), default=0)


def table_of(source: str, rows: list[Row]) -> Table:
    if not rows:
        raise ValueError(f"{source} is empty.")
    width = usual_width(rows[:SAMPLE_ROWS])
    shape = _Shape(rows[:SAMPLE_ROWS], width)
    header_at, first = shape.header_and_first_row()
    last = len(rows)
    while last > first + 1 and shape.is_footer(rows[last - 1][1]):
        last -= 1
    body = rows[first:last]
    check_size(source, len(body), width)
    header = [str(index + 1) for index in range(width)]
    if header_at is not None:
        header = rows[header_at][1]
        if shape.value_columns:  # files that were joined repeat their header
            body = [row for row in body if row[1] != header]
        if len(header) == width - 1 and all("".join(cells[-1:]).strip() for _, cells in body):
            header = shape.with_row_names(header, body)
    for line, cells in body:
        if len(cells) != len(header):
            if "".join(cells[len(header) :]).strip():
                raise ValueError(
                    f"{source}, line {line}: {len(cells)} cells under {len(header)} column names."
                )
            cells += [""] * (len(header) - len(cells))
    columns = [[cells[index] for _, cells in body] for index in range(len(header))]
    used = [j for j, cells in enumerate(columns) if any(map(str.strip, cells))]
    if header_at is None:
        names = [str(place + 1) for place in range(len(used))]
    else:
        used = sorted({*used, *(j for j, name in enumerate(header) if name.strip())})
        names = [" ".join(header[j].split()) or f"{UNNAMED} {j + 1}" for j in used]
    skipped = [rows[at][0] for at in (*range(first), *range(last, len(rows))) if at != header_at]
    notes = [f"Skipped titles, units or totals in {_lines(skipped)}."] if skipped else []
    lines = [line for line, _ in body]
    return Table(source, names, [columns[j] for j in used], lines, notes, header_at is not None)


def _lines(numbers: list[int]) -> str:
    shown = ", ".join(map(str, numbers[:8])) + (", ..." if len(numbers) > 8 else "")
    return f"line{'s' * (len(numbers) > 1)} {shown}"


def _is_value(cell: str) -> bool:
    return bool(marks_that_fit(cell)) or looks_like_date(cell) or not math.isnan(to_clock(cell))


def _n_filled(cells: list[str]) -> int:
    return sum(map(bool, map(str.strip, cells)))


def _recurs(top: list[str], below: list[list[str]]) -> bool:
    """Whether each column that repeats its words has this row's too, as a header would not."""
    columns = [{row[j] for row in below if j < len(row)} for j in range(len(top))]
    repeating = [j for j, words in enumerate(columns) if 2 * len(words) < len(below)]
    return bool(repeating) and all(top[j] in columns[j] for j in repeating)


def _counts_up(cells: list[str]) -> bool:
    """Whether the row numbers the columns, as programs do when those have no names."""
    names = [cell.strip() for cell in cells if cell.strip()]
    numberings = ([str(start + j) for j in range(len(names))] for start in (0, 1))
    return len(names) > 2 and names in numberings


class _Shape:
    """What the data's rows look like, judged by the later ones of a sample."""

    def __init__(self, sample: list[Row], width: int) -> None:
        self._rows = [cells for _, cells in sample]
        later = [cells for cells in self._rows[len(sample) // 2 :] if len(cells) >= width]
        self._body = later[-20:]
        self._usual_filled = Counter(map(_n_filled, self._body or self._rows)).most_common(1)[0][0]
        self.value_columns = []
        for column in range(width):
            cells = [row[column] for row in self._body if plain(row[column]) not in NO_VALUE]
            if 2 * sum(map(_is_value, cells)) > len(cells):
                self.value_columns.append(column)

    def header_and_first_row(self) -> tuple[int | None, int]:
        rows = self._rows
        full = [at for at, cells in enumerate(rows) if self._is_full(cells)] or [0]
        if not self.value_columns:
            is_data = _recurs(rows[full[0]], rows[full[0] + 1 :])
            return (None, full[0]) if is_data else (full[0], full[0] + 1)
        # The header is the last row of words, other than units, before the values begin.
        start = next((at for at in full if all(map(self._is_data, rows[at : at + 2]))), len(rows))
        wordy = [at for at in full if at < start and not self._count(rows[at])[0]]
        named = [at for at in wordy if not self._is_units(rows[at])]
        header_at = named[-1] if named else wordy[0] if wordy else full[0]
        header_at = rows.index(rows[header_at])  # it may be repeated
        if not wordy and not self._count(rows[header_at])[1] and not _counts_up(rows[header_at]):
            return None, header_at
        first = header_at + 1
        while first < len(rows) and self._is_units(rows[first]):
            first += 1
        return header_at, first

    def is_footer(self, cells: list[str]) -> bool:
        filled = [cell for cell in cells if cell.strip()]
        if self.value_columns and _SUMMARY.fullmatch(plain(filled[0])):
            return not any(filled[0] in row for row in self._body[:-3])
        return (
            len(filled) == 1
            and self._usual_filled > 1
            and not _is_value(filled[0])
            and (len(cells) == 1 or cells.index(filled[0]) in self.value_columns)
        )

    def with_row_names(self, header: list[str], body: list[Row]) -> list[str]:
        """R writes no name over its row names."""
        return ["", *header] if len({cells[0] for _, cells in body}) == len(body) else header

    def _is_full(self, cells: list[str]) -> bool:
        """Titles and notes are shorter than the data. A header may lack a name or two."""
        return _n_filled(cells) >= min(self._usual_filled, max(2, 0.7 * self._usual_filled))

    def _count(self, cells: list[str]) -> tuple[int, int]:
        """The values and the words in the columns that hold values."""
        present = [
            cells[j]
            for j in self.value_columns
            if j < len(cells) and plain(cells[j]) not in NO_VALUE
        ]
        n_values = sum(map(_is_value, present))
        return n_values, len(present) - n_values

    def _is_data(self, cells: list[str]) -> bool:
        n_values, n_words = self._count(cells)
        return n_values > n_words or not n_words

    def _is_units(self, cells: list[str]) -> bool:
        n_values, n_words = self._count(cells)
        filled = [plain(cell) for cell in cells if cell.strip()]
        n_units = sum(bool(_UNIT.fullmatch(cell)) for cell in filled)
        is_rule = all(re.fullmatch(r"[-=:_ ]{2,}", cell) for cell in filled)
        return is_rule or (n_words > n_values and 2 * n_units >= len(filled))
