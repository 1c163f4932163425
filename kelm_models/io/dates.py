"""Dates and times of day as people write them. Both are read as seconds, dates since 1970.

A cell's *shape* is its text with every digit replaced by 9. A column has only a few shapes, so
each is matched against the patterns once, and all its cells are then converted as arrays.
"""

import re
import zoneinfo
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from kelm_models.arrays import Array, Labels, Rows
from kelm_models.io.table import as_text, distinct_cells, plain

DAY = 86_400
YEAR = 365.2425 * DAY
MONTHS = {
    name: number
    for number, names in enumerate(
        [
            "jan ene",
            "feb",
            "mar mär mrz",
            "apr abr",
            "may mai",
            "jun",
            "jul",
            "aug ago",
            "sep",
            "oct okt",
            "nov",
            "dec dez dic",
        ],
        1,
    )
    for name in names.split()
}
LONGEST = 48
# Two-digit years fall into the hundred years from this one, unless a column shows otherwise.
FIRST_YEAR = 1940
_SPREADSHEET_1970 = 25_569
_CHUNK_ROWS = 2**14
# The first day of each month from the year 1 to 2999, and of the one after, in days since 1970.
_MONTH_STARTS = np.arange("0001-01", "3000-02", dtype="M8[M]").astype("M8[D]").astype(np.int32)
_ZONE_HOURS = {"cet": 1, "cest": 2, "est": -5, "edt": -4, "pst": -8, "pdt": -7, "bst": 1}
_USUAL_ZONES = (
    *(f"Europe/{city}" for city in ("Berlin", "London", "Helsinki")),
    *(f"America/{city}" for city in ("New_York", "Chicago", "Denver", "Los_Angeles")),
    "Australia/Sydney",
)

_MONTH = rf"(?P<name>{'|'.join(MONTHS)})[a-z]{{0,7}}\.?"
# The fields a, b and c are day, month and year in the column's order; y, m and d are certain.
_DATES = (
    r"(?P<y>9999)(?P<cut>[-/.:_ ]) ?(?P<m>99?)(?P=cut) ?(?P<d>99?)",
    r"(?P<y>9999|99)年 ?(?P<m>99?)月 ?(?:(?P<d>99?)[日号]?)?",
    r"(?P<a>99?)(?P<cut>[-/. ]) ?(?P<b>99?)(?P=cut) ?(?P<c>9999|99)",
    r"(?P<y>9999)(?P<m>99)(?P<d>99)(?=[ t_:-]|$)",
    rf"(?P<y>9999)[-/. ]?{_MONTH}(?:[-/. ]?(?P<d>99?))?",
    rf"(?P<d>99?)(?:st|nd|rd|th)?[-/. ]*{_MONTH},?[-/ ]*(?P<y>9999|99)",
    rf"{_MONTH}[-/ ]*(?P<d>99?)(?:st|nd|rd|th)?[-/, ]+(?P<y>9999|99)(?!:)",
    rf"{_MONTH} +(?P<d>99?)(?= .* (?P<y>9999)$)",
    rf"{_MONTH}[-/', ]*(?P<y>9999)$",
    rf"{_MONTH}[-/' ]*(?P<year_or_day>99?)$",
    rf"(?P<year_or_day>99?)[-/ ]?{_MONTH}$",
    r"(?P<y>9999)(?:[-/]| ?m)(?P<m>99?)$",
    r"(?P<m>99?)[-/](?P<y>9999)$",
    r"(?P<y>9999)[-/ ]?q(?P<quarter>9)$",
    r"q(?P<quarter>9)[-/ ]?(?P<y>9999)$",
    r"(?P<y>9999)[- ]?w(?P<week>99?)$",
)
_HALF = r"(?: ?(?P<half>[ap])\.?m\.?)?"
_SECONDS = r"(?P<S>99?)(?:[.,:](?P<fraction>9{1,9})9*)?"
_CLOCKS = (
    rf"(?P<H>99?):(?P<M>99?)(?::{_SECONDS})?{_HALF}",
    rf"(?P<H>99?)[._-](?P<M>99)(?:[._-]{_SECONDS})?{_HALF}",
    rf"(?P<half>[上下])午 ?(?P<H>99?):(?P<M>99?)(?::{_SECONDS})?",
    r"(?P<H>99?)[时点](?:(?P<M>99?)分(?:(?P<S>99?)秒)?)?",
    r"(?P<H>99)(?P<M>99)(?P<S>99)?",
    rf"(?P<H>99?)h?{_HALF}",
)
_ZONE = (
    r" ?(?P<zone>z|utc|gmt|[a-z]{2,3}t)?"
    r" ?(?:(?P<sign>[-+])(?P<zone_H>99?)(?::?(?P<zone_M>99))?)?(?: 9999)?"
)
_WEEKDAY = r"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]{0,6}\.?,? )?"
_WEEKDAY_AFTER = r"(?:,? ?\(?(?:(?:星期|周).|(?:mon|tue|wed|thu|fri|sat|sun)[a-z]{0,6})\)?)?"
_AFTER_DATE = ("", *(rf"(?:,? {{1,2}}|[t_:-]|(?<=日)){clock}{_ZONE}" for clock in _CLOCKS))
# A time without a date may be a duration, with days or with more than 24 hours.
_LONE_CLOCKS = (
    rf"(?:(?P<days>9+) ?d(?:ays?)?,? )?(?P<H>9{{1,5}}):(?P<M>99)(?::{_SECONDS})?{_HALF}",
    r"(?P<H>99?)\.(?P<M>99)\.(?P<S>99)",
)
_DIGITS_AS_NINES = str.maketrans("012345678", "9" * 9)


