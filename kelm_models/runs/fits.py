"""A target's model with all that is reported of it, and the files that a run's models make."""

import json
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd

from kelm_models.estimators.base import row_weights
from kelm_models.features.split_data import SplitData
from kelm_models.io.columns import extremes
from kelm_models.io.table import Table
from kelm_models.io.time_spelling import with_written_times
from kelm_models.io.writing import with_results
from kelm_models.options import TuneOptions
from kelm_models.report.baselines import baseline_cases, baseline_outcomes
from kelm_models.report.effects import Effects
from kelm_models.report.evaluation import held_out_metrics, with_predictions
from kelm_models.report.page import Sections, report_bytes
from kelm_models.report.scoring import outcomes_of
from kelm_models.report.summary import by_target
from kelm_models.runs import files
from kelm_models.runs.model_file import model_bytes
from kelm_models.runs.rows import RunRows
from kelm_models.runs.series_checks import gain_from_updates, latest_forecasts
from kelm_models.runs.series_model import SeriesModel
from kelm_models.runs.settings import has_own_intervals, results_of, table_model
from kelm_models.runs.table_model import TableModel, run_model, side_by_side
from kelm_models.tuning.forecast_errors import learn_adaptive_interval
from kelm_models.tuning.objective import Objective
from kelm_models.tuning.tuner import TuningResult, final_step

_MOST_SCORED_TRAINING_ROWS = 10_000


@dataclass
class Fit:
    """One target's part of a run.

    Attributes:
        metrics: Its entry in ``metrics.json``.
        sections: Its sections of the report, by name.
        results: Its result columns for its test rows, indexed by row. They are empty if the test
            rows were not scored.
    """

    model: TableModel
    metrics: dict[str, Any]
    sections: dict[str, Any]
    results: pd.DataFrame = field(default_factory=pd.DataFrame)


def assessed(
    data: SplitData,
    objective: Objective,
    best: TuningResult,
    options: TuneOptions,
    metrics: dict[str, Any],
) -> Fit:
    """Find a model's effects, test it beside the baselines, and add the figures to ``metrics``."""
    if has_own_intervals(data):
        held_out, outputs = objective.held_out_outputs(best.params)
        interval = learn_adaptive_interval(data, data.train[held_out], outputs[:, 0])
        best = replace(best, uncertainty=interval)
    model = table_model(data, best, options, data.train)
    effects = Effects(data, model.responses, options.seed)
    model = model.weighted(effects.importance)
    weights = getattr(final_step(best.estimator), "feature_weights_", None)
    metrics = metrics | training_metrics(data, model)
    metrics |= {"importance": effects.importance, "duplicates": effects.duplicates}
    metrics["feature_weights"] = None if weights is None else data.preprocessor.by_column(weights)
    model, every = tested(data, model)
    scored, results = with_predictions(data, every) if len(every) else (data, every)
    if len(results):
        baselines = baseline_outcomes(scored, options.seed, options.class_weight)
        metrics |= held_out_metrics(scored, results, baselines, objective.metric)
        metrics["baseline_rows"] = data.n_rows_of(baseline_cases(data, options.seed))
        if data.history:
            metrics |= gain_from_updates(scored, results, objective, best, model, options)
    sections = Sections(scored, metrics, options.language)
    written = sections.of_test(results) | sections.of_effects(effects)
    if options.refit_all and len(data.test):
        best = _on_all_rows(data, objective, best, options)
        whole = table_model(data, best, options, np.arange(len(data.y)))
        model = replace(whole, uncertainty=model.uncertainty).weighted(effects.importance)
        metrics["refitted_on_all"] = True
    metrics["approximate"] = final_step(best.estimator).is_approximate_
    return Fit(model, metrics, written | sections.of_outlook(latest_forecasts(data, model)), every)


