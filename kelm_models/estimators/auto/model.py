"""The estimators of ``auto``."""

from collections.abc import Callable, Iterable, Mapping
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import is_classifier

from kelm_models.arrays import Array
from kelm_models.checks import require, require_positive
from kelm_models.estimators.auto.members import default_weights, fit_member, member_names, shares_of
from kelm_models.estimators.base import Regressor, ScoringClassifier, parameters
from kelm_models.estimators.kelm import KernelModel
from kelm_models.linalg.samples import Sample
from kelm_models.linalg.threads import reproducible_threads, thread_map
from kelm_models.predictors.layers import Average, Predictor

# The members of a longer table are fitted in turn, so that one matrix is held at a time.
_MOST_ROWS_IN_PARALLEL = 3000


def map_members(
    fit: Callable[[Any], Predictor], members: Iterable[Any], n_rows: int
) -> list[Predictor]:
    with reproducible_threads(None):
        return list((map if n_rows > _MOST_ROWS_IN_PARALLEL else thread_map)(fit, members))


@parameters
class AutoKELM(KernelModel):
    """What the regressor and the classifier of ``auto`` share.

    Args:
        members: A weight for each member by name, such as a tuned model's ``shares_``. Others
            take no part. By default a few that suit most tables have equal weights.
        C: A factor on the learned kernels. Above 1 follows the training rows more closely.

    Attributes:
        shares_: Each member's share of 1 in a prediction, by name.
        feature_weights_: How much the members rely on each feature, as shares of 1.
    """

    members: Mapping[str, float] | None = None
    C: float = 1.0

    def solve(self, sample: Sample) -> Predictor:
        require_positive(C=self.C)
        # Merged rows are sorted, so the model does not depend on the order of the table.
        distinct, classifies, solver = sample.merged(), is_classifier(self), self.make_solver()
        weights = default_weights(distinct, classifies) if self.members is None else self.members
        shares = shares_of(weights, member_names(classifies))
        require(bool(shares), "members", self.members, "weights of which one is above 0")

        def fit(name: str) -> Predictor:
            return fit_member(name, distinct, classifies, solver, self.C)

        return Average(map_members(fit, shares, len(distinct)), np.array([*shares.values()]))

    @property
    def shares_(self) -> dict[str, float]:
        average: Any = self.predictor_
        return dict(
            zip((part.name for part in average.parts), average.shares.tolist(), strict=True)
        )

    @property
    def feature_weights_(self) -> Array:
        average: Any = self.predictor_
        return average.shares @ [part.feature_weights for part in average.parts]


@parameters
class AutoKELMRegressor(Regressor, AutoKELM):
    """The ``auto`` model for numbers, without a study.

    It averages KELMs whose kernels it learns, with a weight for every feature. Features need no
    scaling. :class:`TunedRegressor` searches for the best members, and adds intervals.

    Example:
        >>> X = np.random.default_rng(0).uniform(-2, 2, (100, 2))
        >>> model = AutoKELMRegressor().fit(X, np.sin(X[:, 1]))
        >>> model.predict([[0, 0.5]]).round(2), int(model.feature_weights_.argmax())
        (array([0.48]), 1)
    """


@parameters
class AutoKELMClassifier(ScoringClassifier, AutoKELM):
    """The ``auto`` model for classes, without a study.

    It averages the probabilities of two KELMs and a forest, and its scores are those.
    :class:`TunedClassifier` searches for the best members, and calibrates the average.

    Example:
        >>> X = np.random.default_rng(0).uniform(-2, 2, (100, 2))
        >>> AutoKELMClassifier().fit(X, X[:, 1] > 0).predict([[0, 1]]).tolist()
        [True]
    """

    def predict_proba(self, X: ArrayLike) -> Array:
        """Give each class's probability.

        Args:
            X: Rows with the columns that ``fit`` was given.

        Returns:
            Probabilities of shape (rows, classes), in the order of ``classes_``.
        """
        return self._outputs(X)
