"""From an Excel workbook to a table. Calamine reads the cells, with their types."""

import datetime
import io
from collections.abc import Collection
from itertools import islice
from typing import Any
from xml.etree import ElementTree
from zipfile import BadZipFile

import numpy as np
import pandas as pd
from python_calamine import CalamineError, CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum

from kelm_models.io.header import HEAD_ROWS, find_header
from kelm_models.io.numbers import common_mark
from kelm_models.io.rows import data_rows
from kelm_models.io.table import Table, TooLargeError, as_text, check_size, plain
from kelm_models.io.workbook_limits import WorkbookScan
from kelm_models.messages import Message
from kelm_models.options import FileOptions


def read_workbook(
    source: str, content: bytes, options: FileOptions, needs: Collection[str]
) -> Table:
    """Read the sheet that the user names, or the only visible one with the columns ``needs``."""
    try:
        scan = WorkbookScan(source, content)
        book = CalamineWorkbook.from_filelike(io.BytesIO(content))
        sheets = [sheet for sheet in book.sheets_metadata if sheet.typ == SheetTypeEnum.WorkSheet]
        visible = [sheet.name for sheet in sheets if sheet.visible == SheetVisibleEnum.Visible]
        if options.sheet is not None or len(visible) == 1:
            known = {str(place): name for place, name in enumerate(visible, 1)}
            known |= {plain(sheet.name): sheet.name for sheet in sheets}
            if (name := known.get(plain(str(options.sheet or 1)))) is None:
                listed = ", ".join(visible)
                raise ValueError(f"{source} has no sheet {options.sheet!r}. It has: {listed}.")
            return _read_sheet(book, scan, name, source, options, needs)
        tables = {}
        for name in visible:
            try:
                table = _read_sheet(
                    book,
                    scan,
                    name,
                    Message("{source}, sheet {name}", source=source, name=name),
                    options,
                    needs,
                )
            except TooLargeError as error:  # it may be the sheet that the user means
                raise ValueError(f"{error} To read another sheet, name it with --sheet.") from None
            except ValueError:  # the sheet is empty
                continue
            if len(table):
                tables[name] = table
    except (CalamineError, BadZipFile, ElementTree.ParseError) as error:
        raise ValueError(f"{source} cannot be read as a workbook: {error}.") from None
    fitting = [name for name, table in tables.items() if all(map(table.has, needs))] or [*tables]
    if len(fitting) != 1:
        raise ValueError(f"{source} has the sheets {', '.join(visible)}. Choose one with --sheet.")
    return tables[fitting[0]]


def _read_sheet(
    book: CalamineWorkbook,
    scan: WorkbookScan,
    name: str,
    source: str,
    options: FileOptions,
    needs: Collection[str],
) -> Table:
    uncomputed = scan.check(name, source)
    sheet = book.get_sheet_by_name(name, load_merged_cells=True)
    if sheet.start is None:
        raise ValueError(f"{source} is empty.")
    check_size(source, sheet.height - HEAD_ROWS, sheet.width)
    top, left = sheet.start
    grid = np.array(sheet.to_python(), dtype=object)
    for (first, column), (last, other) in sheet.merged_cell_ranges or ():
        # A cell that is merged down its column holds for each of those rows.
        if column == other and 0 <= column - left < grid.shape[1] and 0 <= first - top < len(grid):
            grid[first - top : last - top + 1, column - left] = grid[first - top, column - left]
    texts = (
        (top + at, list(map(as_text, row))) for at, row in enumerate(grid, 1) if (row != "").any()
    )
    n_rows = min(HEAD_ROWS // 4, 50 + 20_000 // grid.shape[1])
    rows = list(islice((row for row in texts if "".join(row[1]).strip()), n_rows))
    header = find_header(source, rows, needs, options.header)
    body = grid[header.first_line - top - 1 :]
    columns = [_typed(body[:, place]) for place in range(grid.shape[1])]
    unreadable = {
        header.names[place - left]: (
            f"{source}: column {header.names[place - left]!r} has formulas without stored values. "
            "Open the workbook in Excel or LibreOffice and save it, or leave it out with --drop."
        )
        for place in uncomputed
        if 0 <= place - left < len(header.names)
    }
    table = Table(
        source,
        header.names,
        columns,
        np.arange(len(body)) + header.first_line,
        options,
        decimal=common_mark(body[:HEAD_ROWS, j] for j in header.value_columns),
        unreadable=unreadable,
    )
    return data_rows(table, header)


def _typed(cells: Any) -> pd.Series:
    """A column of one type if its cells have one, or else of the cells as they are."""
    kinds, is_blank = set(map(type, cells.tolist())), np.zeros(len(cells), dtype=bool)
    if str in kinds and len(kinds) > 1:
        is_blank = cells == ""
        kinds = set(map(type, cells[~is_blank].tolist()))
    if kinds <= {float, int}:
        return pd.Series(np.where(is_blank, np.nan, cells).astype(float))
    if kinds <= {datetime.date, datetime.datetime} or kinds == {datetime.timedelta}:
        unit = "m8[us]" if datetime.timedelta in kinds else "M8[us]"
        return pd.Series(np.where(is_blank, None, cells), dtype=object).astype(unit)
    return pd.Series(cells, dtype=object)