def tested(data: SplitData, model: TableModel) -> tuple[TableModel, pd.DataFrame]:
    """The test rows' results, and the model, whose intervals in a series have followed them."""
    if not len(data.test):
        return model, pd.DataFrame()
    if isinstance(model, SeriesModel):
        model, results = model.tested(
            data.dataset.values, data.forecasts(data.test), data.y[data.test]
        )
    else:
        results = results_of(model, data, data.test)
    return model, results.set_axis(data.rows[data.test])


def training_metrics(
    data: SplitData, model: TableModel, most: int = _MOST_SCORED_TRAINING_ROWS
) -> dict[str, Any]:
    """The scores on the training rows, or on a sample of many; and a target's span and limits."""
    cases = data.train[:: 1 + (len(data.train) - 1) // most]
    if data.history:  # evenly spaced cases could all be of one step
        cases = np.sort(np.random.default_rng(0).permutation(data.train)[:most])
    results = results_of(model, data, cases)
    scored, results = with_predictions(replace(data, test=cases), results)
    found = {"train": outcomes_of(data.y[scored.test], results).scores()}
    if data.dataset.classifies:
        return found
    return found | {
        "target_span": extremes(data.dataset.values[model.target]),
        "target_range": model.target_range,
    }


def run_metrics(rows: RunRows, fits: Sequence[Fit]) -> dict[str, Any]:
    """The content of ``metrics.json``."""
    each = [
        fit.metrics | ({"updates": own} if own else {})
        for fit, own in zip(fits, rows.updates, strict=True)
    ]
    joint = {
        "format_version": files.FORMAT_VERSION,
        "task": "regression",
        "features": rows.settings["features"],
        "settings": rows.settings,
        "targets": {fit.model.target: own for fit, own in zip(fits, each, strict=True)},
    }
    return json.loads(json.dumps(joint if len(each) > 1 else each[0], allow_nan=False))


def run_contents(rows: RunRows, fits: Sequence[Fit]) -> dict[str, bytes]:
    """The files of a run, by name. Its test predictions are left out unless they are new."""
    models, sections = [fit.model for fit in fits], [fit.sections for fit in fits]
    each = by_target(metrics := run_metrics(rows, fits))
    contents = {
        files.MODEL: model_bytes(run_model(models)),
        files.METRICS: json.dumps(metrics, indent=2).encode(),
        files.REPORT: report_bytes(
            rows.sources[0][0], rows.options.language, [*zip(each, sections, strict=True)]
        ),
        files.ROWS: replace(rows, sections=sections).to_bytes(),
    }
    names, columns = rows.test_table
    table = Table("", names, [pd.Series(own, dtype=object) for own in columns], rows.test_rows)
    if rows.is_forecast and len(fits[0].results):
        contents[files.TEST_PREDICTIONS] = _test_forecasts(rows, table, fits[0].results)
    elif any(len(fit.results) for fit in fits):
        # A test row that lacks one of several targets has no results for it.
        blank = next(fit.results for fit in fits if len(fit.results))[:0]
        frames = [
            (fit.results if len(fit.results) else blank)
            .reindex(rows.test_rows)
            .fillna({"warning": ""})
            for fit in fits
        ]
        contents[files.TEST_PREDICTIONS] = with_results(table, side_by_side(models, frames))
    return contents


def _test_forecasts(rows: RunRows, table: Table, results: pd.DataFrame) -> bytes:
    """Each forecast beside the row that it is for."""
    timeline, times = rows.timeline, rows.timeline.times(rows.values)[rows.test_rows]
    results = with_written_times(results, timeline, table, times)
    return with_results(table, results, rows=pd.Index(rows.test_rows).get_indexer(results.index))


def _on_all_rows(
    data: SplitData, objective: Objective, best: TuningResult, options: TuneOptions
) -> TuningResult:
    """The best trial's model, fitted on the test rows too."""
    X, y = data.to_learn(data.with_test(data.test))
    weights = row_weights(y, None, options.class_weight)
    estimator, predictor = objective.fit(best.params, (X, y, weights))
    near = best.neighbourhood and best.neighbourhood.including(data.features(data.test))
    return replace(best, estimator=estimator, predictor=predictor, neighbourhood=near)
