"""A data set divided into training and test rows, as features and targets."""

from collections.abc import Collection
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from kelm_models.arrays import Array, Fold, Labels, Mask, Matrix, Rows
from kelm_models.features.preprocessor import Preprocessor
from kelm_models.features.series.history import Cases, History
from kelm_models.features.series.recognition import looks_like_series
from kelm_models.features.series.split import SeriesSplit
from kelm_models.features.splits import ForwardSplit, copies, random_holdout
from kelm_models.io.columns import is_missing
from kelm_models.io.dataset import Dataset
from kelm_models.io.subjects import near_identical_rows
from kelm_models.io.table import Table

_FEWEST_ROWS = 10


class Holdout(NamedTuple):
    """A split that is already settled: its kind, and which of a data set's rows are test rows."""

    split: str
    is_test: Mask

    @classmethod
    def shared(cls, dataset: Dataset, seed: int) -> Holdout:
        """One split for several targets, of the rows that have any of them."""
        split, labels = _choose_split(dataset)
        targets = np.column_stack([dataset.values[column.name] for column in dataset.targets])
        rows, groups = _cases(dataset, split, labels, ~np.isnan(targets).all(axis=1))
        _, test = _hold_out(dataset, split, rows, targets[rows, 0], groups, seed)
        return cls(split, np.isin(np.arange(len(targets)), rows[test]))


