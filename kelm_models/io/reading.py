"""From a file, or a DataFrame, to a table of cells."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import TypeAlias

import pandas as pd
from python_calamine import CalamineError, CalamineWorkbook

from kelm_models.io.delimited import delimited_table
from kelm_models.io.header import table_of
from kelm_models.io.numbers import plain
from kelm_models.io.table import Table, as_cell, check_size
from kelm_models.options import PathLike

Source: TypeAlias = PathLike | pd.DataFrame | Table

MAX_FILE_BYTES = 500 * 2**20
_WORKBOOKS = (".xlsx", ".xlsm", ".xlsb", ".xls")


def read_table(
    source: Source,
    *,
    sheet: str | None = None,
    encoding: str | None = None,
    needs: Sequence[str] = (),
) -> Table:
    """The cells as text. Of several sheets, the only one with the columns in ``needs`` is taken."""
    if isinstance(source, Table):
        return source
    if isinstance(source, pd.DataFrame):
        return Table.of_frame(source)
    path = Path(source)
    if not path.is_file():
        raise ValueError(f"There is no file {path}.")
    if path.stat().st_size > MAX_FILE_BYTES:
        raise ValueError(f"{path.name} is larger than the limit of {MAX_FILE_BYTES >> 20} MiB.")
    if path.suffix.lower() not in _WORKBOOKS:
        return delimited_table(path, encoding)
    try:
        with path.open("rb") as file:
            return _from_workbook(CalamineWorkbook.from_filelike(file), path.name, sheet, needs)
    except CalamineError as error:
        raise ValueError(f"{path.name} cannot be read as a workbook: {error}.") from None


def _from_workbook(
    book: CalamineWorkbook, source: str, sheet: str | None, needs: Sequence[str]
) -> Table:
    names = book.sheet_names
    if sheet is not None or len(names) == 1:
        known = {str(place + 1): name for place, name in enumerate(names)} | {
            plain(n): n for n in names
        }
        if (name := known.get(plain(str(sheet or 1)))) is None:
            raise ValueError(f"{source} has no sheet {sheet!r}. It has: {', '.join(names)}.")
        return _from_sheet(book, source, name)
    tables = {}
    for name in names:
        with suppress(ValueError):  # an empty sheet, or one with notes
            if len(table := _from_sheet(book, f"{source}, sheet {name}", name)) > 0:
                tables[name] = table
    fitting = [name for name, table in tables.items() if all(map(table.has, needs))] or [*tables]
    if len(fitting) != 1:
        raise ValueError(f"{source} has the sheets {', '.join(names)}. Choose one with --sheet.")
    return tables[fitting[0]]


def _from_sheet(book: CalamineWorkbook, source: str, name: str) -> Table:
    sheet = book.get_sheet_by_name(name, load_merged_cells=True)
    check_size(source, *((place + 1 for place in sheet.end) if sheet.end else (0, 0)))
    grid = [list(map(as_cell, row)) for row in sheet.to_python(skip_empty_area=False)]
    # A cell that is merged down its column holds for each of those rows.
    for (top, left), (bottom, right) in sheet.merged_cell_ranges or ():
        if grid and left == right < len(grid[0]):
            for cells in grid[top + 1 : bottom + 1]:
                cells[left] = grid[top][left]
    return table_of(source, [row for row in enumerate(grid, 1) if "".join(row[1]).strip()])
