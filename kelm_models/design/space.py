"""The inputs that a design may take, as a unit cube that the samplers can search."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from kelm_models.arrays import Array, Labels
from kelm_models.design.expressions import Limit
from kelm_models.io.columns import Column, Values, extremes, is_missing
from kelm_models.io.slips import without_slips

# A number is chosen to this many digits of its range.
_DIGITS = 5
# The measured rows obey a linear relation if they stray from it by less than this many deviations.
_EXACT = 0.05
_PROJECTIONS = 12
_MOST_RELATED_COLUMNS = 50


@dataclass(frozen=True)
class Input:
    """A column that a design sets: to one of ``choices``, or else to a number in a range.

    Attributes:
        span: The range of a number in the measured rows.
        is_whole: Whether the measured rows have only whole numbers.
    """

    column: Column
    choices: Sequence[Any] = ()
    low: float = 0
    high: float = 0
    span: tuple[float, float] = (0, 0)
    is_whole: bool = False

    @classmethod
    def of(cls, column: Column, values: Labels) -> Input:
        """A text keeps its commonest value, and a date or a time of day its latest."""
        if column.role == "number":
            span = extremes(known := without_slips(values))
            return cls(column, (), *span, span, not (known % 1).any())
        # A column of words that is mostly blank, as one of treatments may be, can stay blank.
        is_blank = is_missing(values)
        known = values if is_blank.mean() > 0.5 else values[~is_blank]
        if not column.holds_words:
            return cls(column, [extremes(known)[1]])
        common = pd.Series(known).value_counts().index.tolist()
        return cls(column, common[: None if column.role == "category" else 1])

    @property
    def name(self) -> str:
        return self.column.name

    @property
    def is_free(self) -> bool:
        return len(self.choices) > 1 or self.high > self.low

    def within(self, low: float, high: float) -> Input:
        """This number in another range. One value alone is taken as it is, whole or not."""
        if self.is_whole and low < high and math.ceil(low) <= high:
            low, high = math.ceil(low), math.floor(high)
        return replace(self, low=low, high=high, is_whole=self.is_whole and not low % 1)

    def fixed_at(self, value: Any) -> Input:
        is_number = self.column.role == "number"
        return self.within(value, value) if is_number else replace(self, choices=[value])

    def rounded(self, values: Array) -> Array:
        size = math.floor(math.log10(self.high - self.low or 1))
        return values.round(0 if self.is_whole else _DIGITS - 1 - size).clip(self.low, self.high)


class DesignSpace:
    """Turns points of a unit cube into values that keep the linear equalities.

    Those are the user's, and any that all measured rows obey, as the parts of a mixture do.

    Attributes:
        relations: The columns of each relation that was found in the rows.
    """

    def __init__(self, inputs: Sequence[Input], limits: Sequence[Limit], measured: Values) -> None:
        by_name, equalities = {own.name: own for own in inputs}, []
        for limit in limits:
            if not (found := limit.slack.linear) or not found[0].keys() <= by_name.keys():
                continue
            if limit.is_equality:
                equalities.append(found)
            elif len(found[0]) == 1:
                (name,) = found[0]
                by_name[name] = _narrowed(by_name[name], found[0][name], found[1])
        self.inputs = list(by_name.values())
        self.free = [own for own in self.inputs if own.is_free]
        self._numbers = [own for own in self.inputs if own.column.role == "number"]
        names = [own.name for own in self._numbers]
        rows = [
            [*(weights.get(name, 0) for name in names), constant]
            for weights, constant in equalities
        ]
        given = np.reshape(rows, (len(rows), len(names) + 1))
        implied = _relations(np.array([measured[name] for name in names], ndmin=2).T, given)
        self._equalities = np.vstack([given, implied])
        self.relations = [
            [n for n, weight in zip(names, row, strict=False) if weight] for row in implied
        ]

    def decode(self, points: Array) -> dict[str, Labels]:
        values, shares = {}, dict(zip((own.name for own in self.free), points.T, strict=True))
        for own in self.inputs:
            share = shares.get(own.name, np.zeros(len(points)))
            if own.choices:
                places = np.minimum(share * len(own.choices), len(own.choices) - 1).astype(int)
                values[own.name] = np.array(
                    own.choices, object if own.column.holds_words else float
                )[places]
            else:  # The first and the last whole number get as much of the cube as the others.
                margin = own.is_whole / 2
                values[own.name] = own.low - margin + share * (own.high - own.low + 2 * margin)
        if len(self._equalities):
            matrix = self._balanced(np.column_stack([values[own.name] for own in self._numbers]))
            return values | dict(zip((own.name for own in self._numbers), matrix.T, strict=True))
        return values | {own.name: own.rounded(values[own.name]) for own in self._numbers}

    def encode(self, values: Values) -> Array:
        """The points nearest to measured rows."""
        columns = []
        for own in self.free:
            if own.choices:
                places = pd.Index(own.choices).get_indexer(values[own.name]).clip(0)
                columns.append((places + 0.5) / len(own.choices))
            else:
                margin = own.is_whole / 2
                columns.append(
                    (values[own.name] - own.low + margin) / (own.high - own.low + 2 * margin)
                )
        return np.nan_to_num(np.column_stack(columns), nan=0.5).clip(0, 1)

    def held_to_span(self, values: Values) -> dict[str, Labels] | None:
        """The values within the measured ranges, if the user has let any input leave its own."""
        wider = [o for o in self._numbers if o.low < o.span[0] or o.high > o.span[1]]
        held = {own.name: values[own.name].clip(*own.span) for own in wider}
        return {**values, **held} if wider else None

    def _balanced(self, matrix: Array) -> Array:
        """The nearest rounded values that keep the equalities, as far as the ranges allow."""
        weights, constants = self._equalities[:, :-1], self._equalities[:, -1]
        low, high = np.array([(own.low, own.high) for own in self._numbers]).T
        is_whole = np.array([own.is_whole for own in self._numbers])
        for may_move in (high > low, (high > low) & ~is_whole):
            freedom = np.tile(may_move * (high - low) ** 2, (len(matrix), 1))
            for _ in range(_PROJECTIONS):
                scaled = weights * freedom[:, None]
                misses = matrix @ weights.T + constants
                steps = np.linalg.pinv(scaled @ weights.T, hermitian=True) @ misses[..., None]
                moved = matrix - (steps * scaled).sum(axis=1)
                matrix = moved.clip(low, high)
                if not (is_held := (matrix != moved) & (freedom > 0)).any():
                    break
                freedom[is_held] = 0
            matrix = np.where(is_whole, matrix.round(), matrix)
        if len(weights) > 1 and not is_whole.all():  # Rounding would break one to mend another.
            return matrix
        matrix = np.column_stack([*map(Input.rounded, self._numbers, matrix.T, strict=True)])
        for own, constant in zip(weights, constants, strict=True):
            for j in sorted(np.flatnonzero(own), key=lambda j: (not is_whole[j], -abs(own[j]))):
                step = -(matrix @ own + constant) / own[j]
                moved = matrix[:, j] + (step.round() if is_whole[j] else step)
                matrix[:, j] = moved.round(
                    12 - int(math.log10(abs(high[j]) + abs(low[j]) or 1))
                ).clip(low[j], high[j])
        return matrix


def differences(inputs: Sequence[Input], values: Values, other: Mapping[str, Any]) -> Array:
    """For each row and input, how far it is from one other row: by its range, or 1 for a word."""
    columns = [np.zeros(len(next(iter(values.values()))))]
    for own in inputs:
        if own.column.role == "number":
            gap = np.abs(values[own.name] - other[own.name]) / (own.span[1] - own.span[0] or 1)
            columns.append(np.nan_to_num(gap, nan=0.5))
        elif own.column.role == "category":
            columns.append(values[own.name] != other[own.name])
    return np.column_stack(columns)


def _narrowed(own: Input, weight: float, constant: float) -> Input:
    """An input within weight * value + constant >= 0, or as near to that as its range goes."""
    if not weight:
        return own
    end = min(max(-constant / weight, own.low), own.high)
    if own.is_whole:
        end = math.ceil(end) if weight > 0 else math.floor(end)
    return own.within(end, own.high) if weight > 0 else own.within(own.low, end)


def _relations(matrix: Array, given: Array) -> Array:
    """The linear equalities that all rows obey, but those that the ``given`` ones already cover."""
    matrix, none = matrix[~np.isnan(matrix).any(axis=1)], given[:0]
    n_columns = matrix.shape[1]
    if (
        not 2 <= n_columns <= _MOST_RELATED_COLUMNS
        or len(np.unique(matrix, axis=0)) < 2 * n_columns + 5
    ):
        return none
    mean, spread = matrix.mean(axis=0), matrix.std(axis=0)
    standard = (matrix - mean) / np.where(spread > 0, spread, 1)
    variances, axes = np.linalg.eigh(standard.T @ standard / len(matrix) + np.diag(spread == 0))
    axes = axes[:, variances < _EXACT**2].T
    if len(given) and len(axes):
        covered = given[:, :-1] * spread
        turns, sizes, _ = np.linalg.svd(
            axes - axes @ np.linalg.pinv(covered) @ covered, full_matrices=False
        )
        axes = turns[:, sizes > 0.1].T @ axes
    weights = np.where(np.abs(axes) < _EXACT / 10, 0, axes) / np.where(spread > 0, spread, 1)
    return np.column_stack([weights, -weights @ mean]) if len(weights) else none
