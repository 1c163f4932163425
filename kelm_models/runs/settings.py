"""From a command's options to its data and objective, and to what identifies and repeats it."""

import os
from collections.abc import Collection, Mapping, Sequence
from dataclasses import fields, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from kelm_models.arrays import Rows
from kelm_models.estimators.auto.forecaster import AutoForecaster
from kelm_models.estimators.base import row_weights
from kelm_models.features.domain import Domain
from kelm_models.features.preprocessor import Preprocessor
from kelm_models.features.series.checks import history_at
from kelm_models.features.series.recent import latest_rows
from kelm_models.features.split_data import Holdout, SplitData
from kelm_models.io import demo
from kelm_models.io.dataset import Dataset
from kelm_models.io.reading import Source
from kelm_models.io.table import Table
from kelm_models.linalg.threads import reproducible_threads
from kelm_models.metrics import METRICS
from kelm_models.options import DataOptions, SearchOptions, as_range, shell_line
from kelm_models.predictors.limits import Clamp, physical_limits
from kelm_models.predictors.neighbourhood import Neighbourhood
from kelm_models.predictors.steps import N_LEADING
from kelm_models.predictors.tasks import Task
from kelm_models.runs.series_model import SeriesModel
from kelm_models.runs.table_model import TableModel
from kelm_models.tuning.objective import Objective, digest, make_objective
from kelm_models.tuning.recipes import keeps_text_sparse
from kelm_models.tuning.tuner import TuningResult, final_step

# A forecast is scored on changes of the target, where these metrics would mean something else.
METRICS_OF_LEVELS = ("mape", "r2")


def read_dataset(
    source: Source,
    target: str | Sequence[str],
    reading: DataOptions,
    metric: str | None,
    keep: Collection[str] = (),
) -> Dataset:
    """Read the table. Unless the task is given, a metric's name settles it."""
    if reading.task is None and (named := METRICS.get(str(metric).lower())):
        reading = replace(reading, task="classification" if named.classifies else "regression")
    names = [target] if isinstance(target, str | int) else target
    return Dataset.read(source, [*map(str, names)], reading, keep)


def split_dataset(
    dataset: Dataset,
    seed: int,
    models: Collection[str],
    keep: Collection[str] = (),
    holdout: Holdout | None = None,
    preprocessor: Preprocessor | None = None,
) -> SplitData:
    """Split the rows, and make features that all of the models take."""
    may_be_sparse = all(keeps_text_sparse(model.lower()) for model in models)
    takes_many = all(_is_auto_forecast(dataset, model) for model in models)
    with reproducible_threads():  # a resumed run must find the same features to the last digit
        return SplitData.of(dataset, seed, may_be_sparse, keep, holdout, preprocessor, takes_many)


def _is_auto_forecast(dataset: Dataset, model: str) -> bool:
    """Its members need to know what each feature is, which a reduction would hide."""
    options = dataset.options
    is_plain = not (dataset.classifies or options.pca or options.max_correlation)
    return model.lower() == "auto" and is_plain and any(options.steps[:1])


def model_for(data: SplitData, model: str) -> str | AutoForecaster:
    """What a model's name stands for on these data."""
    steps = data.preprocessor
    if not (steps.forecast and _is_auto_forecast(data.dataset, model)):
        return model.lower()
    end = N_LEADING + steps.forecast.n_changes
    return AutoForecaster(n_changes=int(np.searchsorted(np.asarray(steps.kept), end)) - N_LEADING)


def has_own_intervals(data: SplitData) -> bool:
    """Whether the intervals are those of a series, which an objective cannot learn alone."""
    return data.history is not None and not data.dataset.classifies


def results_of(model: TableModel, data: SplitData, cases: Rows) -> pd.DataFrame:
    if isinstance(model, SeriesModel):
        return model.forecasts(data.dataset.values, data.forecasts(cases))
    return model.results(data.dataset.values, data.origins[cases])


def objective_for(
    data: SplitData,
    model: str,
    options: SearchOptions,
    seed: int,
    fixed: Mapping[str, Any] | None = None,
) -> Objective:
    """The model's cross-validation error on the training rows. ``fixed`` overrides ``--param``."""
    if data.levels is not None and str(options.metric).lower() in METRICS_OF_LEVELS:
        raise ValueError("A forecast is tuned by rmse, mse, mae or max_error.")
    if options.class_weight and not data.dataset.classifies:
        raise ValueError("--class-weight is for classes, and the target is numbers.")
    limits_of(data, options, data.train)  # refuses a wrong range before the search
    X, y = data.to_learn(data.train)
    return make_objective(
        model_for(data, model),
        X,
        y,
        sample_weight=row_weights(y, None, options.class_weight),
        cv=data.cv,
        groups=None if data.groups is None else data.groups[data.train],
        task="classification" if data.dataset.classifies else "regression",
        metric=options.metric,
        params={**options.params(), **(fixed or {})},
        search_rows=options.search_rows,
        random_state=seed,
    )


