"""A series divided in time into training and test cases, with the features fitted on the first."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from kelm_models.arrays import Array, Labels, Mask, Rows
from kelm_models.features.encoders import Calendar, encoder_for, source_ranges
from kelm_models.features.preprocessor import Preprocessor, check_size
from kelm_models.features.series.choice import Chooser, longest_memory
from kelm_models.features.series.clock import Clock
from kelm_models.features.series.forecast import Forecast
from kelm_models.features.series.history import Cases, History
from kelm_models.io.columns import is_missing
from kelm_models.io.dataset import Dataset
from kelm_models.predictors.steps import N_LEADING

# The steps from one origin are much alike, so a sample of them teaches nearly as much as all do.
_MOST_VALUES, _MOST_CASES, _FEW_CASES = 10_000_000, 120_000, 6000
_MOST_TEST_CASES = 1_000_000


class SeriesCases(NamedTuple):
    """The training cases, whose features are ``X``, and then the test cases."""

    preprocessor: Preprocessor
    history: History
    cases: Cases
    X: Array
    n_train_rows: int


class SeriesSplit:
    """Splits a data set's series. Training ends at the first origin of the test.

    Attributes:
        rows: The measured rows that have enough past to be forecast, in the order of time.
    """

    def __init__(self, dataset: Dataset, y: Labels, fitted: Preprocessor | None) -> None:
        self._dataset, self._y, self._fitted = dataset, y, fitted
        timeline, options, n_own = dataset.timeline, dataset.options, len(dataset.table)
        self._times = times = timeline.times(dataset.values)
        self._is_measured = ~is_missing(dataset.values[dataset.target.name])
        if fitted and fitted.forecast:
            self._draft = fitted.forecast
        else:
            own = np.flatnonzero(~np.isnan(times[:n_own]))
            series = pd.factorize(timeline.labels(dataset.values))[0]
            clock = Clock.of(times[own], series[own], timeline.has_dates, timeline.local_zone)
            self._draft = Forecast(options.steps[0], options.steps[-1], clock, options.lags or 1, 1)
        _check_apart(dataset, times)
        self._grid = self._draft.history([], [], timeline, dataset.values, dataset.place_of).grid
        ages, needed = self._grid.ages, (options.lags or 1) + self._draft.first
        if ages.max() < needed:
            raise ValueError(
                f"Too few rows: {ages.max() + 1:,} steps, and lags and horizon take {needed}."
            )
        self._order = np.argsort(times, kind="stable")[: np.count_nonzero(ages >= 0)]
        self.rows = self._order[(self._is_measured & (ages >= needed - 1))[self._order]]

    def cases(self, test_rows: Rows, takes_many: bool) -> SeriesCases:
        """``takes_many`` says whether the model is quick on many more cases than there are rows."""
        is_test = np.isin(np.arange(len(self._times)), test_rows)
        ends = self._ends_of_training(test_rows)[self._grid.series]
        is_training = (self._times <= ends) & ~is_test
        self._is_learned = is_training & self._is_measured
        self._check_origins(rows := self._order[self._is_learned[self._order]])
        steps = self._fitted or self._preprocessor(self._order[is_training[self._order]], rows)
        assert steps.forecast is not None
        history = steps.history(self._dataset.values)
        origins = steps.forecast.origins(self._grid, self._is_measured, rows)
        most = max(len(origins), _FEW_CASES)
        if takes_many:
            most = min(_MOST_CASES, _MOST_VALUES // len(steps.owners))
        train = self._training_cases(origins, most)
        check_size(len(train.steps), len(steps.owners))
        X = steps.forecast_features(history, train)
        if not self._fitted and len(X):
            options = self._dataset.options
            has_levels = steps.forecast.last > 0 and self._y.dtype != object
            X = steps.reduce(X, options.max_correlation, options.pca, range(N_LEADING * has_levels))
        later = self._order[(self._times >= ends)[self._order]]
        test = self._test_cases(steps.forecast, later, is_test)
        both = Cases(*map(np.concatenate, zip(train, test, strict=True)))
        return SeriesCases(steps, history, both, X, self._n_forecast(steps.forecast, origins))

    def _ends_of_training(self, test_rows: Rows) -> Array:
        """For each series, the time of its first test origin."""
        grid, draft = self._grid, self._draft
        origins = grid.rows[grid.places[test_rows] - draft.first]
        origins = draft.origins(grid, self._is_measured, origins[origins >= 0])
        ends, first = np.full(grid.series.max() + 1, np.inf), np.append(origins, test_rows)
        np.minimum.at(ends, grid.series[first], self._times[first])
        # A file of test rows may hold other series, of the same years.
        return ends if self._dataset.test_table else np.full_like(ends, ends.min())

    def _check_origins(self, rows: Rows) -> None:
        """A forecast needs the target at its origin too."""
        draft = replace(self._draft, least=1)
        is_sparse = len(rows) >= 10 and self._is_measured.mean() < 0.6
        if is_sparse and self._n_forecast(draft, rows) < min(8, len(rows) / 2):
            raise ValueError(
                f"{self._dataset.target.name!r} is hardly ever measured both at an origin and "
                f"{draft.first} step(s) later. To estimate it from the other columns between its "
                "measurements, make a soft sensor with --horizon 0."
            )

    def _n_forecast(self, forecast: Forecast, origins: Rows) -> int:
        """How many training rows are forecast from any of these origins."""
        places, is_reached = self._grid.places[origins], np.zeros(len(self._grid.rows), bool)
        for step in range(forecast.first, forecast.last + 1):
            is_reached[places + step] = True
        return int(is_reached[self._grid.places[self._is_learned]].sum())

    def _training_cases(self, origins: Rows, most: int) -> Cases:
        first, n_steps = self._draft.first, self._draft.last + 1 - self._draft.first
        n_cases = len(origins) * n_steps
        drawn = np.sort(np.random.default_rng(0).choice(n_cases, min(n_cases, most), replace=False))
        cases = self._among(
            Cases(origins[drawn // n_steps], first + drawn % n_steps), self._is_learned
        )
        return cases.take(np.argsort(self._times[self._grid.targets(cases)], kind="stable"))

    def _test_cases(self, forecast: Forecast, rows: Rows, is_test: Mask) -> Cases:
        """Every step from each origin. Of very many origins, evenly spaced ones are taken."""
        n_cases = len(rows) * (forecast.last + 1 - forecast.first)
        # An odd spacing does not fall into step with a day or a year.
        spacing = (
            1 if n_cases <= _MOST_TEST_CASES else 6 * (n_cases // _MOST_TEST_CASES // 6 + 1) - 1
        )
        rows = rows[self._grid.ages[rows] % spacing == 0]
        return self._among(forecast.cases(self._grid, self._is_measured, rows), is_test)

    def _among(self, cases: Cases, is_wanted: Mask) -> Cases:
        targets = self._grid.targets(cases)
        return cases.take(np.flatnonzero((targets >= 0) & is_wanted[targets]))

    def _preprocessor(self, training: Rows, measured: Rows) -> Preprocessor:
        dataset, draft, times = self._dataset, self._draft, self._times
        timeline, values, options = dataset.timeline, dataset.values, dataset.options
        columns = [dataset.target] * (draft.last > 0) + dataset.features
        if len(measured) < 2:
            raise ValueError(
                f"Too few rows: {dataset.table.source} has none before the test's first origin, "
                "and a forecast learns only from those."
            )
        if not columns:
            raise ValueError(f"{dataset.table.source} has no input for a soft sensor to read.")
        encoders = [encoder_for(c, values[c.name][training], False) for c in columns]
        sources = source_ranges(encoders)
        are_known = [column.name in dataset.known for column in columns]
        known = [
            s for own, is_known in zip(sources, are_known, strict=True) if is_known for s in own
        ]
        span = int(self._grid.ages[measured].max()) + 1
        # Seasons are not yet known, and their lags need room too.
        room = [longest_memory(span, None) * 2]
        draft = replace(draft, memory=longest_memory(span, options.lags), known=known, seasons=room)
        history = draft.history(columns, encoders, timeline, values)
        kinds = [(own, c.role == "number") for own, c in zip(sources, columns, strict=True)]
        draft.seasons = ()
        chooser = Chooser(draft, history, measured, self._y, kinds, bool(options.lags))
        draft = chooser.with_target(draft.clock.cycles() if timeline.has_dates else [])
        calendar = Calendar.of(times[training] if timeline.has_dates else times[:0], False)
        for season in draft.seasons[:1]:
            calendar = calendar.with_overtones(draft.clock.seconds, season * draft.clock.seconds)
        origins = draft.origins(self._grid, self._is_measured, measured)

        def cases_for(step: int) -> tuple[Cases, Rows]:
            cases = self._among(Cases(origins, np.full(len(origins), step)), self._is_learned)
            return cases, self._grid.targets(cases)

        forecast = chooser.with_inputs(
            cases_for,
            lambda cases: draft.waves(calendar, history, cases),
            [is_known or not draft.last for is_known in are_known],
        )
        column_of = np.repeat(np.arange(len(columns)), [*map(len, sources)])
        leading = [-1, *[0 if draft.last else -1] * (N_LEADING - 1)]
        owners = [*leading, *(column_of[lag.source] for lag in forecast.lags)]
        owners += [-1] * 2 * len(calendar.periods)
        cycles = calendar if calendar.periods else None
        return Preprocessor(
            columns, encoders, timeline, cycles, forecast, np.array(owners, np.intp)
        )


def _check_apart(dataset: Dataset, times: Array) -> None:
    if dataset.test_table is None:
        return
    keys = pd.MultiIndex.from_arrays([dataset.timeline.labels(dataset.values), times])
    n_own = len(dataset.table)
    if n_shared := np.sum(keys[n_own:].isin(keys[:n_own]) & ~np.isnan(times[n_own:])):
        raise ValueError(
            f"{n_shared:,} row(s) of {dataset.test_table.source} overlap: they have the times of "
            f"rows in {dataset.table.source}. Leave them out of one file. The test takes its "
            "history from both."
        )
