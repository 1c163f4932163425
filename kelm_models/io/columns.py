"""A column's cells as values: numbers and seconds with NaN for a gap, or words with ""."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np
import pandas as pd

from kelm_models.arrays import Array, Labels, Mask, Rows
from kelm_models.io import dates
from kelm_models.io.date_orders import find_order
from kelm_models.io.numbers import (
    AMBIGUOUS,
    LARGEST,
    NO_LABEL,
    NO_VALUE,
    TRUTHS,
    decimal_mark,
    lone_number,
    marks_that_fit,
    to_number,
    to_numbers,
    with_suffix,
)
from kelm_models.io.table import (
    Table,
    as_text,
    distinct_cells,
    first_few,
    holds_numbers,
    plain,
    tidy,
)
from kelm_models.messages import Message

Role = Literal["number", "category", "text", "date", "clock"]
# Each column's values, by its name.
type Values = Mapping[str, Labels]

# Models of format 2 or earlier store no first year for their two-digit years, and used this one.
_FORMAT_2_FIRST_YEAR = 1969


@dataclass
class Column:
    """A column's role, and how its training table wrote it.

    Reading a training table fills in the fields after ``role``. A model stores them, so that a file
    of one row, which shows little of its own, is read as the long one was.

    Attributes:
        missing: The markers of a gap that the user gave or the values showed.
        date_order: Which of a date's numbers are the day, the month and the year.
        aliases: The column's names in other rows of the header.
        verbatim: The categories that keep their letter case or leading zeros, such as ``Na``.
        decimal: The decimal mark.
        unit: ``"%"`` for percentages, which are read as fractions; ``"s"`` for durations, and
            ``"K"`` for numbers that end in multiples such as K and M.
        span: The lowest and the highest number.
        zone: The time zone of the dates, or ``""`` if they have none.
        first_year: Two-digit years fall into the hundred years from this one. It is ``None`` in a
            model of format 2 or earlier, whose dates in words were read by pandas.
        dotted: The categories that are the same with a full stop after them as without.
        fills_down: Whether a blank cell means the same as the one above it.
    """

    name: str
    role: Role
    missing: Sequence[str] = ()
    date_order: str | None = None
    aliases: Sequence[str] = ()
    verbatim: Sequence[str] = ()
    decimal: str | None = None
    unit: str = ""
    span: Sequence[float] | None = None
    zone: str | None = None
    first_year: int | None = None
    dotted: Sequence[str] = ()
    fills_down: bool = False

    @property
    def holds_words(self) -> bool:
        return self.role in ("category", "text")

    def gaps(self, n_rows: int) -> Labels:
        return np.full(n_rows, "", object) if self.holds_words else np.full(n_rows, np.nan)

    def name_in(self, table: Table) -> str:
        """What ``table`` calls this column."""
        return next(filter(table.has, (self.name, *self.aliases)), self.name)

    def found_in(self, table: Table) -> Column | None:
        """This target in new rows, where people type its name anew and may leave out its unit."""
        if table.has(self.name_in(table)):
            return self
        return replace(self, aliases=[name]) if (name := table.like(self.name)) else None

    def read(self, table: Table, learns: bool = False) -> Labels:
        """The column's values in ``table``. The first cell that does not suit the role is an error.

        With ``learns``, the table is the training table, and its way of writing is remembered.
        """
        cells = _Cells(self, table, learns)
        if self.holds_words:
            return cells.words()
        return {"number": cells.numbers, "date": cells.dates, "clock": cells.clocks}[self.role]()

    def spellings(self, table: Table) -> dict[str, str]:
        """For each of this column's words, its commonest spelling in ``table``."""
        codes, cells = table.distinct(self.name_in(table))
        words = self.read(table)[np.unique(codes, return_index=True)[1]]
        rising = np.argsort(np.bincount(codes), kind="stable").tolist()
        return {words[at]: as_text(cells[at]).strip() if words[at] else "" for at in rising}


def is_missing(values: Labels) -> Mask:
    return values == "" if values.dtype == object else np.isnan(values)


