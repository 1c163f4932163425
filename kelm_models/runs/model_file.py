"""A fitted model as plain arrays and JSON, which outlast scikit-learn's versions."""

from __future__ import annotations

import json
import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import skops.io
from sklearn.pipeline import Pipeline

from kelm_models.arrays import Array
from kelm_models.data.table import Table
from kelm_models.estimators.kelm import KELMRegressor
from kelm_models.estimators.scaling import FixedScaler
from kelm_models.runs.files import FORMAT_VERSION, MODEL, check_format


@dataclass(frozen=True)
class TableModel:
    """A fitted model that knows its columns by name."""

    features: list[str]
    target: str
    scaler: FixedScaler
    estimator: KELMRegressor

    @classmethod
    def of(cls, features: list[str], target: str, fitted: Pipeline) -> TableModel:
        return cls(features, target, fitted["scale"], fitted["model"])

    def predict(self, rows: Any) -> Array:
        """For a DataFrame with the columns ``features``, or an array with them in that order."""
        if isinstance(rows, Table):
            rows = rows.numbers(self.features)
        elif hasattr(rows, "columns"):
            header = Table("The table", [str(name) for name in rows.columns], [], [])
            rows = rows.iloc[:, [header.find(name) for name in self.features]].to_numpy()
        return self.estimator.predict(self.scaler.transform(rows))

    def to_bytes(self) -> bytes:
        estimator = self.estimator
        names = {"features": self.features, "target": self.target}
        return skops.io.dumps(
            {
                "format_version": FORMAT_VERSION,
                "description": json.dumps(names | {"params": estimator.get_params()}),
                "offset": self.scaler.offset,
                "spread": self.scaler.spread,
                "rows": estimator.X_fit_,
                "dual_coef": estimator.dual_coef_,
                "intercept": np.asarray(estimator.intercept_),
            }
        )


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
        return _restored(stored)
    except (KeyError, TypeError, AttributeError) as error:
        raise unreadable from error


def _restored(stored: dict[str, Any]) -> TableModel:
    description = json.loads(stored["description"])
    scaler = FixedScaler(stored["offset"], stored["spread"]).fit(stored["rows"][:1])
    estimator = KELMRegressor(**description["params"])
    estimator.restore(stored["rows"], stored["dual_coef"], stored["intercept"])
    return TableModel(description["features"], description["target"], scaler, estimator)
