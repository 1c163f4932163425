"""When each row of a table happened, and finding the columns that say so."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from kelm_models.arrays import Array, Labels
from kelm_models.io import dates, names
from kelm_models.io.columns import Column, Values, extremes
from kelm_models.io.table import as_text
from kelm_models.options import DataOptions, shell_line

_FEWEST_MOMENTS = 10
_FEWEST_TICKS = 30
_RANGES = {
    "year": (0, 2200),
    "quarter": (1, 4),
    "month": (1, 12),
    "week": (1, 53),
    "day": (1, 31),
    "day_of_year": (1, 366),
    "hour": (0, 24),
    "minute": (0, 60),
    "second": (0, 60),
    "hhmm": (0, 2400),
}
# Each part of a date may be followed by one of these.
_FINER = {
    "year": ("month", "day_of_year", "week", "quarter"),
    "month": ("day",),
    **dict.fromkeys(("day", "day_of_year", "date"), ("clock", "hour", "hhmm")),
    "hour": ("minute",),
    "minute": ("second",),
}
_UNNAMED_PARTS = ("month", "day", "day_of_year", "hour", "minute")
_SECONDS = {"week": 7 * dates.DAY, "day_of_year": dates.DAY, "hour": 3600, "minute": 60}


class AmbiguousTimeError(ValueError):
    """A column may be the time of each row, but that is not certain."""


@dataclass
class Timeline:
    """The columns that give each row's time. Without any, a row's number is its time.

    Attributes:
        parts: What each column holds, such as ``"date"``, ``"year"`` or ``"hour"``. If it is empty,
            the columns are simply added up: a number, or a date and its time of day.
        zone: The zone whose clocks show these times, if the user named one.
        series: The column that tells several series apart, each of which has its own times.
    """

    columns: list[Column]
    parts: Sequence[str] = ()
    zone: str | None = None
    series: Column | None = None

    @property
    def has_dates(self) -> bool:
        return len(self.parts) > 1 or (bool(self.columns) and self.columns[0].role == "date")

    @property
    def local_zone(self) -> str | None:
        """The zone that the table's times are written in, if that is known."""
        return (self.zone or self.columns[0].zone or None) if self.has_dates else None

    def labels(self, values: Values) -> Labels:
        """Each row's series."""
        if self.series:
            return values[self.series.name]
        return np.full(len(next(iter(values.values()))), "", object)

    def times(self, values: Values) -> Array:
        """Each row's time, in seconds since 1970 if it is a date."""
        labels = self.labels(values) if self.series else None
        if not self.columns and labels is not None:
            return pd.Series(labels).groupby(labels).cumcount().to_numpy() + 1.0
        if not self.columns:
            return np.arange(1.0, len(next(iter(values.values()))) + 1)
        own = [values[column.name] for column in self.columns]
        times = (
            _assembled(dict(zip(self.parts, own, strict=True)))
            if self.parts[1:]
            else sum(own[1:], own[0])
        )
        return dates.to_utc(times, self.zone, labels) if self.zone else times

    def written(self, times: Array) -> list[str]:
        """Times as text, with the offset of their zone if they have one."""
        if not self.has_dates:
            return list(map(as_text, times.round(9).tolist()))
        moments = dates.as_moments(times)
        if zone := self.local_zone:
            moments = moments.tz_localize("UTC").tz_convert(zone)
        return moments.astype(str).where(~np.isnan(times), "").tolist()


def _assembled(parts: dict[str, Array]) -> Array:
    parts = {part: _numbers(values) for part, values in parts.items()}
    is_known = ~np.isnan(sum(parts.values()))
    whole = {part: np.where(is_known, parts[part], 1).astype(np.int64) for part in parts}
    if "date" in parts:
        times = parts["date"]
    else:
        year = whole.get("year", np.array(2000))  # a leap year, for a table that gives none
        year = dates.with_century(year)
        month = whole["month"] if "month" in whole else 3 * whole.get("quarter", 1) - 2
        times = dates.days_since_1970(year, month, whole.get("day", 1)) * dates.DAY
    for part, values in parts.items():
        if part == "hhmm":
            times = times + values // 100 * 3600 + values % 100 * 60
        elif part in ("clock", "second", *_SECONDS):
            times = times + (values - (part in ("week", "day_of_year"))) * _SECONDS.get(part, 1)
    return np.where(is_known, times, np.nan)


