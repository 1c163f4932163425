"""The search of case-based reasoning: one weight for each feature."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from optuna.distributions import FloatDistribution

from kelm_models.arrays import Array, Rows
from kelm_models.estimators.cbr import CBRClassifier, CBRRegressor
from kelm_models.linalg.cross_validation import FoldOrder
from kelm_models.predictors.cases import NeighborIndex, cases_needed, reuse, shares
from kelm_models.predictors.layers import Scaling
from kelm_models.tuning.recipes.base import Recipe, Settings
from kelm_models.tuning.spaces import SearchSpace


class CBRRecipe(Recipe):
    estimators = CBRRegressor, CBRClassifier
    standardises = False
    extrapolates = False

    def space(self) -> SearchSpace:
        weights = {f"weight_{j}": FloatDistribution(0, 1) for j in range(self.n_features)}
        return SearchSpace(weights, {"n_neighbors": 3})

    @classmethod
    def kept(cls, metrics: Mapping[str, Any], then: list[str], now: list[str]) -> dict[str, Any]:
        """A feature that is new, such as a further category, gets the mean weight."""
        params = dict(metrics["best_params"])
        weights = {
            name: params.pop(f"weight_{j}")
            for j, name in enumerate(then)
            if f"weight_{j}" in params
        }
        usual = float(np.mean([*weights.values()] or [1]))
        own = {
            f"weight_{j}": weights.get(name, usual)
            for j, name in enumerate(now)
            if name in weights or name not in then
        }
        return params | own

    def untuned(self) -> dict[str, Any]:
        return dict.fromkeys(self.space().searched, 1.0) | dict(self.space().fixed)

    def prepare(self) -> None:
        self._to_unit_range = Scaling.to_unit_range(self.training.with_weight().rows)
        self._order = FoldOrder.of(self.folds)
        self._cases = self.sample[self._order.order]
        self._points = self._to_unit_range(self._cases.rows)
        self._sizes = [len(held_out) for _, held_out in self.folds]
        self.working_bytes = self._points.nbytes

    def model(self, settings: Settings) -> Any:
        weights = [settings[f"weight_{j}"] for j in range(self.n_features)]
        own = {"feature_weights": weights, "scaling": self._to_unit_range}
        return super().model(own | {"n_neighbors": settings["n_neighbors"]})

    def fold_outputs(self, settings: Settings) -> list[Array]:
        model, cases = self.model(settings), self._cases
        points = self._points * np.sqrt(model.normalised_weights(self.n_features))
        count = cases_needed(cases.weights, model.n_neighbors)
        if self._order.kind != "partition" or count > len(cases) - max(self._sizes):
            return super().fold_outputs(settings)
        index, ends = NeighborIndex(points, ranks=self._order.order), np.cumsum(self._sizes)
        found: list[Rows] = []
        for own in map(slice, ends - self._sizes, ends, strict=True):
            found.append(index.compare_all(points[own], count, barred=own))
        nearest = np.concatenate(found)
        portions = shares(cases.weights[nearest], model.n_neighbors)
        return np.split(reuse(portions, cases.targets[nearest]), ends[:-1])
