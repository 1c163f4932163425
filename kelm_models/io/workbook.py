"""From an Excel workbook to a table. Calamine reads the cells, with their types."""

from __future__ import annotations

import datetime
import io
import re
from collections import Counter
from collections.abc import Collection, Iterator
from itertools import islice
from typing import Any
from xml.etree import ElementTree
from zipfile import BadZipFile, ZipFile, is_zipfile

import numpy as np
import pandas as pd
from python_calamine import CalamineError, CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum

from kelm_models.io.header import HEAD_ROWS, find_header
from kelm_models.io.numbers import common_mark
from kelm_models.io.rows import data_rows
from kelm_models.io.table import Table, TooLargeError, as_text, check_bytes, check_size, plain
from kelm_models.options import FileOptions

# Calamine and Python each hold a copy of every cell's text.
_MOST_TEXT_BYTES = 250 * 2**20
_MOST_XML_BYTES = 1500 * 2**20
_CELL_ROW = re.compile(rb' r="[A-Z]+(\d+)"')
_CELL_COLUMN = re.compile(rb' r="([A-Z]+)\d')
_SHARED_TEXT = re.compile(rb' t="s"[^>]*><(?:\w+:)?v>(\d+)')
_FILLED_CELL = re.compile(rb'<(?:\w+:)?c r="([A-Z]+)(\d+)"[^>/]*>(?!</)')
_FORMULA = re.compile(rb'<c r="([A-Z]+)\d+"([^>]*)><f[ >/](?:[^<]*</f>|[^<]*)(?:<v>([^<]*))?')


def read_workbook(
    source: str, content: bytes, options: FileOptions, needs: Collection[str]
) -> Table:
    """Read the sheet that the user names, or the only visible one with the columns ``needs``."""
    try:
        xml = _SheetXML(source, content)
        book = CalamineWorkbook.from_filelike(io.BytesIO(content))
        sheets = [sheet for sheet in book.sheets_metadata if sheet.typ == SheetTypeEnum.WorkSheet]
        visible = [sheet.name for sheet in sheets if sheet.visible == SheetVisibleEnum.Visible]
        if options.sheet is not None or len(visible) == 1:
            known = {str(place): name for place, name in enumerate(visible, 1)}
            known |= {plain(sheet.name): sheet.name for sheet in sheets}
            if (name := known.get(plain(str(options.sheet or 1)))) is None:
                listed = ", ".join(visible)
                raise ValueError(f"{source} has no sheet {options.sheet!r}. It has: {listed}.")
            return _read_sheet(book, xml, name, source, options, needs)
        tables = {}
        for name in visible:
            try:
                table = _read_sheet(book, xml, name, f"{source}, sheet {name}", options, needs)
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
    xml: _SheetXML,
    name: str,
    source: str,
    options: FileOptions,
    needs: Collection[str],
) -> Table:
    uncomputed = xml.check(name, source)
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
        (top + at, list(map(as_text, row)))
        for at, row in enumerate(grid.tolist() if len(grid) < 300 else grid, 1)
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
    is_blank = cells == ""
    kinds = set(map(type, cells[~is_blank]))
    if kinds <= {float, int}:
        return pd.Series(np.where(is_blank, np.nan, cells).astype(float))
    if kinds <= {datetime.date, datetime.datetime} or kinds == {datetime.timedelta}:
        unit = "m8[us]" if datetime.timedelta in kinds else "M8[us]"
        return pd.Series(np.where(is_blank, None, cells), dtype=object).astype(unit)
    return pd.Series(cells, dtype=object)


