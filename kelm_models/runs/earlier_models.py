"""Models of earlier formats, which stored less than today's do."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from kelm_models.arrays import Array
from kelm_models.features.domain import Domain, Inputs
from kelm_models.features.encoders import MOST_ENCODED_CATEGORIES, AsNumber, OneHot, source_ranges
from kelm_models.features.preprocessor import Preprocessor
from kelm_models.features.series.clock import Clock
from kelm_models.features.series.forecast import Forecast
from kelm_models.features.series.history import Lag
from kelm_models.io.columns import Column
from kelm_models.io.dates import DAY
from kelm_models.io.timeline import Timeline
from kelm_models.linalg.kernels import KernelExpansion
from kelm_models.predictors.cases import CaseBase
from kelm_models.predictors.layers import Average, Chain, Scaling
from kelm_models.predictors.steps import N_LEADING
from kelm_models.predictors.tasks import Task
from kelm_models.runs.series_model import SeriesModel
from kelm_models.runs.table_model import TableModel


def from_format_1(description: dict[str, Any], stored: dict[str, Any]) -> TableModel:
    """Format 1 holds one KELM on standardised numbers, without intervals."""
    from kelm_models.estimators.kelm import KELMRegressor

    columns = [Column(name, "number") for name in description["features"]]
    encoders, every = [AsNumber()] * len(columns), np.arange(len(columns))
    preprocessor = Preprocessor(
        columns, [*encoders], Timeline([]), None, None, every, every, stored["offset"]
    )
    kernel = KELMRegressor(**description["params"]).make_kernel(len(columns))
    coefficients = stored["dual_coef"][:, None]
    expansion = KernelExpansion(kernel, stored["rows"], coefficients, stored["intercept"])
    predictor = Chain([Scaling(stored["offset"], stored["spread"]), expansion])
    return TableModel(description["target"], preprocessor, predictor, Task(None), None)


@dataclass
class Windows:
    """A forecast of formats 2 to 5: one step, from every feature at each of the last steps."""

    lags: int
    horizon: int
    step: float
    in_months: bool
    in_working_days: bool = False


def as_series_model(model: TableModel, old: Windows) -> SeriesModel:
    steps = model.preprocessor
    assert steps.kept is not None
    weekdays = DAY * np.array([0.0, 1, 4, 5, 6]) if old.in_working_days else None
    clock = Clock(old.step, old.in_months, open_times=weekdays)
    sources = range(source_ranges(steps.encoders)[-1].stop)
    lags = [Lag(source, lag) for lag in range(old.lags) for source in sources]
    forecast = Forecast(
        old.horizon, old.horizon, clock, old.lags, old.lags, (), lags, is_earlier=True
    )
    owners = np.append([-1] * N_LEADING, steps.owners)
    steps = replace(steps, forecast=forecast, owners=owners, kept=steps.kept + N_LEADING)
    return SeriesModel(**vars(replace(model, preprocessor=steps)))


def recovered_domain(model: TableModel) -> Domain:
    """The ranges and the categories, as far as the predictor and the encoders still show them."""
    steps = model.preprocessor
    numbers, words = steps.input_columns
    sources = steps.sources()
    rows = _training_rows(model.predictor) if sources else np.zeros((1, 0))
    known = np.full((len(rows), len(numbers)), np.nan)
    for place, column in enumerate(numbers):
        if column.role == "number" and column.name in sources:
            known[:, place] = rows[:, sources.index(column.name)]
    encoders = {column.name: e for column, e in zip(steps.columns, steps.encoders, strict=True)}
    # Of two categories only one was stored, and of very many only the commonest.
    categories = [
        e.categories
        if isinstance(e, OneHot) and 1 < len(e.categories) < MOST_ENCODED_CATEGORIES
        else None
        for e in (encoders[column.name] for column in words)
    ]
    ranged = Domain.of([column.name for column in numbers], Inputs(known), None)
    names = [column.name for column in numbers + words]
    return replace(
        ranged,
        names=names,
        categories=categories,
        gap_rates=np.zeros(len(names)),
        shares=np.full(len(names), 1 / max(len(names), 1)),
        needs_inputs=False,  # such a model has always predicted from no inputs
    )


def _training_rows(predictor: Any) -> Array:
    """The training features if the predictor holds them, and else their mean ± 3 deviations."""
    if isinstance(predictor, CaseBase):
        return predictor.cases.rows
    chain: Any = predictor.parts[0] if isinstance(predictor, Average) else predictor
    first, second = chain.steps[:2]
    second = second.steps[0] if isinstance(second, Chain) else second
    # auto's embedding keeps the standardised features as its first curve, and as its last columns.
    scaling = first if isinstance(first, Scaling) else first.curves.scaling
    offset, spread = np.atleast_2d(scaling.offset)[0], np.atleast_2d(scaling.spread)[0]
    if isinstance(second, KernelExpansion):
        return second.centres[:, -len(offset) :] * spread + offset
    return offset + np.array([[-3], [3]]) * spread
