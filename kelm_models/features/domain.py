"""What the training rows looked like, and the ways in which a new row lies outside them."""

import sys
import traceback
import warnings
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import islice, takewhile
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse

from kelm_models.arrays import Array, Labels, Mask, Matrix, Rows
from kelm_models.features.preprocessor import Preprocessor
from kelm_models.io.columns import Values
from kelm_models.io.slips import without_slips
from kelm_models.io.table import first_few
from kelm_models.messages import Message, joined
from kelm_models.predictors.limits import REACH
from kelm_models.predictors.neighbourhood import Neighbourhood

NO_INPUTS = Message("all inputs are missing")
_TAIL_ROWS = 5
# A column with fewer gaps than this share has not shown what a gap does to the errors.
USUAL_GAPS = 0.02
# An interval starts to widen at this share of the distance that brings a warning.
_DOUBTFUL_DISTANCE = 0.75
_MOST_REASONS = 3


class OutsideDataWarning(UserWarning):
    """Some rows lie outside the data that the model learned from. The message names the causes.

    Example:
        >>> warnings.simplefilter("default", OutsideDataWarning)  # or "error", or "ignore"
    """


class Inputs(NamedTuple):
    """Rows before they are encoded: a matrix of numbers and times, and the columns of words."""

    numbers: Array
    words: Sequence[Labels] = ()


class Findings(NamedTuple):
    """For each row, how it stands to the training rows.

    Attributes:
        reasons: Why it lies outside them, or ``""``.
        doubts: The share of the target's variance that this leaves unknown.
        distances: Its distance from the nearest of them.
        is_empty: Whether it has no inputs.
    """

    reasons: Labels
    doubts: Array
    distances: Array
    is_empty: Mask