def limits_of(data: SplitData, options: SearchOptions, cases: Rows) -> Clamp | None:
    if not data.dataset.classifies:
        given = as_range(options.target_range)
        return physical_limits(data.y[cases, None], data.split == "time", given)
    if options.target_range is not None:
        raise ValueError("--target-range is for numbers, and the target is classes.")
    return None


def table_model(
    data: SplitData, best: TuningResult, options: SearchOptions, cases: Rows
) -> TableModel:
    """The model that was fitted on ``cases``, with all else that a model file stores."""
    classes = final_step(best.estimator).task_.classes
    if classes is not None and all(c.lstrip("-").isdecimal() and str(int(c)) == c for c in classes):
        classes = np.array([*map(int, classes)])
    table, target = data.dataset.table, data.dataset.target.name
    if classes is not None and data.dataset.is_boolean:
        classes = classes == "True"
    n_numbered = len(table.names) if table.no_header else 0
    fitted = best.predictor, Task(classes), best.uncertainty
    domain = domain_of(data, cases, best.neighbourhood)
    limits = limits_of(data, options, cases)
    written = table.encoding, n_numbered
    kind = SeriesModel if data.history else TableModel
    model = kind(target, data.preprocessor, *fitted, *written, domain, limits, data.dataset.target)
    return remembering(model, data)


def domain_of(data: SplitData, cases: Rows, near: Neighbourhood | None) -> Domain:
    rows = np.union1d(data.origins[cases], data.rows[cases]) if data.history else data.rows[cases]
    return Domain.of_table(data.preprocessor, data.dataset.values, rows, near)


def remembering(model: TableModel, data: SplitData) -> TableModel:
    """The model of a series, knowing how full its history was, and with its latest rows."""
    if not (isinstance(model, SeriesModel) and data.history):
        return model
    steps, values, grid = model.preprocessor, data.dataset.values, data.history.grid
    counts, lengths = history_at(steps, values, grid, data.origins[data.train])
    # A user who has not said how many lags to use cannot know how much history to give. Without
    # times, no table can be told to follow on.
    remembers = steps.timeline.columns and not data.dataset.options.lags
    recent = latest_rows(steps, values, grid) if remembers else None
    return replace(model, recent=recent, density=float(np.median(counts / lengths)))


def settings_of(data: SplitData, options: SearchOptions) -> dict[str, Any]:
    """What a study's trials depend on, apart from the model and the sampler."""
    dataset, y = data.dataset, data.y
    settings = {
        "target": dataset.target.name,
        "features": data.feature_columns(),
        "data": digest([data.X, np.unique(y, return_inverse=True)[1] if dataset.classifies else y]),
        "seed": options.seed,
        "test rows": data.row_counts["test"],
        "folds": dataset.options.folds,
    }
    # These are stored only when they are set, so that a run from before they existed still matches.
    names = ("lags", "max_correlation", "pca", "group_column", "series_column", "time_zone")
    optional = {name: getattr(dataset.options, name) for name in names} | {
        "known": dataset.known,
        "task": dataset.classifies and "classification",
        "split": data.split != "random" and data.split,
        "metric": options.metric,
        "class_weight": options.class_weight,
        "parameters": sorted(options.param),
        "search rows": len(data.train) > options.search_rows and options.search_rows,
    }
    if steps := dataset.options.steps:
        settings["horizon"] = steps[0] if len(steps) == 1 else dataset.options.horizon
    return settings | {name: value for name, value in optional.items() if value}


def command_line(
    verb: str, source: Source, target: str | tuple[str, ...], out: Path, *all_options: Any
) -> str:
    """The command that repeats a run, with the flags that differ from their defaults."""
    path = os.fspath(source) if isinstance(source, str | os.PathLike) else "DATA.csv"
    words = [verb, path, *_flag("target", target)]
    if isinstance(source, Table) and source.source == demo.SOURCE:
        words = ["demo"]
    for options in all_options:
        for field in fields(options):
            value = getattr(options, field.name)
            value = "TEST.csv" if isinstance(value, pd.DataFrame) else value
            if value != field.default and field.name != "jobs":
                words += _flag(field.name.replace("_", "-"), value)
    return shell_line(["kelm", *words, *_flag("out", out)])


def _flag(name: str, value: Any) -> list[str]:
    if value is True:
        return [f"--{name}"]
    values = list(map(str, value if isinstance(value, tuple) else [value]))
    if any(text.startswith("-") for text in values):
        return [f"--{name}={text}" for text in values]
    return [f"--{name}", *values]
