"""From a file of any supported format, or a DataFrame, to a table."""

import gzip
import io
import zlib
from collections.abc import Collection
from dataclasses import replace
from pathlib import Path, PurePosixPath
from zipfile import BadZipFile, ZipFile

import pandas as pd

from kelm_models.io.delimited import read_delimited
from kelm_models.io.frames import read_frame, read_matlab, read_parquet
from kelm_models.io.slips import filled_down
from kelm_models.io.table import MAX_BYTES, Table, check_bytes, plain
from kelm_models.messages import Message
from kelm_models.options import FileOptions, PathLike

type Source = PathLike | pd.DataFrame | Table

_SAVE = "Save the table as CSV or .xlsx."
_UNPACK = "Unpack it first, or pack it as .zip or .gz."
_CONVERT = "Read it into a DataFrame for tune_table, or save the table as CSV."
# The formats that are not read: each one's name, suffixes, first bytes, and what to do.
_UNSUPPORTED = [
    ("ARFF", ".arff", (b"@relation",), "Convert it to CSV with Weka, or use scipy.io.arff."),
    ("JSON", ".json .jsonl .ndjson .geojson .ipynb", (b'{"', b"[{", b"{\n", b"[\n"), _CONVERT),
    ("HTML or XML", ".html .htm .xml", (b"<?xml", b"<html", b"<!doctype", b"<table"), _SAVE),
    ("OpenDocument", ".ods .odt .fods", (), _SAVE),
    ("Numbers or WPS", ".numbers .et", (), _SAVE),
    ("PDF", ".pdf", (b"%pdf",), _SAVE),
    ("Word or PowerPoint", ".doc .docx .rtf .ppt .pptx", (), _SAVE),
    ("HDF5 or NetCDF", ".h5 .hdf5 .hdf .nc", (b"\x89hdf", b"cdf\x01", b"cdf\x02"), _CONVERT),
    ("SQLite or Access", ".db .sqlite .sqlite3 .mdb .accdb .dbf", (b"sqlite format",), _CONVERT),
    ("SPSS, Stata or SAS", ".sav .dta .sas7bdat .xpt", (), _CONVERT),
    ("R", ".rds .rda .rdata", (), "Save the table with write.csv."),
    ("Feather", ".feather .arrow .orc .avro", (b"arrow1",), _CONVERT),
    ("NumPy or pickle", ".npy .npz .pkl .pickle .joblib", (b"\x93numpy",), _CONVERT),
    ("TDMS", ".tdms", (), _CONVERT),
    ("archive", ".7z .rar .tar .tgz .bz2 .xz .zst", (b"7z\xbc", b"rar!", b"\xfd7zxz"), _UNPACK),
    ("image", ".png .jpg .jpeg .gif .tif .tiff", (b"\x89png", b"\xff\xd8\xff"), _SAVE),
]


def read_table(
    source: Source,
    options: FileOptions | None = None,
    *,
    needs: Collection[str] = (),
    usual_encoding: str | None = None,
) -> Table:
    """Read a table.

    Args:
        source: A file's path, or a DataFrame. A file's content tells its format.
        options: What the user said about reading it.
        needs: Columns that it is expected to have. They help to find the sheet and the header.
        usual_encoding: The encoding to expect, unless the file is plainly in Unicode.
    """
    options = options or FileOptions()
    if isinstance(source, Table):
        return source
    if isinstance(source, pd.DataFrame):
        table = read_frame(source, Message("The table"), options)
    else:
        table = _read_file(Path(source), options, needs, usual_encoding)
    return filled_down(table, options.fill_down)


def _read_file(
    path: Path, options: FileOptions, needs: Collection[str], usual_encoding: str | None
) -> Table:
    if not path.is_file():
        raise ValueError(f"There is no file {path}.")
    check_bytes(path.name, path.stat().st_size)
    name, content = path.name, path.resolve()
    try:
        name, unpacked, options = _unpacked(name, content, options)
    except (BadZipFile, gzip.BadGzipFile, EOFError, zlib.error, RuntimeError) as error:
        kind = "a workbook" if path.suffix.lower().startswith(".xls") else "an archive"
        raise ValueError(f"{path.name} cannot be read as {kind}: {error}.") from None
    top = _top(unpacked)
    _check_supported(name, top)
    if top.startswith(b"PAR1"):
        return read_parquet(name, unpacked, options)
    is_matlab = top.startswith(b"MATLAB ") and b"MAT-file" in top[:30]
    if is_matlab or (name.lower().endswith(".mat") and b"\0" in top):
        return read_matlab(name, _all(unpacked), options)
    if top.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0")):
        from kelm_models.io.workbook import read_workbook  # calamine is loaded only when needed

        return read_workbook(name, _all(unpacked), options, needs)
    return read_delimited(name, unpacked, options, needs, usual_encoding)


def _unpacked(name: str, path: Path, options: FileOptions) -> tuple[str, Path | bytes, FileOptions]:
    """The name and content of the file in a zip or gzip archive, or else of the file itself."""
    top = _top(path)
    _check_supported(name, top)
    if top.startswith(b"\x1f\x8b"):
        with gzip.open(path) as file:
            content = file.read(MAX_BYTES + 1)
        check_bytes(f"{name}, unpacked,", len(content))
        return name.removesuffix(".gz"), content, options
    if not top.startswith(b"PK\x03\x04"):
        return name, path, options
    with ZipFile(path) as archive:
        if "[Content_Types].xml" in archive.namelist():  # a workbook is a zip archive too
            return name, path, options
        members = {
            PurePosixPath(info.filename).name: info
            for info in archive.infolist()
            if not info.is_dir() and not PurePosixPath(info.filename).name.startswith(".")
        }
        chosen = [n for n in members if not plain(n).startswith(("readme", "licen"))]
        if len(chosen) != 1:
            chosen = [n for n in members if plain(n) == plain(str(options.sheet))]
            options = replace(options, sheet=None)
        if len(chosen) != 1:
            raise ValueError(f"{name} holds {', '.join(members)}. Choose one with --sheet.")
        check_bytes(f"{name}, unpacked,", members[chosen[0]].file_size)
        return chosen[0], archive.read(members[chosen[0]]), options


def _check_supported(name: str, top: bytes) -> None:
    suffix = Path(name.lower().removesuffix(".gz")).suffix
    start = top.removeprefix(b"\xef\xbb\xbf").lstrip().lower().replace(b"\r", b"")
    for kind, suffixes, starts, remedy in _UNSUPPORTED:
        if suffix in suffixes.split() or start.startswith(starts):
            raise ValueError(f"{name} is in a format that is not supported: {kind}. {remedy}")


def _top(content: Path | bytes) -> bytes:
    with content.open("rb") if isinstance(content, Path) else io.BytesIO(content) as file:
        return file.read(256)


def _all(content: Path | bytes) -> bytes:
    return content.read_bytes() if isinstance(content, Path) else content