def extremes(values: Array) -> tuple[float, float]:
    """The lowest and the highest value, or NaN if there is none."""
    low, high = np.fmin.reduce(values, initial=np.nan), np.fmax.reduce(values, initial=np.nan)
    return float(low), float(high)


class _Cells:
    """The cells of one column in one table, and their conversion to each role."""

    def __init__(self, column: Column, table: Table, learns: bool) -> None:
        self._column, self._table, self._learns = column, table, learns
        self._name = column.name_in(table)
        self._raw = table.column(self._name)
        self._markers = [*column.missing, *table.options.missing]
        self._remedy = (
            f"Correct it, or use --missing if it marks a gap{', --role or --drop' * learns}."
        )

    def words(self) -> Labels:
        codes, cells = self._table.distinct(self._name)
        gaps, verbatim = NO_LABEL | set(map(plain, self._markers)), set(self._column.verbatim)
        # A spreadsheet or pandas turns the code 010 into the number 10.
        codes_by_number = {word.lstrip("0"): word for word in verbatim if word.isdigit()}

        def word(cell: Any) -> str:
            text = tidy(as_text(cell))
            if text in verbatim:
                return text
            if (text := text.casefold()) in gaps:
                return ""
            if text in self._column.dotted:
                return text[:-1]
            # A spreadsheet may also turn the class 1 into 1.0, 1,0 or TRUE.
            if text in TRUTHS or (("." in text or "," in text) and len(marks_that_fit(text)) == 1):
                text = as_text(lone_number(text)) or text
            return codes_by_number.get(text.lstrip("0"), text) if text.isdigit() else text

        return np.array(list(map(word, cells)), dtype=object)[codes]

    def numbers(self) -> Array:
        column, raw = self._column, self._raw
        is_percent = np.zeros(len(raw), dtype=bool)
        if self._learns:
            column.decimal = self._table.options.decimal_mark() or self._table.decimal
        if holds_numbers(raw):
            values = raw.to_numpy(float)
        elif raw.dtype.kind == "m":
            values = raw.dt.total_seconds().to_numpy(float)
            column.unit = "s" if self._learns else column.unit
        else:
            codes, cells = self._table.distinct(self._name)
            found = to_numbers(cells, self._decimal_mark(codes, cells))
            if column.unit == "K":
                multiplied = [with_suffix(as_text(cell), column.decimal or ".") for cell in cells]
                found = np.where(np.isnan(found), multiplied, found)
            if column.unit == "s":
                durations = dates.DateFields.of(pd.Series(cells, dtype=object), True).seconds()[0]
                found = np.where(np.isnan(found), durations, found)
            values = self._checked(found[codes], "a number")
            if "%" in "".join(cell for cell in cells if isinstance(cell, str)):
                has_sign = [as_text(cell).rstrip(" )").endswith("%") for cell in cells]
                is_percent = np.array(has_sign)[codes]
        if self._markers:
            is_gap = np.isin(values, [lone_number(marker) for marker in self._markers])
            values = np.where(is_gap, np.nan, values)
        if is_percent.any() or column.unit == "%":
            values = self._in_one_unit(values, is_percent)
        low, high = extremes(values)
        if max(-low, high) >= LARGEST:
            raise self._error(np.abs(values) >= LARGEST, f"is not a number. {self._remedy}")
        if self._learns and low == low:
            column.span = [low, high]
        return values

    def clocks(self) -> Array:
        raw = self._raw
        if raw.dtype.kind == "m":
            return raw.dt.total_seconds().to_numpy(float)
        return self._checked(dates.DateFields.of(raw, True).seconds()[0], "a time of day")

    def dates(self) -> Array:
        column, raw = self._column, self._raw
        seconds, offsets = dates.typed_seconds(raw) if raw.dtype.kind == "M" else self._wall_times()
        if self._learns:
            column.zone = _zone_of(raw, seconds, offsets)
            column.first_year = column.first_year or dates.FIRST_YEAR
        if column.zone == "" or (offsets is None and column.zone is None):
            return seconds
        if offsets is not None and not np.isnan(offsets[~np.isnan(seconds)]).any():
            return seconds - offsets
        local = dates.to_utc(seconds, column.zone) if column.zone else seconds
        return local if offsets is None else np.where(np.isnan(offsets), local, seconds - offsets)

    def _wall_times(self) -> tuple[Array, Array | None]:
        column, raw, table = self._column, self._raw, self._table
        order, first_year = table.options.date_order or column.date_order, column.first_year
        seconds, offsets = np.full(len(raw), np.nan), None
        if (texts := self._date_texts()) is not None:
            fields = dates.DateFields.of(texts)
            order, first_year = find_order(
                fields, table, self._name, order, first_year, self._learns
            )
            seconds, offsets = fields.seconds(order or "dmy", first_year or _FORMAT_2_FIRST_YEAR)
        if (rows := np.flatnonzero(np.isnan(seconds))).size:  # a date may be written as a number
            numbers = raw.to_numpy(float) if holds_numbers(raw) else self._lone_numbers(rows)
            known = numbers[~np.isnan(numbers)]
            # Six digits are a year and a month if they can be, and otherwise a date such as 240105.
            has_six_digits = len(known) > 0 and bool(known.max() < 1e6)
            if self._learns and has_six_digits and np.isnan(dates.from_numbers(known)).any():
                order = "ymd"
            seconds[rows] = dates.from_numbers(numbers, has_six_digits and order == "ymd")
        if self._learns:
            column.date_order, column.first_year = order, first_year
        elif column.first_year is None and raw.dtype.kind not in "iuf":
            seconds, offsets = _as_in_format_2(raw, seconds, offsets)
        return self._checked(seconds, "a date"), offsets

    def _date_texts(self) -> pd.Series | None:
        """The cells to read as written dates, with stops put into numbers such as 31012024."""
        top = self._lone_numbers(np.arange(min(len(self._raw), 20)))
        if not dates.ends_in_year(top[~np.isnan(top)]):
            return None if holds_numbers(self._raw) else self._raw
        texts = self._raw.map(as_text).astype(object)
        return texts.str.replace(r"^\s*(\d\d?)(\d\d)(\d{4})\s*$", r"\1.\2.\3", regex=True)

    def _lone_numbers(self, rows: Rows) -> Array:
        codes, cells = distinct_cells(self._raw.iloc[rows])
        return np.array([lone_number(as_text(cell)) for cell in cells])[codes]

    def _checked(self, values: Array, what: str) -> Array:
        """The values with the user's gaps, once each cell without a value is known to be a gap."""
        markers = set(map(plain, self._markers))
        # A marker may itself be a valid date or time. Those among numbers are removed by value.
        checks_all = markers and self._column.role != "number"
        rows = np.arange(len(values)) if checks_all else np.flatnonzero(np.isnan(values))
        if not len(rows):
            return values
        codes, cells = distinct_cells(self._raw.iloc[rows])
        texts = (plain(as_text(cell)[:80]) for cell in cells)
        is_gap = np.zeros(len(values), dtype=bool)
        is_gap[rows] = np.array([text in NO_VALUE or text in markers for text in texts])[codes]
        if (is_wrong := np.isnan(values) & ~is_gap).any():
            wrong = distinct_cells(self._raw.iloc[np.flatnonzero(is_wrong)])[1]
            others = [repr(as_text(cell).strip()[:40]) for cell in wrong[1:]]
            also = f", nor {'is' if len(others) == 1 else 'are'} {first_few(others, 5)}"
            raise self._error(is_wrong, f"is not {what}{also * bool(others)}. {self._remedy}")
        return np.where(is_gap, np.nan, values)

    def _decimal_mark(self, codes: Rows, cells: list[Any]) -> str:
        """The user's mark, or the one that the column, its file or the training file shows."""
        column, table = self._column, self._table
        mark = table.options.decimal_mark() or decimal_mark(cells)
        doubtful = (
            [isinstance(c, str) and bool(AMBIGUOUS.search(c)) for c in cells] if not mark else []
        )
        if any(doubtful):
            cell = cells[doubtful.index(True)]
            marks = sorted({known for known in (table.decimal, column.decimal) if known})
            if len(marks) > 1 and column.span:  # the new file is written otherwise, or has a slip
                marks = [m for m in marks if _is_plausible(to_number(cell, m), column.span)]
            # Beside numbers such as 950, the number 1.200 may have a thousands mark as well.
            has_hundreds = any(re.fullmatch(r" *-?\d{3} *", as_text(cell)) for cell in cells)
            if len(marks) != 1 and ("," in cell or marks or (self._learns and has_hundreds)):
                raise self._error(
                    np.array(doubtful)[codes],
                    "may have a decimal mark or a thousands mark. Say which mark the file has "
                    "before its decimals, with --decimal point or --decimal comma.",
                )
            mark = marks[0] if len(marks) == 1 else "."
        if self._learns and mark:
            column.decimal = mark
        return mark or "."

    def _in_one_unit(self, values: Array, is_percent: Mask) -> Array:
        """Put numbers with and without a percent sign on the scale that the training table had."""
        column, span = self._column, self._column.span
        if self._learns:
            is_bare = ~is_percent & ~np.isnan(values)
            column.unit = "%" if is_percent.sum() >= is_bare.sum() else ""
            span = extremes(values[is_percent if column.unit else is_bare])
        is_odd = (is_percent != (column.unit == "%")) & (np.nan_to_num(values) != 0)
        if span is None or not is_odd.any():
            return values
        other = values * (0.01 if column.unit else 100)
        fits_as_is, fits_other = (
            _is_plausible(np.median(v[is_odd]), span) for v in (values, other)
        )
        if fits_other and not fits_as_is:
            sign = Message("without") if column.unit else Message("with")
            self._table.notes.append(
                Message(
                    "{column}: {n:,} value(s) {sign} a percent sign were read like the others, "
                    "so that 50 and 50% mean the same.",
                    column=self._name,
                    n=is_odd.sum(),
                    sign=sign,
                )
            )
            return np.where(is_odd, other, values)
        # A percent sign is taken at its word, and so is a typed number as small as a fraction.
        largest_fraction = max(1, *np.abs(span))
        is_fraction = holds_numbers(self._raw) and np.abs(values[is_odd]).max() <= largest_fraction
        if not column.unit or (fits_as_is and (is_fraction or not fits_other)):
            return values
        raise self._error(is_odd, "has no percent sign, where the column has them. Add the sign.")

    def _error(self, is_wrong: Mask, problem: str) -> ValueError:
        return self._table.error_at(self._name, int(is_wrong.argmax()), problem)


