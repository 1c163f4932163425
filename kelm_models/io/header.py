"""Finding the table among the first rows of a file or sheet: titles, the header, units, data."""

import math
import re
from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import accumulate, groupby, islice

import numpy as np

from kelm_models.io.dates import looks_like_clock, looks_like_date
from kelm_models.io.numbers import NO_VALUE, lone_number, marks_that_fit
from kelm_models.io.table import UNIT, distinct_names, plain

# A row's line in the file, and its cells as text.
type Row = tuple[int, list[str]]

# The header is looked for in this many rows.
HEAD_ROWS = 1000
COMMENT = re.compile(r"\s*(#+|%+|//|!)(?!div/0|n/a|value!|ref!|num!|name\?|null!)", re.IGNORECASE)
_JUDGED_ROWS = 20
_LONG_RUN = 30
_SHORT_UNIT = re.compile(r"[(\[].*|[^\u3400-\u9fff]{0,3}")
_RULE = re.compile(r"[-=:_ #]{2,}|#")


@dataclass(frozen=True)
class Header:
    """What the first rows say about the table.

    Attributes:
        names: A different name for each column.
        aliases: Each column's names in the header's other rows.
        is_named: For each column, whether the header gives it a name.
        missing: If the columns are only numbered, a sentence that says why.
        first_line: The line where the data begin.
        above: The rows before that line. Joined files repeat them among the data.
        skipped: The lines of those that hold no names.
        value_columns: The columns that hold numbers, dates or times.
    """

    names: list[str]
    aliases: list[list[str]]
    is_named: list[bool]
    missing: str
    first_line: int
    above: list[list[str]]
    skipped: list[int]
    value_columns: list[int]


@lru_cache(maxsize=2**14)
def is_value(cell: str) -> bool:
    """Whether a cell is a number, a date or a time, rather than a word."""
    return bool(marks_that_fit(cell)) or looks_like_date(cell) or looks_like_clock(cell)


def n_filled(cells: Sequence[str]) -> int:
    return sum(map(bool, map(str.strip, cells)))


