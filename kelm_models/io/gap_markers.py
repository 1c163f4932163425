"""Finding numbers such as -999 that stand for a gap."""

import re
from collections.abc import Collection, Iterator

import numpy as np

from kelm_models.arrays import Array
from kelm_models.io.columns import Column, extremes
from kelm_models.io.table import Table, as_text, first_few
from kelm_models.messages import Message

# Loggers and agencies use runs of nines, and the ends of a 16-bit integer or of a float.
_MARKER = re.compile(r"-?(99+(\.9+)?|[67]999|3276[78]|65535|8888|(1|9\.9+\d*|3\.40\d*)e\+[23]\d)")
_FEWEST_OTHER_VALUES = 5


def settle_gap_markers(
    columns: list[Column], values: dict[str, Array], table: Table, real: Collection[float]
) -> None:
    """Turn plain markers into gaps and say so, and ask about a number that only may be one.

    ``real`` holds the numbers that the user says are values.
    """
    found: dict[float, list[str]] = {}
    for column in columns:
        for marker in _markers_in(column, values, table, real):
            is_marker = values[column.name] == marker
            found.setdefault(marker, []).append(f"{column.name} ({is_marker.sum():,})")
            values[column.name] = np.where(is_marker, np.nan, values[column.name])
            column.missing = [*column.missing, as_text(marker)]
            column.span = list(extremes(values[column.name]))
    for marker, places in found.items():
        listed = first_few(places, 8)
        text = as_text(marker)
        table.notes.append(
            Message(
                "Read {marker} as a gap in {columns}. If it is a value, add "
                "--not-missing={marker}.",
                marker=text,
                columns=listed,
            )
        )
        # New rows may have the same marker in a column where the training rows had none.
        for column in columns:
            if column.span and _distance(marker, *column.span) > 1.5 and text not in column.missing:
                column.missing = [*column.missing, text]


def _markers_in(
    column: Column, values: dict[str, Array], table: Table, real: Collection[float]
) -> Iterator[float]:
    """The markers among a column's extremes. The caller removes each before the next is sought."""
    for end in (0, 1):
        while column.span and _may_mark(value := column.span[end]) and value not in real:
            own = values[column.name]
            count, rest = int((own == value).sum()), own[(own != value) & ~np.isnan(own)]
            # Another marker further in, as in -9999 beside -999, is not part of the data either.
            usual = np.unique(rest[:: 1 + len(rest) // 5000]).tolist()
            inner = [v for v in (*usual[:2], *usual[-2:]) if abs(v) >= 999 and _is_marker(v)]
            rest = rest[~np.isin(rest, inner)]
            if len(usual) < (_FEWEST_OTHER_VALUES if abs(value) < 999 else 2) or not len(rest):
                break
            low, high = extremes(rest)
            distance, is_lone_negative = _distance(value, low, high), value < 0 <= low
            if _is_marker(value):
                are_prices = np.mean([as_text(v).endswith("9") for v in usual]) > 0.5
                is_far = distance > 0.5 or is_lone_negative if value < 0 else distance > 1.5
                if not is_far or (value > 0 and (are_prices or (count < 2 and value < 999))):
                    break
                yield value
            elif count > 2 and (
                distance > 3 or (value % 100 == 0 and (distance > 1 or is_lone_negative))
            ):
                text = as_text(value)
                problem = (
                    f"is in {count:,} rows, and the other values lie from {low:g} to {high:g}. If "
                    f"it marks a gap, add --missing={text}. If not, add --not-missing={text}."
                )
                raise table.error_at(column.name, int((own == value).argmax()), problem)
            else:
                break


def _may_mark(value: float) -> bool:
    return _is_marker(value) or (value < 0 and value % 1 == 0)


def _is_marker(value: float) -> bool:
    return bool(_MARKER.fullmatch(as_text(value)))


def _distance(value: float, low: float, high: float) -> float:
    """How far a value lies outside a range, in widths of that range."""
    return max(low - value, value - high) / max(high - low, 1e-300)
