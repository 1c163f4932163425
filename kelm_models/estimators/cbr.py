"""Case-based reasoning: retrieve the most similar cases, and reuse the mean of their outcomes."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from sklearn.base import is_classifier
from sklearn.utils import check_array, check_consistent_length
from sklearn.utils.multiclass import unique_labels

from kelm_models.arrays import Array, Labels, Rows
from kelm_models.estimators.base import Classifier, Model, Regressor, parameters
from kelm_models.estimators.checks import checked_weights, require, require_count
from kelm_models.estimators.predictors import Scaling
from kelm_models.estimators.retrieval import Index, cases_needed, reuse, shares
from kelm_models.estimators.samples import Sample
from kelm_models.estimators.tasks import ClassWeight, Task


@dataclass
class CaseBase:
    scaling: Scaling
    feature_weights: Array
    cases: Sample
    n_neighbors: int

    def __post_init__(self) -> None:
        self._usable = np.flatnonzero(self.cases.weights)
        self._index = Index(self.place(self.cases.rows[self._usable]))
        self._count = cases_needed(self.cases.weights[self._usable], self.n_neighbors)

    def place(self, rows: Array) -> Array:
        """Points whose plain distance is the weighted one."""
        return self.scaling(rows) * np.sqrt(self.feature_weights)

    def retrieve(self, rows: Array) -> tuple[Rows, Array]:
        """The cases' numbers and their shares in the prediction, most similar first."""
        found = self._usable[self._index.nearest(self.place(rows), self._count)]
        return found, shares(self.cases.weights[found], self.n_neighbors)

    def __call__(self, rows: Array) -> Array:
        found, portions = self.retrieve(rows)
        return reuse(portions, self.cases.targets[found])

    def extended(self, rows: Array, targets: Array) -> CaseBase:
        old = self.cases
        weights = np.append(old.weights, np.ones(len(rows)))
        cases = Sample(np.vstack([old.rows, rows]), np.vstack([old.targets, targets]), weights)
        return replace(self, cases=cases)


def explain(base: CaseBase, task: Task, rows: Array, names: Labels | None) -> pd.DataFrame:
    found, portions = base.retrieve(rows)
    query, case = np.nonzero(portions)[0], found[portions > 0]
    gaps = base.place(rows[query]) - base.place(base.cases.rows[case])
    columns = {
        "query": query,
        "case": case,
        "similarity": 1 - np.linalg.norm(gaps, axis=1),
        "share": portions[portions > 0],
        "outcome": task.decode(base.cases.targets[case]).tolist(),
    }
    features = pd.DataFrame(base.cases.rows[case], columns=names)
    features = features.rename(columns={name: f"{name} (feature)" for name in columns})
    return pd.concat([pd.DataFrame(columns), features], axis=1)


@parameters
class CBR(Model):
    n_neighbors: int = 3
    feature_weights: ArrayLike | None = None
    scaling: Scaling | None = None

    def normalised_weights(self, n_features: int) -> Array:
        require_count(n_neighbors=self.n_neighbors)
        weights = checked_weights(self.feature_weights, n_features, "feature_weights")
        return weights / weights.sum() if weights.any() else np.full(n_features, 1 / n_features)

    def solve(self, sample: Sample) -> CaseBase:
        scaling = self.scaling or Scaling.to_unit_range(sample.rows[sample.weights > 0])
        weights = self.normalised_weights(sample.rows.shape[1])
        return CaseBase(scaling, weights, sample, self.n_neighbors)

    def _fit_sample(self, task: Task, sample: Sample) -> Self:
        """Rows without weight are kept, so that a case's number is its row's."""
        self.predictor_: CaseBase = self.solve(sample)
        self.task_, self.is_approximate_ = task, False
        self.feature_weights_ = self.predictor_.feature_weights
        return self

    def explain(self, X: ArrayLike) -> pd.DataFrame:
        """The cases behind each prediction, a line each, most similar first.

        The columns are ``query`` and ``case`` (row numbers from 0), ``similarity``, ``share`` in
        the prediction, ``outcome``, and the case's features.
        """
        rows = self._new_rows(X)
        return explain(self.predictor_, self.task_, rows, getattr(self, "feature_names_in_", None))

    def retain(self, X: ArrayLike, y: ArrayLike | None = None) -> Self:
        """Add cases. Without ``y``, each row joins in turn with the outcome predicted for it."""
        rows, task = self._new_rows(X), self.task_
        if y is None:
            for row in rows[:, None]:
                outcome = task.encode(task.decode(self.predictor_(row)))
                self.predictor_ = self.predictor_.extended(row, outcome)
            return self
        dtype = None if is_classifier(self) else float
        outcomes = check_array(y, ensure_2d=False, dtype=dtype, input_name="y")
        check_consistent_length(rows, outcomes)
        if task.classes is not None:
            self._admit_classes(outcomes)
        targets, width = self.task_.encode(outcomes), self.predictor_.cases.targets.shape[1]
        require(targets.shape[1] == width, "y's number of columns", targets.shape[1], str(width))
        self.predictor_ = self.predictor_.extended(rows, targets)
        return self

    def _admit_classes(self, outcomes: Array) -> None:
        cases, known = self.predictor_.cases, self.task_.decode(self.predictor_.cases.targets)
        self.task_ = Task(unique_labels(self.task_.classes, outcomes))
        relabelled = replace(cases, targets=self.task_.encode(known))
        self.predictor_ = replace(self.predictor_, cases=relabelled)


@parameters
class CBRRegressor(Regressor, CBR):
    """The mean outcome of the most similar cases.

    With features scaled to [0, 1] and weights v that sum to 1, the similarity of two rows is
    ``1 - sqrt(sum(v * (a - b)^2))``. A case with a ``sample_weight`` of 2 fills two places.

    Args:
        n_neighbors: How many cases are reused.
        feature_weights: One for each feature; equal by default.
        scaling: A fixed scaling, in place of the range of the training rows.

    Example:
        >>> model = CBRRegressor(n_neighbors=2).fit([[0], [1], [10]], [1, 3, 50])
        >>> model.explain([[2]])[["case", "similarity", "outcome"]].to_numpy().tolist()
        [[1.0, 0.9, 3.0], [0.0, 0.8, 1.0]]
        >>> model.retain([[2]], [7]).predict([[2]])
        array([5.])
    """


@parameters
class CBRClassifier(Classifier, CBR):
    """The vote of the cases that :class:`CBRRegressor` retrieves. A tie goes to the first class."""

    class_weight: ClassWeight = None

    def predict_proba(self, X: ArrayLike) -> Array:
        """Each class's share of the vote."""
        return self._outputs(X)
