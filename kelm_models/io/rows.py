"""Telling a table's data from its other rows: empty ones, repeated headers, notes and totals."""

import re
from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd

from kelm_models.arrays import Mask, Rows
from kelm_models.io.header import COMMENT, Header, is_value
from kelm_models.io.numbers import NO_VALUE
from kelm_models.io.table import (
    Table,
    as_text,
    check_size,
    distinct_cells,
    holds_numbers,
    in_lines,
    is_blank,
    plain,
)
from kelm_models.io.totals import find_totals, is_summary
from kelm_models.messages import Message

_FOOTNOTE = re.compile(r"\*|\w[\w ]{0,15}[:\N{FULLWIDTH COLON}]\D|notes?\b|source\b", re.IGNORECASE)


def data_rows(table: Table, header: Header, widths: Rows | None = None) -> Table:
    """The rows of ``table`` that hold data. The result remembers the others, for ``predict``.

    ``widths`` has each row's number of cells in a text file, if they are not all alike.
    """
    if not len(table):
        return replace(table, columns=table.columns[: len(header.names)], no_header=header.missing)
    is_empty, is_note = _empty_rows_and_notes(table, header)
    end = _end_of_data(table, header, is_empty | is_note, widths)
    is_note[end:] = ~is_empty[end:]
    is_data = ~(is_empty | is_note)
    if widths is not None:
        _check_widths(table, header, is_data, widths)
    notes = list(table.notes)
    if n_empty := int(is_empty[np.argmin(is_empty) : end].sum()):
        notes.append(Message("Skipped {n:,} empty row(s).", n=n_empty))
    if skipped := [*header.skipped, *table.lines[is_note].tolist()]:
        notes.append(Message("Skipped titles, units or notes in {lines}.", lines=in_lines(skipped)))
    table = replace(table, columns=table.columns[: len(header.names)])
    is_total = np.zeros(len(table), dtype=bool)
    if not table.options.keep_totals:
        data = table if is_data.all() else table.take(np.flatnonzero(is_data))
        is_total[is_data] = find_totals(data, header)
    if is_total.any():
        lines = table.lines[is_total].tolist()
        notes.append(
            Message(
                "Left out {n:,} row(s) of totals, in {lines}. --keep-totals keeps them.",
                n=len(lines),
                lines=in_lines(lines),
            )
        )
    is_data &= ~is_total
    table = replace(_without_empty_columns(table, header, is_data), notes=notes)
    check_size(table.source, int(is_data.sum()), len(table.names))
    if is_data.all():
        return table
    is_written = ~is_note & (np.arange(len(table)) < end)
    # An empty line after every row is only spacing.
    if is_data.sum() > 3 and not (is_data[1:] & is_data[:-1]).any():
        is_written &= ~is_empty
    is_written[: np.argmin(is_empty)] = False
    return replace(
        table.take(np.flatnonzero(is_data)), whole=table.take(np.flatnonzero(is_written))
    )


def _without_empty_columns(table: Table, header: Header, is_data: Mask) -> Table:
    """Leave out columns without a name or a cell. Numbered ones are trimmed only at the edges."""
    pairs = enumerate(zip(header.is_named, table.columns, strict=True))
    kept = [j for j, (is_named, column) in pairs if is_named or not is_blank(column)[is_data].all()]
    names = [table.names[j] for j in kept]
    if header.missing and kept:
        kept = list(range(kept[0] if is_data.sum() > 1 else 0, kept[-1] + 1))
        names = [str(place + 1) for place in range(len(kept))]
    return replace(
        table,
        names=names,
        columns=[table.columns[j] for j in kept],
        aliases=[header.aliases[j] for j in kept] if header.aliases else (),
        no_header=header.missing,
        raw_cells=table.raw_cells and partial(_raw_cells, table.raw_cells, kept),
    )


def _raw_cells(
    read: Callable[[Rows], list[pd.Series]], kept: list[int], rows: Rows
) -> list[pd.Series]:
    columns = read(rows)
    return [columns[place] for place in kept]


