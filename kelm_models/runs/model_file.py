"""A fitted model as plain arrays and JSON, which outlast scikit-learn's versions."""

from __future__ import annotations

import json
import os
from pathlib import Path
from typing import Any

import numpy as np
import skops.io

from kelm_models.data.columns import Column
from kelm_models.data.encoders import AsNumber, Calendar, OneHot
from kelm_models.data.preparation import Preparation, Timeline
from kelm_models.data.series import Forecast
from kelm_models.data.text import TermWeights
from kelm_models.estimators.cbr import CaseBase
from kelm_models.estimators.cells import Cells
from kelm_models.estimators.elm import Network
from kelm_models.estimators.kelm import KELMRegressor
from kelm_models.estimators.kernels import HybridKernel
from kelm_models.estimators.nystroem import CellwiseExpansion
from kelm_models.estimators.predictors import Average, Chain, Expansion, Layer, Scaling
from kelm_models.estimators.samples import Sample
from kelm_models.estimators.svm import Vote
from kelm_models.estimators.tasks import Task
from kelm_models.estimators.uncertainty import Calibration, Margins
from kelm_models.estimators.weighted.kernel import Embedding, WeightedKernel
from kelm_models.estimators.weighted.transforms import Curves, Root
from kelm_models.records import from_record, to_record
from kelm_models.runs.files import FORMAT_VERSION, MODEL, check_format
from kelm_models.runs.table_model import TableModel

_STORED_CLASSES = (
    *(TableModel, Task, Calibration, Margins),
    *(Preparation, Timeline, Forecast, Column, AsNumber, Calendar, OneHot, TermWeights),
    *(Average, Chain, Layer, Scaling, Network, CaseBase, Sample, Vote),
    *(Expansion, CellwiseExpansion, Cells, HybridKernel, WeightedKernel, Embedding, Curves, Root),
)


def model_bytes(model: TableModel) -> bytes:
    arrays: list[Any] = []
    description = json.dumps(to_record(model, arrays))
    stored = {"format_version": FORMAT_VERSION, "description": description, "arrays": arrays}
    return skops.io.dumps(stored)


def load_model(run: str | os.PathLike[str]) -> TableModel:
    """The model of a run folder, or of a model file. No code from the file is run."""
    path = Path(run) / MODEL if Path(run).is_dir() else Path(run)
    if not path.is_file():
        raise ValueError(f"There is no model at {path}. Run 'kelm tune' to its end first.")
    unreadable = ValueError(f"{path} is damaged, or is not a model from 'kelm tune'.")
    content = path.read_bytes()
    try:
        stored = skops.io.loads(content)
        version = int(stored["format_version"])
    except Exception as error:  # a foreign file can fail anywhere in zipfile, json or skops
        raise unreadable from error
    check_format(version, path)
    try:
        description = json.loads(stored["description"])
        model = (
            _from_format_1(description, stored)
            if version == 1
            else from_record(description, _STORED_CLASSES, stored["arrays"])
        )
    except (LookupError, TypeError, AttributeError, ValueError) as error:
        raise unreadable from error
    if not isinstance(model, TableModel):
        raise unreadable
    return model


def _from_format_1(description: dict[str, Any], stored: dict[str, Any]) -> TableModel:
    """One KELM on standardised numbers, without intervals."""
    columns = [Column(name, "number") for name in description["features"]]
    every = np.arange(len(columns))
    preparation = Preparation(
        columns,
        [AsNumber()] * len(columns),
        Timeline([]),
        None,
        None,
        every,
        every,
        stored["offset"],
    )
    kernel = KELMRegressor(**description["params"]).make_kernel(len(columns))
    expansion = Expansion(kernel, stored["rows"], stored["dual_coef"][:, None], stored["intercept"])
    predictor = Chain([Scaling(stored["offset"], stored["spread"]), expansion])
    return TableModel(description["target"], preparation, predictor, Task(None), None)