def _numbers(values: Array) -> Array:
    """A column of numbers as it is, and one of month names as their numbers."""
    if values.dtype != object:
        return values
    codes, words = pd.factorize(values)
    numbers = [float(w) if w.isdecimal() else dates.MONTHS.get(w[:3], np.nan) for w in words]
    return np.array(numbers, dtype=float)[codes]


def find_timeline(
    columns: list[Column], values: Values, options: DataOptions, named: str | None
) -> Timeline | None:
    """The table's time axis, if it has one. ``named`` is the user's time column."""
    timeline = _find(columns, values, options, named)
    if timeline and options.time_zone and timeline.has_dates:
        dates.to_utc(np.zeros(1), options.time_zone)  # raises if there is no such zone
        if timeline.columns[0].zone:  # its offsets have already given the times in UTC
            timeline.columns[0].zone = options.time_zone
        else:
            timeline.zone = options.time_zone
    return timeline


def _find(
    columns: list[Column], values: Values, options: DataOptions, named: str | None
) -> Timeline | None:
    candidates = list(_calendars(columns, values))
    if named:
        column = next(column for column in columns if column.name == named)
        if found := [timeline for timeline in candidates if timeline.columns[0] is column]:
            return found[0]
        if column.holds_words:
            raise ValueError(f"--time-column needs dates or numbers, and {named!r} holds words.")
        return Timeline([column])
    ranked, doubtful = [], []
    for timeline in candidates:
        times, words = timeline.times(values), names.words(timeline.columns[0].name)
        if re.search(names.BIRTH, words) or not _has_enough_moments(times):
            continue
        is_ordered, is_attribute = dates.is_ordered(times), bool(re.search(names.ATTRIBUTE, words))
        is_full_date = timeline.parts[0] == "year" and {"day", "day_of_year"} & set(timeline.parts)
        is_event = bool(
            is_full_date or (timeline.parts[0] == "date" and re.fullmatch(names.EVENT, words))
        )
        if not is_attribute and (is_ordered or is_event):
            ranked.append(((is_ordered, is_event), timeline))
        elif timeline.parts[0] == "date" and is_ordered == is_attribute:
            doubtful.append(timeline)
    if ranked:
        return max(ranked, key=lambda pair: pair[0])[1]
    if counter := next((c for c in columns if _counts_time(c, values[c.name])), None):
        return Timeline([counter])
    if doubtful and not (options.split or options.steps):
        name = doubtful[0].columns[0].name
        raise AmbiguousTimeError(
            f"{name!r} may be when each row was measured, or an attribute such as a build date. To "
            f"test on the latest rows, add {shell_line(['--time-column', name])}. To use it as a "
            "feature, add --split random."
        )
    if doubtful:
        return doubtful[0]
    if not (options.split or options.steps):
        _refuse_unread_dates(columns, values)
    return None


def _refuse_unread_dates(columns: list[Column], values: Values) -> None:
    """Dates in a spelling that is not understood must not pass for an identifier or a number."""
    for column in columns:
        words = names.words(column.name)
        if (
            not re.fullmatch(names.CALENDAR, words)
            or re.search(names.BIRTH, words)
            or re.search(names.ATTRIBUTE, words)
        ):
            continue
        top = values[column.name][:1000]
        if column.holds_words:
            cells = [cell for cell in pd.unique(top) if re.search(r"(19|20)\d\d|\d:\d\d", cell)]
        else:  # months such as 2000.1 to 2000.12
            is_year = column.role == "number" and column.span and 1800 < column.span[0] < 2100
            cells = list(map(as_text, np.unique(top[top % 1 > 0]))) if is_year else []
        if len(cells) >= _FEWEST_TICKS:
            raise AmbiguousTimeError(
                f"{column.name!r} seems to hold the time, but {cells[0]!r} cannot be read as a "
                "date. Write its cells like 2024-01-31 07:00, or add --split time if the rows are "
                "in order, or --split random if the order means nothing."
            )


