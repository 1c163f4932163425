"""From a column's values to features. Everything is learned from training rows, without targets."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate, pairwise

import numpy as np
import pandas as pd

from kelm_models.arrays import Array, Labels
from kelm_models.features.text import TermWeights
from kelm_models.io.columns import Column
from kelm_models.io.dates import DAY, YEAR

MAX_CATEGORIES = 10_000
MOST_ENCODED_CATEGORIES = 100
_CYCLES = {DAY: "day", 7 * DAY: "week", YEAR: "year"}
_WAVES = {p / n: name + f"/{n}" * (n > 1) for p, name in _CYCLES.items() for n in (1, 2, 3)}


@dataclass
class AsNumber:
    """A number is its own feature."""

    def names(self, column: str) -> list[str]:
        return [column]

    def __call__(self, values: Array) -> Array:
        return values[:, None]


@dataclass
class OneHot:
    """One-hot encoding. Rare and unseen categories get no feature, and a gap is a category."""

    categories: list[str]

    def names(self, column: str) -> list[str]:
        return [f"{column}={category}" for category in self.categories]

    def __call__(self, values: Labels) -> Array:
        places = pd.Index(self.categories, dtype=object).get_indexer(values)
        return (places[:, None] == np.arange(len(self.categories))).astype(float)


@dataclass
class Calendar:
    """The sine and cosine of a time within the day, week or year, and optionally the time."""

    periods: list[float]
    has_trend: bool

    @classmethod
    def of(cls, seconds: Array, has_trend: bool) -> Calendar:
        known = np.unique(seconds[~np.isnan(seconds)])
        step, span = (np.median(np.diff(known)), np.ptp(known)) if len(known) > 1 else (0, 0)
        # The rows must span a cycle twice, or its features would only stand for the row number.
        return cls([p for p in _CYCLES if step < p <= span / 2], has_trend)

    def with_overtones(self, step: float, season: float) -> Calendar:
        """With faster waves for the cycle that a ``season`` of so many seconds fills most of."""
        cycles = [p for p in self.periods if 0.2 * p < season < 1.1 * p][:1]
        overtones = [p / n for p in cycles for n in (2, 3) if p / n >= 1.99 * step]
        return Calendar([*self.periods, *overtones], self.has_trend)

    def names(self, column: str) -> list[str]:
        waves = [f"{column} {f} {_WAVES[p]}" for f in ("sin", "cos") for p in self.periods]
        return waves + [column] * self.has_trend

    def __call__(self, seconds: Array) -> Array:
        angles = 2 * np.pi * (seconds[:, None] % self.periods) / self.periods
        trend = [seconds[:, None] / DAY] if self.has_trend else []
        return np.hstack([np.sin(angles), np.cos(angles), *trend]).round(12)


type Encoder = AsNumber | OneHot | Calendar | TermWeights


def encoder_for(column: Column, values: Labels, stays_sparse: bool) -> Encoder:
    if column.role == "number":
        return AsNumber()
    if column.role == "clock":
        return Calendar([DAY], has_trend=False)
    if column.role == "date":
        return Calendar.of(values, has_trend=True)
    if column.role == "text":
        return TermWeights.of(values, stays_sparse)
    counts = Counter(values)
    if len(counts) > MAX_CATEGORIES:
        raise ValueError(
            f"Column {column.name!r} has {len(counts):,} categories, and the limit is "
            f"{MAX_CATEGORIES:,}. Leave it out with --drop."
        )
    common = sorted(counts, key=lambda word: (-counts[word], word))[:MOST_ENCODED_CATEGORIES]
    # Two categories need only one feature, since the second would be 1 minus the first.
    return OneHot(common[:1] if len(counts) == 2 else common)


def source_ranges(encoders: Sequence[Encoder]) -> list[range]:
    """The places of each encoder's features among those of all."""
    ends = accumulate((len(encoder.names("")) for encoder in encoders), initial=0)
    return [range(*pair) for pair in pairwise(ends)]