@dataclass(frozen=True)
class SplitData:
    """The features ``X`` and targets ``y`` of a data set, divided into training and test cases.

    A case is a row that can be learned from or scored. In a forecast it is an origin and a step,
    the training cases come first, and ``X`` holds only theirs.

    Attributes:
        split: ``"random"``, ``"time"`` or ``"group"``.
        train: The positions of the training cases.
        test: The positions of the test cases.
        rows: The data set's row that holds each case's target.
        origins: The row that each case is predicted from. It differs only in a forecast.
        groups: Each case's group, or its time.
        previous: In a time split, the last target known before each case.
        steps: In a forecast, how far each case lies ahead of its origin.
        history: In a forecast, the rows as the features read them.
        n_train_rows: In a forecast, the rows that the training cases were drawn from.
    """

    dataset: Dataset
    split: str
    preprocessor: Preprocessor
    rows: Rows
    origins: Rows
    X: Matrix
    y: Labels
    train: Rows
    test: Rows
    groups: Labels | None
    previous: Labels | None
    steps: Rows | None = None
    history: History | None = None
    n_train_rows: int | None = None

    @classmethod
    def of(
        cls,
        dataset: Dataset,
        seed: int,
        may_be_sparse: bool,
        keep: Collection[str] = (),
        holdout: Holdout | None = None,
        preprocessor: Preprocessor | None = None,
        takes_many: bool = False,
    ) -> SplitData:
        """Split a data set and fit its preprocessor, unless either is given.

        A model that ``takes_many`` cases gets more of a forecast's steps to learn from.
        """
        options, values, timeline = dataset.options, dataset.values, dataset.timeline
        target = dataset.target.name
        split, labels = _choose_split(dataset, holdout and holdout.split)
        y = values[target]
        is_known = ~is_missing(y)
        if dataset.classifies:
            y = pd.Series(y, dtype=object).map(dataset.spellings).to_numpy(object)
        if options.steps:
            return cls._of_series(dataset, y, holdout, preprocessor, takes_many)
        times, columns = timeline.times(values), dataset.features
        rows, groups = _cases(dataset, split, labels, is_known)
        if not columns and not timeline.has_dates:
            raise ValueError(
                f"{dataset.table.source} has no column left to predict {target!r} from"
                + "".join(f"; {name} is left out ({why})" for name, why in dataset.left_out.items())
                + ". --role keeps a column, and --horizon forecasts a series from its own past."
            )

        if holdout:
            train, test = (np.flatnonzero(holdout.is_test[rows] == side) for side in (False, True))
        else:
            train, test = _hold_out(dataset, split, rows, y[rows], groups, seed)
        _check_enough(dataset, y[rows[train]])
        preprocessor = preprocessor or Preprocessor.fit(
            columns,
            timeline,
            values,
            rows[train],
            may_be_sparse=may_be_sparse,
            max_correlation=options.max_correlation,
            pca=options.pca,
            keep=keep,
        )
        previous = None
        if split == "time":
            previous = y[rows[np.maximum(np.searchsorted(times[rows], times[rows]) - 1, 0)]]
        X = preprocessor.features(values, rows)
        return cls(
            dataset, split, preprocessor, rows, rows, X, y[rows], train, test, groups, previous
        )

    @classmethod
    def _of_series(
        cls,
        dataset: Dataset,
        y: Labels,
        holdout: Holdout | None,
        preprocessor: Preprocessor | None,
        takes_many: bool,
    ) -> SplitData:
        series = SeriesSplit(dataset, y, preprocessor)
        times = dataset.timeline.times(dataset.values)
        rows = series.rows
        if holdout:
            test_rows = rows[holdout.is_test[rows]]
        else:
            test_rows = rows[_hold_out(dataset, "time", rows, y[rows], times[rows], 0)[1]]
        steps, history, cases, X, n_train_rows = series.cases(test_rows, takes_many)
        rows = history.grid.targets(cases)
        train, test = np.split(np.arange(len(rows)), [len(X)])
        _check_enough(dataset, y[np.unique(rows[train])])
        previous = y[cases.origins] if dataset.options.steps[0] else None
        found = dataset, "time", steps, rows, cases.origins, X, y[rows], train, test, times[rows]
        return cls(*found, previous, cases.steps, history, n_train_rows)

    @property
    def levels(self) -> Array | None:
        """In a forecast of numbers, the target at each origin.

        The model learns the change from it, which stays valid when the series drifts.
        """
        is_change = self.preprocessor.forecast and not self.dataset.classifies
        return self.previous if is_change else None

    @property
    def row_counts(self) -> dict[str, int]:
        n_train = self.n_train_rows or len(self.train)
        return {"train": n_train, "test": len(np.unique(self.rows[self.test]))}

    def n_rows_of(self, cases: Rows) -> int:
        """How many training rows these training cases stand for."""
        if len(cases) == len(self.train):
            return self.row_counts["train"]
        return len(np.unique(self.rows[cases]))

    def forecasts(self, cases: Rows) -> Cases:
        assert self.steps is not None
        return Cases(self.origins[cases], self.steps[cases])

    def features(self, cases: Rows, preprocessor: Preprocessor | None = None) -> Matrix:
        """The features of these cases, or those that another ``preprocessor`` gives them."""
        if not preprocessor and cases.max(initial=0) < self.X.shape[0]:
            return self.X[cases]
        steps = preprocessor or self.preprocessor
        if self.history:
            return steps.forecast_features(self.history, self.forecasts(cases))
        return steps.features(self.dataset.values, self.origins[cases])

    def to_learn(self, cases: Rows) -> tuple[Matrix, Labels]:
        """The features of these cases, and the targets that the model learns."""
        y = self.y[cases] if self.levels is None else self.y[cases] - self.levels[cases]
        return self.features(cases), y

    def with_test(self, cases: Rows) -> Rows:
        """The training cases and these test cases, of which a forecast takes a like sample."""
        if self.n_train_rows and len(cases):
            n_rows = len(np.unique(self.rows[cases]))
            size = round(len(self.train) * n_rows / self.n_train_rows)
            cases = np.random.default_rng(0).permutation(cases)[:size]
            cases = cases[np.argsort(np.asarray(self.groups)[cases], kind="stable")]
            return np.append(self.train, cases)
        return np.union1d(self.train, cases)

    @property
    def cv(self) -> Any:
        folds = self.dataset.options.folds
        if self.split != "time":
            return folds
        if self.history is None or self.groups is None:
            return ForwardSplit(folds)
        # A fold learns no target that is later than the origin of one of its held-out cases.
        targets = self.groups[self.train]
        origins = self.history.grid.times[self.origins[self.train]]
        moments = np.unique(targets)
        gap = int(np.max(np.searchsorted(moments, targets) - np.searchsorted(moments, origins)))
        return ForwardSplit(folds, gap=gap)

    def feature_columns(self) -> list[str]:
        """The names of the columns that the model needs, in the table's order."""
        used = {column.name for column in self.preprocessor.needed_columns()}
        return [name for name in self.dataset.table.names if name in used]

    def written(self, rows: Rows) -> Table:
        """Test rows of the data set as they were written."""
        table, other = self.dataset.table, self.dataset.test_table
        part = other.take(rows - len(table)) if other else table.take(rows)
        return replace(
            part, columns=part.as_written() if len(rows) else part.columns, raw_cells=None
        )


