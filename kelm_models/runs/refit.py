"""Fitting a run's models to more rows, with the parameters that its search found."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from joblib import effective_n_jobs
from scipy import sparse

from kelm_models.features.split_data import Holdout, SplitData
from kelm_models.features.splits import copies
from kelm_models.io.dataset import Dataset
from kelm_models.io.table import Table
from kelm_models.linalg.threads import reproducible_threads
from kelm_models.metrics import METRICS
from kelm_models.options import DataOptions
from kelm_models.report.evaluation import model_metrics, with_predictions
from kelm_models.report.page import Sections
from kelm_models.runs.fits import Fit, assessed, tested, training_metrics
from kelm_models.runs.rows import RunRows
from kelm_models.runs.series_checks import latest_forecasts
from kelm_models.runs.settings import (
    domain_of,
    has_own_intervals,
    limits_of,
    model_for,
    objective_for,
    remembering,
    split_dataset,
)
from kelm_models.runs.table_model import TableModel
from kelm_models.tuning.objective import Objective
from kelm_models.tuning.recipes import recipe_for
from kelm_models.tuning.tuner import TuningResult

_MOST_SCORED_TRAINING_ROWS = 200


def refitted(rows: RunRows, fits: Sequence[Fit], *, thorough: bool) -> list[Fit]:
    """Each target's model on all of ``rows``.

    A ``thorough`` refit also renews the features, the intervals, the effects and the baselines.
    The test rows are scored again only while they still stand for new rows.
    """
    if thorough:
        rows.n_calibrated = len(rows)
    for history in rows.updates:
        history[-1]["thorough"] = thorough
    datasets = _dataset(rows, fits[0].model).for_each_target()
    with reproducible_threads(effective_n_jobs(rows.options.jobs)):
        return [
            _refitted(rows, *own, thorough)
            for own in zip(datasets, fits, rows.feature_names, strict=True)
        ]


def _dataset(rows: RunRows, model: TableModel) -> Dataset:
    no_header = "The table has no header" * bool(model.n_numbered)
    table = Table(
        rows.sources[0][0], rows.names, [], rows.lines, no_header=no_header, encoding=model.encoding
    )
    dataset = Dataset(
        table,
        None,
        DataOptions(**rows.reading),
        rows.features,
        rows.timeline,
        rows.group,
        rows.values,
    )
    dataset.target, *dataset.other_targets = rows.targets
    dataset.spellings, dataset.is_boolean = rows.spellings, rows.is_boolean
    if rows.is_forecast:  # the updates need not have had the columns that did not help
        dataset.features = [c for c in rows.features if c.name in (*model.features, *dataset.known)]
    if series := rows.timeline.series:
        dataset.series_names = rows.categories[series.name]
    return dataset


def _refitted(
    rows: RunRows, dataset: Dataset, fit: Fit, tuned_for: list[str], thorough: bool
) -> Fit:
    options, metrics = rows.options, fit.metrics
    # The rows after a series' test rows are learned, so those would only leave a hole.
    holds_out = not options.refit_all and rows.split != "time"
    holdout = Holdout(rows.split, np.isin(np.arange(len(rows)), rows.test_rows) & holds_out)
    steps = None if thorough else fit.model.preprocessor
    data = split_dataset(
        dataset, options.seed, [options.model], metrics["features"], holdout, steps
    )
    if len(data.test) and _has_learned_test_units(data, rows):
        data = replace(data, test=data.test[:0])
    recipe = recipe_for(model_for(data, options.model), sparse.issparse(data.X))
    fixed = recipe.kept(metrics, tuned_for, data.preprocessor.feature_names() if tuned_for else [])
    objective = objective_for(data, options.model, options, options.seed, fixed)
    metrics = metrics | {
        "rows": metrics["rows"] | {"train": data.row_counts["train"]},
        "features": data.feature_columns(),
        "test_is_earlier": bool(metrics["test"]) and not len(data.test),
    }
    if thorough:
        best = TuningResult.of(objective, objective.start, not has_own_intervals(data))
        new = assessed(data, objective, best, options, metrics)
    else:
        new = _quickly(rows, data, objective, replace(fit, metrics=metrics))
    return replace(new, sections=fit.sections | new.sections)


def _has_learned_test_units(data: SplitData, rows: RunRows) -> bool:
    """Whether an added row is a copy of a test row, or belongs to the group of one."""
    units = copies(data.X) if data.groups is None else data.groups
    added = data.train[rows.batches[data.rows[data.train]] > 0]
    return not set(units[added].tolist()).isdisjoint(units[data.test].tolist())


def _quickly(rows: RunRows, data: SplitData, objective: Objective, fit: Fit) -> Fit:
    """Learn a few rows that were no surprise. The intervals and the baselines stay."""
    model, options = fit.model, rows.options
    assert model.domain is not None
    latest = data.train[rows.batches[data.rows[data.train]] == rows.n_updates]
    near = model.domain.neighbourhood and model.domain.neighbourhood.including(data.X[latest])
    domain = domain_of(data, data.train, near)
    predictor = objective.refit(objective.start, model.predictor)
    model = replace(
        model, predictor=predictor, domain=domain, limits=limits_of(data, options, data.train)
    )
    model = remembering(model.weighted(fit.metrics["importance"]), data)
    metrics = fit.metrics | training_metrics(data, model, _MOST_SCORED_TRAINING_ROWS)
    if not len(every := tested(data, model)[1]) or not metrics["test"]:
        outlook = Sections(data, metrics, options.language).of_outlook(
            latest_forecasts(data, model)
        )
        return Fit(model, metrics, outlook)
    scored, results = with_predictions(data, every)
    metrics |= model_metrics(scored, results)
    lead = metrics["lead"]
    then, now = (
        METRICS[lead["metric"]].flipped(own["test"][lead["metric"]])
        for own in (fit.metrics, metrics)
    )
    moved = {
        end: lead[end] + then - now for end in ("value", "low", "high") if lead[end] is not None
    }
    metrics["lead"] = lead | moved
    return Fit(model, metrics, Sections(scored, metrics, options.language).of_test(results), every)