def later_rows(rows: Sequence[list[str]]) -> list[list[str]]:
    """Rows that are likely to be data: the later half of those that are not comments."""
    uncommented = [cells for cells in rows if not COMMENT.match(cells[0])]
    rows = uncommented if len(uncommented) > 1 else rows
    return list(rows[len(rows) // 2 :])


def usual_width(rows: Sequence[list[str]]) -> int:
    """The number of cells in the rows that hold most of the cells."""
    totals = Counter[int]()
    for cells in rows:
        totals[len(cells)] += len(cells)
    return max(totals, key=totals.__getitem__, default=0)


def find_header(
    source: str,
    rows: list[Row],
    needs: Collection[str],
    line: int | None,
    spaced_lines: Sequence[str] | None = None,
) -> Header:
    """Find the header among a table's first rows that are not empty.

    Args:
        source: What messages call the table.
        rows: Those rows.
        needs: Names that the header is expected to have.
        line: The header's line if the user gave it, or 0 for none.
        spaced_lines: The text of the lines, if spaces separate the cells.
    """
    if not rows:
        raise ValueError(f"{source} is empty.")
    finder = _HeaderFinder(rows, needs, spaced_lines)
    if line is None:
        header_rows, first = finder.search()
    elif line == 0:
        header_rows, first = [], finder.start
    elif (at := next((at for at, row in enumerate(rows) if row[0] == line), None)) is None:
        raise ValueError(f"--header {line} names no line near the top of {source} that has text.")
    else:
        header_rows, first = [at], finder.skip_units(at + 1)
    return finder.header(header_rows, first)


class _HeaderFinder:
    """Judges rows by how they differ from the later ones, which are taken to be data."""

    def __init__(
        self, rows: list[Row], needs: Collection[str], spaced_lines: Sequence[str] | None
    ) -> None:
        self._lines, self._rows = [line for line, _ in rows], [cells for _, cells in rows]
        self._needs, self._spaced_lines = {plain(name) for name in needs}, spaced_lines
        later = later_rows(self._rows)
        self._width = usual_width(later)
        body = [cells for cells in later if len(cells) >= self._width]
        self._body = body[:: math.ceil(len(body) / _JUDGED_ROWS)]
        self._usual_filled = _most_common(map(n_filled, self._body))
        self._usual_extent = _most_common(map(_extent, self._body))
        self._longest = max(map(len, body))
        self._value_columns = []
        for column in range(self._width):
            cells = [row[column] for row in self._body if plain(row[column]) not in NO_VALUE]
            # The last row counts twice, so that in a very short file it outvotes a row of units.
            votes = cells + cells[-1:] * (len(self._body) == 2)
            if 2 * sum(map(is_value, votes)) > len(votes):
                self._value_columns.append(column)
        self.start = self._first_data_row()

    def search(self) -> tuple[list[int], int]:
        """The rows of the header, the one with the names first; and the first row of data."""
        if not self._value_columns:
            return self._search_among_words()
        start = self.start
        nearest = next((at for at in range(start - 1, -1, -1) if self._is_header(at)), None)
        mixed = [at for at in (start - 1, start) if 0 <= at < len(self._rows) and at != nearest]
        if nearest is None or (len(self._needs) > 1 and not self._names_needed(nearest)):
            for at in mixed:
                if self._is_header_with_numbers(at):
                    return [at], self.skip_units(at + 1)
        if nearest is None:
            return [], start
        block = [nearest]
        while block[-1] > 0 and self._is_header(block[-1] - 1) and self._is_words(block[-1] - 1):
            block.append(block[-1] - 1)
        return sorted(block, key=self._rank, reverse=True), self.skip_units(nearest + 1)

    def skip_units(self, at: int) -> int:
        """The first row from ``at`` on that is not units, a rule or a comment."""
        while at < min(self.start + 1, len(self._rows)) and self._is_annotation(at):
            at += 1
        return at

    def header(self, header_rows: list[int], first: int) -> Header:
        first_line = self._lines[first] if first < len(self._rows) else self._lines[-1] + 1
        skipped = [self._lines[at] for at in range(first) if at not in header_rows[:1]]
        described = first_line, self._rows[:first], skipped, self._value_columns
        if not header_rows:
            width = max(self._width, *map(_extent, self._body))
            names = [str(place + 1) for place in range(width)]
            missing = "It has no header"
            if first and (n_names := n_filled(self._names(first - 1))) > 1:
                missing = (
                    f"It has no header that fits (line {self._lines[first - 1]} has {n_names} "
                    f"names for {self._usual_extent} columns)"
                )
            return Header(names, [], [False] * width, missing, *described)
        names, *others = (self._names(at) for at in header_rows)
        others = [[*row, *[""] * len(names)] for row in others]
        if header_rows[0] + 1 < first:
            names = _under_merged_cells(names, self._names(header_rows[0] + 1))
        # A name may stand in just one of the header's rows.
        names = [
            n or next(filter(None, (row[j] for row in others)), "") for j, n in enumerate(names)
        ]
        if (
            (above := header_rows[0] - 1) >= 0
            and len(self._rows[above]) >= self._usual_extent
            and n_filled(self._rows[above]) > 1
        ):
            names = _with_groups(names, self._names(above))
        aliases = [[row[j] for row in others if row[j]] for j in range(len(names))]
        return Header(distinct_names(names), aliases, list(map(bool, names)), "", *described)

    def _first_data_row(self) -> int:
        """Where the first run of rows that look like data begins. A preamble may have a few."""
        if not self._value_columns:
            return 0
        runs: list[range] = []
        for is_data, run in groupby(range(len(self._rows)), self._is_data):
            if is_data:
                rows = list(islice(run, _LONG_RUN))
                runs.append(range(rows[0], rows[-1] + 1))
                if len(rows) == _LONG_RUN:
                    break
        if not runs:
            return len(self._rows)
        first = next((run for run in runs if len(run) >= 3), max(runs[::-1], key=len))
        # Instruments list their channels' settings in the table's own shape, above its real header.
        longest = max(runs, key=len)
        above = longest.start - 1
        if len(first) < 10 and above > first.start and self._is_words(above) and self._fits(above):
            is_new = self._rows[above] not in self._rows[:above] and not self._recurs(above)
            return longest.start if is_new and n_filled(self._rows[above]) > 2 else first.start
        return first.start

    def _search_among_words(self) -> tuple[list[int], int]:
        """In a table without values, the header is the first full row, unless its words recur."""
        full = [at for at in range(len(self._rows)) if self._fits(at)] or [0]
        if named := [at for at in full[:10] if self._names_needed(at)]:
            return named[:1], named[0] + 1
        top, below = self._rows[full[0]], self._rows[full[0] + 1 :]
        columns = [{row[j] for row in below if j < len(row)} for j in range(len(top))]
        repeating = [j for j, words in enumerate(columns) if 2 * len(words) < len(below)]
        if repeating and all(top[j] in columns[j] for j in repeating):
            return [], full[0]
        return full[:1], full[0] + 1

    def _is_data(self, at: int) -> bool:
        cells = self._rows[at]
        n_values, n_words = self._count(cells)
        is_full = (
            self._usual_extent <= len(cells)
            and _extent(cells) <= self._longest
            and n_filled(cells) >= 0.7 * self._usual_filled
        )
        is_comment = COMMENT.match(cells[0]) and not COMMENT.match(self._body[0][0])
        return is_full and n_values > n_words and not is_comment

    def _is_header(self, at: int) -> bool:
        """Whether a row has a word for nearly every column.

        A few names may be numbers, such as years, if nothing but units follows before the data.
        """
        n_values, n_words = self._count(self._names(at), counts_gaps=True)
        if n_words <= 2 * n_values or not self._fits(at) or self._is_rule(at) or self._recurs(at):
            return False
        between = range(at + 1, self.start)
        if self._spaced_lines is not None:  # any sentence may have one word for each column
            return all(self._is_units(r) or self._is_rule(r) or self._fits(r) for r in between)
        return not n_values or all(map(self._is_annotation, between))

    def _is_words(self, at: int) -> bool:
        n_values, n_words = self._count(self._rows[at])
        return n_words > 0 and not n_values

    def _recurs(self, at: int) -> bool:
        """Whether a row has a category of the data, which makes it data with stray words."""
        cells = self._rows[at]
        words = {plain(cells[j]) for j in self._value_columns if j < len(cells)} - NO_VALUE
        if len(words) == len(self._value_columns) > 1 and not any(map(is_value, words)):
            return False  # a different word over every column of values can only be its name
        places = [j for j in range(min(len(cells), self._width)) if j not in self._value_columns]
        own = [j for j in places if cells[j].strip()]
        return bool(own) and all(sum(row[j] == cells[j] for row in self._body) > 1 for j in own)

    def _is_header_with_numbers(self, at: int) -> bool:
        """Whether a row holds names such as wavelengths or years, although it looks like data."""
        names, below = self._names(at), self._rows[at + 1 : at + 50]
        if not self._fits(at) or (at < self.start and len(names) != self._width):
            return False
        if self._count(names)[1] or (len(self._needs) > 1 and self._names_needed(at)):
            return not self._recurs(at)
        places = [j for j in self._value_columns if j < len(names) and marks_that_fit(names[j])]
        numbers = np.array([lone_number(names[j]) for j in places])
        steps = np.diff(numbers)
        if len(steps) < 2 or steps.min() <= 0 <= steps.max():
            return False
        columns = [[lone_number(row[j]) for row in below if j < len(row)] for j in places]
        is_unlike = list(map(_is_unlike, numbers, columns, strict=False))
        if numbers[0] in (0, 1) and (steps == 1).all():  # programs number columns without names
            return any(is_unlike)
        next_steps = np.diff([column[0] if column else np.nan for column in columns])
        if len(steps) > 3 and np.allclose(steps, steps[0]):
            return not np.allclose(next_steps, next_steps[0])
        is_even = len(steps) > 2 and np.abs(steps).max() < 1.5 * np.abs(steps).min()
        return bool(is_even and np.mean(is_unlike) >= 0.8)

    def _fits(self, at: int) -> bool:
        """Whether a row has as many cells as a header must. Titles and notes have fewer."""
        names = self._names(at)
        if self._spaced_lines is not None:
            line = self._spaced_lines[self._lines[at] - 1]
            return self._usual_extent <= len(names) <= self._width and self._is_aligned(line)
        enough = min(self._usual_filled, max(2, 0.7 * self._usual_filled))
        is_indexed = names[:1] == [""] and n_filled(names) == self._usual_filled - 1
        return len(names) >= self._usual_extent and (n_filled(names) >= enough or is_indexed)

    def _is_aligned(self, header: str) -> bool:
        """False if names are laid out over their columns, and one stands over another's.

        That shows a name with a space in it, which would shift all the others.
        """
        assert self._spaced_lines is not None
        data = self._spaced_lines[
            self._lines[-1 if self.start >= len(self._rows) else self.start] - 1
        ]
        if mark := COMMENT.match(header):
            header = " " * mark.end() + header[mark.end() :]
        names, cells = ([word.span() for word in re.finditer(r"\S+", t)] for t in (header, data))
        has_both_gaps = re.search(r"\S \S", header) and re.search(r"\S  ", header.rstrip())
        if (
            len(names) != len(cells)
            or not has_both_gaps
            or "  " not in data
            or "\t" in header + data
        ):
            return True
        for place, (start, end) in enumerate(names):
            distances = [max(a - end + 1, start - b + 1, 0) for a, b in cells]
            if distances[place] > min(distances):
                return False
        return True

    def _names(self, at: int) -> list[str]:
        """A row's cells as names, without a comment sign, and moved over their columns."""
        names = [" ".join(cell.split()) for cell in self._rows[at]]
        is_spaced = self._spaced_lines is not None
        mark = COMMENT.match(names[0])
        if mark and (is_spaced or mark[1][0] == "#"):
            # Between separators, a lone # is the name of the row numbers.
            rest = names[0][mark.end() :].strip()
            names = [rest, *names[1:]] if rest else names[is_spaced:]
        if self._spaced_lines is not None and len(names) > self._width:
            text = self._spaced_lines[self._lines[at] - 1].lstrip("#%/! ")
            if len(spaced := re.split(r"\s{2,}|\t", text.strip())) == self._width:
                return spaced
        if len(names) != self._usual_extent - 1 or len(names) < 2:
            return names
        if is_spaced and all(looks_like_clock(row[1]) for row in self._body):
            return [names[0], f"{names[0]} (clock)", *names[1:]]  # a timestamp has a space in it
        # R writes no name over its row names.
        first = [row[0] for row in self._body]
        are_row_names = all(map(str.isdigit, first)) or not any(map(is_value, first))
        return (
            ["", *names] if are_row_names and len(set(first)) == len(first) and not mark else names
        )

    def _names_needed(self, at: int) -> bool:
        found = self._needs & {plain(name) for name in self._names(at)}
        return 2 * len(found) > len(self._needs)

    def _rank(self, at: int) -> tuple[bool, bool, int, int]:
        """Of a header's rows, the one with the highest rank gives the columns their names."""
        return self._names_needed(at), not self._is_units(at), len(set(self._names(at)) - {""}), at

    def _count(self, cells: list[str], counts_gaps: bool = False) -> tuple[int, int]:
        """The numbers of values and of words in the columns that hold values."""
        ignored = {""} if counts_gaps else NO_VALUE
        present = [cells[j] for j in self._value_columns if j < len(cells)]
        present = [cell for cell in present if plain(cell) not in ignored]
        n_values = sum(map(is_value, present))
        return n_values, len(present) - n_values

    def _is_annotation(self, at: int) -> bool:
        """Whether a row between the names and the data holds units, a rule or a remark."""
        cells = self._rows[at]
        is_remark = COMMENT.match(cells[0]) or (self._is_words(at) and not self._recurs(at))
        return bool(is_remark and at < self.start) or self._is_rule(at) or self._is_units(at)

    def _is_rule(self, at: int) -> bool:
        return all(_RULE.fullmatch(cell.strip()) for cell in self._rows[at] if cell.strip())

    def _is_units(self, at: int) -> bool:
        n_values, n_words = self._count(self._rows[at])
        filled = [plain(cell) for cell in self._names(at) if cell]
        n_units = sum(bool(UNIT.fullmatch(cell)) for cell in filled)
        are_dashes = set(filled) == {"-"} and at < self.start
        return are_dashes or (n_words > n_values and 2 * n_units >= len(filled))


def _most_common(counts: Iterable[int]) -> int:
    return Counter(counts).most_common(1)[0][0]


def _extent(cells: Sequence[str]) -> int:
    """The number of cells up to the last that is not empty."""
    return next((j + 1 for j in range(len(cells) - 1, -1, -1) if cells[j].strip()), 0)


def _is_unlike(number: float, column: list[float]) -> bool:
    """Whether a number lies well outside a column, or is whole where the column's are not."""
    values = [value for value in column if not math.isnan(value)]
    if not values:
        return True
    margin = max(values) - min(values)
    is_outside = not min(values) - margin <= number <= max(values) + margin
    return is_outside or (number % 1 == 0 and 2 * sum(v % 1 != 0 for v in values) > len(values))


def _under_merged_cells(names: list[str], below: list[str]) -> list[str]:
    """A cell that spans several columns names none of them, if the row below it does."""
    names = list(names)
    for j in range(min(len(names), len(below)) - 1):
        if not names[j + 1] and not any(map(_SHORT_UNIT.fullmatch, below[j : j + 2])):
            names[j : j + 2] = below[j : j + 2]
    return names


def _with_groups(names: list[str], groups: list[str]) -> list[str]:
    """Put a group's name before each repeated name. It is written once, over its first column."""
    counts = Counter(names)
    padded: list[str] = groups + [""] * len(names)
    spread: Iterable[str] = accumulate(padded, lambda last, group: group or last)
    return [
        f"{group} {name}" if name and counts[name] > 1 and group not in ("", name) else name
        for name, group in zip(names, spread, strict=False)
    ]