def _choose_split(dataset: Dataset, settled: str | None = None) -> tuple[str, Labels | None]:
    """The kind of split that makes the test resemble new rows, and each row's group for it."""
    options, n_rows = dataset.options, len(dataset.table)
    if dataset.group:
        return "group", dataset.values[dataset.group.name]
    if options.split or dataset.timeline.columns or options.steps:
        return options.split or "time", None
    if settled == "random":
        return settled, None
    numbers = [dataset.values[c.name] for c in dataset.features if c.role == "number"]
    own = [values[:n_rows] for values in numbers]
    if (labels := near_identical_rows(own)) is not None:
        n_test_rows = len(numbers[0]) - n_rows
        return "group", np.append(labels, labels.max() + 1 + np.arange(n_test_rows))
    if settled:
        return "random", None
    if looks_like_series(own, dataset.values[dataset.target.name][:n_rows]):
        raise ValueError(
            f"The rows of {dataset.table.source} look like a time series: the target and half of "
            "the numbers drift from row to row, which a random split would flatter. If the rows "
            "are in the order of time, add --split time. If they are only sorted, add "
            "--split random."
        )
    return "random", None


def _cases(
    dataset: Dataset, split: str, labels: Labels | None, is_known: Mask
) -> tuple[Rows, Labels | None]:
    """The known rows that have a time, in its order if the split is by time; and their groups."""
    times = dataset.timeline.times(dataset.values)
    rows = np.flatnonzero(is_known & ~np.isnan(times))
    if split != "time":
        return rows, None if labels is None else labels[rows]
    rows = rows[np.argsort(times[rows], kind="stable")]
    return rows, times[rows]


def _hold_out(
    dataset: Dataset, split: str, rows: Rows, y: Labels, groups: Labels | None, seed: int
) -> Fold:
    cases, test_size = np.arange(len(rows)), dataset.options.test_size
    if dataset.test_table is not None:
        is_test = rows >= len(dataset.table)
        if not is_test.any():
            raise ValueError(f"{dataset.test_table.source} has no row that can be scored.")
        return cases[~is_test], cases[is_test]
    _check_enough(dataset, y)
    if groups is not None and split == "time":
        n_test = int(np.ceil(round(len(rows) * test_size, 6)))
        cut = np.searchsorted(groups, groups[-n_test]) if n_test else len(rows)
        return cases[:cut], cases[cut:]
    if groups is not None:
        labels = pd.factorize(groups)[0]
        if labels.max() < 2:
            raise ValueError(f"Too few groups: {labels.max() + 1} cannot be split and validated.")
        return random_holdout(labels, test_size, seed)
    codes = [pd.factorize(dataset.values[c.name][rows])[0] for c in dataset.features]
    labels = copies(np.column_stack(codes))
    if [column.role for column in dataset.features] == ["category"] and codes[0].max():
        labels = cases  # a category can be learned only from rows of its own
    if labels.max() < 2:
        raise ValueError(f"Too few rows: {labels.max() + 1} have different features.")
    return random_holdout(labels, test_size, seed, y if dataset.classifies else None)


def _check_enough(dataset: Dataset, y: Labels) -> None:
    source, target = dataset.table.source, dataset.target.name
    if len(y) < _FEWEST_ROWS * max(0.5, 1 - dataset.options.test_size):
        raise ValueError(
            f"Too few rows: {source} has {len(y)} to learn {target!r} from, and tuning needs "
            f"{_FEWEST_ROWS}."
        )
    n_values = len(pd.unique(y))
    if dataset.classifies and n_values > max(len(y) / 2, _FEWEST_ROWS):
        raise ValueError(f"{target!r} has {n_values} classes in {len(y)} rows, too many to learn.")
    if n_values < 2:
        raise ValueError(
            f"{target!r} is the same in every training row, so there is nothing to learn."
        )
