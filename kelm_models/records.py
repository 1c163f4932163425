"""The stored form of fitted objects: JSON records with explicit tags, and arrays.

``SCHEMA`` is the format. A class can be moved or renamed, and a field renamed, without changing
what is stored. A new field goes last, with a default for the records that lack it.
"""

from collections.abc import Sequence
from dataclasses import fields, is_dataclass
from functools import cache
from pkgutil import resolve_name
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

# Tag -> the class within this package, and the stored key of each of its fields, in their order.
# A class is imported only when a record needs it, which keeps predicting quick to start.
SCHEMA = {
    "table_model": (
        "runs.table_model.TableModel",
        "target preparation predictor task uncertainty encoding n_numbered domain limits "
        "target_column",
    ),
    "series_model": (
        "runs.series_model.SeriesModel",
        "target preparation predictor task uncertainty encoding n_numbered domain limits "
        "target_column recent density",
    ),
    "several_models": ("runs.table_model.SeveralModels", "models"),
    "task": ("predictors.tasks.Task", "classes is_flat"),
    # How far to trust a prediction
    "calibration": ("predictors.calibration.Calibration", "slopes"),
    "sharpening": ("predictors.calibration.Sharpening", "power"),
    "interval": ("predictors.intervals.ConformalInterval", "errors"),
    "row_interval": (
        "predictors.intervals.RowInterval",
        "trend scaling forest powers ratios sizes deviation",
    ),
    "adaptive_interval": (
        "predictors.adaptive.AdaptiveInterval",
        "by_step floor reach trend ratios sizes deviation rate tracks",
    ),
    "track": ("predictors.adaptive.Track", "series times levels"),
    "error_trend": ("predictors.intervals.ErrorTrend", "span origin power_law"),
    "forest": ("predictors.trees.Forest", "roots features thresholds children values depth"),
    "clamp": ("predictors.limits.Clamp", "low high"),
    "neighbourhood": (
        "predictors.neighbourhood.Neighbourhood",
        "scaling whitening references limit",
    ),
    "domain": (
        "features.domain.Domain",
        "names span margins categories gap_rates shares neighbourhood sources needs_inputs",
    ),
    # From a table to features
    "column": (
        "io.columns.Column",
        "name role missing date_order aliases verbatim decimal unit span zone first_year dotted "
        "fills_down",
    ),
    "preprocessor": (
        "features.preprocessor.Preprocessor",
        "columns encoders timeline calendar forecast owners kept fill components",
    ),
    "timeline": ("io.timeline.Timeline", "columns parts zone series"),
    "series": (
        "features.series.forecast.Forecast",
        "first last clock least memory known lags n_changes smoother unit usual_units "
        "seasons is_earlier",
    ),
    "clock": ("features.series.clock.Clock", "step in_months zone is_local open_times"),
    "lag": (
        "features.series.history.Lag",
        "source lag count stride from_target is_relative of_moves",
    ),
    "smoother": ("features.series.smoother.Smoother", "covariances length floor"),
    "number": ("features.encoders.AsNumber", ""),
    "one_hot": ("features.encoders.OneHot", "categories"),
    "calendar": ("features.encoders.Calendar", "periods has_trend"),
    "tf_idf": ("features.text.TermWeights", "vocabulary rarity topics"),
    # From features to outputs
    "chain": ("predictors.layers.Chain", "steps"),
    "average": ("predictors.layers.Average", "parts shares"),
    "scaling": ("predictors.layers.Scaling", "offset spread"),
    "layer": ("predictors.layers.Layer", "weights bias activation"),
    "network": ("predictors.layers.Network", "hidden output"),
    "vote": ("predictors.layers.Vote", "present n_classes"),
    "case_base": ("predictors.cases.CaseBase", "scaling feature_weights cases n_neighbors"),
    "sample": ("linalg.samples.Sample", "rows targets weights"),
    "hybrid_kernel": ("linalg.kernels.HybridKernel", "mix gamma scale offset degree"),
    "expansion": ("linalg.kernels.KernelExpansion", "kernel centres coefficients intercept"),
    "nystroem": ("linalg.nystroem.CellwiseExpansion", "cells local centres centre_coefficients"),
    "cells": ("linalg.cells.Cells", "directions thresholds"),
    "term_kernel": ("linalg.term_kernels.TermKernel", "basis terms constant slopes noise"),
    "term": ("linalg.term_kernels.Term", "family start weights amplitude"),
    "basis": ("predictors.basis.Basis", "sources shifts n_logarithms scaling"),
    "tree_sum": ("predictors.trees.TreeSum", "inputs forest bias"),
    "extension": ("predictors.layers.Extension", "weights"),
    "softmax": ("predictors.layers.Softmax", ""),
    "box_cox": ("predictors.layers.BoxCox", "power shift top lift"),
    "named_member": ("predictors.layers.Member", "name predictor feature_weights"),
    "in_units": ("predictors.steps.InUnits", "predictor n_changes"),
    "step_readout": ("predictors.steps.StepReadout", "reach hidden starts weights smoothed"),
    "step_scaled": ("predictors.steps.StepScaled", "predictor starts sizes"),
    # Forecasts in formats 2 to 5
    "forecast": ("runs.earlier_models.Windows", "lags horizon step in_months in_working_days"),
    # auto in formats 2 and 3
    "weighted_kernel": ("predictors.weighted.WeightedKernel", "amplitudes smooth rough"),
    "embedding": ("predictors.weighted.Embedding", "curves mixes"),
    "curves": ("predictors.weighted.MonotoneCurves", "origin knee middles widths scaling"),
}
_TAGS = {f"{__package__}.{path}": tag for tag, (path, _) in SCHEMA.items()}
# Format 2 has a class name in place of the tag. These are not simply the tag in CamelCase.
_FORMAT_2_NAMES = {
    "interval": "Margins",
    "preprocessor": "Preparation",
    "number": "AsNumber",
    "tf_idf": "TermWeights",
    "nystroem": "CellwiseExpansion",
    "box_cox": "Root",
}
_FORMAT_2_TAGS = {_FORMAT_2_NAMES.get(tag, tag.title().replace("_", "")): tag for tag in SCHEMA}


