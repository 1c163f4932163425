"""Looking into a workbook before calamine does, since a small file can expand to gigabytes.

Calamine fills the whole rectangle up to the farthest cell, and copies a shared text into every
cell that uses it. It also cannot tell a formula without a stored value from an empty cell.
"""

import io
import re
import struct
from collections import Counter
from collections.abc import Iterator
from xml.etree import ElementTree
from zipfile import ZipFile

import numpy as np

from kelm_models.io.header import HEAD_ROWS
from kelm_models.io.table import MAX_CELLS, MAX_COLUMNS, check_bytes, check_size

# Calamine and Python each hold a copy of every cell's text.
_MOST_TEXT_BYTES = 250 * 2**20
_MOST_XML_BYTES = 1500 * 2**20
_CELL_ROW = re.compile(rb' r="[A-Z]+(\d+)"')
_FAR_COLUMN = re.compile(rb' r="([A-Z][A-Z]+)\d')
_SHARED_TEXT = re.compile(rb' t="s"[^>]*><(?:\w+:)?v>(\d+)')
_FILLED_CELL = re.compile(rb'<(?:\w+:)?c r="([A-Z]+)(\d+)"[^>/]*>(?!</)')
_FORMULA = re.compile(rb'<c r="([A-Z]+)\d+"([^>]*)><f[ >/](?:[^<]*</f>|[^<]*)(?:<v>([^<]*))?')
# In an .xls file: the record that opens the workbook, and the types of those with shared texts.
_XLS_START = b"\x09\x08\x10\x00\x00\x06\x05\x00"
_XLS_TEXTS, _XLS_MORE = 0xFC, 0x3C


class WorkbookScan:
    """Refuses a workbook that unpacks to too much, and checks its sheets one by one."""

    def __init__(self, source: str, content: bytes) -> None:
        self._paths: dict[str, str] = {}
        if not content.startswith(b"PK"):
            check_bytes(f"{source}, as text,", _xls_text_bytes(content), _MOST_TEXT_BYTES)
            return
        self._archive = ZipFile(io.BytesIO(content))
        self._members = {info.filename.lower(): info for info in self._archive.infolist()}
        for path, info in self._members.items():
            limit = _MOST_XML_BYTES if "worksheets/" in path else _MOST_TEXT_BYTES
            check_bytes(f"{source}, unpacked,", info.file_size, limit)
        ends = re.finditer(rb"</(?:\w+:)?si>|<si/>", self._part("xl/sharedstrings.xml"))
        self._text_sizes = np.diff([end.end() for end in ends], prepend=0)
        book, links = self._part("xl/workbook.xml"), self._part("xl/_rels/workbook.xml.rels")
        if book and links:
            targets = {link.get("Id"): link.get("Target", "") for link in ElementTree.XML(links)}
            for sheet in ElementTree.XML(book).iterfind(".//{*}sheet"):
                link = next((value for key, value in sheet.items() if key.endswith("}id")), None)
                path = "xl/" + targets.get(link, "").lower().removeprefix("/").removeprefix("xl/")
                if path in self._members:
                    self._paths[sheet.get("name", "")] = path

    def check(self, name: str, source: str) -> list[int]:
        """Refuse a sheet that is past a limit, and return the columns of uncomputed formulas."""
        n_rows = n_columns = n_text_bytes = 0
        uncomputed, n_formulas = Counter[bytes](), 0
        has_long_texts = bool(self._paths) and self._text_sizes.max(initial=0) > 200
        for chunk in self._chunks(name):
            n_rows, n_columns = _extent(chunk, n_rows, n_columns)
            check_size(source, n_rows - HEAD_ROWS, n_columns)
            if has_long_texts:
                used = np.array(_SHARED_TEXT.findall(chunk), dtype=np.int64)
                n_text_bytes += int(self._text_sizes.take(used, mode="clip").sum())
                check_bytes(f"{source}, as text,", n_text_bytes, _MOST_TEXT_BYTES)
            for column, attributes, value in _FORMULA.findall(chunk) if b"f" in chunk else ():
                n_formulas += 1
                # Programs that cannot compute a formula store nothing for it, or a zero.
                uncomputed[column] += value == b"0" or not (value or b't="str"' in attributes)
        if uncomputed.total() < n_formulas:
            return []
        return [_number(column) - 1 for column, count in uncomputed.items() if count > 2]

    def _part(self, path: str) -> bytes:
        return self._archive.read(self._members[path]) if path in self._members else b""

    def _chunks(self, name: str) -> Iterator[bytes]:
        """The sheet's XML in pieces that end between two cells."""
        if name not in self._paths:
            return
        rest = b""
        with self._archive.open(self._members[self._paths[name]]) as file:
            while chunk := file.read(2**22):
                chunk = rest + chunk
                end = chunk.rfind(b"c>") + 2 if b"c>" in chunk else len(chunk)
                chunk, rest = chunk[:end], chunk[end:]
                yield chunk


def _extent(chunk: bytes, n_rows: int, n_columns: int) -> tuple[int, int]:
    """The rows and columns of a sheet so far, with one more piece of its XML."""
    last_rows = _CELL_ROW.findall(chunk[-2000:]) or _CELL_ROW.findall(chunk)
    rows = max([n_rows, *map(int, last_rows)])
    # Matching every cell is slow. Most sheets are within the limits even if they fill A to Z.
    columns = max([n_columns, *map(_number, set(_FAR_COLUMN.findall(chunk)))])
    if rows * max(columns, 26) < MAX_CELLS / 2 and columns <= MAX_COLUMNS:
        return rows, columns
    # Only cells with a value count, since one that is merely formatted takes no room.
    filled = _FILLED_CELL.findall(chunk)
    rows = max([n_rows, *(int(row) for _, row in filled[-1:])])
    return rows, max([n_columns, *map(_number, {column for column, _ in filled})])


def _xls_text_bytes(content: bytes) -> int:
    """An estimate of an .xls file's text: its shared texts' mean size times their uses."""
    place, n_uses, n_texts, size = content.find(_XLS_START), 0, 0, 0
    while 0 <= place <= len(content) - 12:
        kind, length = struct.unpack_from("<HH", content, place)
        if kind == _XLS_TEXTS:
            n_uses, n_texts = struct.unpack_from("<II", content, place + 4)
        elif not kind or (n_texts and kind != _XLS_MORE):
            break
        size += length * bool(n_texts)
        place += 4 + length
    return size * n_uses // max(n_texts, 1)


def _number(letters: bytes) -> int:
    """A column's number from its letters: A is 1, and AA is 27."""
    return sum((letter - 64) * 26**place for place, letter in enumerate(reversed(letters)))
