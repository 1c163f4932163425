"""The model of a forecast or a soft sensor: from recent rows to each origin's steps."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd

from kelm_models.arrays import Array, Labels, Mask, Rows
from kelm_models.features.domain import USUAL_GAPS, Findings, inputs_of
from kelm_models.features.series.forecast import Forecast
from kelm_models.features.series.history import Cases, Grid, History
from kelm_models.io.columns import Values, is_missing
from kelm_models.io.reading import Source
from kelm_models.io.table import Table
from kelm_models.io.time_spelling import with_written_times
from kelm_models.options import PredictOptions
from kelm_models.predictors.adaptive import AdaptiveInterval, excess_of
from kelm_models.predictors.intervals import USUAL_COVERAGE
from kelm_models.predictors.limits import REACH, Clamp
from kelm_models.runs.table_model import AS_USUAL, TableModel

MOST_FORECASTS = 2_000_000
_BLOCK_VALUES = 4_000_000
_KEPT_MEMORIES = 4


@dataclass
class SeriesModel(TableModel):
    """A model whose preprocessor has a forecast.

    Attributes:
        recent: If the lags were chosen, each needed column in the latest rows that the run has.
            They go before a table that follows on, which need not hold weeks of history.
    """

    recent: list[Labels] | None = None

    @property
    def forecast(self) -> Forecast:
        assert self.preprocessor.forecast is not None
        return self.preprocessor.forecast

    def remembering(self, values: Values) -> Self:
        """This model with the latest of these rows. Without times, none can be told to follow."""
        steps = self.preprocessor
        if not steps.timeline.columns:
            return self
        grid, n_steps = steps.history(values).grid, _KEPT_MEMORIES * self.forecast.memory
        ends = pd.Series(grid.ages).groupby(grid.series).transform("max").to_numpy()
        rows = np.flatnonzero(grid.ages >= np.maximum(ends - n_steps - self.forecast.last, 0))
        rows = rows[np.argsort(grid.places[rows])]
        return replace(self, recent=[values[name][rows] for name in self.features])

    def laid_out(self, table: Table) -> tuple[Values, Grid]:
        """The values of a table's rows, and then of the remembered rows that lead up to it."""
        steps, values = self.preprocessor, self.preprocessor.read(table)
        grid = steps.history(values, table.place_of).grid
        if self.recent is None:
            return values, grid
        recent = {c.name: c.gaps(len(self.recent[0])) for c in steps.columns}
        recent |= {
            n: own.astype(values[n].dtype)
            for n, own in zip(self.features, self.recent, strict=True)
        }
        rows = self._leading_up(recent, values, grid)
        values = {name: np.append(own, recent[name][rows]) for name, own in values.items()}
        return values, steps.history(values).grid

    def predict_frame(self, rows: Source | Array, asked: PredictOptions = AS_USUAL) -> pd.DataFrame:
        """The result columns for each origin and step, indexed by the origin's row.

        With a single step every row has its place, and is blank if it cannot be an origin.
        """
        table, forecast, timeline = self.read(rows), self.forecast, self.preprocessor.timeline
        values, grid = self.laid_out(table)
        cases, whole = self.cases(values, grid, np.arange(len(table))), table.whole or table
        if not len(cases.steps):
            known = f", ending in a row with a known {self.target!r}" * (forecast.last > 0)
            raise ValueError(
                f"A forecast needs the last {forecast.least} steps{known}. "
                f"{table.source} has too few."
            )
        frame = self.forecasts(values, cases, asked)
        if not forecast.is_earlier:
            self._note_short_history(frame, grid, cases)
        like = None if forecast.is_earlier else table
        frame = with_written_times(frame, timeline, like, grid.times[: len(table)])
        if series := timeline.series:
            frame.insert(
                0, series.name, table.column(series.name_in(table)).iloc[cases.origins].array, True
            )
        if forecast.first == forecast.last:
            frame = self._for_each_row(frame, table, cases.origins)
        else:
            frame = frame.set_axis(np.searchsorted(whole.lines, table.lines[cases.origins]))
        frame = (
            frame.drop(columns="step") if forecast.is_earlier else frame.astype({"step": "Int64"})
        )
        return frame.set_axis(rows.index[frame.index]) if isinstance(rows, pd.DataFrame) else frame

    def cases(self, values: Values, grid: Grid, rows: Rows) -> Cases:
        """Every step from those of the rows that can be an origin."""
        forecast = self.forecast
        if (n := len(rows) * (forecast.last + 1 - forecast.first)) > MOST_FORECASTS:
            raise ValueError(
                f"Every row is an origin, which makes {n:,} forecasts, past the limit of "
                f"{MOST_FORECASTS:,}. Give fewer rows."
            )
        is_measured = ~is_missing(values[self.target]) if forecast.last else grid.ages >= 0
        return forecast.cases(grid, is_measured, rows)

    def cases_for(self, values: Values, grid: Grid, rows: Rows) -> tuple[Cases, Rows]:
        """The forecasts of these rows in the order of their origins, and the row of each."""
        forecast, rows = self.forecast, rows[grid.ages[rows] >= 0]
        steps = np.arange(forecast.first, forecast.last + 1)
        rows = rows[-(MOST_FORECASTS // len(steps)) :]
        origins = np.unique(grid.rows[grid.places[rows, None] - steps])
        origins = origins[origins >= 0]
        is_measured = ~is_missing(values[self.target]) if forecast.last else grid.ages >= 0
        cases = forecast.cases(
            grid, is_measured, origins[np.argsort(grid.times[origins], kind="stable")]
        )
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
        guarded, is_glitch = self._without_glitches(values)
        history = steps.history(values if forecast.is_earlier else guarded)
        size, grid = max(_BLOCK_VALUES // len(steps.owners), 1), history.grid
        blocks = (cases.take(slice(at, at + size)) for at in range(0, len(cases.steps), size))
        inputs = values if forecast.is_earlier else guarded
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
        return pd.DataFrame({"origin": origins, "target_time": times, "step": cases.steps}).join(
            frame
        )

    def _block(
        self, values: Values, guarded: Values, history: History, cases: Cases, asked: PredictOptions
    ) -> pd.DataFrame:
        steps, forecast = self.preprocessor, self.forecast
        features = steps.forecast_features(history, cases)
        findings, lacks = self._findings(values, history.grid, cases, features)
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

    def _findings(
        self, values: Values, grid: Grid, cases: Cases, features: Array
    ) -> tuple[Findings, Labels]:
        """How the inputs stand to the training rows, and which that should be known are not."""
        steps, domain, rows = self.preprocessor, self.domain, grid.targets(cases)
        assert domain is not None
        own = {name: values[name][cases.origins] for name in domain.names}
        lacks = np.full(len(rows), "", object)
        for name in set(domain.names).intersection(steps.known_names()):
            own[name] = values[name][rows]
            # In a column such as the names of holidays, a blank is an answer.
            is_optional = (
                own[name].dtype == object
                and domain.gap_rates[domain.names.index(name)] >= USUAL_GAPS
            )
            is_lacking = (rows < 0) | (is_missing(own[name]) & (not is_optional))
            words = f"{name} is not given for the time that is forecast"
            lacks[is_lacking & ((lacks == "") | (lacks > words))] = words
        return domain.check(inputs_of(steps, own, np.arange(len(rows))), features), lacks

    def _without_glitches(self, values: Values) -> tuple[Values, Mask]:
        """A series may drift anywhere, but a lone jump far from the training range is a glitch."""
        domain, timeline = self.domain, self.preprocessor.timeline
        times = timeline.times(values)
        # Formats 1 and 2 had no guard.
        if self.limits is None or domain is None or self.target not in domain.names:
            return values, np.zeros(len(times), bool)
        levels, order = values[self.target], np.argsort(times, kind="stable")
        labels = timeline.labels(values)[order]
        known = pd.Series(levels).iloc[order].groupby(labels).ffill()
        before = known.groupby(labels).shift().sort_index().to_numpy()
        span = domain.span[:, domain.names.index(self.target)]
        usual = np.fmax(np.ptp(span), 4 * np.abs(before)) if self.forecast.unit else np.ptp(span)
        held = Clamp.around(span)(levels)
        is_glitch = np.abs(levels - before) > np.maximum(REACH * usual, np.abs(held - before))
        stand_ins = held if self.forecast.is_earlier else before
        return {**values, self.target: np.where(is_glitch, stand_ins, levels)}, is_glitch

    def _leading_up(self, recent: Values, values: Values, grid: Grid) -> Rows:
        """The remembered rows before a series' first, unless that shows it to be another series."""
        timeline, firsts = self.preprocessor.timeline, np.flatnonzero(grid.ages == 0)
        times, starts = timeline.times(recent), grid.times[firsts]
        own = pd.Index(timeline.labels(values)[firsts]).get_indexer(timeline.labels(recent))
        if not len(firsts):
            return own[:0]
        is_other = np.zeros(len(firsts), bool)
        same = np.flatnonzero((own >= 0) & (times == starts[own]))
        for column in self.preprocessor.input_columns[0][:1]:
            old, new = recent[column.name][same], values[column.name][firsts[own[same]]]
            # A spreadsheet may have rounded it.
            spread = pd.Series(recent[column.name]).std()
            is_other[own[same]] = np.abs(old - new) > 0.05 * spread
        is_earlier = (own >= 0) & (times < starts[own]) & ~is_other[own]
        reach = self.forecast.clock.ahead(times, np.full(len(times), self.forecast.memory))
        is_near = np.isin(own, own[is_earlier & (reach >= starts[own])])
        return np.flatnonzero(is_earlier & is_near)

    def _note_short_history(self, frame: pd.DataFrame, grid: Grid, cases: Cases) -> None:
        """Warn of a series' newest forecast, if the table is too short for it."""
        ages, memory = grid.ages[cases.origins], self.forecast.memory
        newest = pd.Series(ages).groupby(grid.series[cases.origins]).transform("max").to_numpy()
        is_short = (ages == newest) & (ages + 1 < memory / 2) & (frame["warning"] == "").to_numpy()
        frame.loc[is_short, "warning"] = [
            f"only {age + 1:,} of the {memory:,} steps that the model reads are given"
            for age in ages[is_short]
        ]