@dataclass
class Domain:
    """The ranges, categories and combinations that a model has learned from.

    Attributes:
        names: The columns of numbers and times, and then those of words.
        span: The lowest and the highest value of each column of numbers.
        margins: How far below and above its span a value may lie.
        categories: For each column of words, its values, or ``None`` if any is in order.
        gap_rates: Each column's share of gaps.
        shares: Each column's share in the predictions. They are equal unless they were measured.
        sources: For each of the model's features, the column that it comes from.
        needs_inputs: Whether a row with only gaps has nothing to be predicted from.
    """

    names: list[str]
    span: Array
    margins: Array
    categories: list[list[str] | None]
    gap_rates: Array
    shares: Array
    neighbourhood: Neighbourhood | None
    sources: list[str]
    needs_inputs: bool = True

    def __post_init__(self) -> None:
        self._seen = [None if words is None else {"", *words} for words in self.categories]
        self._fences = (*self.span, *self.margins)
        self._gap_costs = self.shares * (self.gap_rates < USUAL_GAPS)

    @classmethod
    def of(cls, names: list[str], inputs: Inputs, neighbourhood: Neighbourhood | None) -> Domain:
        """The domain of training rows whose columns are the model's features."""
        span, margins = np.zeros((2, 2, inputs.numbers.shape[1]))
        for place, column in enumerate(inputs.numbers.T):
            span[:, place], margins[:, place] = _span_and_margins(without_slips(column))
        categories: list[list[str] | None] = [sorted(pd.unique(words)) for words in inputs.words]
        gap_rates, shares = _gaps(inputs).mean(axis=0), np.full(len(names), 1 / max(len(names), 1))
        return cls(names, span, margins, categories, gap_rates, shares, neighbourhood, names)

    @classmethod
    def of_table(
        cls, steps: Preprocessor, values: Values, rows: Rows, neighbourhood: Neighbourhood | None
    ) -> Domain:
        """The domain of these rows of a table."""
        numbers, words = steps.input_columns
        domain = cls.of(
            [c.name for c in numbers + words], inputs_of(steps, values, rows), neighbourhood
        )
        # New dates are nearly always later, and new text is nearly always different.
        domain.margins[:, [column.role != "number" for column in numbers]] = np.inf
        if (
            steps.forecast
            and steps.forecast.reads_only_changes
            and numbers[:1] == steps.columns[:1]
        ):
            domain.margins[:, 0] = np.inf
        categories = [
            known if column.role == "category" else None
            for column, known in zip(words, domain.categories, strict=True)
        ]
        needs_inputs = steps.calendar is None
        return replace(
            domain, categories=categories, sources=steps.sources(), needs_inputs=needs_inputs
        )

    def including(self, inputs: Inputs, features: Array) -> Domain:
        """The domain of a model that has learned these rows too."""
        known = np.vstack([self.span, inputs.numbers])
        span = np.array([np.nanmin(known, axis=0), np.nanmax(known, axis=0)])
        pairs = zip(self.categories, inputs.words, strict=True)
        categories = [None if old is None else sorted({*old, *new}) for old, new in pairs]
        near = self.neighbourhood and self.neighbourhood.including(features)
        return replace(self, span=span, categories=categories, neighbourhood=near)

    def check(self, inputs: Inputs, features: Matrix, explains: bool = True) -> Findings:
        """Unless it ``explains``, rows that are merely far from the others get no reason."""
        numbers, (low, high, below, above) = inputs.numbers, self._fences
        # In margins, so that a value is far from 1 on. It is NaN for a gap, which fmax passes over.
        excess = np.fmax((low - numbers) / below, (numbers - high) / above)
        farthest = np.fmax.reduce(excess, axis=1, initial=0)
        doubts, is_strange = np.square(np.minimum(farthest / 2, 1)), farthest > 1
        for share, is_unseen in self._unseen_categories(inputs):
            doubts += is_unseen * max(share, 0.1)
            is_strange |= is_unseen
        reasons, is_empty = np.full(len(numbers), "", dtype=object), np.zeros(len(numbers), bool)
        for row in is_strange.nonzero()[0].tolist():
            found = self._strange_values(inputs, row, excess[row])
            reasons[row] = joined(islice(found, _MOST_REASONS), "; ")

        for name, is_unread in self._unknown_texts(inputs, features):
            doubts += is_unread
            words = Message("{column} has no word that the model knows", column=name)
            reasons[is_unread & (reasons == "")] = np.array([words], object)
        if np.count_nonzero(is_gap := _gaps(inputs)):
            lost, is_empty[:] = is_gap @ self._gap_costs, is_gap.all(axis=1)
            doubts += lost + is_empty
            # In a table that is full of gaps, a row that is mostly gaps is an ordinary one.
            is_mostly_gaps = is_gap.mean(axis=1) > 0.5 + self.gap_rates.mean()
            for row in np.flatnonzero(is_empty | is_mostly_gaps | (lost > 0.5 + 1e-9)).tolist():
                reasons[row] = joined(
                    filter(None, [reasons[row], self._missing(is_gap[row])]), "; "
                )

        near = self.neighbourhood
        distances = near.distances(features) if near else np.zeros(len(numbers))
        if near and np.count_nonzero(distances > _DOUBTFUL_DISTANCE * near.limit):
            doubts += np.clip(distances / near.limit - _DOUBTFUL_DISTANCE, 0, 1) ** 2
            rows = np.flatnonzero((distances > near.limit) & (reasons == "") & explains)
            reasons[rows] = [*map(self._combination, near.contributions(features[rows]))]
        return Findings(reasons, np.minimum(doubts, 1), distances, is_empty)

    def _unseen_categories(self, inputs: Inputs) -> Iterator[tuple[float, Mask]]:
        """For each column that has any, its share and the rows that have one."""
        shares = self.shares[inputs.numbers.shape[1] :]
        for share, seen, words in zip(shares, self._seen, inputs.words, strict=True):
            if seen is not None and not seen.issuperset(words):
                yield share, np.array([word not in seen for word in words])

    def _unknown_texts(self, inputs: Inputs, features: Matrix) -> Iterator[tuple[str, Mask]]:
        """If text is the main input, its column and the rows in which it gives no feature."""
        for place, (seen, words) in enumerate(
            zip(self._seen, inputs.words, strict=True), inputs.numbers.shape[1]
        ):
            if seen is not None:
                continue
            if sparse.issparse(features):
                yield self.names[place], (np.diff(features.indptr) == 0) & (words != "")
            elif self.shares[place] > 0.5 and self.names[place] in self.sources:
                own = features[:, np.array(self.sources) == self.names[place]]
                yield self.names[place], ~own.any(axis=1) & (words != "")

    def _strange_values(self, inputs: Inputs, row: int, excess: Array) -> Iterator[str]:
        for place in np.flatnonzero(excess > 1).tolist():
            value, (low, high) = inputs.numbers[row, place], self.span[:, place]
            yield Message(
                "{column} is {value:g}, far outside its training range {low:g} to {high:g}",
                column=self.names[place],
                value=value,
                low=low,
                high=high,
            )
        for name, seen, words in zip(
            self.names[len(excess) :], self._seen, inputs.words, strict=True
        ):
            if seen is not None and words[row] not in seen:
                yield Message(
                    "{column} has the unseen category {word!r}", column=name, word=words[row][:40]
                )

    def _missing(self, is_gap: Mask) -> str:
        if is_gap.all():
            return NO_INPUTS
        places = np.flatnonzero(is_gap)
        names = [
            self.names[place] for place in places[np.argsort(-self.shares[places], kind="stable")]
        ]
        if is_gap.mean() > 0.5:
            return Message("most inputs are missing: {columns}", columns=first_few(names, 5))
        return Message("the main inputs are missing: {columns}", columns=first_few(names, 5))

    def _combination(self, contributions: Array) -> str:
        parts: dict[str, float] = {}
        for place in np.argsort(-contributions)[:10].tolist():
            parts[self.sources[place]] = parts.get(self.sources[place], 0) + contributions[place]
        names = sorted(parts, key=parts.__getitem__, reverse=True)[:2]
        described = [*map(self._with_range, names)]
        if len(names) == 1 or parts[names[1]] < 0.1 * parts[names[0]]:
            return Message("{column} has a value unlike the training rows'", column=described[0])
        return Message(
            "unseen combination of {first} and {second}", first=described[0], second=described[1]
        )

    def _with_range(self, name: str) -> str:
        ranged = self.names[: self.span.shape[1]]
        if name not in ranged or np.isinf(self.margins[0, place := ranged.index(name)]):
            return name
        low, high = self.span[:, place]
        return Message("{column} (trained on {low:g} to {high:g})", column=name, low=low, high=high)


