"""A table with its predictions, as CSV or as a workbook. The input's cells stay as they were."""

import datetime
import io
import math
import re
from collections.abc import Collection, Iterator
from typing import Any

import numpy as np
import pandas as pd

from kelm_models.arrays import Rows
from kelm_models.io.table import Table, as_text, plain
from optuna_swarm.reporting.tables import as_csv

_BLOCK_ROWS = 20_000
_MOST_WORKBOOK_ROWS = 2**20 - 1
_LONGEST_WORKBOOK_TEXT = 32_767
# A spreadsheet keeps 15 digits, and drops leading zeros.
_PLAIN_NUMBER = re.compile(r"-?(0|[1-9]\d{0,14})(\.(\d+))?([eE][-+]?\d\d?)?")
_TIME_FORMATS = {
    datetime.datetime: "yyyy-mm-dd hh:mm:ss",
    datetime.date: "yyyy-mm-dd",
    datetime.time: "hh:mm:ss",
    datetime.timedelta: "[h]:mm:ss",
}


def with_results(
    table: Table,
    results: pd.DataFrame,
    suffix: str = ".csv",
    numeric: Collection[str] = (),
    sheet_name: str = "predictions",
    rows: Rows | None = None,
) -> bytes:
    """A file of the table as it was written, with the results as further columns.

    ``numeric`` names the columns that are known to hold numbers. ``rows`` has the table's row for
    each result, unless they go together one by one.
    """
    names = names_beside(table, results)
    rows = np.arange(len(results)) if rows is None else rows
    written = [_cells(column) for column in table.as_written()]
    if suffix != ".xlsx":
        return as_csv([*names, *results], _lines(written, results, rows))
    columns = [[own[row] for row in rows] for own in written]
    columns += [_cells(column) for _, column in results.items()]
    # Only a text file leaves it open which cells are numbers.
    may_convert = (
        table.raw_cells is not None and (table.options.decimal_mark() or table.decimal) != ","
    )
    are_numbers = [
        may_convert and (name in numeric or _are_surely_numbers(cells))
        for name, cells in zip(table.names, columns, strict=False)
    ]
    return _as_workbook(
        [*names, *results], columns, are_numbers + [False] * results.shape[1], sheet_name
    )


def _lines(
    written: list[list[Any]], results: pd.DataFrame, rows: Rows
) -> Iterator[tuple[Any, ...]]:
    own = list(zip(*map(_as_csv_cells, written), strict=True))
    for start in range(0, len(rows), _BLOCK_ROWS):
        block = slice(start, start + _BLOCK_ROWS)
        added = zip(
            *(_as_csv_cells(_cells(c)) for _, c in results.iloc[block].items()), strict=True
        )
        for row, cells in zip(rows[block].tolist(), added, strict=True):
            yield (own[row] if own else ()) + cells


def names_beside(table: Table, results: pd.DataFrame) -> list[str]:
    """The table's column names, changed where a result has the same."""
    taken = set(map(plain, results))
    return [f"{name} (input)" if plain(name) in taken else name for name in table.names]


def as_csv_table(table: Table) -> tuple[list[str], list[list[Any]]]:
    """A table's names and columns as plain values, which give the same CSV file."""
    return table.names, [_as_csv_cells(_cells(column)) for column in table.as_written()]


def _cells(column: pd.Series) -> list[Any]:
    if (
        column.dtype.kind == "M"
        and (column.dt.normalize() == column)[column.notna()].all()
        and column.dt.tz is None
    ):
        column = column.dt.date
    return column.astype(object).where(column.notna(), "").tolist()


def _as_csv_cells(cells: list[Any]) -> list[Any]:
    return [cell if type(cell) in (str, int) else as_text(cell) for cell in cells]


def _are_surely_numbers(cells: list[str]) -> bool:
    """False if a cell would look different as a number, as the codes 12E3 and 1.250 would."""
    texts = {cell.strip().removesuffix(".0") for cell in cells} - {""}
    return all(_PLAIN_NUMBER.fullmatch(text) and as_text(float(text)) == text for text in texts)


def _as_workbook(
    names: list[str], columns: list[list[Any]], are_numbers: list[bool], sheet_name: str
) -> bytes:
    from xlsxwriter import Workbook

    if len(columns[0]) > _MOST_WORKBOOK_ROWS:
        raise ValueError(f"A workbook holds up to {_MOST_WORKBOOK_ROWS:,} rows. Write a CSV file.")
    content = io.BytesIO()
    with Workbook(content, {"in_memory": True}) as book:
        sheet = book.add_worksheet(sheet_name)
        sheet.freeze_panes(1, 0)
        formats = {kind: book.add_format({"num_format": f}) for kind, f in _TIME_FORMATS.items()}
        for place, (name, column) in enumerate(zip(names, columns, strict=True)):
            sheet.write_string(0, place, name)
            if column and (kind := _time_kind(column[0])):
                sheet.set_column(place, place, len(_TIME_FORMATS[kind]) + 1)
            for row, cell in enumerate(column, 1):
                if isinstance(cell, bool):
                    sheet.write_boolean(row, place, cell)
                elif _fits_a_number_cell(cell):
                    sheet.write_number(row, place, cell)
                elif kind := _time_kind(cell):
                    sheet.write_datetime(row, place, cell, formats[kind])
                elif are_numbers[place] and _PLAIN_NUMBER.fullmatch(cell.strip()):
                    sheet.write_number(row, place, float(cell))
                elif len(text := as_text(cell)) > _LONGEST_WORKBOOK_TEXT:
                    raise ValueError(
                        f"A cell of {name!r} is too long for a workbook. Write a CSV file."
                    )
                elif text:
                    sheet.write_string(row, place, text)
    return content.getvalue()


def _fits_a_number_cell(cell: Any) -> bool:
    """A spreadsheet has no infinity, and would round a whole number of more than 15 digits."""
    return (
        math.isfinite(cell)
        if isinstance(cell, float)
        else isinstance(cell, int) and abs(cell) < 1e15
    )


def _time_kind(cell: Any) -> type | None:
    """The key of a time's format. A time with a zone has none, since a spreadsheet has no zones."""
    if isinstance(cell, str) or getattr(cell, "tzinfo", None):
        return None
    return next((kind for kind in _TIME_FORMATS if isinstance(cell, kind)), None)
