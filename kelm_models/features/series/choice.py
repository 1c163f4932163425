"""Choosing a forecast's seasons, lags and inputs. Only training rows are looked at."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd

from kelm_models.arrays import Array, Labels, Rows
from kelm_models.features.series.forecast import Forecast
from kelm_models.features.series.history import Cases, History, Lag
from kelm_models.features.series.seasons import find_seasons
from kelm_models.features.series.selection import helpful_lags
from kelm_models.features.series.smoother import Smoother
from kelm_models.options import MOST_STEPS
from kelm_models.predictors.steps import SMOOTHED, UNIT, in_units

_SHORTEST_WINDOW, _LONGEST_WINDOW, _MOST_WINDOWS = 48, 150, 2000
_LONGEST_DELAY, _LONGEST_GIVEN_DELAY, _MOST_PROBED = 48, 200, 6000
# A series has a level to return to if its fifths differ by less than this share of its variance.
_STATIONARY = 0.4
_TIE = 0.1


def longest_memory(span: int, lags: int | None) -> int:
    """The steps that a forecast may read, if the longest series has ``span`` for training."""
    return lags or max(min(span // 3, MOST_STEPS), min(int(0.6 * span), _LONGEST_WINDOW), 1)


class Chooser:
    """Completes a forecast that has only its steps, its clock and the most that it may read.

    Args:
        forecast: That forecast.
        history: All rows.
        rows: The training rows, in the order of time.
        y: Each row's target.
        columns: The sources of each column, and whether it is a number.
        is_given: Whether the user has said how many lags to use.
    """

    def __init__(
        self,
        forecast: Forecast,
        history: History,
        rows: Rows,
        y: Labels,
        columns: Sequence[tuple[range, bool]],
        is_given: bool,
    ) -> None:
        self._forecast, self._history, self._rows, self._y = forecast, history, rows, y
        self._columns, self._is_given = columns, is_given
        self._span = int(history.grid.ages[rows].max()) + 1
        self._is_panel = bool(np.ptp(history.grid.series[rows]))
        self._has_levels = forecast.last > 0 and y.dtype != object

    def with_target(self, cycles: Sequence[int]) -> Forecast:
        """The forecast from the target's own past. ``cycles`` are those of the calendar."""
        forecast, lags = self._forecast, list[Lag]()
        if self._has_levels:
            seasons = find_seasons(self._moves(), self._span, cycles)
            forecast = replace(forecast, seasons=seasons)
            forecast = self._smoothed(forecast)
            lags = self._within(self._changes(seasons))
            if not self._is_given:
                forecast.least = max(min(max([4, *seasons[:1]]), 24, self._span // 4), 1)
        elif forecast.last:
            echoes = [Lag(0, n, stride=n, from_target=True) for n in cycles if n < self._span / 4]
            recent = [*(Lag(0, lag) for lag in range(3)), Lag(0, 0, 8), *echoes]
            own = self._columns[0][0]
            lags = self._within([replace(lag, source=source) for lag in recent for source in own])
        self._forecast = replace(forecast, lags=lags, n_changes=len(lags) * self._has_levels)
        return self._forecast

    def with_inputs(
        self,
        cases_for: Callable[[int], tuple[Cases, Rows]],
        calendar: Callable[[Cases], Array],
        wanted: Sequence[bool],
    ) -> Forecast:
        """Add the lags that help at the first step, at a middle one or at the last.

        Args:
            cases_for: A step's training cases, and the rows that they forecast.
            calendar: The calendar's features of cases.
            wanted: For each column, whether it is used even if it does not seem to help.
        """
        forecast, history = self._forecast, self._history
        inputs = list(zip(self._columns, wanted, strict=True))[forecast.last > 0 :]
        others = [Lag(0)] * (self._has_levels and self._is_stationary())
        others += [lag for column, is_wanted in inputs if is_wanted for lag in self._usual(*column)]
        chosen, first, last = list[Lag](), forecast.first, forecast.last
        for step in sorted({first, round((first * last) ** 0.5), last}):
            cases, rows = cases_for(step)
            every = slice(None, None, 1 + len(rows) // _MOST_PROBED)
            cases, y = cases.take(every), self._y[rows[every]]
            if len(y) < 10:
                continue
            tried = replace(forecast, lags=[*forecast.lags, *others, *chosen])
            base = tried.features(history, cases)
            if self._has_levels:
                y = (y - self._y[cases.origins]) / base[:, UNIT]
            y = pd.get_dummies(y).to_numpy(float) if y.dtype == object else y[:, None]
            base = np.hstack([in_units(base, forecast.n_changes)[:, SMOOTHED:], calendar(cases)])
            chosen += helpful_lags(history, cases, y, base, self._candidates(step))
        changes = [lag for lag in chosen if self._has_levels and not lag.source and lag.is_relative]
        changes = list(dict.fromkeys([*forecast.lags, *changes]))
        sources = {lag.source for lag in chosen}
        for column, _ in inputs:
            others += self._usual(*column) if sources.intersection(column[0]) else []
        lags = list(dict.fromkeys([*changes, *others, *chosen]))
        depths = [lag.depth(first) for lag in (*lags, *filter(None, [forecast.unit]))]
        memory = max(*depths, forecast.smoother.length if forecast.smoother else 1, forecast.least)
        return replace(
            forecast, lags=lags, n_changes=len(changes) * self._has_levels, memory=memory
        )

    def _within(self, lags: Sequence[Lag]) -> list[Lag]:
        first, memory = self._forecast.first, self._forecast.memory
        return [lag for lag in dict.fromkeys(lags) if lag.depth(first) <= memory]

    def _moves(self) -> Array:
        """The target's moves from step to step, in the usual size of their own series."""
        grid, known = self._history.grid, np.full(len(self._y), np.nan)
        known[self._rows] = self._y[self._rows]
        moves = np.diff(grid.spread(known)[: grid.places[self._rows].max() + 1], prepend=np.nan)
        sizes = pd.Series(np.abs(moves)).groupby(grid.series[grid.rows[: len(moves)]])
        return moves / (sizes.transform("mean").to_numpy() + 1e-300)

    def _is_stationary(self) -> bool:
        y = self._y[self._rows]
        between = np.var([part.mean() for part in np.array_split(y, min(5, len(y)))])
        return not self._is_panel and bool(between < _STATIONARY * y.var())

    def _smoothed(self, forecast: Forecast) -> Forecast:
        """Add the smoother, in logarithms if they fit better, and the unit that goes with it."""
        history, rows, season = self._history, self._rows, max([1, *forecast.seasons[:1]])
        usual = np.clip(8 * season, _SHORTEST_WINDOW, _LONGEST_WINDOW)
        length = int(min(usual, forecast.memory, 0.6 * self._span))
        origins = rows[history.grid.ages[rows] >= length - 1]
        if length < 2 or not len(origins):
            return forecast
        origins = origins[:: 1 + len(origins) // _MOST_WINDOWS]
        windows, series = history.window(0, origins, length), history.grid.series[origins]
        fit = partial(Smoother.fit, windows, series, forecast.seasons, forecast.last)
        smoother, loss = fit(None)
        # Among several series, a level is a steadier unit than the latest moves, so it wins a tie.
        loss += _TIE * self._is_panel
        if (lowest := self._y[rows].min()) > 0 and (in_logs := fit(lowest / 10))[1] < loss:
            level = Lag(0, 0, _power_of_2(min(max(season, 8), length)))
            unit, usual_units = None if self._is_stationary() else level, np.full((2, 1), lowest)
            return replace(forecast, smoother=in_logs[0], unit=unit, usual_units=usual_units)
        if not self._is_panel:
            return replace(forecast, smoother=smoother)
        moves = np.abs(np.diff(windows)).mean(axis=1)
        pairs = pd.DataFrame(
            {"level": np.abs(windows[:, 0]), "unit": moves + 1e-9 * moves.mean() + 1e-100}
        )
        usual_units = pairs.groupby(series).mean().sort_values("level").to_numpy().T.copy()
        unit = Lag(0, 0, _power_of_2(length - 1), of_moves=True)
        return replace(forecast, smoother=smoother, unit=unit, usual_units=usual_units)

    def _changes(self, seasons: Sequence[int]) -> list[Lag]:
        """The target's recent values, its means, and its echoes from earlier seasons."""
        span, longest = self._span, self._forecast.memory
        n_recent = int(np.clip(len(self._rows) // 40, 3, min(max(span // 4, 3), 16)))
        if self._is_given:
            n_recent = max(min(longest - 1, span // 8, _LONGEST_DELAY // 2), n_recent)
        lags = [Lag(0, lag) for lag in range(1, n_recent + 1)]
        lags += [Lag(0, 0, 2**power) for power in range(3, 9) if 2**power <= span / 8]
        for season in seasons:
            for count in (1, 4, 16):
                if count == 1 or count * season <= span / 4:
                    echo = Lag(0, season, count, season)
                    lags += [replace(echo, from_target=True), echo]
        for season in seasons[:1]:
            lags += [Lag(0, season + by, 1, season, from_target=True) for by in (-1, 1)]
            lags.append(Lag(0, season + 1))
        counts = (_power_of_2(min(count, longest - 1)) for count in (4, 32))
        moves = [Lag(0, 0, count, of_moves=True) for count in counts]
        return [*moves, *(replace(lag, is_relative=True) for lag in lags)]

    def _usual(self, sources: range, is_number: bool) -> list[Lag]:
        """What is read of any column that is used. Its first lag is its plain value."""
        lags = [Lag(0)]
        if sources and sources[0] in self._forecast.known and self._forecast.last:
            ahead = Lag(0, from_target=True)
            lags = [ahead, replace(ahead, is_relative=True)]
            lags += [replace(ahead, lag=1, is_relative=True)] * is_number
        elif is_number and self._forecast.last:
            recent = [Lag(0, 1), *(Lag(0, 0, n) for n in (4, 16) if n < self._span / 8)]
            lags += [replace(lag, is_relative=True) for lag in recent]
        return self._within([replace(lag, source=source) for lag in lags for source in sources])

    def _candidates(self, step: int) -> Iterator[list[Lag]]:
        """For each source: its value, its delays before the forecast's time, and its means."""
        longest = min(_LONGEST_DELAY, self._span // 8)
        if self._is_given:
            longest = min(self._forecast.memory, _LONGEST_GIVEN_DELAY)
        for place, (sources, is_number) in enumerate(self._columns):
            is_level = self._has_levels and not place
            for source in sources:
                nearest = 1 if source in self._forecast.known else step + 1
                reach = longest if is_number or len(sources) < 5 else 0
                lags = [Lag(source, d, from_target=True) for d in range(nearest, step + reach)]
                lags += [Lag(source, 0, 2**n) for n in range(1, 8) if 2**n <= 3 * reach]
                lags = [replace(lag, is_relative=is_number and step > 0) for lag in lags]
                if tried := self._within([Lag(source)] * (not is_level) + lags):
                    yield tried


def _power_of_2(most: int) -> int:
    return 1 << (max(most, 1).bit_length() - 1)
