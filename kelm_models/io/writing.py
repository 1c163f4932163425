"""A table with its predictions, as CSV or as a workbook. Users' text stays text."""

from __future__ import annotations

import io
import re
from collections.abc import Mapping, Sequence
from typing import Any

from kelm_models.io.numbers import plain
from kelm_models.io.table import Table
from optuna_swarm.reporting.tables import as_csv

_MOST_WORKBOOK_ROWS = 2**20 - 1
# No leading zeros and no more digits than a spreadsheet keeps: those are codes.
_PLAIN_NUMBER = re.compile(r"-?(0|[1-9]\d{0,14})(\.\d+)?([eE][-+]?\d\d?)?")


def with_results(table: Table, results: Mapping[str, Sequence[Any]], suffix: str = ".csv") -> bytes:
    """A file of the table as it was written, with the results as further columns."""
    taken = set(map(plain, results))
    names = [f"{name} (input)" if plain(name) in taken else name for name in table.names]
    names, columns = [*names, *results], [*table.columns, *results.values()]
    if suffix == ".xlsx":
        return _as_workbook(names, columns)
    return as_csv(names, zip(*columns, strict=True))


def _as_workbook(names: Sequence[str], columns: Sequence[Sequence[Any]]) -> bytes:
    from xlsxwriter import Workbook

    if len(columns[0]) > _MOST_WORKBOOK_ROWS:
        raise ValueError(f"A workbook holds up to {_MOST_WORKBOOK_ROWS:,} rows. Write a CSV file.")
    content = io.BytesIO()
    with Workbook(content, {"in_memory": True}) as book:
        sheet = book.add_worksheet("predictions")
        sheet.freeze_panes(1, 0)
        for place, (name, column) in enumerate(zip(names, columns, strict=True)):
            sheet.write_string(0, place, name)
            for row, cell in enumerate(column, 1):
                if isinstance(cell, str) and not _PLAIN_NUMBER.fullmatch(cell.strip()):
                    sheet.write_string(row, place, cell)
                elif cell is not None and cell == cell:
                    sheet.write_number(row, place, float(cell))
    return content.getvalue()
