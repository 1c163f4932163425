"""The search of an ELM. One pass through the hidden layer serves all folds."""

from typing import Any

import numpy as np
from optuna.distributions import IntDistribution

from kelm_models.arrays import Array
from kelm_models.estimators.elm import ELMClassifier, ELMRegressor, moments, output_layer
from kelm_models.linalg.cross_validation import FoldOrder
from kelm_models.tuning.recipes.base import Recipe, Settings
from kelm_models.tuning.spaces import SearchSpace, log_range

_MOST_SHARED_FOLDS = 20


class ELMRecipe(Recipe):
    estimators = ELMRegressor, ELMClassifier
    is_random = True
    # A few hundred random nodes lose most of what thousands of sparse terms say.
    prefers_topics = True
    n_trials = 100

    def space(self) -> SearchSpace:
        return SearchSpace({"width": IntDistribution(10, 500, log=True), "C": log_range(1e-3, 1e6)})

    def prepare(self) -> None:
        is_partition = FoldOrder.of(self.folds).kind == "partition"
        self._shares_work = is_partition and len(self.folds) <= _MOST_SHARED_FOLDS

    def model(self, settings: Settings) -> Any:
        return super().model({**settings, "random_state": self.seed})

    def fold_outputs(self, settings: Settings) -> list[Array]:
        if not self._shares_work:
            return super().fold_outputs(settings)
        model = self.model(settings)
        hidden = model.hidden_layer(self.n_features)
        parts = [self.sample[held_out] for _, held_out in self.folds]
        totals = [moments(hidden, part) for part in parts]
        overall = np.sum(totals, axis=0)
        return [
            output_layer(overall - own, model.width, model.C)(hidden(part.rows))
            for part, own in zip(parts, totals, strict=True)
        ]
