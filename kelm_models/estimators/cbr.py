"""Case-based reasoning: retrieve the most similar cases, and reuse the mean of their outcomes."""

from dataclasses import replace
from typing import Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from sklearn.base import is_classifier
from sklearn.utils import check_array, check_consistent_length
from sklearn.utils.multiclass import unique_labels

from kelm_models.arrays import Array
from kelm_models.checks import require, require_count
from kelm_models.estimators.base import Classifier, Model, Regressor, checked_weights, parameters
from kelm_models.linalg.samples import Sample
from kelm_models.predictors.cases import CaseBase
from kelm_models.predictors.layers import Scaling
from kelm_models.predictors.tasks import Task


@parameters
class CBR(Model):
    """What the case-based regressor and classifier share.

    Args:
        n_neighbors: How many cases are reused. A case of weight 2 counts as two of them.
        feature_weights: One for each feature; equal by default.
        scaling: A fixed scaling, in place of the training rows' range. An objective sets it.

    Attributes:
        feature_weights_: The feature weights, scaled to sum to 1.
    """

    n_neighbors: int = 3
    feature_weights: ArrayLike | None = None
    scaling: Scaling | None = None

    def normalised_weights(self, n_features: int) -> Array:
        """The feature weights as shares of 1, once the parameters are found valid."""
        require_count(n_neighbors=self.n_neighbors)
        weights = checked_weights(self.feature_weights, n_features, "feature_weights")
        return weights / weights.sum() if weights.any() else np.full(n_features, 1 / n_features)

    def solve(self, sample: Sample) -> CaseBase:
        scaling = self.scaling or Scaling.to_unit_range(sample.with_weight().rows)
        weights = self.normalised_weights(sample.rows.shape[1])
        return CaseBase(scaling, weights, sample, self.n_neighbors)

    def _fit_sample(self, task: Task, sample: Sample) -> Self:
        """Rows without weight are kept here, so that a case has the number of its row."""
        self.predictor_: CaseBase = self.solve(sample)
        self.task_, self.is_approximate_ = task, False
        self.feature_weights_ = self.predictor_.feature_weights
        return self

    def explain(self, X: ArrayLike) -> pd.DataFrame:
        """List the cases behind each prediction.

        Args:
            X: Rows with the columns that ``fit`` was given.

        Returns:
            A row for each query and case, the most similar case first. The columns are ``query``
            and ``case`` (row numbers from 0), ``similarity``, ``share`` in the prediction,
            ``outcome``, and the case's features.
        """
        rows, base = self._new_rows(X), self.predictor_
        found, portions = base.retrieve(rows)
        query, case = np.nonzero(portions)[0], found[portions > 0]
        gaps = base.place(rows[query]) - base.place(base.cases.rows[case])
        columns = {
            "query": query,
            "case": case,
            "similarity": 1 - np.linalg.norm(gaps, axis=1),
            "share": portions[portions > 0],
            "outcome": self.task_.decode(base.cases.targets[case]).tolist(),
        }
        names = getattr(self, "feature_names_in_", None)
        features = pd.DataFrame(base.cases.rows[case], columns=names)
        features = features.rename(columns={name: f"{name} (feature)" for name in columns})
        return pd.concat([pd.DataFrame(columns), features], axis=1)

    def retain(self, X: ArrayLike, y: ArrayLike | None = None) -> Self:
        """Add cases to the fitted model.

        Args:
            X: Rows with the columns that ``fit`` was given.
            y: Their outcomes, which may include new classes. Without it, each row joins in turn
                with the outcome that is predicted for it.

        Returns:
            This estimator.
        """
        rows, task = self._new_rows(X), self.task_
        if y is None:
            for row in rows[:, None]:
                outcome = task.encode(task.decode(self.predictor_(row)))
                self.predictor_ = self.predictor_.extended(row, outcome)
            return self
        dtype = None if is_classifier(self) else float
        outcomes = check_array(y, ensure_2d=False, dtype=dtype, input_name="y")
        check_consistent_length(rows, outcomes)
        if task.classifies:
            self._add_classes(outcomes)
        targets, width = self.task_.encode(outcomes), self.predictor_.cases.targets.shape[1]
        require(targets.shape[1] == width, "y's number of columns", targets.shape[1], str(width))
        self.predictor_ = self.predictor_.extended(rows, targets)
        return self

    def _add_classes(self, outcomes: Array) -> None:
        cases, known = self.predictor_.cases, self.task_.decode(self.predictor_.cases.targets)
        self.task_ = Task(unique_labels(self.task_.classes, outcomes))
        relabelled = replace(cases, targets=self.task_.encode(known))
        self.predictor_ = replace(self.predictor_, cases=relabelled)


@parameters
class CBRRegressor(Regressor, CBR):
    """Case-based reasoning for numbers: the mean outcome of the most similar cases.

    With features scaled to [0, 1] and weights v that sum to 1, the similarity of two rows is
    ``1 - sqrt(sum(v * (a - b)^2))``.

    Example:
        >>> model = CBRRegressor(n_neighbors=2).fit([[0], [1], [10]], [1, 3, 50])
        >>> model.explain([[2]])[["case", "similarity", "outcome"]].to_numpy().tolist()
        [[1.0, 0.9, 3.0], [0.0, 0.8, 1.0]]
        >>> model.retain([[2]], [7]).predict([[2]])
        array([5.])
    """


@parameters
class CBRClassifier(Classifier, CBR):
    """Case-based reasoning for classes: the vote of the most similar cases.

    Similarity is as in :class:`CBRRegressor`. A tied vote goes to the first class.

    Example:
        >>> model = CBRClassifier().fit([[0], [1], [2], [9]], list("aabb"))
        >>> model.predict_proba([[1]]).round(2)
        array([[0.67, 0.33]])
    """

    def predict_proba(self, X: ArrayLike) -> Array:
        """Give each class's share of the vote.

        Args:
            X: Rows with the columns that ``fit`` was given.

        Returns:
            Shares of shape (rows, classes), in the order of ``classes_``.
        """
        return self._outputs(X)
