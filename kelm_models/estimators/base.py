"""What all our estimators share: scikit-learn's contract around a ``solve`` method."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, Self, TypeVar, dataclass_transform

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import (
    BaseEstimator,
    ClassifierMixin,
    MultiOutputMixin,
    RegressorMixin,
    is_classifier,
)
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted, validate_data

from kelm_models.arrays import Array, Labels, Matrix
from kelm_models.estimators.predictors import Predictor
from kelm_models.estimators.samples import Sample
from kelm_models.estimators.tasks import Task

ILL_CONDITIONED = "The model's matrix is ill-conditioned. Scale the features, or lower C or degree."


_Class = TypeVar("_Class")


@dataclass_transform(kw_only_default=True, eq_default=False)
def parameters(cls: type[_Class]) -> type[_Class]:
    """Write the constructor, which only stores, from the class's fields and those it inherits."""
    return dataclass(kw_only=True, repr=False, eq=False)(cls)


class Predicting(BaseEstimator):
    """Checks input, and predicts through ``predictor_``: the fit, as a record of arrays."""

    predictor_: Predictor
    task_: Task

    def takes_sparse(self) -> bool:
        return False

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = self.takes_sparse()
        return tags

    def predict(self, X: ArrayLike) -> Labels:
        outputs = self._outputs(X)
        return self.task_.decode(outputs)

    def _outputs(self, X: ArrayLike) -> Array:
        rows = self._new_rows(X)
        return self.predictor_(rows)

    def _training_data(self, X: ArrayLike, y: ArrayLike) -> tuple[Matrix, Labels]:
        regresses = not is_classifier(self)
        options = {"multi_output": regresses, "y_numeric": regresses, "order": "C", "copy": True}
        return validate_data(self, X, y, **self._input_options(), **options)

    def _new_rows(self, X: ArrayLike) -> Matrix:
        check_is_fitted(self, "predictor_")
        return validate_data(self, X, reset=False, **self._input_options())

    def _input_options(self) -> dict[str, Any]:
        return {"dtype": np.float64, "accept_sparse": self.takes_sparse() and "csr"}


class Model(Predicting):
    """A subclass stores its parameters and writes ``solve``."""

    def solve(self, sample: Sample) -> Predictor:
        """Fit rows that are already checked, without changing this estimator."""
        raise NotImplementedError

    def approximates(self, n_rows: int) -> bool:
        return False

    def fit(self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        rows, y = self._training_data(X, y)
        task = Task.of(y, is_classifier(self))
        sample = task.sample(rows, y, sample_weight, getattr(self, "class_weight", None))
        return self._fit_sample(task, sample)

    def _fit_sample(self, task: Task, sample: Sample) -> Self:
        if not sample.weights.all():
            sample = sample[np.flatnonzero(sample.weights)]
        self.is_approximate_ = self.approximates(len(sample))
        try:
            self.predictor_ = self.solve(sample)
        except np.linalg.LinAlgError:
            raise ValueError(ILL_CONDITIONED) from None
        self.task_ = task
        return self


class Regressor(MultiOutputMixin, RegressorMixin):
    """For one target or several."""


class Classifier(ClassifierMixin):
    """Fits one-hot targets, and predicts the class with the highest output."""

    task_: Task

    @property
    def classes_(self) -> Labels | None:
        return self.task_.classes


class ScoringClassifier(Classifier):
    def decision_function(self: Any, X: ArrayLike) -> Array:
        """A score per class, or for two classes the second's lead. They are not probabilities."""
        scores = self._outputs(X)
        return scores[:, 1] - scores[:, 0] if scores.shape[1] == 2 else scores
