"""From a delimited text file to rows of cells."""

from __future__ import annotations

import csv
import io
from collections import Counter
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

from charset_normalizer import from_bytes

from kelm_models.data.layout import Row, usual_width
from kelm_models.data.table import MAX_ROWS, check_size

_ENCODINGS = ["utf_8", "utf_16", "gb18030", "cp1252"]
# In order of preference: a file with semicolons often has decimal commas too.
_SEPARATORS = "\t;|, "
_SAMPLE_ROWS = 200


def delimited_rows(path: Path, encoding: str | None) -> list[Row]:
    content = path.read_bytes()
    if content.count(b"\n") > 2 * MAX_ROWS:  # too many even if every other line is empty
        check_size(path.name, MAX_ROWS + 1, 1)
    lines = io.StringIO(_decoded(content, encoding, path.name), newline=None).readlines()
    try:
        separator = max(_SEPARATORS, key=lambda candidate: _regularity(lines, candidate))
        width = usual_width(list(islice(_rows(lines, separator), _SAMPLE_ROWS)))
        check_size(path.name, sum(map(bool, map(str.strip, lines))) - _SAMPLE_ROWS, width)
        return list(_rows(lines, separator, checks_quotes=True))
    except csv.Error as error:
        raise ValueError(f"{path.name} cannot be read as a table: {error}.") from None


def _decoded(content: bytes, encoding: str | None, name: str) -> str:
    try:
        text = (
            content.decode(encoding)
            if encoding
            else from_bytes(content, cp_isolation=_ENCODINGS).best()
        )
    except (LookupError, UnicodeError) as error:
        raise ValueError(f"{name} cannot be read with --encoding {encoding}: {error}.") from None
    if text is None:
        raise ValueError(f"{name} is not text in a usual encoding. Name it with --encoding.")
    return str(text).removeprefix("\ufeff").rstrip("\x1a")


def _rows(lines: list[str], separator: str, checks_quotes: bool = False) -> Iterator[Row]:
    tidied = (" ".join(line.split()) for line in lines) if separator == " " else lines
    reader = csv.reader(tidied, delimiter=separator, skipinitialspace=True)
    first = 1
    for cells in reader:
        if checks_quotes and reader.line_num > first:
            # A stray quotation mark would silently swallow the rows that follow.
            try:
                next(csv.reader(lines[first - 1 : reader.line_num], reader.dialect, strict=True))
            except csv.Error:
                raise csv.Error(f"a quotation mark in line {first} is not closed") from None
        if "".join(cells).strip():
            yield first, cells
        first = reader.line_num + 1


def _regularity(lines: list[str], separator: str) -> tuple[bool, float]:
    """Whether nearly all rows split alike, and failing that how many do."""
    try:
        sample = list(islice(_rows(lines, separator), _SAMPLE_ROWS))
    except csv.Error:
        return False, -2
    width = usual_width(sample)
    if width < 2:
        return False, 0 if separator == "," else -1
    share = Counter(len(cells) for _, cells in sample)[width] / len(sample)
    return (True, 0) if share > 0.8 else (False, share)