@lru_cache(maxsize=4096)
def _match(shape: str, is_clock: bool) -> re.Match[str] | None:
    if "9" not in shape:
        return None
    start, end = len(shape) - len(shape.lstrip("' ")), len(shape.rstrip("' \0"))
    patterns: Iterable[str] = _LONE_CLOCKS
    if not is_clock:
        # Compiling every date with every clock would slow each start, so only the dates that the
        # shape begins with are combined. The re module keeps what it has compiled.
        dates = [date for date in _DATES if re.match(_WEEKDAY + date, shape[start:end])]
        patterns = (_WEEKDAY + d + _WEEKDAY_AFTER + after for after in _AFTER_DATE for d in dates)
    return next(filter(None, (re.compile(p).fullmatch(shape, start, end) for p in patterns)), None)


def match_of(cell: str, is_clock: bool) -> re.Match[str] | None:
    return _match(plain(cell[: 2 * LONGEST]).translate(_DIGITS_AS_NINES), is_clock)


def looks_like_date(cell: str) -> bool:
    if not (match := match_of(cell, False)):
        return False
    # The numbers must suit a calendar too, or codes such as 4711-35-02 would pass.
    text, spans = plain(cell), {name: match.span(name) for name in match.re.groupindex}
    part = {
        name: int(text[slice(*spans[name])]) for name in "abcymd" if match.groupdict().get(name)
    }
    if "a" in part:
        return 0 < part["b"] <= 31 and min(part["a"], part["b"]) <= 12 and part["a"] > 0
    is_year = part.get("y", 0) < 100 or 1600 <= part["y"] < 2300
    is_number = text.isdigit() or ("m" in part and "d" not in part and part["y"] < 1800)
    return is_year and not is_number and 0 < part.get("m", 1) <= 12 and 0 < part.get("d", 1) <= 31


def looks_like_clock(cell: str) -> bool:
    return match_of(cell, True) is not None


