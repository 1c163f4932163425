"""What drives the target: each input's effect on the predictions, whatever the model."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from itertools import chain, combinations
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from kelm_models.arrays import Array, Matrix, Rows
from kelm_models.features.encoders import source_ranges
from kelm_models.features.split_data import SplitData
from kelm_models.predictors.steps import STEP
from kelm_models.report.summary import joint_shares

_KNOWN_ROWS, _CURVE_ROWS, _PAIR_ROWS, _SURFACE_ROWS = 1000, 300, 60, 12
_MOST_GROUPS, _MOST_CURVES, _MOST_PAIRED, _MOST_CATEGORIES = 500, 6, 5, 12
_MOST_BINS, _SURFACE_BINS = 24, 9
# Columns whose ranks correlate this strongly are one input under two names.
_DUPLICATE_CORRELATION = 0.98
_SMALLEST_SHOWN_SHARE = 0.005
_NO_COLUMN = -2


@dataclass(frozen=True)
class Curve:
    """The prediction at each of a column's values, with a column for each class."""

    name: str
    values: list[Any]
    predictions: Array


@dataclass(frozen=True)
class Surface:
    """The prediction over two columns, as (second, first). It is NaN where there are no data.

    ``interaction`` is the share of the predictions' variance that only the two together explain.
    """

    names: tuple[str, str]
    values: tuple[Array, Array]
    predictions: Array
    interaction: float


