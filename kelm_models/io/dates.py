"""Dates and times of day as people write them. Both are read as seconds, dates since 1970."""

from __future__ import annotations

import math
import re
from collections.abc import Iterable, Sequence

import numpy as np
import pandas as pd

from kelm_models.arrays import Array
from kelm_models.io.numbers import lone_number, plain

DAY = 86_400
_SPREADSHEET_1970 = 25_569

_CLOCK = re.compile(
    r"([01]?\d|2[0-4])(?::([0-5]\d)(?::([0-5]\d(?:\.\d+)?))?|\.([0-5]\d)\.([0-5]\d)) ?([ap]m)?"
)
_IN_DIGITS = re.compile(
    r"(\d{4}|\d\d?)([-/.年]) ?(\d\d?)(?:\2|月) ?(\d{4}|\d\d?)日?(?:,?[ t_](.+))?"
)
_MONTH_ONLY = re.compile(r"((?:19|20)\d\d)[-/年](0?[1-9]|1[0-2])月?")
_COMPACT = re.compile(r"((?:19|20)\d\d)(0[1-9]|1[0-2])([0-3]\d)")
_MONTH_NAME = r"(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]{0,6}\.?"
_IN_WORDS = re.compile(
    rf"([a-z]+,? )?(\d\d?(st|nd|rd|th)?[-/ ]?)?{_MONTH_NAME},?[-/ ]?\d\d?\S*.{{0,25}}"
)


def looks_like_date(cell: str) -> bool:
    text = plain(cell[:60])
    if match := _IN_DIGITS.fullmatch(text):
        first, second, third = (int(match[group]) for group in (1, 3, 4))
        # With dots, one digit at the end is a version or a section, not a year.
        has_year = len(match[1]) == 4 or len(match[4]) > 1
        return (
            has_year and 1 <= second <= 31 and first > 0 and min(first, second, third or 99) <= 12
        )
    return bool(_MONTH_ONLY.fullmatch(text) or _IN_WORDS.fullmatch(text))


def is_date_as_number(cell: str) -> bool:
    return bool(_COMPACT.fullmatch(cell.strip())) or not math.isnan(_from_count(cell))


def _from_count(cell: str) -> float:
    """A spreadsheet's days, or Unix seconds or milliseconds, for about the years 1980 to 2060."""
    count = lone_number(cell)
    if 29_000 < count < 59_000:
        return round((count - _SPREADSHEET_1970) * DAY)
    return count if 3e8 < count < 3e9 else count / 1000 if 3e11 < count < 3e12 else math.nan


def to_clock(cell: str) -> float:
    """NaN unless the cell is a time of day."""
    if not (match := _CLOCK.fullmatch(plain(cell[:30]))):
        return math.nan
    hours = int(match[1]) % 12 + 12 * (match[6] == "pm") if match[6] else int(match[1])
    return hours * 3600 + int(match[2] or match[4]) * 60 + float(match[3] or match[5] or 0)


def orders_that_fit(cells: Iterable[str]) -> tuple[list[str], str | None]:
    """The orders that the cells allow, and the first cell whose meaning depends on the choice."""
    doubtful = None
    for cell in cells:
        if (match := _IN_DIGITS.fullmatch(plain(cell[:60]))) and len(match[1]) < 4:
            first, second = int(match[1]), int(match[3])
            if max(first, second) > 12:
                return ["ymd" if first > 31 else "dmy" if first > 12 else "mdy"], None
            if first != second:
                doubtful = doubtful or cell
    return ["dmy", "mdy"], doubtful


def to_seconds(cells: Sequence[str], order: str) -> Array:
    """NaN for a cell that is no date. A time with a zone is converted to UTC."""
    texts = pd.Series([_as_iso(plain(cell[:60]), order) for cell in cells], dtype=object)
    seconds = _since_1970(texts, "ISO8601")
    is_left = np.isnan(seconds) & (texts != "")
    seconds[is_left] = _since_1970(texts[is_left], "mixed")
    for place in np.flatnonzero(texts == "").tolist():
        seconds[place] = _from_count(cells[place])
    return seconds


def _since_1970(texts: pd.Series, form: str) -> Array:
    moments = pd.to_datetime(texts, format=form, errors="coerce", utc=True)
    elapsed = moments - pd.Timestamp(0, unit="s", tz="UTC")
    return np.array(elapsed.dt.total_seconds(), dtype=float)


def _as_iso(text: str, order: str) -> str:
    if match := _IN_DIGITS.fullmatch(text):
        parts = dict(zip("ymd" if len(match[1]) == 4 else order, match.group(1, 3, 4), strict=True))
        year = int(parts["y"])
        year += 0 if year > 99 else 2000 if year < 69 else 1900
        if int(parts["m"]) > 12:  # pandas would swap it with the day
            return ""
        clock = re.sub(r"^(\d\d?)\.(\d\d)\.(\d\d)$", r"\1:\2:\3", match[5] or "").upper()
        return f"{year}-{parts['m']:0>2}-{parts['d']:0>2} {clock}".strip()
    if match := _COMPACT.fullmatch(text) or _MONTH_ONLY.fullmatch(text):
        return "-".join(part.zfill(2) for part in (*match.groups(), "1")[:3])
    return text.upper() if _IN_WORDS.fullmatch(text) else ""


def as_moments(seconds: Array) -> pd.DatetimeIndex:
    return pd.DatetimeIndex(np.round(seconds * 1000).astype("datetime64[ms]"))
