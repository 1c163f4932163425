"""From a delimited text file to a table of cells."""

from __future__ import annotations

import csv
import io
import re
from collections import Counter
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

from charset_normalizer import from_bytes

from kelm_models.data.numbers import looks_like_number
from kelm_models.data.table import Table, unnamed

MAX_FILE_BYTES = 500 * 2**20
_ENCODINGS = ["utf_8", "utf_16", "gb18030", "cp1252"]
# In order of preference: a file with semicolons often has decimal commas too.
_SEPARATORS = "\t;|, "
_SAMPLE_ROWS = 200

# A row's line number in the file, and its cells.
_Row = tuple[int, list[str]]


def read_table(path: Path) -> Table:
    """Titles above the header, empty rows and empty columns are left out."""
    text = _read_text(path)
    try:
        separator = max(_SEPARATORS, key=lambda candidate: _regularity(text, candidate))
        rows = list(_rows(text, separator))
    except csv.Error as error:
        raise ValueError(f"{path.name} cannot be read as a table: {error}.") from None
    if not rows:
        raise ValueError(f"{path.name} is empty.")
    (header_line, header), *body = rows[_header_index(rows) :]
    if all(looks_like_number(cell) for cell in header if cell.strip()):
        body = [(header_line, header), *body]
        header = [str(index + 1) for index in range(_usual_width(rows))]
    for line, cells in body:
        if any(cell.strip() for cell in cells[len(header) :]):
            raise ValueError(
                f"{path.name}, line {line}: {len(cells)} cells under {len(header)} column names."
            )
        cells += [""] * (len(header) - len(cells))
    columns = [[cells[index] for _, cells in body] for index in range(len(header))]
    named = [
        (name.strip() or unnamed(index), cells)
        for index, (name, cells) in enumerate(zip(header, columns, strict=True))
        if name.strip() or any(cell.strip() for cell in cells)
    ]
    lines = [line for line, _ in body]
    return Table(path.name, [name for name, _ in named], [cells for _, cells in named], lines)


def _read_text(path: Path) -> str:
    if not path.is_file():
        raise ValueError(f"There is no file {path}.")
    if path.stat().st_size > MAX_FILE_BYTES:
        raise ValueError(f"{path.name} is larger than the limit of {MAX_FILE_BYTES >> 20} MiB.")
    is_workbook = path.suffix.lower() in (".xls", ".xlsx", ".ods")
    decoded = None if is_workbook else from_bytes(path.read_bytes(), cp_isolation=_ENCODINGS).best()
    if decoded is None:
        raise ValueError(f"{path.name} is not a text table. Save it as CSV in UTF-8.")
    return str(decoded)


def _rows(text: str, separator: str) -> Iterator[_Row]:
    lines: Iterator[str] = io.StringIO(text, newline=None)
    if separator == " ":
        lines = (re.sub(r"\s+", " ", line.strip()) for line in lines)
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    return ((reader.line_num, cells) for cells in reader if "".join(cells).strip())


def _regularity(text: str, separator: str) -> tuple[bool, float]:
    """Whether nearly all rows split alike, and failing that how many do."""
    sample = list(islice(_rows(text, separator), _SAMPLE_ROWS))
    width = _usual_width(sample)
    if width < 2:
        return False, 0 if separator == "," else -1
    share = sum(len(cells) == width for _, cells in sample) / len(sample)
    return (True, 0) if share > 0.8 else (False, share)


def _usual_width(rows: list[_Row]) -> int:
    widths = Counter(len(cells) for _, cells in rows)
    return max(widths, key=lambda width: (widths[width], width), default=0)


def _header_index(rows: list[_Row]) -> int:
    """The first row that is about as full as the data; titles and notes are shorter."""
    filled = [sum(bool(cell.strip()) for cell in cells) for _, cells in rows[:_SAMPLE_ROWS]]
    usual = Counter(filled).most_common(1)[0][0]
    for index, count in enumerate(filled):
        # A saved index column has no name, so a header may be one name short.
        is_unnamed_index = count == usual - 1 and not rows[index][1][0].strip()
        if count >= usual or is_unnamed_index:
            return index
    return 0
