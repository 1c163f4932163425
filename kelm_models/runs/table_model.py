"""What a model file holds: the way from a table's columns to predictions, as plain records."""

from __future__ import annotations

import os
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from kelm_models.arrays import Array, Rows
from kelm_models.features.preprocessor import Preprocessor
from kelm_models.features.series import Forecast, forecast_steps
from kelm_models.io.columns import Values, is_missing
from kelm_models.io.reading import Source, read_table
from kelm_models.io.table import Table
from kelm_models.options import FileOptions
from kelm_models.predictors.layers import Predictor
from kelm_models.predictors.tasks import Task
from kelm_models.predictors.uncertainty import ConformalInterval, Uncertainty

COVERAGE = 0.9


@dataclass
class TableModel:
    """A predictor with its table's preprocessing and its uncertainty. It needs no scikit-learn.

    Attributes:
        encoding: The training file's encoding.
        n_numbered: If that file had no header, its number of columns.
    """

    target: str
    preprocessor: Preprocessor
    predictor: Predictor
    task: Task
    uncertainty: Uncertainty | None
    encoding: str | None = None
    n_numbered: int = 0

    @property
    def features(self) -> list[str]:
        return [column.name for column in self.preprocessor.needed_columns()]

    def read(self, rows: Source | Array, options: FileOptions | None = None) -> Table:
        """Read new rows, with what is known of how the training table was written."""
        if not isinstance(rows, str | os.PathLike | pd.DataFrame | Table):
            rows = pd.DataFrame(rows, columns=self.features)
        needs = () if self.n_numbered else self.features
        table = read_table(rows, options, needs=needs, usual_encoding=self.encoding)
        if not len(table):
            raise ValueError(f"{table.source} has a header and no rows.")
        if table.no_header and self.n_numbered and len(table.names) != self.n_numbered:
            names = [str(j + 1) for j in range(self.n_numbered) if str(j + 1) != self.target]
            if len(table.names) != len(names):
                raise ValueError(
                    f"{table.source} has no header and {len(table.names)} columns. It needs the "
                    f"{self.n_numbered} of the training table, or those without the target."
                )
            whole = table.whole and replace(table.whole, names=names)
            table = replace(table, names=names, aliases=(), whole=whole)
        return table

    def predict_frame(self, rows: Source | Array) -> pd.DataFrame:
        """The result columns for every row.

        They are blank for empty rows and totals, and in a forecast for rows with too short a past.
        """
        table = self.read(rows)
        values, forecast = self.preprocessor.read(table), self.preprocessor.forecast
        origins = self._origins(forecast, table, values) if forecast else np.arange(len(table))
        frame, whole = self.results(values, origins), table.whole or table
        if len(frame) < len(whole):
            places = np.searchsorted(whole.lines, table.lines[origins])
            if self.task.classifies:  # a blank would turn the class 1 into 1.0
                frame = frame.astype({"prediction": object})
            frame = frame.set_axis(places).reindex(range(len(whole)))
        return frame.set_axis(rows.index) if isinstance(rows, pd.DataFrame) else frame

    def _outputs(self, values: Values, origins: Rows) -> Array:
        outputs = self.predictor(self.preprocessor.features(values, origins))
        is_change = self.preprocessor.forecast and self.task.classes is None
        return outputs + values[self.target][origins, None] if is_change else outputs

    def results(self, values: Values, origins: Rows) -> pd.DataFrame:
        """The result columns for the rows ``origins`` of a table that is already read."""
        outputs = self._outputs(values, origins)
        results: dict[str, Any] = {}
        if forecast := self.preprocessor.forecast:
            timeline = self.preprocessor.timeline
            times = timeline.times(values)[origins]
            results["origin"] = timeline.written(times)
            results["target_time"] = timeline.written(forecast.ahead(times))
        results["prediction"] = self.task.decode(outputs)
        if isinstance(self.uncertainty, ConformalInterval):
            lower, upper = self.uncertainty.around(outputs, COVERAGE)
            results |= {"lower_90": lower[:, 0], "upper_90": upper[:, 0]}
        elif self.uncertainty and self.task.classes is not None:
            names = (f"probability_{label}" for label in self.task.classes)
            results |= dict(zip(names, self.uncertainty(outputs).T, strict=True))
        return pd.DataFrame(results)

    def _origins(self, forecast: Forecast, table: Table, values: Values) -> Rows:
        target = values[self.target]
        steps = forecast_steps(forecast, self.preprocessor.timeline.times(values), table)
        if not (is_origin := ~is_missing(target) & (steps >= forecast.lags - 1)).any():
            raise ValueError(
                f"A forecast needs the last {forecast.lags} steps, ending in a row with a known "
                f"{self.target!r}. {table.source} has too few."
            )
        return np.flatnonzero(is_origin)
