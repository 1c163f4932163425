"""Numbers as people write them, with a decimal point or a decimal comma."""

from __future__ import annotations

import re
from collections.abc import Iterable

_NUMBER = re.compile(r"\s*[-+]?(\d[\d.,]*|[.,]\d+)([eE][-+]?\d+)?\s*")
# One mark before three digits can be a decimal mark or can group thousands.
_EITHER_WAY = re.compile(r"\s*[-+]?[1-9]\d{0,2}[.,]\d{3}\s*")
_GROUPED = {
    mark: re.compile(rf"\s*[-+]?[1-9]\d{{0,2}}(\{other}\d{{3}})+(\{mark}\d*)?\s*")
    for mark, other in (".,", ",.")
}


def looks_like_number(cell: str) -> bool:
    return _NUMBER.fullmatch(cell) is not None


def decimal_mark(cells: Iterable[str]) -> str | None:
    """The mark that the first telling cell uses; ``None`` if commas leave it open."""
    is_open = False
    for cell in cells:
        if ("," in cell or "." in cell) and looks_like_number(cell):
            if not _EITHER_WAY.fullmatch(cell):
                return "." if _is_number(cell, ".") else ","
            is_open |= "," in cell
    return None if is_open else "."


def to_number(cell: str, mark: str) -> float:
    """Raises ``ValueError`` unless the cell is a number written with this decimal mark."""
    grouping = "," if mark == "." else "."
    if grouping in cell:
        if not _GROUPED[mark].fullmatch(cell):
            raise ValueError(cell)
        cell = cell.replace(grouping, "")
    if "_" in cell:  # Python's float() would take it as grouping
        raise ValueError(cell)
    return float(cell.replace(",", "."))


def _is_number(cell: str, mark: str) -> bool:
    try:
        to_number(cell, mark)
    except ValueError:
        return False
    return True
