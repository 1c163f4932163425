"""From a delimited text file to a table."""

from __future__ import annotations

import csv
import io
from bisect import bisect
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from itertools import islice, repeat
from pathlib import Path

from charset_normalizer import from_bytes

from kelm_models.io.header import SAMPLE_ROWS, Row, table_of, usual_width
from kelm_models.io.table import MAX_ROWS, Table, check_size

_ENCODINGS = ["utf_8", "utf_16", "gb18030", "cp1252"]
# In order of preference: a file with semicolons often has decimal commas too.
_SEPARATORS = "\t;|, "
_END_LINES = 250


def delimited_table(path: Path, encoding: str | None) -> Table:
    content = path.read_bytes()
    if content.count(b"\n") > 2 * MAX_ROWS:  # too many even if every other line is empty
        check_size(path.name, MAX_ROWS + 1, 1)
    lines = io.StringIO(_decoded(content, encoding, path.name), newline=None).readlines()
    try:
        separator = max(_SEPARATORS, key=lambda candidate: _regularity(lines, candidate))
        width = usual_width(list(islice(_rows(lines, separator), SAMPLE_ROWS)))
        check_size(path.name, sum(map(bool, map(str.strip, lines))) - SAMPLE_ROWS, width)
        if (table := _plain_table(path.name, lines, separator)) is not None:
            return table
        return table_of(path.name, list(_rows(lines, separator, checks_quotes=True)))
    except csv.Error as error:
        raise ValueError(f"{path.name} cannot be read as a table: {error}.") from None


def _plain_table(source: str, lines: list[str], separator: str) -> Table | None:
    """The quick way, for a long file whose middle has no quotes, and no odd or empty rows.

    The two ends go the usual way, and the middle is split all at once.
    """
    middle, after = lines[_END_LINES:-_END_LINES], len(lines) - _END_LINES
    if not middle or any('"' in line for line in lines):
        return None
    tail = [(after + line, cells) for line, cells in _rows(lines[after:], separator)]
    head = list(_rows(lines[:_END_LINES], separator))
    if len(head) < SAMPLE_ROWS or not tail:
        return None
    ends = table_of(source, head + tail)
    width, text = len(ends.names), "".join(middle)
    if separator == " ":
        cells, widths = text.split(), set(map(len, map(str.split, middle)))
    else:
        cells = text[:-1].replace("\n", separator).split(separator)
        widths = {count + 1 for count in map(str.count, middle, repeat(separator))}
    columns = [cells[place::width] for place in range(width)]
    # Only then is no column left out as empty, and no row as empty or as a repeated header.
    is_plain = widths == {width} == {len(cells) for _, cells in head[-20:]}
    first = set(map(str.strip, columns[0]))
    if not is_plain or "" in first or ends.names[0] in first:
        return None
    cut = bisect(ends.lines, _END_LINES)
    numbers = [*ends.lines[:cut], *range(_END_LINES + 1, after + 1), *ends.lines[cut:]]
    joined = [own[:cut] + more + own[cut:] for own, more in zip(ends.columns, columns, strict=True)]
    return replace(ends, columns=joined, lines=numbers)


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
        sample = list(islice(_rows(lines, separator), SAMPLE_ROWS))
    except csv.Error:
        return False, -2
    width = usual_width(sample)
    if width < 2:
        return False, 0 if separator == "," else -1
    share = Counter(len(cells) for _, cells in sample)[width] / len(sample)
    return (True, 0) if share > 0.8 else (False, share)
