"""Tables as CSV, Markdown and LaTeX. No cell can be read as a formula or as markup."""

import csv
import io
import math
import re
import unicodedata
from collections.abc import Iterable, Sequence
from typing import Any

# A spreadsheet runs whatever starts with one of these signs, unless it is just a signed number.
_FORMULA = re.compile(r"\s*+(?![-+][\d.,]+([eE][-+]?\d+)?%?\s*\Z)[=+\-@].", re.DOTALL)
_LATEX = {char: f"\\{char}" for char in "&%$#_{}"} | {
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "[": "{[}",
    "|": r"\textbar{}",
    "±": r"$\pm$",
}
# Significant digits, from the usual count to the one that tells any two floats apart.
_DIGITS = range(4, 18)


class Precise(float):
    """A number that tables for people show with its own count of significant ``digits``."""

    digits = _DIGITS[0]


class Best(Precise):
    """A number that tables for people show in bold."""


def told_apart(values: Iterable[float]) -> list[Precise]:
    """Give numbers that differ, but would look the same, as many digits as it takes to see it."""
    cells = [Best(value) if isinstance(value, Best) else Precise(value) for value in values]
    alike: dict[str, list[Precise]] = {}
    for cell in filter(math.isfinite, cells):
        alike.setdefault(shown(cell), []).append(cell)
    for group in alike.values():
        for digits in _DIGITS:
            for cell in group:
                cell.digits = digits
            if len(set(map(shown, group))) >= len(set(group)):
                break
    return cells


def printable(text: str) -> str:
    """Escape control characters, which in a name could move a terminal's cursor or set colours."""
    return "".join(repr(c)[1:-1] if _is_control(c) else c for c in text)


def _is_control(character: str) -> bool:
    return not character.isprintable() and unicodedata.category(character) != "Zs"


def shown(value: Any) -> str:
    """Format a value for people to read. ``None`` and NaN are shown as a dash."""
    if value is None or (isinstance(value, float) and math.isnan(value)):
        return "-"
    if not isinstance(value, float):
        return str(value)
    digits = value.digits if isinstance(value, Precise) else _DIGITS[0]
    if 1e4 <= abs(value) < 1e12:
        return f"{value:,.{max(digits - len(str(int(abs(value)))), 0)}f}"
    return f"{value:.{digits}g}"


def shown_point(values: Iterable[float]) -> str:
    """Format coordinates for people to read. Commas separate them, so none mark thousands."""
    return f"({', '.join(f'{value + 0.0:.5g}' for value in values)})"


def as_csv(names: Sequence[str], rows: Iterable[Iterable[Any]]) -> bytes:
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    writer.writerow(map(_csv_cell, names))
    writer.writerows(map(_csv_cell, row) for row in rows)
    content = text.getvalue()
    # Excel needs the byte order mark to show anything beyond ASCII.
    return content.encode("ascii" if content.isascii() else "utf-8-sig")


def _csv_cell(cell: Any) -> Any:
    """Blank a NaN, and put an apostrophe before text that a spreadsheet would run as a formula."""
    if not isinstance(cell, str):
        return "" if cell != cell else cell
    return f"'{cell}" if _FORMULA.match(cell) else cell


def as_markdown(names: Sequence[str], rows: Iterable[Iterable[Any]]) -> str:
    lines = [names, ["---"] * len(names), *rows]
    cells = (
        (_stressed(cell, markdown_text(shown(cell)), "**", "**") for cell in line) for line in lines
    )
    return "".join(f"| {' | '.join(line)} |\n" for line in cells)


def markdown_text(text: str) -> str:
    return re.sub(r"[\\|<*`\[_~&$]", r"\\\g<0>", printable(" ".join(text.split())))


def as_latex(names: Sequence[str], rows: Iterable[Iterable[Any]], kind: str = "tabular") -> str:
    """Return a table in the environment ``kind``. A ``longtable`` has its header on each page."""
    body = [list(row) for row in rows]

    def text(cell: Any) -> str:
        return _stressed(cell, latex_text(shown(cell)), r"\textbf{", "}")

    header, *lines = (" & ".join(map(text, line)) + r" \\" for line in (names, *body))
    columns = "".join("l" if isinstance(cell, str) else "r" for cell in body[0])
    head = [r"\hline", header, r"\hline", *[r"\endhead"] * (kind == "longtable")]
    return "\n".join(
        [rf"\begin{{{kind}}}{{{columns}}}", *head, *lines, r"\hline", rf"\end{{{kind}}}", ""]
    )


def latex_text(text: str) -> str:
    return printable(" ".join(text.split())).translate(str.maketrans(_LATEX))


def _stressed(cell: Any, text: str, before: str, after: str) -> str:
    return f"{before}{text}{after}" if isinstance(cell, Best) else text
