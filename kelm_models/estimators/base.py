"""What all our estimators share: scikit-learn's contract around a ``solve`` method."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self, dataclass_transform

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import (
    BaseEstimator,
    ClassifierMixin,
    MultiOutputMixin,
    RegressorMixin,
    is_classifier,
)
from sklearn.utils import Tags, check_array
from sklearn.utils.class_weight import compute_class_weight
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from kelm_models.arrays import Array, Labels, Matrix
from kelm_models.checks import require
from kelm_models.docstrings import with_entries_of
from kelm_models.linalg.samples import Sample
from kelm_models.predictors.layers import Predictor
from kelm_models.predictors.tasks import MAX_CLASSES, Task

type ClassWeight = Mapping[Any, float] | str | None

ILL_CONDITIONED = "The model's matrix is ill-conditioned. Scale the features, or lower C or degree."


@dataclass_transform(kw_only_default=True, eq_default=False)
def parameters[Class](cls: type[Class]) -> type[Class]:
    """Give an estimator a constructor that stores its fields and those that it inherits.

    Its docstring gains the ``Args`` and ``Attributes`` of its base classes.
    """
    ours = [base for base in cls.__mro__[1:] if base.__module__.startswith("kelm_models.")]
    cls.__doc__ = with_entries_of(cls.__doc__, ours)
    return dataclass(kw_only=True, repr=False, eq=False)(cls)


class Estimator(BaseEstimator):
    """Validates input, and predicts through ``predictor_``.

    Attributes:
        is_approximate_: Whether the table was too long for an exact fit.
        n_features_in_: The number of columns that ``fit`` was given.
        feature_names_in_: Their names, if ``X`` was a DataFrame with names that are all strings.
    """

    predictor_: Predictor
    task_: Task

    def accepts_sparse(self) -> bool:
        """Whether ``X`` may be a sparse matrix."""
        return False

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = self.accepts_sparse()
        return tags

    def predict(self, X: ArrayLike) -> Labels:
        """Predict the target of each row.

        Args:
            X: Rows with the columns that ``fit`` was given.

        Returns:
            A label or a number for each row, or a row of numbers if there are several targets.
        """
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
        return {"dtype": np.float64, "accept_sparse": self.accepts_sparse() and "csr"}


class Model(Estimator):
    """An estimator with fixed parameters. A subclass declares them and writes ``solve``."""

    def solve(self, sample: Sample) -> Predictor:
        """Fit rows that are already validated, without changing this estimator."""
        raise NotImplementedError

    def approximates(self, n_rows: int) -> bool:
        """Whether a fit of this many rows is approximate. Raises if it is not possible at all."""
        return False

    def fit(self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Fit the model.

        Args:
            X: Numbers without gaps, of shape (rows, features).
            y: A label or a number for each row. A regressor also takes (rows, targets).
            sample_weight: A weight for each row. A row of weight 2 counts as two rows.

        Returns:
            This estimator.
        """
        rows, y = self._training_data(X, y)
        task = task_of(y, is_classifier(self))
        weights = row_weights(y, sample_weight, getattr(self, "class_weight", None))
        return self._fit_sample(task, Sample(rows, task.encode(y), weights))

    def _fit_sample(self, task: Task, sample: Sample) -> Self:
        sample = sample.with_weight()
        self.is_approximate_ = self.approximates(len(sample))
        try:
            self.predictor_ = self.solve(sample)
        except np.linalg.LinAlgError:
            raise ValueError(ILL_CONDITIONED) from None
        self.task_ = task
        return self


class Regressor(MultiOutputMixin, RegressorMixin):
    """Predicts one number for each row, or several."""


@parameters
class Classifier(ClassifierMixin):
    """Fits one-hot targets, and predicts the class with the highest output.

    Args:
        class_weight: A weight for each label, or ``"balanced"`` to give all classes the same
            total weight. It multiplies ``sample_weight``.

    Attributes:
        classes_: The labels, sorted.
    """

    class_weight: ClassWeight = None

    @property
    def classes_(self: Any) -> Labels:
        return self.task_.classes


class ScoringClassifier(Classifier):
    """A classifier whose outputs are scores and not probabilities."""

    def decision_function(self: Any, X: ArrayLike) -> Array:
        """Score each class. The scores are not probabilities.

        Args:
            X: Rows with the columns that ``fit`` was given.

        Returns:
            Scores of shape (rows, classes). With two classes, the second's score minus the first's.
        """
        scores = self._outputs(X)
        return scores[:, 1] - scores[:, 0] if scores.shape[1] == 2 else scores


def task_of(y: Labels, classifies: bool) -> Task:
    """The task that learns ``y``. Raises ``ValueError`` if its values cannot be classes."""
    if not classifies:
        return Task(None, y.ndim == 1)
    check_classification_targets(y)
    classes = np.unique(y)
    if not 2 <= len(classes) <= MAX_CLASSES:
        raise ValueError(
            f"Classification takes 2 to {MAX_CLASSES} classes, got {len(classes):,} class(es)."
        )
    return Task(classes)


def row_weights(
    y: Labels, sample_weight: ArrayLike | None, class_weight: ClassWeight = None
) -> Array:
    """Each row's own weight times that of its class."""
    weights = checked_weights(sample_weight, len(y), "sample_weight")
    if class_weight is not None and weights.any():
        classes, codes = np.unique(y, return_inverse=True)
        with np.errstate(divide="ignore"):  # "balanced" divides by each class's total weight
            by_class = compute_class_weight(
                class_weight, classes=classes, y=y, sample_weight=weights
            )
        weights = weights * np.nan_to_num(by_class, posinf=0)[codes]
    if not weights.any():
        raise ValueError("All weights are zero, so there is nothing to fit.")
    return weights


def checked_weights(weights: ArrayLike | None, length: int, name: str) -> Array:
    """``length`` weights that are finite and not negative; ones by default."""
    if weights is None:
        return np.ones(length)
    values = check_array(weights, ensure_2d=False, dtype=np.float64, input_name=name)
    require(values.shape == (length,), f"The shape of {name}", values.shape, str((length,)))
    require(values.min() >= 0, name, float(values.min()), "at least 0")
    return values
