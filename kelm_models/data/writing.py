"""Predictions as CSV that a spreadsheet opens safely."""

import csv
import io

from kelm_models.arrays import Array
from kelm_models.data.numbers import looks_like_number
from kelm_models.data.table import Table, plain

_PREDICTION = "prediction"


def predictions_csv(table: Table, predictions: Array) -> bytes:
    """The table's rows as they were written, plus a ``prediction`` column."""
    names = [f"{name} (input)" if plain(name) == _PREDICTION else name for name in table.names]
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    writer.writerow([*map(_as_text, names), _PREDICTION])
    columns = (map(_as_text, cells) for cells in table.columns)
    writer.writerows(zip(*columns, predictions.tolist(), strict=True))
    content = text.getvalue()
    # Excel needs the byte order mark to show anything beyond ASCII.
    return content.encode("ascii" if content.isascii() else "utf-8-sig")


def _as_text(cell: str) -> str:
    is_formula = cell.lstrip().startswith(("=", "+", "-", "@")) and not looks_like_number(cell)
    return f"'{cell}" if is_formula else cell