def inputs_of(steps: Preprocessor, values: Values, rows: Rows) -> Inputs:
    numbers, words = steps.input_columns
    matrix = np.array([values[c.name][rows] for c in numbers]).reshape(len(numbers), len(rows))
    return Inputs(matrix.T, [values[column.name][rows] for column in words])


def warn_outside(reasons: Labels) -> None:
    """Warn of the rows that have a reason, if any do."""
    if (rows := (reasons != "").nonzero()[0]).size:
        warnings.warn(
            f"{len(rows):,} of {len(reasons):,} row(s) lie outside the training data, so their "
            f"predictions are unreliable. The first is at position {rows[0]}: {reasons[rows[0]]}.",
            OutsideDataWarning,
            stacklevel=_depth_in_package(),
        )


def _depth_in_package() -> int:
    """The ``stacklevel`` of the user's own line."""
    modules = (
        frame.f_globals.get("__name__", "") for frame, _ in traceback.walk_stack(sys._getframe(1))
    )
    return 1 + len(list(takewhile(lambda name: name.startswith("kelm_models."), modules)))


def _gaps(inputs: Inputs) -> Mask:
    is_gap = np.isnan(inputs.numbers)
    return np.column_stack([is_gap, *(w == "" for w in inputs.words)]) if inputs.words else is_gap


def _span_and_margins(values: Array) -> tuple[Array, Array]:
    """A margin is as far as a model is followed, or more past a long tail, up to two ranges."""
    if not len(values):
        return np.zeros(2), np.full(2, np.inf)
    inner = min(_TAIL_ROWS, len(values)) - 1
    places = [0, inner, -1 - inner, -1]
    low, inner_low, inner_high, high = np.partition(values, places)[places]
    width = max(high - low, 1e-9 * abs(high), 1e-100)
    tails = 2 * np.array([inner_low - low, high - inner_high])
    margins = np.maximum(tails, REACH * width)
    # Below an amount there is little room: a wrong sign or a slipped point is not far in ranges.
    if low >= 0 and high > low:
        has_floor = low > 0.1 * width and inner_low < 1.5 * low
        margins[0] = min(margins[0], low * 2 / 3 if has_floor else low + 0.05 * width)
    return np.array([low, high]), margins
