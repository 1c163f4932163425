"""The search of an SVM. Distances are computed once, since on text they are most of the work."""

import numpy as np

from kelm_models.arrays import Array
from kelm_models.estimators.svm import SVMClassifier, SVMRegressor
from kelm_models.linalg.kernels import decay
from kelm_models.linalg.pairs import blocks, pairs_with
from kelm_models.linalg.samples import Sample
from kelm_models.predictors.layers import Chain
from kelm_models.tuning.recipes.base import Recipe, Settings
from kelm_models.tuning.spaces import SearchSpace, log_range


class SVMRecipe(Recipe):
    estimators = SVMRegressor, SVMClassifier
    n_trials = 100

    def space(self) -> SearchSpace:
        searched = {"C": log_range(1e-4, 1e3), "gamma": log_range(1e-4, 1e3)}
        if not self.task.classifies:
            searched["epsilon"] = log_range(1e-3, 1)
        return SearchSpace(searched)

    def prepare(self) -> None:
        self.model({}).approximates(len(self.training))  # refuses too long a table at once
        rows, n = self.sample.rows, len(self.sample)
        pairs = pairs_with(rows)
        self._distances = np.vstack([pairs.distances(rows[block]) for block in blocks(n, n)])

    def fold_outputs(self, settings: Settings) -> list[Array]:
        model, sample = self.model(settings), self.sample
        gram = decay(self._distances, model.make_kernel().gamma)
        outputs = []
        for train, held_out in self.folds:
            own = Sample(gram[np.ix_(train, train)], sample.targets[train], sample.weights[train])
            layer, finish = model.train(own)
            outputs.append(Chain([layer, *finish])(gram[np.ix_(held_out, train)]))
        return outputs