@dataclass
class DateFields:
    """The numbers in a column of dates, before it is settled which is the day.

    Attributes:
        groups: For each shape, its rows, its match, and its fields as arrays.
        codes: If the groups count different cells rather than rows, each row's cell.
        is_clock: Whether the cells are times of day or durations, without a date.
    """

    length: int
    groups: list[tuple[Rows | slice, re.Match[str], dict[str, NDArray[np.int32]]]]
    codes: Rows | None
    is_clock: bool

    @classmethod
    def of(cls, column: pd.Series, is_clock: bool = False) -> DateFields:
        codes = None
        if column.dtype.kind == "S":
            texts = np.ascontiguousarray(column.to_numpy())
        else:
            codes, cells = distinct_cells(column)
            texts = _as_array(cells)
        characters = texts.view(np.uint8 if texts.dtype.kind == "S" else np.uint32)
        characters = characters.reshape(len(texts), texts.itemsize // characters.itemsize)
        groups = []
        for rows, shape in _by_shape(characters):
            if match := _match(shape, is_clock):
                spans = {n: match.span(n) for n, text in match.groupdict().items() if text}
                own = characters[rows]
                fields = {n: _digits(own, *span) for n, span in spans.items() if match[n][0] == "9"}
                groups.append((rows, match, fields))
        return cls(len(texts), groups, codes, is_clock)

    def values_of(self, name: str) -> NDArray[np.int32]:
        """One field of all the cells that have it."""
        found = [fields[name] for _, _, fields in self.groups if name in fields]
        return np.concatenate(found) if found else np.zeros(0, np.int32)

    def seconds(
        self, order: str = "ymd", first_year: int = FIRST_YEAR
    ) -> tuple[Array, Array | None]:
        """Each row's time as the clock showed it, and its offset from UTC if any cell has one.

        Both are NaN where a cell does not give them.
        """
        seconds, offsets = np.full(self.length, np.nan), None
        for rows, match, fields in self.groups:
            seconds[rows] = _clock(match, fields)
            if not self.is_clock:
                seconds[rows] += _days(match, fields, order, first_year) * DAY
            if (offset := _offset(match, fields)) is not None:
                offsets = np.full(self.length, np.nan) if offsets is None else offsets
                offsets[rows] = offset
        if self.codes is None:
            return seconds, offsets
        return seconds[self.codes], None if offsets is None else offsets[self.codes]


def _as_array(cells: Sequence[Any]) -> NDArray[Any]:
    """The cells as text of fixed width. One that is too long for a date is cut short."""
    texts = [c if type(c) is str and c.isascii() else plain(as_text(c)[:200]) for c in cells]
    width = min(max(map(len, texts), default=0) + 1, LONGEST + 1)
    return np.array(texts, dtype=f"{'S' if all(map(str.isascii, texts)) else 'U'}{width}")


def _by_shape(characters: NDArray[Any]) -> Iterator[tuple[Rows | slice, str]]:
    """The rows of each shape, chunk by chunk, so that the work stays in the processor's cache."""
    n_rows, width = min(len(characters), _CHUNK_ROWS), characters.shape[1]
    # Characters are unsigned, so subtracting the lowest that fits leaves at most 9 or 0.
    is_digit = characters[:1] - ord("0") < 10
    lowest = np.tile(np.where(is_digit, ord("0"), characters[:1]), (n_rows, 1))
    leeway = np.tile(is_digit * characters.dtype.type(9), (n_rows, 1))
    for start in range(0, len(characters), _CHUNK_ROWS):
        chunk = characters[start : start + _CHUNK_ROWS]
        if (chunk - lowest[: len(chunk)] <= leeway[: len(chunk)]).all():  # as the first row is
            yield slice(start, start + len(chunk)), _text(lowest[0] + leeway[0])
            continue
        shapes = np.where(chunk - ord("0") < 10, ord("9"), chunk)
        weights = np.random.default_rng(0).random(width)
        _, first, labels = np.unique(
            np.einsum("ij,j->i", shapes, weights), return_index=True, return_inverse=True
        )
        members = np.split(np.argsort(labels, kind="stable"), np.bincount(labels).cumsum()[:-1])
        for row, rows in zip(first, members, strict=True):
            yield start + rows, _text(shapes[row])


def _text(characters: NDArray[Any]) -> str:
    return "".join(map(chr, characters.tolist())).lower()


def _digits(characters: NDArray[Any], start: int, end: int) -> NDArray[np.int32]:
    value = np.zeros(len(characters), np.int32)
    for place in range(start, end):
        value *= 10
        value += characters[:, place] & 15
    return value


def _days(match: re.Match[str], fields: dict[str, Any], order: str, first_year: int) -> Array:
    parts = dict(fields)
    if "a" in fields:
        own = "dmy" if order == "ymd" and len(match["c"]) == 4 else order
        parts |= dict(zip(own, (fields[name] for name in "abc"), strict=True))
    if "year_or_day" in fields:  # Jan-16 is a month of 2016, or a day of a year that is not given
        parts |= {"y": fields["year_or_day"]} if order == "ymd" else {"d": fields["year_or_day"]}
    if name := match.groupdict().get("name"):
        parts["m"] = MONTHS[name]
    if "quarter" in fields:
        parts["m"] = 3 * fields["quarter"] - 2
    year = parts.get("y", 2000)
    if np.min(year) < 100:
        year = with_century(year, first_year)
    if "week" in fields:  # the first week is the one that holds 4 January
        fourth = days_since_1970(year, 1, 4)
        return fourth - (fourth + 3) % 7 + 7 * (fields["week"] - 1)
    return days_since_1970(year, parts["m"], parts.get("d", 1))


def with_century(year: Any, first_year: int = FIRST_YEAR) -> Any:
    """Put each two-digit year into the hundred years from ``first_year``."""
    return np.where(year < 100, first_year + (year - first_year) % 100, year)


def days_since_1970(year: Any, month: Any, day: Any) -> Array:
    """NaN for a date that the calendar does not have."""
    index = np.clip((year - 1) * 12 + (month - 1), 0, len(_MONTH_STARTS) - 2)
    days = _MONTH_STARTS.take(index) + (day - 1)
    is_valid = (month >= 1) & (month <= 12) & (day >= 1) & (days < _MONTH_STARTS.take(index + 1))
    return np.where(is_valid & (year >= 1) & (year < 3000), days, np.nan)


def _clock(match: re.Match[str], fields: dict[str, Any]) -> Array | float:
    if "H" not in fields:
        return 0.0
    hours, minutes, seconds = (fields.get(name, 0) for name in "HMS")
    is_valid = (
        (minutes < 60)
        & (seconds <= 60)
        & (hours <= 24 if "days" not in match.re.groupindex else True)
    )
    if half := match.groupdict().get("half"):
        hours = hours % 12 + 12 * (half in "p下")
    total = (hours * 60 + minutes) * 60 + seconds + fields.get("days", 0) * float(DAY)
    if "fraction" in fields:
        total += fields["fraction"] / 10 ** len(match["fraction"])
    return np.where(is_valid, total, np.nan)


def _offset(match: re.Match[str], fields: dict[str, Any]) -> Array | float | None:
    """UTC+08:00 and +08:00 both mean eight hours ahead of UTC."""
    if "zone_H" in fields:
        sign = -1 if match["sign"] == "-" else 1
        return sign * (fields["zone_H"] * 3600 + fields.get("zone_M", 0) * 60)
    zone = match.groupdict().get("zone")
    hours = 0 if zone in ("z", "utc", "gmt") else _ZONE_HOURS.get(zone or "")
    return None if hours is None else hours * 3600.0


def from_digits(numbers: Array, has_short_year: bool = False) -> Array:
    """Dates that are written as one number, from 202401 to 20240105093000. NaN for others."""
    with np.errstate(divide="ignore", invalid="ignore"):
        is_usable = (numbers % 1 == 0) & (numbers > 0) & (numbers < 1e14)
    whole = np.where(is_usable, numbers, 0).astype(np.int64)
    if has_short_year:
        whole += np.where(whole // 10**4 < FIRST_YEAR % 100, 2000, 1900) * 10**4
    padded = np.zeros_like(whole)
    for n_digits, rest in ((6, 10**6), (8, 0), (10, 0), (12, 0), (14, 0)):
        has_length = (whole >= 10 ** (n_digits - 1)) & (whole < 10**n_digits)
        padded[has_length] = whole[has_length] * 10 ** (14 - n_digits) + rest
    year = padded // 10**10
    month, day, hour, minute, second = (padded // 10**power % 100 for power in (8, 6, 4, 2, 0))
    is_valid = (year >= 1800) & (year <= 2100) & (hour <= 24) & (minute < 60) & (second < 60)
    seconds = days_since_1970(year, month, day) * DAY + (hour * 60 + minute) * 60 + second
    return np.where(is_valid, seconds, np.nan)


def ends_in_year(numbers: Array) -> bool:
    """Whether all are dates such as 31012024 or 1312024, which no date with the year first is."""
    first, second, year = numbers // 10**6, numbers // 10**4 % 100, numbers % 10**4
    low, high = np.minimum(first, second), np.maximum(first, second)
    is_date = (low >= 1) & (low <= 12) & (high <= 31) & (year >= 1900) & (year < 2100)
    return len(numbers) > 0 and bool((is_date & (numbers % 1 == 0)).all())


def from_numbers(numbers: Array, has_short_year: bool = False) -> Array:
    """Dates as digits, a spreadsheet's days, or Unix time, for about the years 1980 to 2060."""
    seconds = from_digits(numbers, has_short_year)
    counts = {
        (29_000, 59_000): np.round((numbers - _SPREADSHEET_1970) * DAY),
        **{(3e8 * unit, 3e9 * unit): numbers / unit for unit in (1, 1e3, 1e6, 1e9)},
    }
    for (low, high), counted in counts.items():
        seconds = np.where(np.isnan(seconds) & (numbers > low) & (numbers < high), counted, seconds)
    return seconds


def typed_seconds(column: pd.Series) -> tuple[Array, Array | None]:
    """:meth:`DateFields.seconds` for a column of pandas' own timestamps."""
    moments = pd.DatetimeIndex(column)
    seconds = to_seconds(moments.tz_localize(None))
    return seconds, None if moments.tz is None else seconds - to_seconds(moments.tz_convert(None))


def to_seconds(moments: pd.DatetimeIndex) -> Array:
    return (moments.to_numpy() - np.datetime64(0, "s")) / np.timedelta64(1, "s")


def as_moments(seconds: Array) -> pd.DatetimeIndex:
    return pd.DatetimeIndex(np.round(seconds * 1000).astype("datetime64[ms]"))


def to_wall(seconds: Array, zone: str | None) -> Array:
    """Times in UTC, as a zone's clocks showed them."""
    if not zone:
        return seconds
    return to_seconds(as_moments(seconds).tz_localize("UTC").tz_convert(zone).tz_localize(None))


def to_utc(seconds: Array, zone: str, series: Labels | None = None) -> Array:
    """Times as a zone's clocks showed them, in UTC.

    When clocks go back, an hour's times come twice in each of the ``series``. Its earlier rows are
    then in summer time.
    """
    known = seconds[~np.isnan(seconds)]
    is_newest_first = len(known) > 0 and known[0] > known[-1]
    keys = pd.Index(seconds) if series is None else pd.MultiIndex.from_arrays([series, seconds])
    is_summer = ~keys.duplicated("last" if is_newest_first else "first")
    try:
        moments = as_moments(seconds).tz_localize(zone, is_summer, "shift_forward")
    except LookupError, ValueError:
        raise ValueError(f"--time-zone takes a name such as Europe/Berlin, got {zone!r}.") from None
    return to_seconds(moments.tz_convert(None))


def zone_with(times: Array, offsets: Array) -> str | None:
    """A zone whose clocks had these offsets from UTC at these times."""
    order = np.argsort(times)
    changes = np.flatnonzero(np.diff(offsets[order]))
    probes = order[np.concatenate([changes, changes + 1, [0, -1]])]
    for zone in (*_USUAL_ZONES, *sorted(zoneinfo.available_timezones())):
        if np.allclose(to_wall(times[probes], zone) - times[probes], offsets[probes], atol=1):
            return zone
    return None


def is_ordered(times: Array) -> bool:
    """Whether the rows run forwards or backwards in time, but for the starts of joined series."""
    steps = np.diff(times)
    n_up, n_down = np.count_nonzero(steps > 0), np.count_nonzero(steps < 0)
    return bool(min(n_up, n_down) <= 0.1 * (n_up + n_down))
