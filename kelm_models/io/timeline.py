"""When each row of a table happened."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from kelm_models.arrays import Array
from kelm_models.io.columns import Column, Values
from kelm_models.io.dates import as_moments
from kelm_models.io.numbers import written


@dataclass
class Timeline:
    """When each row happened: by a column, a date with its time of day, or else by its number."""

    columns: list[Column]

    @property
    def has_dates(self) -> bool:
        return bool(self.columns) and self.columns[0].role == "date"

    def times(self, values: Values) -> Array:
        if not self.columns:
            return np.arange(1.0, len(next(iter(values.values()))) + 1)
        return np.sum([values[column.name] for column in self.columns], axis=0)

    def written(self, times: Array) -> list[str]:
        if self.has_dates:
            return as_moments(times).astype(str).where(~np.isnan(times), "").tolist()
        return ["" if np.isnan(time) else written(time) for time in times.round(9).tolist()]
