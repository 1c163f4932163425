"""Writing times as a table's own cells write them."""

import re
from collections.abc import Iterator
from dataclasses import replace
from datetime import datetime
from itertools import product

import numpy as np
import pandas as pd

from kelm_models.arrays import Array, Labels
from kelm_models.io import dates
from kelm_models.io.table import Table, as_text
from kelm_models.io.timeline import Timeline

_PROBES = 61
_WEEKDAY = re.compile(r"(?i)\b(mon|tue|wed|thu|fri|sat|sun)[a-z]*")


def _numbers(*fields: str) -> list[str]:
    return [f"{{{field}{padding}}}" for field in fields for padding in (":02", "")]


_YEARS = ["{t.year}", "{t:%y}"]
_DATE_PARTS = [*_numbers("t.day", "t.month"), *_YEARS]
# For each field of a date, the ways in which it may be written.
_WAYS = {
    **dict.fromkeys(("a", "b", "c", "year_or_day"), _DATE_PARTS),
    "y": [*_YEARS, "{t:%G}"],
    "m": _numbers("t.month"),
    "d": _numbers("t.day"),
    "name": ["{t:%b}", "{t:%B}", "{MONTH}"],
    "quarter": ["{quarter}"],
    "week": _numbers("week"),
    "H": _numbers("t.hour", "hour"),
    "M": _numbers("t.minute"),
    "S": _numbers("t.second"),
    "fraction": [f"{{fraction:.{digits}}}" for digits in range(1, 10)],
    "half": ["{half}", "{HALF}", "{noon}"],
    "zone": ["{t:%Z}"],
    "sign": ["{offset[0]}"],
    "zone_H": ["{offset[1]}{offset[2]}", "{offset[2]}"],
    "zone_M": ["{offset[3]}{offset[4]}"],
}


def with_written_times(
    results: pd.DataFrame, timeline: Timeline, table: Table | None, known: Array
) -> pd.DataFrame:
    """Forecasts with their times as a table has them, whose own times are ``known``.

    They are in ISO form without a table, or if no pattern gives its cells back.
    """
    columns = timeline.columns
    cells = table.column(columns[0].name_in(table)) if table and len(columns) == 1 else None
    if table and cells is not None and re.match("[-+]", columns[0].zone or ""):
        # The training rows showed one offset, and the clocks may have changed since.
        (own := replace(columns[0])).read(table, learns=True)
        timeline = replace(timeline, columns=[own]) if own.zone else timeline
    texts = _spelled(results[["origin", "target_time"]].to_numpy().ravel(), timeline, known, cells)
    return results.assign(origin=texts[::2], target_time=texts[1::2])


def _spelled(times: Array, timeline: Timeline, known: Array, cells: pd.Series | None) -> Labels:
    distinct, places = np.unique(times, return_inverse=True)
    rows = np.flatnonzero(~np.isnan(known))
    if cells is not None and cells.dtype.kind != "M" and timeline.has_dates and len(rows):
        probes = rows[np.linspace(0, len(rows) - 1, _PROBES).astype(int)]
        texts = [as_text(cell).strip() for cell in cells.iloc[probes]]
        examples = list(zip(_fields(known[probes], timeline.local_zone), texts, strict=True))
        for pattern in _patterns(*examples[-1]):
            if all(pattern.format_map(fields) == text for fields, text in examples):
                written = map(pattern.format_map, _fields(distinct, timeline.local_zone))
                return np.array([*written], object)[places]
    return np.array(timeline.written(distinct), object)[places]


def _fields(times: Array, zone: str | None) -> Iterator[dict[str, object]]:
    moments = dates.as_moments(times).tz_localize("UTC").tz_convert(zone or "UTC")
    t: datetime
    for t in moments.to_pydatetime():
        is_late = t.hour >= 12
        yield {
            "t": t,
            "MONTH": f"{t:%b}".upper(),
            "quarter": (t.month + 2) // 3,
            "week": t.isocalendar().week,
            "hour": t.hour % 12 or 12,
            "fraction": f"{t.microsecond:06}000",
            "half": "ap"[is_late],
            "HALF": "AP"[is_late],
            "noon": "上下"[is_late],
            "offset": f"{t:%z}",
        }


def _patterns(fields: dict[str, object], text: str) -> Iterator[str]:
    """The format strings that give this text. Where it leaves that open, zeros are kept."""
    if not (match := dates.match_of(text, False)):
        return
    spans = [(*match.span(name), _WAYS[name]) for name in _WAYS if match.groupdict().get(name)]
    spans += [(*found.span(), ["{t:%a}", "{t:%A}"]) for found in _WEEKDAY.finditer(text)]
    parts, end = [], 0
    for start, stop, ways in sorted(spans):
        if "{MONTH}" in ways:  # the match holds only the first three letters
            stop = start + len(re.split(r"[\W\d]", text[start:])[0])
        fitting = [way for way in ways if way.format_map(fields) == text[start:stop]]
        is_literal = ways is _WAYS["zone"] and not fitting  # such as the Z of UTC
        parts += [[text[end:start]], [text[start:stop]] if is_literal else fitting]
        end = stop
    yield from map("".join, product(*parts, [text[end:]]))
