"""The search of a user's own scikit-learn estimator, over the ranges that the user gives."""

from dataclasses import dataclass
from typing import Any

from sklearn import config_context
from sklearn.base import BaseEstimator, clone
from sklearn.pipeline import Pipeline
from sklearn.utils import get_tags

from kelm_models.arrays import Array, Labels, Matrix
from kelm_models.linalg.samples import Sample
from kelm_models.predictors.layers import Predictor
from kelm_models.predictors.tasks import Task
from kelm_models.tuning.recipes.base import Recipe, Settings
from kelm_models.tuning.spaces import SearchSpace


class CustomRecipe(Recipe):
    n_trials = 100

    @classmethod
    def accepts_sparse(cls, given: Any) -> bool:
        return get_tags(given).input_tags.sparse

    def space(self) -> SearchSpace:
        return SearchSpace({}, self.given.get_params())

    def hidden_settings(self) -> dict[str, str]:
        return {"class": type(self.given).__name__}

    def model(self, settings: Settings) -> Any:
        # The settings are cloned too, since a pipeline's steps are among them.
        return clone(self.given).set_params(**clone(dict(settings), safe=False))

    def solve(self, settings: Settings, sample: Sample) -> Predictor:
        y = self.task.decode(sample.targets)
        return self._fit_model(self.model(settings), sample.rows, y, sample.weights)

    def _fit_model(self, model: Any, rows: Matrix, y: Labels, weights: Array) -> Predictor:
        if not weights.all():
            rows, y, weights = (part[weights > 0] for part in (rows, y, weights))
        y = y.ravel() if y.size == len(y) else y
        if (weights == 1).all():
            return _Outputs(model.fit(rows, y), self.task)
        # With metadata routing off, weights reach a pipeline's last step without being requested.
        with config_context(enable_metadata_routing=False):
            return _Outputs(model.fit(rows, y, **{_weight_keyword(model): weights}), self.task)


def _weight_keyword(model: BaseEstimator) -> str:
    if not isinstance(model, Pipeline):
        return "sample_weight"
    name, last = model.steps[-1]
    return f"{name}__{_weight_keyword(last)}"


@dataclass
class _Outputs:
    """A fitted estimator's predictions, with a column for each target or class of ``task``."""

    estimator: BaseEstimator
    task: Task

    def __call__(self, rows: Matrix) -> Array:
        if self.task.classifies and hasattr(self.estimator, "predict_proba"):
            # A fold may lack a class, which then has no column in the estimator's probabilities.
            return self.estimator.predict_proba(rows) @ self.task.encode(self.estimator.classes_)
        return self.task.encode(self.estimator.predict(rows))