def to_record(value: Any, arrays: list[NDArray[Any]] | None = None) -> Any:
    """``value`` as JSON data. Arrays of numbers are appended to ``arrays``, if that is given."""
    if is_dataclass(value):
        tag = _TAGS[f"{type(value).__module__}.{type(value).__name__}"]
        parts = (to_record(getattr(value, field.name), arrays) for field in fields(value))
        return {"tag": tag, "fields": dict(zip(SCHEMA[tag][1].split(), parts, strict=True))}
    if sparse.issparse(value):
        parts_of_csr = [value.data, value.indices, value.indptr]
        return {"sparse": to_record(parts_of_csr, arrays), "shape": list(map(int, value.shape))}
    if isinstance(value, np.ndarray):
        if arrays is None or value.dtype.kind not in "iuf":
            return {"values": value.tolist()}
        # The members of auto all refer to the same training rows, which are stored once.
        place = next((i for i, known in enumerate(arrays) if known is value), len(arrays))
        arrays[place : place + 1] = [value]
        return {"array": place}
    if isinstance(value, list | tuple):
        return [to_record(item, arrays) for item in value]
    return value.item() if isinstance(value, np.generic) else value


def from_record(record: Any, arrays: Sequence[NDArray[Any]] = ()) -> Any:
    """The inverse of :func:`to_record`. It builds only the classes of ``SCHEMA``."""
    if isinstance(record, list):
        return [from_record(item, arrays) for item in record]
    if not isinstance(record, dict):
        return record
    if "values" in record:
        return np.array(record["values"])
    if "array" in record:
        return arrays[record["array"]]
    if "sparse" in record:
        parts = tuple(from_record(record["sparse"], arrays))
        matrix = sparse.csr_array(parts, tuple(record["shape"]))
        matrix.check_format()  # indices out of bounds would read foreign memory
        return matrix
    kind, names = _class_of(record["tag"] if "tag" in record else _FORMAT_2_TAGS[record["class"]])
    return kind(**{names[key]: from_record(part, arrays) for key, part in record["fields"].items()})


@cache
def _class_of(tag: str) -> tuple[Any, dict[str, str]]:
    """A tag's class, and the name of the field that each stored key fills."""
    path, keys = SCHEMA[tag]
    kind = resolve_name(f"{__package__}.{path}")
    return kind, dict(zip(keys.split(), (field.name for field in fields(kind)), strict=True))
