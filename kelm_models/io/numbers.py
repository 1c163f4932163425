"""Numbers as people write them, and the ways in which they write that one is missing."""

import math
import re
import unicodedata
from collections.abc import Iterable, Sequence
from contextlib import suppress
from typing import Any

import numpy as np

from kelm_models.arrays import Array
from kelm_models.io.table import as_text

# These stand for a gap in any column, whatever their letter case.
NO_LABEL = frozenset({"", "na", "n/a", "n.a.", "nan", "null", "?", "#n/a", "<na>", "nat"})
# Among numbers and dates these do too, although some are fine names for a class.
NO_VALUE = NO_LABEL | {"none", "-", "--", "---", "----", ".", "..", "...", "/", "\\n"}
NO_VALUE |= {"\N{EM DASH}", "\N{EN DASH}"}
NO_VALUE |= {"#div/0!", "#value!", "#ref!", "#num!", "#name?", "#null!"}

# Squares of larger numbers overflow.
LARGEST = 1e150
MULTIPLES = {"K": 1e3, "M": 1e6, "B": 1e9, "万": 1e4, "亿": 1e8}
TRUTHS = {"true": 1.0, "false": 0.0}
_CURRENCY = re.compile(r"[$€£¥₹]\s*|\s*[$€£¥₹]")
_SPACED_THOUSANDS = re.compile(r"[-+]?\d{1,3}([ '\u2019]\d{3})+([.,]\d*)?")
_FORMS = {
    mark: re.compile(
        rf"[-+]?((\d+|[1-9]\d{{0,2}}(\{other}\d{{3}})+)(\{mark}\d*)?|\{mark}\d+)([eE][-+]?\d+)?"
    )
    for mark, other in (".,", ",.")
}
# 1.234 and 1,234 are numbers with either decimal mark, a thousand times apart.
AMBIGUOUS = re.compile(r"(?<![\d.,])[1-9]\d{0,2}[.,]\d{3}(?![\d.,eE])")


def to_number(cell: str, mark: str) -> float:
    """NaN unless the cell is a number that is written with this decimal mark."""
    text, divisor = _bare(cell)
    if not _FORMS[mark].fullmatch(text):
        return TRUTHS.get(text.lower(), math.nan)
    value = float(text.replace("," if mark == "." else ".", "").replace(",", ".")) / divisor
    return value if abs(value) < LARGEST else math.nan


def to_numbers(cells: Sequence[Any], mark: str) -> Array:
    """:func:`to_number` for each cell. A cell that already is a number is taken as it is."""
    with suppress(TypeError, ValueError):
        text = "\t".join(cells)
        # Most columns can be converted at once. Python's float() would accept 1_000, though.
        if "_" not in text and (mark == "." or "." not in text):
            pointed = text.replace(",", ".").split("\t") if mark == "," else cells
            values = np.array([cell or "nan" for cell in pointed], float)
            if len(values) == len(cells):
                return np.where(np.abs(values) < LARGEST, values, np.nan)
    return np.array(
        [to_number(c, mark) if isinstance(c, str) else to_number(as_text(c), ".") for c in cells]
    )


def marks_that_fit(cell: str) -> str:
    """The decimal marks that make a cell a number: both for 12, one for 1,5, none for a word."""
    text, _ = _bare(cell)
    return "".join(mark for mark, form in _FORMS.items() if form.fullmatch(text))


def lone_number(cell: str) -> float:
    """A number that has no column to tell its decimal mark. In doubt, the mark is the point."""
    return to_number(cell, (marks_that_fit(cell) or ".")[0])


def decimal_mark(cells: Iterable[Any]) -> str | None:
    """The mark of the first cell that is a number with only one of them."""
    marked = (cell for cell in cells if isinstance(cell, str) and ("," in cell or "." in cell))
    return next((marks for marks in map(marks_that_fit, marked) if len(marks) == 1), None)


def common_mark(columns: Iterable[Iterable[Any]]) -> str | None:
    """The decimal mark of the columns that show one, if they agree."""
    marks = set(map(decimal_mark, columns)) - {None}
    return marks.pop() if len(marks) == 1 else None


def _bare(cell: str) -> tuple[str, int]:
    """The number without currency, percent sign or brackets, and what to divide it by for those."""
    if len(cell) > 60:
        return cell.strip(), 1
    text = unicodedata.normalize("NFKC", cell).strip().rstrip("\x1a").replace("\N{MINUS SIGN}", "-")
    text, divisor = _CURRENCY.sub("", text.removeprefix("'")), 1
    if text.startswith("(") and text.endswith(")"):  # accountants write negatives so
        text, divisor = text[1:-1], -1
    if text.endswith("%"):
        text, divisor = text[:-1].rstrip(), divisor * 100
    if _SPACED_THOUSANDS.fullmatch(text):
        text = re.sub(r"[ '\u2019]", "", text)
    return text, divisor


def with_suffix(cell: str, mark: str) -> float:
    """A number that may end in a multiple, as trading volumes such as 57.3K and 1.2M do."""
    text = cell.strip()
    return to_number(text[:-1], mark) * MULTIPLES[text[-1]] if text[-1:] in MULTIPLES else math.nan