def _calendars(columns: list[Column], values: Values) -> Iterator[Timeline]:
    """Each date column, and each date in several columns, with the columns of its time of day."""
    by_part: dict[str, list[Column]] = {"clock": [c for c in columns if c.role == "clock"]}
    for column in columns:
        for part in names.time_part(column.name) if column.role in ("number", "category") else ():
            if _holds(part, values[column.name]):
                by_part.setdefault(part, []).append(column)
    for column in columns:
        if column.role == "date":
            times, finer = values[column.name], by_part
            if np.nansum(times[:1000] % dates.DAY) or np.nansum(times % dates.DAY):
                finer = {}
            elif not pd.Index(times).has_duplicates:  # an hour is then something that was measured
                finer = {"clock": by_part["clock"]}
            yield _with_finer_parts(Timeline([column], ["date"]), finer)
    for part in ("year", "month"):
        for column in by_part.get(part, ())[:1]:
            timeline = _with_finer_parts(Timeline([column], [part]), by_part)
            if len(timeline.columns) > 1:
                yield timeline
    yield from _unnamed_calendar(columns, values)


def _with_finer_parts(timeline: Timeline, by_part: dict[str, list[Column]]) -> Timeline:
    """Add the month to a year, the day to a month, and so on for as long as there is a column."""
    for part in _FINER.get(timeline.parts[-1], ()):
        for column in by_part.get(part, ()):
            if not any(column is used for used in timeline.columns):
                longer = Timeline([*timeline.columns, column], [*timeline.parts, part])
                return _with_finer_parts(longer, by_part)
    return timeline


def _unnamed_calendar(columns: list[Column], values: Values) -> Iterator[Timeline]:
    """In a table without a header: a year, and the columns after it until the times all differ."""
    numbered = [c for c in columns[:12] if c.name.isdigit() and c.role == "number"]
    years = (c for c in numbered if c.span and c.span[0] >= 1800 and _holds("year", values[c.name]))
    if (year := next(years, None)) is None:
        return
    timeline = Timeline([year], ["year"])
    for column in numbered[numbered.index(year) + 1 :]:
        finer = [p for p in _FINER.get(timeline.parts[-1], ()) if p in _UNNAMED_PARTS]
        part = next((part for part in finer if _holds(part, values[column.name])), None)
        if part is None or pd.Index(timeline.times(values)).is_unique:
            break
        timeline = Timeline([*timeline.columns, column], [*timeline.parts, part])
    times = timeline.times(values)
    if dates.is_ordered(times) and pd.Index(times).nunique() > 0.9 * len(times):
        yield timeline


def _holds(part: str, values: Array) -> bool:
    """Whether the values could be this part of a date."""
    numbers = _numbers(values)
    (low, high), (least, most) = extremes(numbers), _RANGES[part]
    is_whole = part == "second" or not np.nansum(numbers % 1)
    is_valid = part != "hhmm" or (high > 60 and np.nanmax(numbers % 100) < 60)
    is_year = part != "year" or high < 100 or low >= 1600
    return bool(least <= low and high <= most and is_whole and is_valid and is_year)


def _has_enough_moments(times: Array) -> bool:
    samples = times[:: 1 + len(times) // 1000], times
    is_varied = any(pd.Index(sample).nunique() >= _FEWEST_MOMENTS for sample in samples)
    return is_varied and int(np.count_nonzero(np.isnan(times))) < 0.1 * len(times)


def _counts_time(column: Column, values: Array) -> bool:
    """Whether a column of numbers or times of day is the clock that the rows were recorded by."""
    words = names.words(column.name)
    is_year = "year" in names.time_part(column.name)
    # A capital T is a temperature.
    is_named = (
        is_year or re.fullmatch(names.ELAPSED, words) or re.match(r"t($|[ _(\[])", column.name)
    )
    has_unit = any(map(names.is_in_time_units, (column.name, *column.aliases)))
    if not (column.role == "clock" or (column.role == "number" and (is_named or has_unit))):
        return False
    moments = np.unique(values[~np.isnan(values)])
    if is_year and _holds("year", values):
        is_annual = len(moments) == len(values) and moments[0] >= 1600
        return bool(len(moments) >= _FEWEST_MOMENTS and (is_annual or dates.is_ordered(values)))
    steps = np.diff(values)
    if len(moments) < _FEWEST_TICKS or ((steps > 0).any() and (steps < 0).any()):
        return False
    # A table that is merely sorted by, say, a reaction time has uneven steps.
    gaps = np.diff(moments)
    is_even = np.mean(np.abs(gaps / np.median(gaps) - 1) < 0.2) > 0.7
    return bool(is_even) or column.role == "clock" or any(w in words for w in ("elapsed", "stamp"))
