"""The estimator behind `auto`. Its members come from a study, so it is built by an objective."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from kelm_models.arrays import Array
from kelm_models.estimators.base import Regressor, ScoringClassifier, parameters
from kelm_models.estimators.kelm import KernelModel
from kelm_models.estimators.predictors import Average, Chain, Predictor
from kelm_models.estimators.samples import Sample
from kelm_models.estimators.tasks import ClassWeight
from kelm_models.estimators.weighted.kernel import Embedding
from kelm_models.estimators.weighted.members import Member
from kelm_models.estimators.weighted.transforms import Curves


@parameters
class WeightedKELM(KernelModel):
    curves: Curves
    members: Sequence[Member]
    C: float = 1.0

    def solve(self, sample: Sample) -> Predictor:
        shares = np.array([member.share for member in self.members])
        return Average([self._fit_member(member, sample) for member in self.members], shares)

    def _fit_member(self, member: Member, sample: Sample) -> Predictor:
        embed = Embedding(self.curves, member.mixes)
        embedded = Sample(embed(sample.rows), member.targets(sample), sample.weights)
        fitted = self.make_solver().fit(member.kernel, self.C, embedded)
        return Chain([embed, fitted, member.root] if member.root else [embed, fitted])

    @property
    def feature_weights_(self) -> Array:
        return np.sum([member.share * member.kernel.relevance() for member in self.members], axis=0)


@parameters
class WeightedKELMRegressor(Regressor, WeightedKELM):
    """The average of the members' KELMs."""


@parameters
class WeightedKELMClassifier(ScoringClassifier, WeightedKELM):
    """The average of the members' KELMs, on one-hot targets."""

    class_weight: ClassWeight = None
