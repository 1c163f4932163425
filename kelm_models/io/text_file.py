"""A delimited text file: decoding it, and having pandas parse it once its layout is known."""

import codecs
import csv
import io
import re
import warnings
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from itertools import islice
from pathlib import Path
from typing import IO, Any, NamedTuple

import numpy as np
import pandas as pd

from kelm_models.arrays import Rows
from kelm_models.io.header import Row, usual_width
from kelm_models.io.numbers import NO_VALUE
from kelm_models.io.table import MAX_CELLS, MAX_ROWS, check_size, holds_numbers

# The gaps that the parser itself knows among numbers. Any other spelling is only slower.
GAPS = sorted({form for gap in NO_VALUE for form in (gap, gap.upper())} | {"NaN", "None", " "})

_UNICODE = ("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be")
_CODE_PAGES = ("gb18030", "cp1252")
_LINE_BEYOND_ASCII = re.compile(rb"^[^\n\0\x80-\xff]*+[\0\x80-\xff].*\n?", re.MULTILINE)
# In GBK, the byte after one beyond ASCII may belong to the same character, whatever it is.
_WORD_BEYOND_ASCII = re.compile(rb"(?<![A-Za-z])(?:[A-Za-z]*+[\x80-\xff].?)+[A-Za-z]*")
_CHUNK_BYTES = 2**18
# Before pandas 3.1, only float_precision="round_trip" reads all 17 digits of a number. From 3.1 on
# the default does, and that argument gives a deprecation warning.
_IS_PARSER_EXACT = tuple(map(int, pd.__version__.split(".")[:2])) >= (3, 1)


class Parsed(NamedTuple):
    """A file's columns, each row's line, and each row's number of cells unless all are alike."""

    columns: list[pd.Series]
    lines: Rows
    widths: Rows | None


def records(lines: Iterable[str], separator: str, is_padded: bool) -> Iterator[Row]:
    """The cells of each row, with the line that it begins in."""
    if separator == " ":
        lines = (" ".join(line.split()) for line in lines)
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=is_padded)
    first = 1
    for cells in reader:
        yield first, cells
        first = reader.line_num + 1


