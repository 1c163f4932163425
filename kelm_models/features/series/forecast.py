"""What a forecast reads from the history of a series, and the features that this gives."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import lru_cache

import numpy as np
import pandas as pd

from kelm_models.arrays import Array, Labels, Mask, Rows
from kelm_models.features.encoders import Calendar, Encoder, source_ranges
from kelm_models.features.series.clock import Clock
from kelm_models.features.series.history import Cases, Grid, History, Lag
from kelm_models.features.series.smoother import Smoother
from kelm_models.io.columns import Column, Values
from kelm_models.io.timeline import Timeline
from kelm_models.predictors.adaptive import Conditions
from kelm_models.predictors.steps import N_LEADING, SMOOTHED, STEP, UNIT

_BLOCK_ORIGINS = 4096


@dataclass
class Forecast:
    """Forecasts the steps from ``first`` to ``last`` past an origin. Step 0 is a soft sensor's.

    A *source* is one feature of an encoded column. The target's come first, if its past is used.

    Attributes:
        least: How many steps of history an origin needs.
        memory: How many steps of history it uses.
        known: The sources that are known in advance.
        lags: The first ``n_changes`` of them are changes of the target.
        unit: What those changes grow with, such as the level of the series.
        usual_units: Sizes of the target in rising order, and under them the unit that each has had.
        seasons: The cycles that the target has, in steps.
        is_earlier: Whether it is from a model of format 5 or earlier, which predicts as it did.
    """

    first: int
    last: int
    clock: Clock
    least: int
    memory: int
    known: Sequence[int] = ()
    lags: list[Lag] = field(default_factory=list)
    n_changes: int = 0
    smoother: Smoother | None = None
    unit: Lag | None = None
    usual_units: Array | None = None
    seasons: Sequence[int] = ()
    is_earlier: bool = False

    @property
    def reads_only_changes(self) -> bool:
        """Whether the target's level is no feature, so that it may drift anywhere."""
        return self.last > 0 and Lag(0) not in self.lags

    def history(
        self,
        columns: Sequence[Column],
        encoders: Sequence[Encoder],
        timeline: Timeline,
        values: Values,
        place_of: Callable[[int], str] = "row {}".format,
    ) -> History:
        """Lay out rows in time. ``place_of`` names a row for an error."""
        times, labels = timeline.times(values), timeline.labels(values)
        series = pd.factorize(labels)[0]
        reach = max([self.memory, *self.seasons]) + self.last + 1
        grid = Grid(times, series, self.clock.steps(times, series), reach)
        _check_rows(grid, labels, timeline, place_of)
        sources = source_ranges(encoders)
        owners = [place for place, own in enumerate(sources) for _ in own]

        @lru_cache(maxsize=1)
        def encoded(place: int) -> Array:
            return encoders[place](values[columns[place].name])

        def source(number: int) -> Array:
            return encoded(owners[number])[:, number - sources[owners[number]].start]

        return History(grid, source, self.known, 0 if self.is_earlier else self.memory)

    def cases(self, grid: Grid, is_measured: Mask, rows: Rows) -> Cases:
        """Every step from those of the ``rows`` that can be an origin."""
        origins, steps = self.origins(grid, is_measured, rows), np.arange(self.first, self.last + 1)
        return Cases(origins.repeat(len(steps)), np.tile(steps, len(origins)))

    def origins(self, grid: Grid, is_measured: Mask, rows: Rows) -> Rows:
        """The rows that have enough history, and for a forecast a measured target."""
        return rows[(grid.ages[rows] >= self.least - 1) & (is_measured[rows] | (not self.last))]

    def features(self, history: History, cases: Cases) -> Array:
        found = np.zeros((N_LEADING + len(self.lags), len(cases.steps)))
        found[STEP], found[UNIT] = cases.steps, self.units(history, cases)
        if self.smoother:
            origins, places = np.unique(cases.origins, return_inverse=True)
            changes = np.empty((len(origins), self.last + 1 - self.first))
            for start in range(0, len(origins), _BLOCK_ORIGINS):
                block = slice(start, start + _BLOCK_ORIGINS)
                windows = history.window(0, origins[block], self.smoother.length)
                changes[block] = self.smoother(windows)[:, self.first - 1 :]
            found[SMOOTHED] = changes[places, cases.steps - self.first]
        for place, lag in enumerate(self.lags, N_LEADING):
            found[place] = history.read(lag, cases)
        return found.T

    def waves(self, calendar: Calendar | None, history: History, cases: Cases) -> Array:
        """The calendar's features at the times that are forecast."""
        if not (calendar and calendar.periods):
            return np.zeros((len(cases.steps), 0))
        times = self.clock.ahead(history.grid.times[cases.origins], cases.steps)
        distinct, places = np.unique(times, return_inverse=True)
        return calendar(distinct if self.is_earlier else self.clock.phases(distinct))[places]

    def conditions(self, calendar: Calendar | None, history: History, cases: Cases) -> Conditions:
        units, lags = self.units(history, cases), [lag for lag in self.lags if lag.of_moves]
        moves = np.array([history.read(lag, cases) / units for lag in lags])
        waves = self.waves(calendar, history, cases)
        return Conditions(cases.steps, units, moves.reshape(len(lags), len(units)).T, waves)

    def followers(self) -> list[int]:
        """For each feature, the source whose value it goes up and down with, or -1.

        A plan changes at the time that is forecast, and any other input along with its past.
        """

        def follows(lag: Lag) -> bool:
            if lag.source in self.known and self.last:
                return lag.from_target and not lag.lag
            return not (lag.is_relative or lag.of_moves)

        return [-1] * N_LEADING + [lag.source if follows(lag) else -1 for lag in self.lags]

    def units(self, history: History, cases: Cases) -> Array:
        if self.unit is None:
            return np.ones(len(cases.steps))
        assert self.usual_units is not None
        units, levels = np.abs(history.read(self.unit, cases)), np.abs(history.read(Lag(0), cases))
        usual = np.interp(levels, *self.usual_units)
        # A series that has stood still, or has fallen to nothing, may yet move again.
        return np.where(np.isnan(units), usual, np.maximum(units, usual / 10))

    def names(self, sources: Sequence[str]) -> list[str]:
        return ["step", "unit", "smoothed", *(lag.name(sources) for lag in self.lags)]

    def seasonal_repeat(self, history: History, cases: Cases) -> Array:
        """The target a season before the time that is forecast."""
        season = self.seasons[0]
        found = history.read(Lag(0, season, stride=season, from_target=True), cases)
        return np.where(np.isnan(found), history.read(Lag(0), cases), found)


def _check_rows(
    grid: Grid, labels: Labels, timeline: Timeline, place_of: Callable[[int], str]
) -> None:
    is_timed = grid.places >= 0
    if timeline.series and (is_blank := is_timed & (labels == "")).any():
        place = place_of(int(is_blank.argmax()))
        raise ValueError(f"{place} has no {timeline.series.name!r}, so its series is not known.")
    if not (is_repeat := pd.Index(grid.places).duplicated() & is_timed).any():
        return
    row = int(is_repeat.argmax())
    earlier = int(np.argmax(grid.places == grid.places[row]))
    if grid.times[row] != grid.times[earlier]:
        raise ValueError(
            f"{place_of(row)} is less than a step from {place_of(earlier)}. A series takes one row "
            "for each step, so thin or average the rows that lie closer."
        )
    several = "If the table holds several series, name their column with --series-column. "
    raise ValueError(
        f"{place_of(row)} has the time of {place_of(earlier)}, and a series takes one row for each "
        f"step. {'' if timeline.series else several}If the clocks went back there, name their "
        "zone, as in --time-zone Europe/Berlin."
    )