def _empty_rows_and_notes(table: Table, header: Header) -> tuple[Mask, Mask]:
    """Which rows are empty, and which are comments or repeat a row from above the data."""
    is_empty, is_note = np.zeros((2, len(table)), dtype=bool)
    # A row with a number in a column that the parser could type is none of these.
    numbers = [column.to_numpy() for column in table.columns if holds_numbers(column)]
    rows = np.flatnonzero(np.isnan(numbers[0])) if numbers else np.arange(len(table))
    for values in numbers[1:]:
        rows = rows[np.isnan(values[rows])]
    if not len(rows):
        return is_empty, is_note
    blanks = np.array([is_blank(column.iloc[rows]) for column in table.columns])
    is_empty[rows] = blanks.all(axis=0)
    above = {_key(cells) for cells in header.above}
    starts = {key[0] for key in above if key}
    first_filled = blanks.argmin(axis=0)
    for place in np.unique(first_filled).tolist():
        own = rows[first_filled == place]
        codes, cells = distinct_cells(table.columns[place].iloc[own])
        texts = [as_text(cell).strip() for cell in cells]
        is_suspect = np.array([text in starts or bool(COMMENT.match(text)) for text in texts], bool)
        for row in own[is_suspect[codes]].tolist():
            key = _key(table.row(row))
            is_comment = COMMENT.match(key[0]) and (place in header.value_columns or len(key) == 1)
            is_note[row] = bool(header.value_columns) and (key in above or bool(is_comment))
    return is_empty, is_note


def _key(cells: list[str]) -> tuple[str, ...]:
    return tuple(filter(None, map(str.strip, cells)))


def _end_of_data(table: Table, header: Header, is_skipped: Mask, widths: Rows | None) -> int:
    """The place after the last row that is neither empty nor a note below the table."""
    end = len(table)
    while end and is_skipped[end - 1]:
        end -= 1
    for row in range(end - 1, 0, -1):
        if not is_skipped[row]:
            cells = table.row(row)
            present = [cells[j] for j in header.value_columns if plain(cells[j]) not in NO_VALUE]
            is_short = widths is not None and widths[row] < len(header.names)
            first = next(filter(None, cells), "")
            is_sparse = len(_key(cells)) <= max(1, len(header.names) // 2)
            has_no_value = not any(map(is_value, present)) and (is_short or bool(present))
            is_label = first in present and not is_value(first) and not is_summary(first)
            is_footnote = has_no_value or is_label or (not present and _FOOTNOTE.match(first))
            if len(header.names) < 2 or not ((is_sparse or is_short) and is_footnote):
                return row + 1
        end = row
    return end


def _check_widths(table: Table, header: Header, is_data: Mask, widths: Rows) -> None:
    """Refuse a row with more or fewer cells than the header, since its values may be shifted."""
    n_names = len(header.names)
    for column in table.columns[n_names:]:
        if (rows := np.flatnonzero(is_data & ~is_blank(column))).size:
            raise ValueError(
                f"{table.place_of(int(rows[0]))}: {widths[rows[0]]} cells under "
                f"{n_names} column names. Correct the line, or give the other columns names."
            )
    # Programs leave out the cell of a last column of remarks, or of one that has no name.
    needed = n_names
    while needed > 1 and _may_be_left_out(header, needed - 1):
        needed -= 1
    rows = np.flatnonzero(is_data & (widths < needed))
    if rows.size and not table.options.pad_short_rows:
        raise ValueError(
            f"{table.place_of(int(rows[0]))}: {widths[rows[0]]} cells under {n_names} "
            f"column names, and {len(rows):,} row(s) in all are short. If they lack only their "
            "last cells, add --pad-short-rows."
        )


def _may_be_left_out(header: Header, place: int) -> bool:
    is_remark = re.search(r"comment|remark|notes?$|备注|说明", plain(header.names[place]))
    return place not in header.value_columns and (bool(is_remark) or not header.is_named[place])