@dataclass
class TextFile:
    """A file in UTF-8, and what is known of its layout so far.

    Attributes:
        content: Its path if it was in UTF-8, or else its converted bytes.
        encoding: The encoding that it had.
        is_padded: Whether spaces may stand between a separator and a quotation mark.
        first_line: The line where the data begin.
        width: The most cells that a row is known to have.
    """

    source: str
    content: Path | bytes
    encoding: str = "utf-8"
    has_quotes: bool = False
    separator: str = ","
    is_padded: bool = False
    first_line: int = 1
    width: int = 1

    @classmethod
    def decoded(
        cls, source: str, content: Path | bytes, encoding: str | None, usual: str | None
    ) -> TextFile:
        """Open a file. ``usual`` is the encoding of a model's training file."""
        text, sample = cls(source, content), b""
        with text.open() as file:
            top = file.read(4096)
            file.seek(0)
            # Only the lines beyond ASCII tell encodings apart, and a long file may have just one.
            while chunk := file.read(_CHUNK_BYTES) + file.readline(_CHUNK_BYTES):
                text.has_quotes = text.has_quotes or b'"' in chunk
                if len(sample) < _CHUNK_BYTES and (not chunk.isascii() or b"\0" in chunk):
                    sample += b"".join(_LINE_BEYOND_ASCII.findall(chunk))
        text.encoding = encoding or _detect_encoding(top, sample, usual)
        has_mac_lines = b"\r" in top.replace(b"\r\n", b"")[:-1]
        if text.encoding not in ("utf-8", "utf-8-sig") or has_mac_lines:
            with io.TextIOWrapper(text.open(), text.encoding) as reader:
                text.content = reader.read().encode()
        return text

    def open(self) -> IO[bytes]:
        content = self.content
        return content.open("rb") if isinstance(content, Path) else io.BytesIO(content)

    def open_text(self) -> IO[str]:
        return io.TextIOWrapper(self.open(), "utf-8-sig")

    def records(self, lines: Iterable[str]) -> Iterator[Row]:
        return records(lines, self.separator, self.is_padded)

    def spread_rows(self) -> list[list[str]]:
        """Rows from all over a long file, so that what is rare at its top is seen too."""
        rows = []
        with self.open() as file:
            size = file.seek(0, io.SEEK_END)
            for share in np.linspace(0.02, 1, 100, endpoint=False).tolist():
                file.seek(int(size * share))
                file.readline()
                line = file.readline().decode(errors="replace").splitlines()[:1]
                rows += [cells for _, cells in self.records(line) if cells]
        width = usual_width(rows)
        return [cells for cells in rows if len(cells) == width]

    def check_length(self, n_columns: int, line_length: float) -> None:
        """Refuse a file with too many rows before it is parsed. Only a doubt costs a count."""
        most_rows, slack = min(MAX_ROWS, MAX_CELLS // n_columns), 100
        with self.open() as file:
            if file.seek(0, io.SEEK_END) / line_length < most_rows / 3:
                return
        if (n_lines := self._count("\n")) > most_rows + slack:
            if not self.has_quotes:  # empty lines count too, beyond one after each row
                check_size(self.source, n_lines // 2 - slack, n_columns)
            with self.open_text() as file:
                rows = csv.reader(islice(file, self.first_line - 1, None), delimiter=self.separator)
                n_rows = sum(1 for _ in islice(filter(any, rows), most_rows + slack + 1))
            # The slack is for totals and notes. The exact count comes once they are told apart.
            check_size(self.source, n_rows - slack, n_columns)

    def parse(self, types: Sequence[Any], mark: str) -> Parsed:
        """Parse the data.

        Args:
            types: For each named column, ``float`` for numbers, ``None`` for words, or the type
                that keeps its text. A column that defies its type is read again as text.
            mark: The decimal mark.
        """
        measured = None
        try:
            frame = self._typed(types, mark)
        except pd.errors.ParserError:  # a row has more cells than any in the sample
            measured = self._measure()
            self.width = max(self.width, int(measured[1].max()))
            check_size(self.source, len(measured[1]) // 2, self.width)
            frame = self._typed(types, mark)
        columns = [frame[place] for place in range(self.width)]
        if again := [j for j, kind in enumerate(types) if not _has_type(columns[j], kind)]:
            texts = self._read_csv(dtype=str, na_filter=False)
            columns = [texts[j] if j in again else column for j, column in enumerate(columns)]
        if measured is None and self._is_regular(columns, len(types)):
            return Parsed(columns, np.arange(self.first_line, self.first_line + len(frame)), None)
        lines, widths = measured or self._measure()
        if len(lines) != len(frame):
            raise csv.Error("its quotation marks do not pair up")
        return Parsed(columns, lines, widths)

    def raw_cells(self, rows: Rows) -> list[pd.Series]:
        """The text of the cells in some rows. A long file is never held as text all at once."""
        wanted, size = np.unique(rows), 1 + 10**6 // self.width
        with self._read_csv(dtype=object, na_filter=False, chunksize=size) as chunks:
            frame = pd.concat([chunk.loc[chunk.index.intersection(wanted)] for chunk in chunks])
        return [column for _, column in frame.loc[rows].reset_index(drop=True).items()]

    def _typed(self, types: Sequence[Any], mark: str) -> pd.DataFrame:
        kinds = [*types, *[str] * (self.width - len(types))]
        return self._read_csv(
            dtype={j: kind for j, kind in enumerate(kinds) if kind not in (float, None)},
            na_values={j: GAPS for j, kind in enumerate(kinds) if kind is float},
            keep_default_na=False,
            decimal=mark,
            **({} if _IS_PARSER_EXACT else {"float_precision": "round_trip"}),
        )

    def _read_csv(self, **options: Any) -> Any:
        with self.open() as file:
            preamble = b"".join(islice(file, self.first_line - 1))
            # pandas parses a path on several threads, but counts the lines of a long preamble
            # otherwise than we do. Such a file is handed over from its data on.
            is_plain = self.first_line <= 2 and preamble.count(b'"') % 2 == 0
            is_path = is_plain and isinstance(self.content, Path)
            body = self.content if is_path else io.BytesIO(file.read())
        with warnings.catch_warnings(action="ignore", category=pd.errors.DtypeWarning):
            return pd.read_csv(
                body,
                sep=r"\s+" if self.separator == " " else self.separator,
                header=None,
                names=range(self.width),
                skiprows=self.first_line - 1 if is_path else 0,
                skip_blank_lines=False,
                skipinitialspace=self.is_padded and self.separator != " ",
                compression=None,
                **options,
            )

    def _count(self, character: str) -> int:
        """How often a character occurs in the data, taking the last line to have its line break."""
        count, chunk = 0, b"\n"
        with self.open() as file:
            for _ in islice(file, self.first_line - 1):
                pass
            for chunk in iter(partial(file.read, _CHUNK_BYTES), b""):
                count += int(np.count_nonzero(np.frombuffer(chunk, np.uint8) == ord(character)))
        return count + (character == "\n" and not chunk.endswith(b"\n"))

    def _is_regular(self, columns: list[pd.Series], n_names: int) -> bool:
        """Whether each row is one line with a cell for each name.

        pandas pads a short row without a word, so a gap in the last column calls for a count.
        """
        n_rows, last = len(columns[0]), columns[-1]
        if len(columns) > n_names or (self.has_quotes and self._count("\n") > n_rows):
            return False
        if last.dtype.kind == "S":
            has_gaps = (last.to_numpy() == b"").any()
        else:
            has_gaps = last.hasnans or (not holds_numbers(last) and (last == "").any())
        if n_names == 1 or not has_gaps:
            return True
        return self.separator != " " and self._count(self.separator) == n_rows * (n_names - 1)

    def _measure(self) -> tuple[Rows, Rows]:
        """Each row's line and its number of cells."""
        lines, widths, record = [], [], list[str]()

        def remembered(file: Iterable[str]) -> Iterator[str]:
            for line in file:
                record.append(line)
                yield line

        with self.open_text() as file:
            for line, cells in self.records(remembered(islice(file, self.first_line - 1, None))):
                lines.append(line + self.first_line - 1)
                widths.append(len(cells))
                if len(record) > 1 or record[0].count('"') % 2:
                    self._check_quotes(record, lines[-1])
                record.clear()
        return np.array(lines, np.intp), np.array(widths, np.intp)

    def _check_quotes(self, record: list[str], line: int) -> None:
        """A stray quotation mark would silently swallow the rows that follow."""
        dialect: Any = {"delimiter": self.separator, "skipinitialspace": self.is_padded}
        try:
            next(csv.reader(record, strict=True, **dialect))
        except csv.Error:
            raise csv.Error(f"a quotation mark in line {line} is not closed") from None


def _detect_encoding(top: bytes, sample: bytes, usual: str | None) -> str:
    """A file's encoding, from its first bytes and a sample of its lines beyond ASCII."""
    if b"\0" not in top:  # UTF-16 has zero bytes, and cannot be cut into words before it is decoded
        # chardet would say the same of valid UTF-8, but loading its models slows a prediction.
        with suppress(UnicodeDecodeError):
            codecs.getincrementaldecoder("utf-8")().decode(sample, final=len(sample) < _CHUNK_BYTES)
            return "utf-8-sig" if top.startswith(codecs.BOM_UTF8) else "utf-8"
        # chardet expects prose. It rules out Chinese that is sparse among numbers, or repetitive.
        sample = b" ".join(dict.fromkeys(_WORD_BEYOND_ASCII.findall(sample)))
    import chardet

    known = [*_UNICODE, *(_CODE_PAGES if usual in (None, *_UNICODE) else [str(usual)])]
    found = chardet.detect(sample, include_encodings=known, compat_names=False)
    return found["encoding"] or "utf-8"


def _has_type(column: pd.Series, kind: Any) -> bool:
    """False if the sample misled, as when numbers have a word among them or a date is longer."""
    if kind is float:
        return holds_numbers(column)
    if kind is None:
        return pd.api.types.infer_dtype(column) == "string"
    if kind is str:
        return True
    size = column.dtype.itemsize
    is_bytes = column.dtype.kind == "S"
    return is_bytes and not np.ascontiguousarray(column).view(np.uint8)[size - 1 :: size].any()