class _SheetXML:
    """Looks into the XML of an .xlsx file before calamine does.

    A small file can expand to gigabytes: calamine fills the whole rectangle up to the farthest
    cell, and copies a shared text into every cell that uses it.
    """

    def __init__(self, source: str, content: bytes) -> None:
        self._paths: dict[str, str] = {}
        if not is_zipfile(io.BytesIO(content)):
            return
        self._archive = archive = ZipFile(io.BytesIO(content))
        members = {info.filename.lower(): info for info in archive.infolist()}
        for path, info in members.items():
            limit = _MOST_XML_BYTES if "worksheets/" in path else _MOST_TEXT_BYTES
            check_bytes(f"{source}, unpacked,", info.file_size, limit)
        shared = (
            archive.read(members["xl/sharedstrings.xml"])
            if "xl/sharedstrings.xml" in members
            else b""
        )
        ends = [match.end() for match in re.finditer(rb"si>(?<!<si>)|<si/>", shared)]
        self._text_sizes = np.diff(ends, prepend=0)
        if {"xl/workbook.xml", "xl/_rels/workbook.xml.rels"} <= members.keys():
            links = ElementTree.fromstring(archive.read(members["xl/_rels/workbook.xml.rels"]))
            targets = {link.get("Id"): link.get("Target", "") for link in links}
            book = ElementTree.fromstring(archive.read(members["xl/workbook.xml"]))
            for sheet in book.iterfind(".//{*}sheet"):
                link = next((v for key, v in sheet.items() if key.endswith("}id")), None)
                path = "xl/" + targets.get(link, "").removeprefix("/").removeprefix("xl/")
                if path.lower() in members:
                    self._paths[sheet.get("name", "")] = members[path.lower()].filename

    def check(self, name: str, source: str) -> list[int]:
        """Refuse a sheet that is past a limit, and return the columns of uncomputed formulas."""
        n_rows = n_columns = n_text_bytes = 0
        uncomputed, formulas = Counter[bytes](), Counter[bytes]()
        has_long_texts = bool(self._paths) and self._text_sizes.max(initial=0) > 200
        for chunk in self._chunks(name):
            # Cells that are only formatted take no room, so a large extent is looked at again.
            rows = max(
                n_rows, *map(int, _CELL_ROW.findall(chunk[-2000:]) or _CELL_ROW.findall(chunk)), 0
            )
            columns = max(n_columns, *map(_number, set(_CELL_COLUMN.findall(chunk))), 0)
            if rows * columns > 10**6 * 5:
                filled = _FILLED_CELL.findall(chunk)
                rows = max(n_rows, *(int(row) for _, row in filled[-1:]), 0)
                columns = max(n_columns, *map(_number, {column for column, _ in filled}), 0)
                check_size(source, rows - HEAD_ROWS, columns)
            n_rows, n_columns = rows, columns
            if has_long_texts:
                used = np.array(_SHARED_TEXT.findall(chunk), dtype=np.int64)
                n_text_bytes += int(self._text_sizes.take(used, mode="clip").sum())
                check_bytes(f"{source}, as text,", n_text_bytes, _MOST_TEXT_BYTES)
            for column, attributes, value in _FORMULA.findall(chunk) if b"<f" in chunk else ():
                formulas[column] += 1
                # Programs that cannot compute a formula store nothing for it, or a zero.
                uncomputed[column] += value == b"0" or not (value or b't="str"' in attributes)
        is_never_computed = formulas.total() == uncomputed.total()
        return [_number(c) - 1 for c, n in uncomputed.items() if n > 2 and is_never_computed]

    def _chunks(self, name: str) -> Iterator[bytes]:
        """The sheet's XML in pieces that end between two cells."""
        if name not in self._paths:
            return
        rest = b""
        with self._archive.open(self._paths[name]) as file:
            while chunk := file.read(2**22):
                chunk = rest + chunk
                end = chunk.rfind(b"c>") + 2 if b"c>" in chunk else len(chunk)
                chunk, rest = chunk[:end], chunk[end:]
                yield chunk


def _number(letters: bytes) -> int:
    """A column's number from its letters: A is 1, and AA is 27."""
    return sum((letter - 64) * 26**place for place, letter in enumerate(reversed(letters)))
