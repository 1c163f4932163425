"""The steps of a series on a real calendar: months, working hours and clock changes."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from kelm_models.arrays import Array, Rows
from kelm_models.io.dates import DAY, YEAR, as_moments, days_since_1970, to_utc, to_wall

WEEK = 7 * DAY
_LONGEST_HOLIDAY = 11  # days from one working day to the next
_MOST_SLOTS = 10_080


@dataclass
class Clock:
    """Counts the steps between times, and finds the time that lies some steps ahead.

    Attributes:
        step: In the unit of the times, or in months.
        zone: The zone that dates are written in.
        is_local: Whether steps follow that zone's clocks, as days do, and not the time that passes.
        open_times: If the series rests every night or weekend, the seconds into the week at which
            it has a step. A week starts on Thursday, as 1970 did.
    """

    step: float
    in_months: bool = False
    zone: str | None = None
    is_local: bool = False
    open_times: Array | None = None

    @classmethod
    def of(cls, times: Array, series: Rows, are_dates: bool, zone: str | None) -> Clock:
        """From the times of rows that have one."""
        order = np.lexsort((times, series))
        times, is_within = times[order], np.diff(series[order]) == 0
        is_within &= np.diff(times) > 0
        if not is_within.any():
            raise ValueError("Too few rows: no series has two different times.")
        local = to_wall(times, zone)
        gaps, local_gaps = np.diff(times)[is_within], np.diff(local)[is_within]
        if are_dates and np.quantile(local_gaps, 0.02, method="lower") >= 25 * DAY:
            months = np.rint(local_gaps / (YEAR / 12))
            if np.mean(np.abs(local_gaps - months * YEAR / 12) < 6 * DAY) > 0.9 and (
                np.ptp(local_gaps) or local_gaps[0] % WEEK
            ):
                return cls(max(_usual(months), 1), True, zone, True)
        if not are_dates:
            return cls(_usual(gaps))
        step = _usual(gaps)
        step = float(np.rint(step)) if step > 59 else step
        misses, local_misses = (np.count_nonzero(own % step) for own in (gaps, local_gaps))
        if step > 0.95 * DAY and abs(step / DAY - round(step / DAY)) < 0.01:
            step = float(DAY * round(step / DAY))
            misses, local_misses = (np.count_nonzero(own % DAY) for own in (gaps, local_gaps))
        open_times = _open_times(np.unique(local), step)
        is_local = local_misses < misses + (step >= DAY) or open_times is not None
        return cls(step, False, zone, bool(is_local), open_times)

    @property
    def seconds(self) -> float:
        return self.step * (YEAR / 12 if self.in_months else 1)

    @property
    def in_working_days(self) -> bool:
        return self.open_times is not None and self.step > DAY / 2

    def cycles(self) -> list[int]:
        """The steps in a day, a week and a year, of those that are about whole."""
        if self.open_times is not None:
            n_days, n_steps = len(np.unique(self.open_times // DAY)), len(self.open_times)
            counts = [n_steps / n_days, n_steps]
        else:
            counts = [period / self.seconds for period in (DAY, WEEK, YEAR)]
        return [round(n) for n in counts if n > 1.5 and abs(n - round(n)) < 0.005 * n]

    def steps(self, times: Array, series: Rows) -> Rows:
        """Each row's step, counted from the first of its series; or -1 if it has no time."""
        timed = np.flatnonzero(~np.isnan(times))
        order = timed[np.lexsort((times[timed], series[timed]))]
        found, own = np.full(len(times), -1), self._shown(times[order])
        if self.in_months:
            moments = as_moments(own)
            own = (moments.year * 12 + moments.month).to_numpy(float)
        gaps = np.rint(np.diff(own, prepend=own[:1]) / self.step)
        if self.in_working_days:  # the holidays are not known, so any short break is passed over
            gaps = np.where(gaps > _LONGEST_HOLIDAY, gaps, np.minimum(gaps, 1))
        elif self.open_times is not None:
            slots = self._slots(own)
            gaps = np.maximum(np.diff(slots, prepend=slots[:1]), np.minimum(gaps, 1))
        counts = gaps.cumsum().astype(np.intp)
        is_first = np.diff(series[order], prepend=-1) != 0
        found[order] = counts - counts[is_first][is_first.cumsum() - 1]
        return found

    def ahead(self, times: Array, steps: Rows) -> Array:
        own = self._shown(times)
        if self.in_months:
            moments = as_moments(own)
            months = (moments.year * 12 + moments.month - 1).to_numpy() + steps * round(self.step)
            first, after = (days_since_1970(m // 12, m % 12 + 1, 1) for m in (months, months + 1))
            day = np.where(moments.is_month_end, 31, moments.day)
            later = np.minimum(first + day - 1, after - 1) * DAY + own % DAY
        elif self.open_times is not None:
            weeks, slots = np.divmod(self._slots(own) + steps, len(self.open_times))
            later = weeks * WEEK + self.open_times[slots]
            later = later // DAY * DAY + own % DAY if self.in_working_days else later
        else:
            later = own + steps * self.step
        if self.is_local and self.zone:
            distinct, places = np.unique(later, return_inverse=True)
            later = to_utc(distinct, self.zone)[places]
        return np.where(steps, later, times)

    def phases(self, times: Array) -> Array:
        """Times for the calendar's waves: on the local clock, and with months of one length."""
        local = to_wall(times, self.zone)
        return (as_moments(local).month.to_numpy() - 1) * YEAR / 12 if self.in_months else local

    def _shown(self, times: Array) -> Array:
        return to_wall(times, self.zone) if self.is_local else times

    def _slots(self, local: Array) -> Rows:
        """The number of the latest open step at each time."""
        assert self.open_times is not None
        weeks, into = np.divmod(local + (0 if self.in_working_days else self.step / 2), WEEK)
        slots = np.searchsorted(self.open_times, into, side="right") - 1
        return weeks.astype(np.intp) * len(self.open_times) + slots


def _usual(gaps: Array) -> float:
    """The mean of the usual steps, so that a logger's jitter does not add up."""
    low = np.quantile(gaps, 0.25, method="lower")
    if np.mean(gaps == low) > 0.5:
        return float(low)
    return float(gaps[gaps < 1.5 * low].mean())


def _open_times(local: Array, step: float) -> Array | None:
    """The steps of a week that have rows, unless all of them do."""
    n_weeks = np.ptp(local) / WEEK
    if DAY % step or WEEK / step > _MOST_SLOTS or n_weeks < (3 if step == DAY else 2):
        return None
    start = 0 if step == DAY else pd.Series(local % step).mode()[0]
    slots = (local - start + (step < DAY) * step / 2) % WEEK // step
    counts = np.bincount(slots.astype(np.intp), minlength=round(WEEK / step))
    is_open = counts > 0.1 * np.quantile(counts[counts > 0], 0.75)
    # Rows that are merely sparse leave slots empty by chance.
    is_regular = not is_open.all() and counts[is_open].mean() > 0.7 * n_weeks
    return np.flatnonzero(is_open) * step + start if is_regular else None
