"""The model of a forecast or a soft sensor: from recent rows to each origin's steps."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd

from kelm_models.arrays import Array, Labels, Mask, Rows
from kelm_models.features.series.checks import findings_for, table_faults, without_glitches
from kelm_models.features.series.forecast import Forecast
from kelm_models.features.series.history import Cases, Grid, History
from kelm_models.features.series.recent import with_history
from kelm_models.io.columns import Values, is_missing
from kelm_models.io.table import Table
from kelm_models.io.time_spelling import with_written_times
from kelm_models.options import PredictOptions
from kelm_models.predictors.adaptive import AdaptiveInterval, excess_of
from kelm_models.predictors.intervals import USUAL_COVERAGE
from kelm_models.runs.table_model import AS_USUAL, TableModel, places_in_whole

MOST_FORECASTS = 2_000_000
_BLOCK_VALUES = 4_000_000


@dataclass
class SeriesModel(TableModel):
    """A model whose preprocessor has a forecast.

    Attributes:
        recent: If the lags were chosen, each needed column in the latest rows that the run has.
            They go before a table that follows on, which need not hold weeks of history.
        density: The usual share of the latest steps that had data, in the training rows.
    """

    recent: list[Labels] | None = None
    density: float = 0.0

    @property
    def forecast(self) -> Forecast:
        assert self.preprocessor.forecast is not None
        return self.preprocessor.forecast

    def laid_out(self, table: Table) -> tuple[Values, Grid]:
        """The values of a table's rows, and then of the remembered rows that lead up to it."""
        steps, values = self.preprocessor, self.preprocessor.read(table)
        grid = steps.history(values, table.place_of).grid
        if self.recent is None:
            return values, grid
        values = with_history(steps, values, grid, self.recent)
        return values, steps.history(values).grid

    def predict_frame(self, table: Table, asked: PredictOptions = AS_USUAL) -> pd.DataFrame:
        """The result columns for each origin and step, indexed by the origin's row.

        With a single step every row has its place, and is blank if it cannot be an origin.
        """
        forecast, timeline = self.forecast, self.preprocessor.timeline
        values, grid = self.laid_out(table)
        cases, beside = self._cases_in(table, values, grid)
        frame, like = self.forecasts(values, cases, asked), None
        if not forecast.is_earlier:
            faults = table_faults(self.preprocessor, values, grid, cases.origins)
            frame["warning"] = frame["warning"].mask(frame["warning"] == "", faults)
            like = table
        frame = with_written_times(frame, timeline, like, grid.times[: len(table)])
        if forecast.first == forecast.last:
            frame = self._for_each_row(frame, table, beside)
        else:
            frame = self._with_every_series(frame.set_axis(beside), table, grid)
        if series := timeline.series:
            labels = (table.whole or table).column(series.name_in(table))
            frame.insert(0, series.name, labels.iloc[frame.index].array, allow_duplicates=True)
        return (
            frame.drop(columns="step") if forecast.is_earlier else frame.astype({"step": "Int64"})
        )

    def _cases_in(self, table: Table, values: Values, grid: Grid) -> tuple[Cases, Rows]:
        """A table's cases, and the row that each is written beside.

        A series that the table gives only plans for is forecast from its last remembered row.
        """
        own = self.cases(values, grid, np.arange(len(table)))
        others = np.arange(len(table), len(grid.times))
        others = others[~np.isin(grid.series[others], grid.series[own.origins])]
        others = self.forecast.origins(grid, self._are_measured(values), others)
        ages = pd.Series(grid.ages[others], others)
        lasts = np.sort(ages.groupby(grid.series[others]).idxmax().to_numpy(np.intp))
        targets = grid.targets(earlier := self.cases(values, grid, lasts))
        planned = np.flatnonzero((targets >= 0) & (targets < len(table)))
        cases = Cases(*map(np.append, own, earlier.take(planned), strict=True))
        if not len(cases.steps):
            known = f", ending in a row with a known {self.target!r}" * (self.forecast.last > 0)
            raise ValueError(
                f"A forecast needs the last {self.forecast.least} steps{known}. "
                f"{table.source} has too few."
            )
        return cases, np.append(own.origins, targets[planned])

    def _with_every_series(self, frame: pd.DataFrame, table: Table, grid: Grid) -> pd.DataFrame:
        """Add a blank row for each series without an origin. The index is the whole table's."""
        rows = pd.Series(np.flatnonzero(grid.ages[: len(table)] >= 0))
        rows = rows[~np.isin(grid.series[rows], grid.series[frame.index])]
        if len(left := rows.groupby(grid.series[rows]).last().to_numpy()):
            beside, every = np.append(frame.index, left), np.arange(len(frame))
            frame = self._spread(frame, every, len(beside)).set_axis(beside)
            frame = frame.fillna({"warning": "this series has too little known past"})
        frame = frame.sort_index(kind="stable")
        return frame.set_axis(places_in_whole(table, frame.index))

    def cases(self, values: Values, grid: Grid, rows: Rows) -> Cases:
        """Every step from those of the rows that can be an origin."""
        forecast = self.forecast
        if (n := len(rows) * (forecast.last + 1 - forecast.first)) > MOST_FORECASTS:
            raise ValueError(
                f"Every row is an origin, which makes {n:,} forecasts, past the limit of "
                f"{MOST_FORECASTS:,}. Give fewer rows."
            )
        return forecast.cases(grid, self._are_measured(values), rows)

    def _are_measured(self, values: Values) -> Mask:
        """Which rows have the target. A soft sensor needs none, so to it all rows count."""
        if self.forecast.last:
            return ~is_missing(values[self.target])
        return np.ones(len(self.preprocessor.timeline.labels(values)), bool)

    def cases_for(self, values: Values, grid: Grid, rows: Rows) -> tuple[Cases, Rows]:
        """The forecasts of these rows in the order of their origins, and the row of each."""
        forecast, rows = self.forecast, rows[grid.ages[rows] >= 0]
        steps = np.arange(forecast.first, forecast.last + 1)
        rows = rows[-(MOST_FORECASTS // len(steps)) :]
        origins = np.unique(grid.rows[grid.places[rows, None] - steps])
        origins = origins[origins >= 0]
        origins = origins[np.argsort(grid.times[origins], kind="stable")]
        cases = forecast.cases(grid, self._are_measured(values), origins)
        wanted = np.flatnonzero(np.isin(targets := grid.targets(cases), rows))
        return cases.take(wanted), targets[wanted]

    def forecasts(
        self, values: Values, cases: Cases, asked: PredictOptions = AS_USUAL
    ) -> pd.DataFrame:
        """The result columns of these cases, with their times as numbers."""
        return self._with_bounds(self._with_margins(values, cases, asked), values, cases, asked)

    def tested(self, values: Values, cases: Cases, actual: Labels) -> tuple[Self, pd.DataFrame]:
        """The model whose intervals have met these measurements one by one, and its forecasts."""
        frame, model = self._with_margins(values, cases, AS_USUAL), self
        if isinstance(interval := self.uncertainty, AdaptiveInterval):
            excess = excess_of(
                actual - frame["prediction"].to_numpy(), *frame[["below", "above"]].T.to_numpy()
            )
            series = self.preprocessor.timeline.labels(values)[cases.origins]
            times = frame["origin"].to_numpy(), frame["target_time"].to_numpy()
            model = replace(self, uncertainty=interval.adapted(series, *times, excess))
        return model, model._with_bounds(frame, values, cases, AS_USUAL, frame["origin"].to_numpy())

    def _with_bounds(
        self,
        frame: pd.DataFrame,
        values: Values,
        cases: Cases,
        asked: PredictOptions,
        origins: Array | None = None,
    ) -> pd.DataFrame:
        if self.task.classifies:
            return frame
        timeline, factors = self.preprocessor.timeline, np.ones(len(frame))
        if isinstance(self.uncertainty, AdaptiveInterval):
            if origins is None:  # a new table's row numbers say nothing of when it is from
                origins = frame["origin"].to_numpy() + (0 if timeline.columns else np.inf)
            factors = self.uncertainty.factors(timeline.labels(values)[cases.origins], origins)
        margins = [
            (frame[name] * factors).to_numpy()[:, None]
            for name in ("below", "above")
            if name in frame
        ]
        numbers = self._numbers(frame[["prediction"]].to_numpy(), margins, asked)
        return frame[["origin", "target_time", "step"]].assign(**numbers, warning=frame["warning"])

    def _with_margins(self, values: Values, cases: Cases, asked: PredictOptions) -> pd.DataFrame:
        """The result columns, but with the margins ``below`` and ``above`` before their factors."""
        steps, forecast = self.preprocessor, self.forecast
        assert self.domain is not None
        guarded, is_glitch = values, np.zeros(len(steps.timeline.labels(values)), bool)
        if self.limits and self.target in self.domain.names:  # formats 1 and 2 had no guard
            guarded, is_glitch = without_glitches(steps, self.domain, values)
        inputs = values if forecast.is_earlier else guarded
        history = steps.history(inputs)
        size, grid = max(_BLOCK_VALUES // len(steps.owners), 1), history.grid
        blocks = (cases.take(slice(at, at + size)) for at in range(0, len(cases.steps), size))
        frames = [self._block(inputs, guarded, history, block, asked) for block in blocks]
        frame = pd.concat(frames, ignore_index=True)
        if not forecast.is_earlier and (glitches := np.flatnonzero(is_glitch[cases.origins])).size:
            frame.loc[glitches, "warning"] = [
                f"{self.target} is {value:g}, which looks like a glitch and was passed over"
                for value in values[self.target][cases.origins[glitches]]
            ]
        origins, rows = grid.times[cases.origins], grid.targets(cases)
        times = forecast.clock.ahead(origins, cases.steps)
        if not forecast.is_earlier:  # the table knows its own holidays
            times = np.where(rows >= 0, grid.times[rows], times)
        stamps = {"origin": origins, "target_time": times, "step": cases.steps}
        return pd.DataFrame(stamps).join(frame)

    def _block(
        self, values: Values, guarded: Values, history: History, cases: Cases, asked: PredictOptions
    ) -> pd.DataFrame:
        steps, forecast = self.preprocessor, self.forecast
        features = steps.forecast_features(history, cases)
        assert self.domain is not None
        findings, lacks = findings_for(
            steps, self.domain, self.density, values, history.grid, cases, features
        )
        outputs, columns = self.predictor(features), dict[str, Any]()
        if self.task.classifies:
            columns = self._classes(outputs, asked)
        else:
            levels = guarded[self.target][cases.origins] if forecast.last else None
            columns["prediction"] = self._limited(outputs, levels)[:, 0]
            margins: Any = self._margins(features, outputs, findings, asked)
            if isinstance(self.uncertainty, AdaptiveInterval):
                conditions = forecast.conditions(steps.calendar, history, cases)
                coverage = asked.coverage or USUAL_COVERAGE
                margins = self.uncertainty.margins(coverage, conditions, findings.doubts)
            for name, own in zip(("below", "above"), margins, strict=False):
                columns[name] = np.broadcast_to(np.ravel(own), len(outputs))
        frame = self._frame(columns, findings)
        if (is_lacking := lacks != "").any():
            kept = np.flatnonzero(~is_lacking)
            frame = self._spread(frame.iloc[kept], kept, len(frame))
            frame.loc[is_lacking, "warning"] = lacks[is_lacking]
        return frame
