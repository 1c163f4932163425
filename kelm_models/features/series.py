"""Time series: recognising one, and the windows of past rows from which it is forecast."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from kelm_models.arrays import Array, Labels, Rows
from kelm_models.io.dates import DAY, as_moments
from kelm_models.io.table import Table

_FAR = 10
_LONGEST_HOLIDAY = 11  # days from one working day to the next
_FEWEST_ROWS = 50
_FEWEST_LEVELS = 30


def looks_like_series(features: Iterable[Array], target: Labels) -> bool:
    """Whether the target and half of the numbers drift from row to row.

    A sorted column never turns back, what goes with it is as far from its neighbour as from a row
    ten further on, and the settings of an experiment's grid stand still or have few levels.
    """
    levels = pd.factorize(target)[0] if target.dtype == object else target
    if len(target) < _FEWEST_ROWS or not _drifts(levels):
        return False
    turning = [values for values in map(_present, features) if _turns(values)]
    n_drifting = sum(
        len(np.unique(values)) >= _FEWEST_LEVELS
        and np.mean(np.diff(values) == 0) < 0.5
        and _drifts(values)
        for values in turning
    )
    return n_drifting > 0 and 2 * n_drifting >= len(turning)


def _present(values: Array) -> Array:
    return values[~np.isnan(values)]


def _turns(values: Array) -> bool:
    steps = np.diff(values)
    return bool((steps > 0).any() and (steps < 0).any())


def _drifts(values: Array) -> bool:
    ranks = pd.Series(_present(values)).rank().to_numpy()
    if len(ranks) < _FEWEST_ROWS or not _turns(ranks):
        return False
    far = np.mean(
        [np.mean((ranks[lag:] - ranks[:-lag]) ** 2) for lag in range(_FAR // 2, _FAR + 1)]
    )
    return bool(np.mean(np.diff(ranks) ** 2) < 0.5 * far)


@dataclass
class Forecast:
    """Forecasts ``horizon`` steps past an origin, from the ``lags`` steps that end there.

    ``step`` is in the unit of the times, or in months. In a series of working days, such as
    prices, a step passes over weekends and holidays.
    """

    lags: int
    horizon: int
    step: float
    in_months: bool
    in_working_days: bool = False

    @classmethod
    def of(cls, times: Array, are_dates: bool, lags: int, horizon: int) -> Forecast:
        moments = np.unique(times)
        if len(moments) <= lags + horizon:
            raise ValueError(
                f"Too few rows: {len(moments):,} moments for --lags {lags} and --horizon {horizon}."
            )
        in_months = are_dates and bool(np.diff(moments).min() >= 28 * DAY)
        steps = np.diff(_months(moments) if in_months else moments)
        # The mean of the usual steps, so that a logger's jitter does not add up.
        usual = np.quantile(steps, 0.25, method="lower")
        step = float(steps[steps < 1.5 * usual].mean())
        is_daily = are_dates and abs(step / DAY - 1) < 0.01 and np.ptp(moments) > 21 * DAY
        in_working_days = is_daily and bool(np.is_busday(_days(moments)).mean() > 0.98)
        return cls(lags, horizon, step, in_months, bool(in_working_days))

    def steps(self, times: Array) -> Rows:
        """Each time's step, counted from the earliest."""
        moments, places = np.unique(
            _months(times) if self.in_months else times, return_inverse=True
        )
        gaps = np.rint(np.diff(moments) / self.step)
        if self.in_working_days:
            gaps = np.where(gaps > _LONGEST_HOLIDAY, gaps, np.minimum(gaps, 1))
        return np.append(0, gaps.cumsum()).astype(np.intp)[places]

    def cases(self, steps: Rows, known: Rows) -> tuple[Rows, Rows]:
        """The ``known`` rows whose origin is known and has enough past, and those origins."""
        found = pd.Index(steps[known]).get_indexer(steps[known] - self.horizon)
        is_usable = (found >= 0) & (steps[known] - self.horizon >= self.lags - 1)
        return known[is_usable], known[found[is_usable]]

    def ahead(self, times: Array) -> Array:
        if self.in_working_days:
            days = _days(times)
            return times + DAY * (np.busday_offset(days, self.horizon, "backward") - days).astype(
                int
            )
        if not self.in_months:
            return times + self.horizon * self.step
        moments, months = as_moments(times), round(self.horizon * self.step)
        later = moments + pd.DateOffset(months=months)
        later = later.where(~moments.is_month_end, later + pd.offsets.MonthEnd(0))
        return ((later - pd.Timestamp(0)) / pd.Timedelta(seconds=1)).to_numpy()

    def windows(self, features: Array, steps: Rows, origins: Rows) -> Array:
        """The features at each origin, then a step earlier, and so on.

        A gap is filled from the next later step of its window, so from nothing past the origin.
        """
        find = pd.Index(steps).get_indexer
        lagged = [features[origins]]
        for lag in range(1, self.lags):
            rows = find(steps[origins] - lag)
            is_gap = (rows < 0)[:, None] | np.isnan(features[rows])
            lagged.append(np.where(is_gap, lagged[-1], features[rows]))
        return np.hstack(lagged)


def _days(seconds: Array) -> NDArray[np.datetime64]:
    return (seconds // DAY).astype("datetime64[D]")


def _months(seconds: Array) -> Array:
    moments = as_moments(seconds)
    return (moments.year * 12 + moments.month).to_numpy(float)


def forecast_steps(forecast: Forecast, times: Array, *tables: Table | None) -> Rows:
    """Each row's step, or -1 if it has no time. Two rows in one step are an error."""
    steps, is_timed = np.full(len(times), -1), ~np.isnan(times)
    steps[is_timed] = forecast.steps(times[is_timed])
    if (repeats := np.flatnonzero(pd.Index(steps).duplicated() & is_timed)).size:
        earlier = np.argmax(steps == steps[repeats[0]])
        places = [f"{t.source}, line {line}" for t in tables if t for line in t.lines]
        raise ValueError(
            f"{places[repeats[0]]} has the time of {places[earlier]}. "
            "A forecast needs one series, with one row for each step. If the clocks went back "
            "there, name their zone, as in --time-zone Europe/Berlin."
        )
    return steps