class Effects:
    """Changes the inputs of held-out rows, and watches the predictions.

    Args:
        data: The rows. Without test rows, training rows stand in.
        predict: From the model's features, and a forecast's levels, to numbers or probabilities.
        seed: Seeds the choice of rows.

    Attributes:
        importance: Each column's share of 1, from the largest.
        duplicates: The columns that were changed together, which split their joint share.
    """

    def __init__(
        self, data: SplitData, predict: Callable[[Matrix, Array | None], Array], seed: int
    ) -> None:
        self._data, self._finish, self._rng = data, predict, np.random.default_rng(seed)
        steps = self._steps = data.preprocessor
        owners = steps.owners if steps.kept is None else steps.owners[steps.kept]
        if steps.forecast and STEP in np.asarray(steps.kept):  # it is no input
            owners = np.append(_NO_COLUMN, owners[1:])
        if data.levels is not None:  # the level is one more feature of the target's past
            owners = np.append(owners, 0)
        names = [*(c.name for c in steps.columns), *(c.name for c in steps.timeline.columns[:1])]
        self._features = {
            names[owner if owner >= 0 else len(steps.columns)]: np.flatnonzero(owners == owner)
            for owner in pd.unique(owners)
            if owner != _NO_COLUMN
        }
        self._columns = {column.name: column for column in steps.columns}
        held_out = data.test if len(data.test) else data.train
        self._held_out, self._known = (
            self._encoded(self._rng.permutation(cases)[:_KNOWN_ROWS])
            for cases in (held_out, data.train)
        )
        self._groups = self._grouped()
        self._group_of = {name: group for group in self._groups for name in group}
        self.duplicates = [group for group in self._groups if len(group) > 1]
        self.importance = self._importance()

    def curves(self) -> list[Curve]:
        """The main inputs' effects, each over the values that the training rows have."""
        return [
            self._by_category(name) if self._role(name) == "category" else self._accumulated(name)
            for name in self._main("number", "category")[:_MOST_CURVES]
        ]

    def strongest_pair(self, output: int) -> Surface | None:
        """Of the main numbers, the two that interact most; or if none do, the first two."""
        if len(names := self._main("number")[:_MOST_PAIRED]) < 2:
            return None
        rows, donors = self._drawn(self._held_out, _PAIR_ROWS), self._drawn(self._known, _PAIR_ROWS)

        def changed(*own: str) -> Array:
            return self._predict(self._swapped(rows, donors, own))[:, output]

        base, alone = changed(), {name: changed(name) for name in names}
        # A pure interaction of variance v makes this difference's mean square 4v.
        shares = {
            (a, b): np.mean((changed(a, b) - alone[a] - alone[b] + base) ** 2) / 4
            for a, b in combinations(names, 2)
        }
        pair, variance = max(shares, key=shares.__getitem__), max(float(base.var()), 1e-300)
        pair = pair if shares[pair] > 0.01 * variance else (names[0], names[1])
        return self._surface(pair, output, min(shares[pair] / variance, 1))

    def _importance(self) -> dict[str, float]:
        """The mean squared change of a prediction when a column takes another row's value."""
        # A very wide table, such as one of spectra, is changed in bands of neighbouring columns.
        width = -(-len(self._groups) // _MOST_GROUPS)
        bands = [
            list(chain(*self._groups[at : at + width])) for at in range(0, len(self._groups), width)
        ]
        budget = np.clip(8 * len(self._data.train), 4000, 16_000)
        n_rows = int(np.clip(budget // len(bands), 40, _KNOWN_ROWS))
        rows, donors = self._drawn(self._held_out, n_rows), self._drawn(self._known, n_rows)
        base, effects = self._predict(rows), dict[str, float]()
        for band in bands:
            change = self._predict(self._swapped(rows, donors, band)) - base
            effects |= dict.fromkeys(band, float(np.mean(change**2)) / len(band) + 1e-300)
        total = sum(effects.values())
        return {name: effects[name] / total for name in sorted(effects, key=lambda n: -effects[n])}

    def _accumulated(self, name: str) -> Curve:
        """Accumulated local effects: each row is moved only across its own bin of the column.

        Unlike a partial dependence, this never asks about combinations that do not occur.
        """
        rows, own = self._known[:_CURVE_ROWS], self._features[name][0]
        edges = _quantiles(rows[:, own], min(_MOST_BINS, max(len(rows) // 6, 4)))
        if len(edges) < 2:
            edges = np.array([self._known[:, own].min(), self._known[:, own].max()])
        bins = np.searchsorted(edges[1:-1], rows[:, own], side="left")
        low, high = (self._predict(self._moved(rows, name, edges[bins + end])) for end in (0, 1))
        steps = pd.DataFrame(high - low).groupby(bins).mean().reindex(range(len(edges) - 1))
        curve = np.vstack([np.zeros(low.shape[1]), steps.fillna(0).cumsum()])
        places = np.interp(rows[:, own], edges, np.arange(len(edges))) - bins
        at_rows = low + places[:, None] * (high - low)
        on_curve = curve[bins] + places[:, None] * (curve[bins + 1] - curve[bins])
        curve += (at_rows - on_curve).mean(axis=0)
        # Summed steps can overshoot what the model ever predicts, such as a probability of 0.
        ends = np.vstack([low, high])
        return Curve(name, edges.tolist(), curve.clip(ends.min(axis=0), ends.max(axis=0)))

    def _by_category(self, name: str) -> Curve:
        data, steps, place = self._data, self._steps, list(self._columns).index(name)
        words = pd.Series(data.dataset.values[name][data.origins[data.train]])
        common = words.value_counts().index[:_MOST_CATEGORIES].to_numpy(object)
        followers, sources = steps.followers(), source_ranges(steps.encoders)[place]
        means = []
        for code in steps.encoders[place](common):
            rows = self._known[:_PAIR_ROWS].copy()
            for source, value in zip(sources, code, strict=True):
                if (own := np.flatnonzero(followers == source)).size:
                    rows[:, own] += value - rows[:, own[:1]]
            means.append(self._predict(rows).mean(axis=0))
        return Curve(name, common.tolist(), np.array(means))

    def _surface(self, names: tuple[str, str], output: int, interaction: float) -> Surface:
        values = [self._known[:, self._features[name][0]] for name in names]
        first, second = (_quantiles(own, _SURFACE_BINS - 1) for own in values)
        near = [
            np.abs(own[:, None] - grid).argmin(axis=1)
            for own, grid in zip(values, (first, second), strict=True)
        ]
        across, down = np.unique(np.array(near), axis=1)
        # The few rows that each cell averages over are spread from low predictions to high ones.
        rows = self._drawn(self._known, 10 * _SURFACE_ROWS)
        rows = np.tile(rows[np.argsort(self._predict(rows)[:, output])[5::10]], (len(across), 1))
        for name, grid in zip(names, (first[across], second[down]), strict=True):
            rows = self._moved(rows, name, np.repeat(grid, _SURFACE_ROWS))
        predictions = np.full((len(second), len(first)), np.nan)
        predictions[down, across] = (
            self._predict(rows)[:, output].reshape(-1, _SURFACE_ROWS).mean(1)
        )
        return Surface(names, (first, second), predictions, interaction)

    def _main(self, *roles: str) -> list[str]:
        """The columns that matter, from the first, without duplicates and a forecast's own past."""
        leaders = {group[0] for group in self._groups} - {self._data.dataset.target.name}
        shares = {
            name: share
            for name, share in joint_shares(
                self.importance, self.duplicates, names_all=False
            ).items()
            if name in leaders and self._role(name) in roles
        }
        least = _SMALLEST_SHOWN_SHARE * max(shares.values(), default=0)
        return [name for place, name in enumerate(shares) if place < 2 or shares[name] > least]

    def _role(self, name: str) -> str:
        return self._columns[name].role if name in self._columns else "date"

    def _grouped(self) -> list[list[str]]:
        """The columns in groups of duplicates, each of which alone has part of the effect."""
        names = [name for name in self._features if self._role(name) in ("number", "category")]
        names = [name for name in names if name != self._data.dataset.target.name]
        names = names if len(names) <= 2 * _MOST_GROUPS else []
        groups = [[name] for name in self._features if name not in names]
        if not names:
            return groups
        codes = [
            self._known[:, own[0]]
            if self._role(name) == "number"
            else self._known[:, own] @ np.arange(1, len(own) + 1)
            for name, own in zip(names, map(self._features.__getitem__, names), strict=True)
        ]
        ranks = pd.DataFrame(np.column_stack(codes)).rank().to_numpy()
        ranks = ranks - ranks.mean(axis=0)
        ranks /= np.maximum(np.linalg.norm(ranks, axis=0), 1e-300)
        is_free = np.ones(len(names), dtype=bool)
        for place, correlations in enumerate(np.abs(ranks.T @ ranks)):
            if is_free[place]:
                others = np.flatnonzero(is_free & (correlations > _DUPLICATE_CORRELATION))
                members = np.union1d(others, [place])
                is_free[members] = False
                groups.append([names[member] for member in members])
        return groups

    def _encoded(self, cases: Rows) -> Matrix:
        """The features before any principal components, so that each belongs to one column."""
        data, steps = self._data, self._steps
        rows = data.features(cases, replace(steps, components=None) if steps.components else None)
        return rows if data.levels is None else np.column_stack([rows, data.levels[cases]])

    def _predict(self, rows: Matrix) -> Array:
        rows, levels = (rows, None) if self._data.levels is None else (rows[:, :-1], rows[:, -1])
        return self._finish(
            self._steps.components(rows) if self._steps.components else rows, levels
        )

    def _drawn(self, rows: Matrix, size: int) -> Matrix:
        """``size`` of the rows in a new order, with as few repeats as can be."""
        return rows[self._rng.permutation(np.resize(np.arange(rows.shape[0]), size))]

    def _swapped(self, rows: Matrix, donors: Matrix, names: Iterable[str]) -> Matrix:
        """The rows, with these columns and their duplicates taken from the donors."""
        is_swapped = np.zeros(rows.shape[1], dtype=bool)
        for member in chain(*(self._group_of[name] for name in names)):
            is_swapped[self._features[member]] = True
        if sparse.issparse(rows):
            return sparse.csr_array(rows.multiply(~is_swapped) + donors.multiply(is_swapped))
        return np.where(is_swapped, donors, rows)

    def _moved(self, rows: Array, name: str, values: Array) -> Array:
        """The rows with a number set to ``values``. Its past and its duplicates move along."""
        own, moved = self._features[name][0], rows.copy()
        order = np.argsort(self._known[:, own])
        for member in (m for m in self._group_of[name] if self._role(m) == "number"):
            features = self._features[member]
            features = features[self._steps.followers()[features] >= 0]
            known = self._known[order, own], self._known[order, features[0]]
            moved[:, features] += (np.interp(values, *known) - np.interp(rows[:, own], *known))[
                :, None
            ]
        return moved


def _quantiles(values: Array, n_bins: int) -> Array:
    """Values that occur and divide the others evenly. The outermost hundredth is left out."""
    if len(levels := np.unique(values)) <= n_bins + 1:
        return levels
    return np.unique(np.quantile(values, np.linspace(0.01, 0.99, n_bins + 1), method="nearest"))
