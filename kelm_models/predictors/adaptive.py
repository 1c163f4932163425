"""Intervals for forecasts, which grow with the step and follow the latest errors."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from kelm_models.arrays import Array, Labels, Rows
from kelm_models.predictors.intervals import USUAL_COVERAGE, margins_in_scales
from kelm_models.predictors.layers import Layer
from kelm_models.predictors.limits import Clamp

_LOWEST, _HIGHEST = -2.0, 4.0
_MOST_KEPT = 20_000


class Conditions(NamedTuple):
    """What the size of a forecast's error may depend on.

    Attributes:
        units: The unit of the target's changes.
        moves: How much the target has moved lately, in that unit, over several spans.
        waves: The calendar at the time that is forecast.
    """

    steps: Rows
    units: Array
    moves: Array
    waves: Array

    def terms(self, floor: Array) -> Array:
        moves = np.where(np.isnan(self.moves), 10 * floor, self.moves) + floor
        return np.column_stack([np.log(moves), np.log(self.units), self.waves])


@dataclass
class Track:
    """The logarithm of the factor on a series' intervals, from each of its ``times`` on."""

    series: str
    times: Array
    levels: Array

    def at(self, times: Array) -> Array:
        return np.append(0, self.levels)[np.searchsorted(self.times, times, side="right")]


@dataclass
class AdaptiveInterval:
    """A scale for each forecast, times quantiles of held-out error / scale, times a series' factor.

    The factor rises with each miss and falls with each hit, such that nine in ten are held in the
    long run however the series changes (Gibbs and Candès 2021). It is kept with its times, so that
    no interval depends on an error that was not known at its origin.

    Attributes:
        by_step: The usual error at each step from 0, which never falls.
        floor: Keeps the logarithm of a target that stands still finite.
        trend: From the terms of the conditions, within ``reach``, to the logarithm of a scale.
        deviation: The error of knowing nothing, in units.
        rate: How far one step's misses move the logarithm of the factor.
    """

    by_step: Array
    floor: Array
    reach: Clamp
    trend: Layer
    ratios: Array
    sizes: Array
    deviation: float
    rate: float
    tracks: list[Track]

    def scales(self, conditions: Conditions) -> Array:
        factors = np.exp(self.trend(self.reach(conditions.terms(self.floor))))[:, 0]
        return self.by_step[conditions.steps] * conditions.units * factors

    def margins(
        self, coverage: float, conditions: Conditions, doubts: Array
    ) -> tuple[Array, Array]:
        """Without the series' factors. ``doubts`` is as for a table's rows."""
        scales = np.hypot(
            self.scales(conditions), np.sqrt(doubts) * self.deviation * conditions.units
        )
        below, above = margins_in_scales(self.ratios, self.sizes, coverage)
        return scales * below, scales * above

    def factors(self, series: Labels, origins: Array) -> Array:
        """The factor that held for each forecast, by its series and the time of its origin."""
        levels = np.zeros(len(origins))
        for track, own in self._by_series(series):
            levels[own] = track.at(origins[own])
        return np.exp(levels)

    def adapted(
        self, series: Labels, origins: Array, times: Array, excess: Array
    ) -> AdaptiveInterval:
        """After forecasts for ``times`` whose errors were ``excess`` times their usual margins."""
        tracks = {track.series: track for track in self.tracks}
        for track, own in self._by_series(series):
            own = own[(times[own] > track.times.max(initial=-np.inf)) & ~np.isnan(excess[own])]
            own = own[np.argsort(times[own], kind="stable")]
            tracks[track.series] = self._followed(track, origins[own], times[own], excess[own])
        return replace(self, tracks=list(tracks.values()))

    def _followed(self, track: Track, origins: Array, times: Array, excess: Array) -> Track:
        moments, starts = np.unique(times, return_index=True)
        moments = np.append(track.times, moments)
        levels = [0.0, *track.levels.tolist()]
        # A forecast is judged by the factor that it was given, which a soft sensor had before now.
        given = np.searchsorted(moments, origins, side="right") - (origins == times)
        pairs = list(zip(np.log(excess + 1e-300).tolist(), given.tolist(), strict=True))
        for start, end in zip(starts.tolist(), [*starts[1:].tolist(), len(pairs)], strict=False):
            misses = sum(size > levels[place] for size, place in pairs[start:end]) / (end - start)
            level = levels[-1] + self.rate * (misses - 1 + USUAL_COVERAGE)
            levels.append(min(max(level, _LOWEST), _HIGHEST))
        return Track(track.series, moments[-_MOST_KEPT:], np.array(levels[1:][-_MOST_KEPT:]))

    def _by_series(self, series: Labels) -> Iterator[tuple[Track, Rows]]:
        tracks = {track.series: track for track in self.tracks}
        for name, own in pd.Series(series).groupby(series, sort=False).indices.items():
            yield tracks.get(name) or Track(name, np.zeros(0), np.zeros(0)), own


def excess_of(errors: Array, below: Array, above: Array) -> Array:
    """Each error over the margin on its side. ``errors`` are actual less predicted."""
    return np.abs(errors) / (np.where(errors < 0, below, above) + 1e-100)
