"""From a text file to a table. A sample of its lines shows the layout, and pandas parses it."""

import codecs
import csv
import re
from collections import Counter
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any

import pandas as pd

from kelm_models.io import dates
from kelm_models.io.header import HEAD_ROWS, find_header, is_value, later_rows, usual_width
from kelm_models.io.numbers import AMBIGUOUS, NO_VALUE, TRUTHS, common_mark, decimal_mark
from kelm_models.io.rows import data_rows
from kelm_models.io.table import Table, check_bytes, check_size, plain
from kelm_models.io.text_file import GAPS, TextFile, records
from kelm_models.options import FileOptions

# In order of preference: a file with semicolons often has decimal commas too.
_SEPARATORS = "\t;|, "
_LONGEST_LINE = 2**24
_NO_SEPARATOR = "\x1f"
# Leading zeros and very many digits suggest a code, which must stay text until its role is known.
_PLAIN_NUMBERS = {
    mark: re.compile(
        rf" *[-+]?((0|[1-9]\d{{0,14}})|\d*\{mark}\d+|\d+\{mark})([eE][-+]?\d\d?)? *|"
        + "|".join(map(re.escape, GAPS))
    )
    for mark in ".,"
}


def read_delimited(
    source: str,
    content: Path | bytes,
    options: FileOptions,
    needs: Collection[str],
    usual_encoding: str | None,
) -> Table:
    """Read a text file, given by its path or its bytes."""
    try:
        codecs.lookup(options.encoding or "utf-8")
    except LookupError:
        raise ValueError(f"--encoding {options.encoding} is not a known encoding.") from None
    try:
        with _long_cells():
            text = TextFile.decoded(source, content, options.encoding, usual_encoding)
            return _read(text, options, needs)
    except UnicodeError as error:
        reason = "is not text in a usual encoding. If it is text, name one with --encoding."
        if options.encoding:
            reason = f"cannot be read with --encoding {options.encoding}: {error}."
        raise ValueError(f"{source} {reason}") from None
    except (csv.Error, pd.errors.ParserError) as error:
        raise ValueError(f"{source} cannot be read as a table: {str(error).strip()}.") from None


def _read(text: TextFile, options: FileOptions, needs: Collection[str]) -> Table:
    with text.open_text() as file:
        lines = iter(partial(file.readline, _LONGEST_LINE), "")
        head, size = [], 0
        # A wide table is judged by fewer lines.
        for line in islice(lines, HEAD_ROWS):
            check_bytes(f"A line of {text.source}", len(line) + 1, _LONGEST_LINE)
            head.append(line)
            if (size := size + len(line)) > 10**6 and len(head) >= 50:
                break
        is_short = not file.read(1)
    text.separator = separator = options.separator_character() or _find_separator(head)
    text.is_padded = separator == " " or any(f'{separator} "' in line for line in head)
    rows = [row for row in text.records(head) if "".join(row[1]).strip("\0\x1a \t")]
    check_size(text.source, 0, usual_width([cells for _, cells in rows]))
    spaced_lines = head if separator == " " else None
    header = find_header(text.source, rows, needs, options.header, spaced_lines)
    text.first_line, n_names = header.first_line, len(header.names)
    sample = [cells for line, cells in rows if line >= header.first_line]
    text.width = max([n_names, *map(len, sample)])
    if not is_short:
        text.check_length(n_names, size / len(head))
        sample = [*sample[:100], *text.spread_rows()]
    cells = [[row[j] for row in sample if j < len(row)] for j in range(n_names)]
    file_mark = common_mark(cells[j] for j in header.value_columns if j < n_names)
    mark = options.decimal_mark() or file_mark or "."
    # In a short file, one number can show a mark that the model's training file contradicts.
    is_certain = bool(options.decimal) or (file_mark is not None and not is_short)
    types = [_parser_type(own, mark, is_certain, is_short) for own in cells]
    parsed = text.parse(types, mark)
    table = Table(
        text.source,
        header.names,
        parsed.columns,
        parsed.lines,
        options,
        decimal=file_mark,
        encoding=text.encoding,
        raw_cells=text.raw_cells,
    )
    return data_rows(table, header, parsed.widths)


@contextmanager
def _long_cells() -> Iterator[None]:
    """Lift the csv module's limit of 131,072 characters in a cell."""
    limit = csv.field_size_limit(2**31 - 1)
    try:
        yield
    finally:
        csv.field_size_limit(limit)


def _parser_type(cells: list[str], mark: str, is_mark_certain: bool, is_short: bool) -> Any:
    """The type to parse a column as, judged by a sample of its cells."""
    if all(map(_PLAIN_NUMBERS[mark].fullmatch, cells)):
        is_clear = is_mark_certain or decimal_mark(cells) or not AMBIGUOUS.search("\t".join(cells))
        return float if is_clear else str
    present = [cell for cell in cells[:: len(cells) // 20 + 1] if plain(cell) not in NO_VALUE]
    if is_short or not present:
        return str
    if all(cell.isascii() and dates.looks_like_date(cell) for cell in present):
        # Dates are converted as an array of bytes, so no string object is made for each.
        return f"S{max(map(len, cells)) + 1}"
    return str if any(is_value(c) or plain(c) in TRUTHS for c in present) else None


def _find_separator(lines: list[str]) -> str:
    """The separator that splits the lines evenly, and leaves the most text as numbers and dates."""
    lines = [line for line in lines if line.strip()]
    ranks = {}
    for separator in _SEPARATORS:
        if separator != "," and not any(separator in line for line in lines[len(lines) // 2 :]):
            continue
        try:
            rows = [cells for _, cells in records(lines, separator, True) if cells]
        except csv.Error:
            continue
        later = later_rows(rows)[:200]
        if (width := usual_width(later)) < 2:
            continue
        widths = Counter(map(len, later))
        is_even = widths[width] > 0.8 * len(later)
        # Some programs leave out the empty cells at the end of a row.
        is_ragged = separator != " " and widths[1] < len(later) / 2 and len(rows[0]) >= max(widths)
        n_characters = sum(len(cell) for cells in later[:20] for cell in cells if is_value(cell))
        is_likely = is_even or is_ragged or (widths[width] >= len(later) / 2 and n_characters > 0)
        ranks[separator] = is_likely, n_characters * (0.75 if separator == " " else 1), is_even
    best = max(ranks, key=ranks.__getitem__, default=",")
    if best in ", " and _is_one_column(lines, best):
        return _NO_SEPARATOR
    return best if best != " " or ranks[best][0] else ","


def _is_one_column(lines: list[str], separator: str) -> bool:
    """Whether the lines are dates with a space, or numbers with a decimal comma under one name."""
    if not all(is_value(line.strip()) for line in lines[len(lines) // 2 :][:20]):
        return False
    header = next((line for line in reversed(lines[:10]) if not is_value(line.strip())), None)
    if separator == ",":
        return header is not None and "," not in header
    return header is None or not len(header.split()) == len(lines[-1].split()) > 2
