"""The searches of the KELM and its hybrid and deep forms, over standardised features."""

from typing import Any, ClassVar

import numpy as np
from optuna.distributions import FloatDistribution, IntDistribution

from kelm_models.arrays import Array
from kelm_models.estimators.dhkelm import DHKELMClassifier, DHKELMRegressor
from kelm_models.estimators.kelm import KELMClassifier, KELMRegressor
from kelm_models.linalg.cross_validation import KernelFolds
from kelm_models.linalg.pairs import blocks, pairs_with, squared_norms
from kelm_models.linalg.systems import is_well_conditioned
from kelm_models.tuning.recipes.base import Recipe, Settings
from kelm_models.tuning.spaces import SearchSpace, log_range

_RBF = {"C": log_range(1e-3, 1e6), "gamma": log_range(1e-4, 1e2)}
_HYBRID = _RBF | {"mix": FloatDistribution(0, 1), "degree": IntDistribution(1, 5)}


def _polynomial(recipe: Recipe) -> dict[str, Any]:
    """The fixed settings of the hybrid kernel. The scale keeps the polynomial's base near 2."""
    size: float = recipe.n_features
    if recipe.scaling is None:
        norms = squared_norms(recipe.sample.rows)
        size = float(f"{np.average(norms, weights=recipe.sample.weights):.6g}") or 1
    return {"kernel": "hybrid", "poly_scale": 1 / size, "coef0": 1.0}


class RBFRecipe(Recipe):
    """Keeps the rows' distances and products, one n-by-n matrix. An evaluation uses two more."""

    estimators = KELMRegressor, KELMClassifier

    def space(self) -> SearchSpace:
        return SearchSpace(_RBF, {"fit_intercept": True, "kernel": "rbf"})

    def prepare(self) -> None:
        self._shared = KernelFolds(self.sample, self.folds)
        rows, n = self._shared.sample.rows, len(self._shared.sample)
        pairs = pairs_with(rows)
        self._pairs = [(block, pairs.both(rows[block], block.start)) for block in blocks(n, n)]
        self._squared_norms = squared_norms(rows)

    def fold_outputs(self, settings: Settings) -> list[Array]:
        model, sample = self.model(settings), self._shared.sample
        kernel = model.make_kernel(self.n_features)
        ridge = 1 / (model.C * sample.weights)
        if not is_well_conditioned(kernel.diagonal(self._squared_norms), ridge):
            raise np.linalg.LinAlgError
        values = ((block, kernel.of_pairs(*pairs)) for block, pairs in self._pairs)
        return self._shared.predictions(values, model.C, sample.targets, model.fit_intercept)


class HybridRecipe(RBFRecipe):
    def space(self) -> SearchSpace:
        return SearchSpace(_HYBRID, {"fit_intercept": True} | _polynomial(self))


class SparseAutoRecipe(HybridRecipe):
    """``auto`` on sparse rows. Text has too many features to weigh, and suits a simpler kernel."""

    n_trials = 48

    def space(self) -> SearchSpace:
        scale = _polynomial(self)["poly_scale"]
        searched = {"C": log_range(0.1, 1e3), "gamma": log_range(0.1 * scale, 3 * scale)}
        return super().space().changed(searched | {"degree": 1})


class StackedRecipe(Recipe):
    estimators = DHKELMRegressor, DHKELMClassifier
    n_trials = 200

    def space(self) -> SearchSpace:
        searched = _HYBRID | {"depth": IntDistribution(2, 3)}
        return SearchSpace(searched, {"stacking": "out_of_fold"} | _polynomial(self))


class AutoencoderRecipe(StackedRecipe):
    constants: ClassVar = {"form": "autoencoder"}
    is_random = True

    def space(self) -> SearchSpace:
        widths = dict.fromkeys(("width_1", "width_2"), IntDistribution(5, 100, log=True))
        searched = _HYBRID | widths | {"C_ae": log_range(1e-4, 1e2)}
        return SearchSpace(searched, {"coef0": 1.0})

    def untuned(self) -> dict[str, Any]:
        first, last = (defaults := super().untuned())["widths"]
        return defaults | {"width_1": first, "width_2": last, "gamma": 1 / last}

    def model(self, settings: Settings) -> Any:
        rest = dict(settings)
        widths = rest.pop("width_1"), rest.pop("width_2")
        layers = {"widths": widths, "random_state": self.seed}
        return super().model(rest | layers | {"poly_scale": 1 / widths[-1]})
