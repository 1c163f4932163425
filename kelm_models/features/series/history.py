"""The rows of all series on one line of steps, and the terms that read it from an origin."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from kelm_models.arrays import Array, Rows

_MOST_PLACES = 5_000_000


class Cases(NamedTuple):
    """What is to be forecast: from which rows, and how many steps ahead."""

    origins: Rows
    steps: Rows

    def take(self, places: Rows | slice) -> Cases:
        return Cases(self.origins[places], self.steps[places])


class Grid:
    """A place for each step. Series, and stretches between long gaps, lie ``reach`` places apart.

    Args:
        times: Each row's time.
        series: Each row's series, as a number.
        steps: Each row's step within its series, counted from 0; or -1 if it has no time.
        reach: More steps than any forecast looks back and ahead together.

    Attributes:
        places: Each row's place, or -1.
        rows: Each place's row, or -1.
    """

    def __init__(self, times: Array, series: Rows, steps: Rows, reach: int) -> None:
        self.times, self.series, self.ages = times, series, steps
        timed = np.flatnonzero(steps >= 0)
        order = timed[np.lexsort((steps[timed], series[timed]))]
        gaps = np.minimum(np.diff(steps[order], prepend=0), reach)
        gaps[np.diff(series[order], prepend=-1) != 0] = reach
        if gaps.sum() > _MOST_PLACES:
            raise ValueError(
                f"The series and their gaps take {gaps.sum():,} steps, past the limit of "
                f"{_MOST_PLACES:,}. Put the rows on even steps, or use fewer --lags."
            )
        self.places = np.full(len(steps), -1)
        self.places[order] = gaps.cumsum()
        self.rows = np.full(gaps.sum() + reach, -1)
        self.rows[self.places[order]] = order

    def spread(self, values: Array) -> Array:
        """A value for each place, from one for each row."""
        return np.where(self.rows >= 0, values[self.rows], np.nan)

    def targets(self, cases: Cases) -> Rows:
        """The row that each case forecasts, or -1 if there is none."""
        return self.rows[self.places[cases.origins] + cases.steps]


@dataclass(frozen=True)
class Lag:
    """The mean of ``count`` values of a source, ``stride`` steps apart, that ends ``lag`` back.

    Attributes:
        source: Which of the encoded columns.
        count: A power of 2.
        from_target: Whether the lag counts from the time that is forecast, and not the origin.
        is_relative: Whether the source's value at the origin is subtracted.
        of_moves: Whether it reads the size of each move from one step to the next.
    """

    source: int
    lag: int = 0
    count: int = 1
    stride: int = 1
    from_target: bool = False
    is_relative: bool = False
    of_moves: bool = False

    def depth(self, first_step: int) -> int:
        """How many steps it reads, from the origin back."""
        lag = max(self.lag - first_step, self.stride - 1) if self.from_target else self.lag
        return lag + (self.count - 1) * self.stride + self.of_moves + 1

    def name(self, sources: Sequence[str]) -> str:
        words = [sources[self.source], *["moves"] * self.of_moves, f"lag {self.lag}"]
        words += ["from the target"] * self.from_target + ["relative"] * self.is_relative
        return " ".join(
            words + [f"mean of {self.count} by {self.stride}"] * (self.count * self.stride > 1)
        )


class History:
    """Reads sources from an origin, within the last ``memory`` steps.

    Args:
        grid: The rows' places.
        source: Gives a source's value in each row.
        known: The sources that are known in advance. No other is read past the origin.
        memory: How many steps may stand in for a gap.
    """

    def __init__(
        self, grid: Grid, source: Callable[[int], Array], known: Collection[int], memory: int
    ) -> None:
        self.grid, self._source, self._known, self._memory = grid, source, known, memory
        self._means: dict[tuple[int, int, int, bool], Array] = {}
        self._neighbours: dict[int, tuple[Rows, Rows]] = {}

    def forget(self) -> None:
        """Free what earlier reads have computed."""
        self._means, self._neighbours = {}, {}

    def line(self, source: int) -> Array:
        """A source's value at each place."""
        return self._mean(source, 1, 1, False)

    def read(self, lag: Lag, cases: Cases) -> Array:
        origins = self.grid.places[cases.origins]
        ends = origins + cases.steps if lag.from_target else origins
        places = ends - lag.lag
        if lag.source not in self._known:  # a later time gives way to its like in an earlier season
            places = places - lag.stride * -(np.minimum(origins - places, 0) // lag.stride)
            ends = origins
        found = self._mean(lag.source, lag.count, lag.stride, lag.of_moves)[places]
        if not lag.of_moves and (gaps := np.flatnonzero(np.isnan(found))).size:
            found[gaps] = self._stand_ins(lag.source, places[gaps], origins[gaps], ends[gaps])
        return found - self.read(Lag(lag.source), cases) if lag.is_relative else found

    def window(self, source: int, origins: Rows, length: int) -> Array:
        """A source from each origin back. It is NaN before the series has begun."""
        ends = self.grid.places[origins][:, None]
        places = ends - np.arange(length)
        found = self.line(source)[places]
        is_within = np.arange(length) <= self.grid.ages[origins][:, None]
        if (is_gap := np.isnan(found) & is_within).any():
            own = np.broadcast_to(ends, places.shape)[is_gap]
            found[is_gap] = self._stand_ins(source, places[is_gap], own, own)
        return found

    def _stand_ins(self, source: int, places: Rows, origins: Rows, ends: Rows) -> Array:
        """For each gap, the next value up to ``ends``, or else the last one within the memory."""
        line = self.line(source)
        if source not in self._neighbours:
            every, is_gap = np.arange(len(line)), np.isnan(line)
            self._neighbours[source] = (
                np.maximum.accumulate(np.where(is_gap, 0, every)),
                np.minimum.accumulate(np.where(is_gap, len(line) - 1, every)[::-1])[::-1],
            )
        before, after = (own[places] for own in self._neighbours[source])
        earlier = np.where(origins - before < self._memory, line[before], np.nan)
        return np.where(after <= ends, line[after], earlier)

    def _mean(self, source: int, count: int, stride: int, of_moves: bool) -> Array:
        """Sums are doubled up, since a running sum would carry a glitch beyond its window."""
        if (key := (source, count, stride, of_moves)) in self._means:
            return self._means[key]
        if count == 1 and not of_moves:
            return self._means.setdefault(key, self.grid.spread(self._source(source)))
        values = self.line(source)
        values = np.abs(np.diff(values, prepend=np.nan)) if of_moves else values
        sums = np.stack([np.nan_to_num(values), ~np.isnan(values)])
        for shift in stride * 2 ** np.arange(count.bit_length() - 1):
            sums[:, shift:] += sums[:, :-shift].copy()
        return self._means.setdefault(key, sums[0] / np.where(sums[1], sums[1], np.nan))
