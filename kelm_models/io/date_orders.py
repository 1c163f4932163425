"""Settling which number of a date is the day, and which century a two-digit year is in."""

import numpy as np

from kelm_models.arrays import Array
from kelm_models.io.dates import DAY, FIRST_YEAR, DateFields, is_ordered, with_century
from kelm_models.io.table import Table
from kelm_models.messages import Message

_FEWEST_MOMENTS = 10


def find_order(
    fields: DateFields,
    table: Table,
    name: str,
    known: str | None,
    first_year: int | None,
    learns: bool,
) -> tuple[str | None, int | None]:
    """The order of a column's dates, and the first year of their century.

    ``known`` is the user's order or the training table's. Cells that rule it out overrule it.
    """
    order = _order(fields, table, name, known)
    if not learns:
        return order, first_year
    years = [fields.values_of("y"), fields.values_of("a" if order == "ymd" else "c")]
    years += [fields.values_of("year_or_day")] * (order == "ymd")
    return order, _first_year(np.concatenate([part[part < 100] for part in years]))


def _order(fields: DateFields, table: Table, name: str, known: str | None) -> str | None:
    if len(fields.values_of("year_or_day")):
        return known or _month_and_number(fields)
    first, second = fields.values_of("a"), fields.values_of("b")
    if not len(first) or known == "ymd":
        return known
    # The first cell that allows only one order decides, and any that contradict it are errors.
    if (decisive := np.flatnonzero((first > 12) | (second > 12))).size:
        a = first[decisive[0]]
        orders = ["ymd" if first.max() > 31 else "dmy" if a > 12 else "mdy"]
    else:
        orders = [known] if known else ["dmy", "mdy"]
    if known in orders:
        return known
    has_short_years = fields.values_of("c").max() <= 31 and second.max() <= 12
    if has_short_years and "ymd" not in orders:
        orders.append("ymd")
    if len(orders) == 1:
        return orders[0]
    times = {order: fields.seconds(order)[0] for order in orders}
    even = [order for order in orders if _is_evenly_spaced(times[order])]
    even = [order for order in even if is_ordered(times[order])] or even
    if "ymd" in even and len(even) > 1:
        # Days and years have swapped places, so one reading is a series of anniversaries. That is
        # plausible only for the usual order, and only if the day and the month never change.
        spans = {order: np.nanmax(times[order]) - np.nanmin(times[order]) for order in even}
        if spans["ymd"] > min(spans.values()):
            even.remove("ymd")
        elif np.ptp(second):
            even = ["ymd"]
    if len(even) == 1 and (even[0] == "ymd" or not decisive.size):
        table.notes.append(
            Message(
                "{column}: the dates were read as {order}, the only order that spaces them "
                "evenly. --date-order sets another.",
                column=name,
                order=even[0],
            )
        )
        return even[0]
    # A two-digit year is taken to come last, unless the dates make as good a series with it first.
    rivals = [order for order in orders if order != "ymd" or "ymd" in even]
    differs = (times[rivals[0]] != times[rivals[-1]]) & ~np.isnan(times[rivals[0]])
    if not differs.any():
        return rivals[0] if decisive.size else None
    first_part = "the day, the month or the year" if "ymd" in rivals else "the day or the month"
    problem = f"may have {first_part} first. Say which with --date-order {' or '.join(rivals)}."
    raise table.error_at(name, int(differs.argmax()), problem)


def _month_and_number(fields: DateFields) -> str:
    """In Jan-16, Feb-16 the number is a year. In Jan-16, Jan-17, Jan-18 it is a day."""
    as_days = fields.seconds("mdy")[0]
    steps = np.abs(np.diff(as_days[~np.isnan(as_days)]))
    steps = steps[steps > 0]
    is_daily = len(steps) >= _FEWEST_MOMENTS and np.median(steps) <= 7 * DAY
    return "mdy" if is_daily and fields.values_of("year_or_day").min() >= 1 else "ymd"


def _is_evenly_spaced(times: Array) -> bool:
    """Whether no gap is long beside the whole span. Weekends and short outages are allowed."""
    moments = np.unique(times[~np.isnan(times)])
    steps = np.diff(moments)
    return bool(
        len(moments) >= _FEWEST_MOMENTS and np.median(steps) * len(steps) > 0.5 * steps.sum()
    )


def _first_year(short_years: Array) -> int:
    """Cut the century where the years have their widest gap, so that 98, 99, 00 run on."""
    years = np.flatnonzero(np.bincount(short_years.astype(np.intp), minlength=100))
    if not len(years):
        return FIRST_YEAR
    gaps = np.diff(years, append=years[0] + 100)
    last = with_century(years[gaps.argmax()])
    return int(last + gaps.max() // 2 - 99)
