"""What a run of a series works out for its report: the gain from updates, and the outlook."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from kelm_models.estimators.base import row_weights
from kelm_models.features.split_data import SplitData
from kelm_models.io.columns import is_missing
from kelm_models.options import PredictOptions, TuneOptions
from kelm_models.report.forecasts import MOST_DRAWN_SERIES
from kelm_models.report.scoring import outcomes_of
from kelm_models.runs.series_model import SeriesModel
from kelm_models.runs.settings import results_of
from kelm_models.runs.table_model import TableModel
from kelm_models.tuning.objective import Objective
from kelm_models.tuning.tuner import TuningResult

_PERIODS, _MOST_CASES_FOR_MANY_FITS = 4, 6000


def gain_from_updates(
    data: SplitData,
    results: pd.DataFrame,
    objective: Objective,
    best: TuningResult,
    model: TableModel,
    options: TuneOptions,
) -> dict[str, Any]:
    """The test's scores if the model had been updated at even intervals."""
    assert data.history is not None
    origins, targets = (
        data.history.grid.times[own[data.test]] for own in (data.origins, data.rows)
    )
    moments = np.unique(origins)
    is_quick = objective.recipe.takes_all_rows or len(data.train) <= _MOST_CASES_FOR_MANY_FITS
    n_periods = _PERIODS if is_quick else 2
    starts = np.unique(moments[np.arange(n_periods) * len(moments) // n_periods])
    periods = np.searchsorted(starts, origins, side="right") - 1
    frames = [results[periods == 0]]
    # A class that only the test period has is one that the model has no place for.
    is_usable = np.full(len(origins), True)
    if data.dataset.classifies:
        is_usable = pd.Index(data.y[data.test]).isin(pd.unique(data.y[data.train]))
    for period, start in enumerate(starts[1:], 1):
        is_known = (targets <= start) & (origins < start) & is_usable
        X, y = data.to_learn(data.with_test(data.test[is_known]))
        learned = X, y, row_weights(y, None, options.class_weight)
        model = replace(model, predictor=objective.refit(best.params, best.predictor, learned))
        frames.append(results_of(model, data, data.test[periods == period]))
    if not (n_updates := len(starts) - 1):
        return {}
    actual = data.y[data.test][np.argsort(periods, kind="stable")]
    return {
        "with_updates": {"updates": n_updates, **outcomes_of(actual, pd.concat(frames)).scores()}
    }


def latest_forecasts(data: SplitData, model: TableModel) -> pd.DataFrame:
    """The newest forecast of each of the first few series, indexed by the row of its origin."""
    if not isinstance(model, SeriesModel) or data.levels is None or data.history is None:
        return pd.DataFrame()
    grid, values, forecast = data.history.grid, data.dataset.values, model.forecast
    is_origin = ~is_missing(values[model.target]) & (grid.ages >= forecast.least - 1)
    if model.preprocessor.known_names():  # it can look no further than the plan does
        is_origin &= grid.rows[grid.places + forecast.last] >= 0
    rows = np.flatnonzero(is_origin)
    rows = rows[np.argsort(-grid.places[rows])]
    rows = rows[np.unique(grid.series[rows], return_index=True)[1]][:MOST_DRAWN_SERIES]
    if not len((cases := model.cases(values, grid, rows)).steps):
        return pd.DataFrame()
    usual, inner = (model.forecasts(values, cases, PredictOptions(coverage=c)) for c in (0.9, 0.5))
    return usual.join(inner[["lower_50", "upper_50"]]).set_axis(cases.origins).dropna()
