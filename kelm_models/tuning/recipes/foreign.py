"""Any scikit-learn estimator, searched over the ranges that the user gives."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator, clone

from kelm_models.arrays import Array, Matrix
from kelm_models.estimators.base import Model, Regressor, ScoringClassifier, parameters
from kelm_models.estimators.predictors import Predictor
from kelm_models.estimators.samples import Sample
from kelm_models.tuning.recipes.base import Recipe, Settings
from kelm_models.tuning.spaces import SearchSpace


@dataclass
class _Outputs:
    fitted: BaseEstimator
    n_classes: int

    def __call__(self, rows: Matrix) -> Array:
        if not self.n_classes:
            return self.fitted.predict(rows).reshape(rows.shape[0], -1)
        one_hot = np.eye(self.n_classes)
        if hasattr(self.fitted, "predict_proba"):
            return self.fitted.predict_proba(rows) @ one_hot[self.fitted.classes_]
        return one_hot[self.fitted.predict(rows)]


@parameters
class _Foreign(Model):
    estimator: BaseEstimator

    def takes_sparse(self) -> bool:
        return True

    def solve(self, sample: Sample) -> Predictor:
        n_classes = sample.targets.shape[1] * isinstance(self, ScoringClassifier)
        y = sample.targets.argmax(axis=1) if n_classes else sample.targets
        weights = {"sample_weight": sample.weights} if (sample.weights != 1).any() else {}
        flat = y.ravel() if y.size == len(y) else y
        return _Outputs(clone(self.estimator).fit(sample.rows, flat, **weights), n_classes)


class ForeignRegressor(Regressor, _Foreign):
    pass


class ForeignClassifier(ScoringClassifier, _Foreign):
    pass


class ForeignRecipe(Recipe):
    estimators = ForeignRegressor, ForeignClassifier
    n_trials = 100

    def space(self) -> SearchSpace:
        template: Any = self.material.model
        return SearchSpace({}, template.get_params())

    def hidden_settings(self) -> dict[str, str]:
        return {"class": type(self.material.model).__name__}

    def model(self, settings: Settings) -> Any:
        own = clone(dict(settings), safe=False)  # a pipeline's steps are among the settings
        return super().model({"estimator": clone(self.material.model).set_params(**own)})