def _is_plausible(value: float, span: Sequence[float]) -> bool:
    """Whether a number is within a factor of five of the sizes in a column."""
    smallest = 0 if span[0] <= 0 <= span[1] else min(map(abs, span))
    return smallest / 5 <= abs(value) <= 5 * max(map(abs, span))


def _zone_of(raw: pd.Series, seconds: Array, offsets: Array | None) -> str:
    """A zone's name if the column has one or shows its clock changes, or else its last offset."""
    if offsets is None or not (is_known := ~np.isnan(seconds + offsets)).any():
        return ""
    if name := getattr(getattr(raw.dtype, "tz", None), "key", None):
        return name
    seconds, offsets = seconds[is_known], offsets[is_known]
    if np.ptp(offsets) == 3600 and (name := dates.zone_with(seconds - offsets, offsets)):
        return name
    minutes = round(offsets[-1] / 60)
    return f"{'-' if minutes < 0 else '+'}{abs(minutes) // 60:02}:{abs(minutes) % 60:02}"


def _as_in_format_2(
    raw: pd.Series, seconds: Array, offsets: Array | None
) -> tuple[Array, Array | None]:
    """Models of format 2 learned from pandas' reading of dates with words, so they must keep it."""
    codes, cells = distinct_cells(raw)
    texts = pd.Series([as_text(cell).upper() for cell in cells], dtype=object)
    wordy = texts.where(texts.str.contains("[A-Z]{3}") & ~texts.str.match(r"\s*\d\d?[-/.]\d"))
    moments = pd.to_datetime(wordy, format="mixed", errors="coerce", utc=True)
    theirs = dates.typed_seconds(moments)[0][codes]
    is_theirs = ~np.isnan(theirs)
    offsets = None if offsets is None else np.where(is_theirs, 0, offsets)
    return np.where(is_theirs, theirs, seconds), offsets
