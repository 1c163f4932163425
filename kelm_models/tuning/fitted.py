"""The model of a study's best trial, fitted on all rows, with what is known of its errors."""

from __future__ import annotations

import math
from dataclasses import dataclass

from optuna.trial import FrozenTrial
from sklearn.base import BaseEstimator
from sklearn.pipeline import Pipeline

from kelm_models.arrays import Array
from kelm_models.estimators.base import Model
from kelm_models.estimators.predictors import Chain, Predictor
from kelm_models.estimators.samples import row_labels
from kelm_models.estimators.uncertainty import Calibration, Margins
from kelm_models.tuning.objective import Objective


@dataclass(frozen=True)
class Fitted:
    estimator: BaseEstimator

    @classmethod
    def of(cls, objective: Objective, best: FrozenTrial) -> Fitted:
        if best.value == math.inf:
            raise ValueError(
                "Every trial was too ill-conditioned to trust. Run more trials, or search "
                "lower values of C or degree."
            )
        estimator, sample = objective.estimator(best.params), objective.sample
        key = "model__sample_weight" if isinstance(estimator, Pipeline) else "sample_weight"
        y = objective.task.decode(sample.targets)
        return cls(estimator.fit(sample.rows, y, **{key: sample.weights}))

    @property
    def model(self) -> Model:
        return self.estimator[-1] if isinstance(self.estimator, Pipeline) else self.estimator

    @property
    def predictor(self) -> Predictor:
        if isinstance(self.estimator, Pipeline):
            return Chain([self.estimator[0].scaling, self.model.predictor_])
        return self.model.predictor_

    @property
    def feature_weights(self) -> Array | None:
        return getattr(self.model, "feature_weights_", None)


def learn_uncertainty(objective: Objective, best: FrozenTrial) -> Calibration | Margins:
    actual, outputs = objective.out_of_fold(best.params)
    if objective.task.classes is None:
        return Margins.of(outputs, actual.targets)
    n_distinct = row_labels(actual.rows).max() + 1
    return Calibration.of(outputs, actual.targets, actual.weights, n_distinct)
