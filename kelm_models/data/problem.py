"""A table divided into features and a target, and into training and test rows."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from kelm_models.arrays import Array, Rows
from kelm_models.data.splits import identical_rows, random_holdout
from kelm_models.data.table import Table, unnamed

_FEWEST_ROWS = 10


@dataclass(frozen=True)
class Problem:
    table: Table
    features: list[str]
    target: str
    X: Array
    y: Array
    train: Rows
    test: Rows

    @classmethod
    def of(
        cls, table: Table, target: str, drop: Sequence[str], test_size: float, seed: int
    ) -> Problem:
        is_last = target == "last" and not table.has(target)
        target_column = len(table.names) - 1 if is_last else table.find(target)
        target = table.names[target_column]
        left_out = {target_column, *map(table.find, drop)}
        if table.names[0] == unnamed(0):  # the row numbers that pandas and R save
            left_out.add(0)
        features = [name for index, name in enumerate(table.names) if index not in left_out]
        if not features:
            raise ValueError(f"{table.source} has no column left to predict {target!r} from.")
        if not 0 <= test_size < 1:
            raise ValueError(f"--test-size must be at least 0 and below 1, got {test_size}.")
        try:
            values = table.numbers([*features, target])
        except ValueError as error:
            raise ValueError(
                f"{error} Correct the file, or leave a feature out with --drop."
            ) from None
        X, y = values[:, :-1], values[:, -1]
        labels = identical_rows(X)
        if (n_distinct := len(np.unique(labels))) < _FEWEST_ROWS:
            raise ValueError(
                f"Too few rows: {table.source} has {n_distinct} with different features, and "
                f"tuning needs at least {_FEWEST_ROWS}."
            )
        if not np.ptp(y):
            raise ValueError(
                f"{target!r} is the same in every row, so there is nothing to predict."
            )
        return cls(table, features, target, X, y, *random_holdout(labels, test_size, seed))

    def rows(self, rows: Rows) -> tuple[Array, Array]:
        return self.X[rows], self.y[rows]
