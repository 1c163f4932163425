"""Numbers as people write them, and the ways in which they write that one is missing."""

from __future__ import annotations

import math
import re
import unicodedata
from collections.abc import Iterable

NO_LABEL = frozenset({"", "na", "n/a", "n.a.", "nan", "null", "?", "#n/a", "<na>", "nat"})
# Some of these are fine names for a class, but none is a number.
NO_VALUE = NO_LABEL | {"none", "-", "--", "---", ".", "/", "\N{EM DASH}", "\N{EN DASH}", "\\n"}
NO_VALUE |= {"#div/0!", "#value!", "#ref!", "#num!", "#name?", "#null!"}

# Squares of larger numbers overflow.
LARGEST = 1e150
_CURRENCY = re.compile(r"[$€£¥₹]\s*|\s*[$€£¥₹]")
_SPACED_THOUSANDS = re.compile(r"[-+]?\d{1,3}([ '\u2019]\d{3})+([.,]\d*)?")
_FORMS = {
    mark: re.compile(
        rf"[-+]?((\d+|[1-9]\d{{0,2}}(\{other}\d{{3}})+)(\{mark}\d*)?|\{mark}\d+)([eE][-+]?\d+)?"
    )
    for mark, other in (".,", ",.")
}


def plain(text: str) -> str:
    """What is left when letter case, padding and the width of characters do not count."""
    return " ".join(unicodedata.normalize("NFKC", text).replace("\0", "").split()).casefold()


def to_number(cell: str, mark: str) -> float:
    """NaN unless the cell is a number that is written with this decimal mark."""
    text, factor = _bare(cell)
    if not _FORMS[mark].fullmatch(text):
        return math.nan
    value = float(text.replace("," if mark == "." else ".", "").replace(",", ".")) / factor
    return value if abs(value) < LARGEST else math.nan


def marks_that_fit(cell: str) -> str:
    """Both for 12 and for 1,234, one for 1,5, and neither for a word."""
    text, _ = _bare(cell)
    return "".join(mark for mark, form in _FORMS.items() if form.fullmatch(text))


def lone_number(cell: str) -> float:
    """A number that has no column to tell its decimal mark. In doubt, that is the point."""
    return to_number(cell, (marks_that_fit(cell) or ".")[0])


def decimal_mark(cells: Iterable[str]) -> str | None:
    """The mark that the first telling cell uses."""
    fits = (marks_that_fit(cell) for cell in cells if "," in cell or "." in cell)
    return next((marks for marks in fits if len(marks) == 1), None)


def _bare(cell: str) -> tuple[str, int]:
    """The digits without their trimmings, and what those say that they must be divided by."""
    if len(cell) > 60:
        return cell.strip(), 1
    text = unicodedata.normalize("NFKC", cell).strip().replace("\N{MINUS SIGN}", "-")
    text, factor = _CURRENCY.sub("", text.removeprefix("'")), 1
    if text.startswith("(") and text.endswith(")"):  # an accountant's negative
        text, factor = text[1:-1], -1
    if text.endswith("%"):
        text, factor = text[:-1].rstrip(), factor * 100
    if _SPACED_THOUSANDS.fullmatch(text):
        text = re.sub(r"[ '\u2019]", "", text)
    return text, factor


def written(value: float) -> str:
    """A number as a cell that can be read in one way only."""
    text = repr(value)
    if text[-2:] == ".0":
        return "0" if value == 0 else text[:-2]
    return f"{text}0" if text[-4:-3] == "." and "e" not in text and abs(value) >= 1 else text
