"""A fitted model that knows its table: the columns by name, and how they are prepared."""

from __future__ import annotations

import os
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from kelm_models.arrays import Array, Labels, Rows
from kelm_models.data.columns import is_missing
from kelm_models.data.preparation import Preparation, Values
from kelm_models.data.problem import forecast_steps
from kelm_models.data.reading import Source, read_table
from kelm_models.data.series import Forecast
from kelm_models.data.table import Table
from kelm_models.estimators.predictors import Predictor
from kelm_models.estimators.tasks import Task
from kelm_models.estimators.uncertainty import Calibration, Margins

COVERAGE = 0.9


@dataclass
class TableModel:
    """New rows are a file's path, a DataFrame, or an array with the columns ``features``.

    A forecast takes each row as an origin. A row without enough history gets no prediction.
    """

    target: str
    preparation: Preparation
    predictor: Predictor
    task: Task
    uncertainty: Calibration | Margins | None

    @property
    def features(self) -> list[str]:
        return [column.name for column in self.preparation.needed_columns()]

    def predict(self, rows: Source | Array) -> Labels:
        return self.predict_frame(rows)["prediction"].to_numpy()

    def predict_frame(self, rows: Source | Array) -> pd.DataFrame:
        """``prediction``, with its 90% interval or each class's probability, for every row."""
        if not isinstance(rows, str | os.PathLike | pd.DataFrame | Table):
            rows = pd.DataFrame(rows, columns=self.features)
        table = read_table(rows, needs=self.features)
        if not len(table):
            raise ValueError(f"{table.source} has a header and no rows.")
        values = self.preparation.read(table)
        forecast = self.preparation.forecast
        origins = self._origins(forecast, table, values) if forecast else np.arange(len(table))
        frame = self.results(values, origins).set_axis(origins)
        frame = frame.reindex(range(len(table)))
        return frame.set_axis(rows.index) if isinstance(rows, pd.DataFrame) else frame

    def _outputs(self, values: Values, origins: Rows) -> Array:
        outputs = self.predictor(self.preparation.features(values, origins))
        is_change = self.preparation.forecast and self.task.classes is None
        return outputs + values[self.target][origins, None] if is_change else outputs

    def results(self, values: Values, origins: Rows) -> pd.DataFrame:
        outputs = self._outputs(values, origins)
        results: dict[str, Any] = {}
        if forecast := self.preparation.forecast:
            timeline = self.preparation.timeline
            times = timeline.times(values)[origins]
            results["origin"] = timeline.written(times)
            results["target_time"] = timeline.written(forecast.ahead(times))
        results["prediction"] = self.task.decode(outputs)
        if isinstance(self.uncertainty, Margins):
            lower, upper = self.uncertainty.around(outputs, COVERAGE)
            results |= {"lower_90": lower[:, 0], "upper_90": upper[:, 0]}
        elif self.uncertainty and self.task.classes is not None:
            names = (f"probability_{label}" for label in self.task.classes)
            results |= dict(zip(names, self.uncertainty(outputs).T, strict=True))
        return pd.DataFrame(results)

    def _origins(self, forecast: Forecast, table: Table, values: Values) -> Rows:
        target = values[self.target]
        steps = forecast_steps(forecast, self.preparation.timeline.times(values), table)
        if not (is_origin := ~is_missing(target) & (steps >= forecast.lags - 1)).any():
            raise ValueError(
                f"A forecast needs the last {forecast.lags} steps, ending in a row with a known "
                f"{self.target!r}. {table.source} has too few."
            )
        return np.flatnonzero(is_origin)
