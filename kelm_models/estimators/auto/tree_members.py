"""The members of ``auto`` that are trees, which find the steps and rules that kernels blur.

scikit-learn grows each tree. It sees each feature's rank, so that an outlier does not draw the
random cuts away from the other rows.
"""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn import config_context
from sklearn.tree import DecisionTreeRegressor, ExtraTreeRegressor

from kelm_models.arrays import Array
from kelm_models.estimators.auto.columns import category_effects, fold_back
from kelm_models.linalg.samples import Sample
from kelm_models.linalg.solvers import Solver
from kelm_models.predictors.layers import Chain, Predictor, Scaling, Softmax
from kelm_models.predictors.trees import Forest, TreeSum

_MOST_TREE_ROWS = 20_000
# This bounds a tree's leaves times its outputs, which count as at least 4, to keep a forest small.
_MOST_LEAF_VALUES = 20_000
_MOST_DEPTH, _MOST_FOLLOWED_OUTPUTS = 30, 8
# The best cut needs a sort of each feature that is tried.
_MOST_SORTED_FEATURES = 20
_BOOSTED_SHARE, _LEAF_PENALTY = 0.7, 2.0


@dataclass(frozen=True)
class ExtraTrees:
    """Extremely randomised trees (Geurts, Ernst and Wehenkel 2006)."""

    n_trees: int = 60

    def fit(
        self, sample: Sample, classifies: bool, solver: Solver, C: float, seed: int
    ) -> tuple[Predictor, Array]:
        grower, rng = _Grower(sample, classifies, 0.5, 5), np.random.RandomState(seed)
        share, values = _MOST_TREE_ROWS / len(sample), []
        n_values = min(len(sample), _MOST_TREE_ROWS) * max(sample.targets.shape[1], 4)
        leaf_rows = math.ceil(n_values / _MOST_LEAF_VALUES)
        for _ in range(self.n_trees):
            weights = sample.weights * (rng.random(len(sample)) < share)
            tree = grower.grow(
                ExtraTreeRegressor, grower.targets, weights, _MOST_DEPTH, leaf_rows, rng
            )
            values.append(tree.value[:, :, 0] * grower.scaling.spread / self.n_trees)
        return grower.finish(values, grower.scaling.offset)


@dataclass(frozen=True)
class Boosting:
    """Gradient boosting with Newton steps, in which one tree serves all outputs.

    Trees with the best cuts, which find sharp steps, take turns with smoother random ones.
    """

    n_trees: int
    depth: int
    rate: float = 0.07

    def fit(
        self, sample: Sample, classifies: bool, solver: Solver, C: float, seed: int
    ) -> tuple[Predictor, Array]:
        grower, rng = _Grower(sample, classifies, 0.45, 4), np.random.RandomState(seed)
        targets, weights, n_outputs = grower.targets, sample.weights, sample.targets.shape[1]
        bias = np.log(weights @ targets + 0.5) if classifies else grower.scaling.offset
        sums, values = np.zeros_like(targets) + bias * classifies, []
        share = min(_BOOSTED_SHARE, _MOST_TREE_ROWS / len(sample))
        for number in range(self.n_trees):
            fitted, curvatures = sums, np.ones_like(sums)
            if classifies:
                fitted = Softmax()(sums)
                curvatures = fitted * (1 - fitted) * n_outputs / (n_outputs - 1)
            gradients, shared = targets - fitted, curvatures.mean(axis=1) + 1e-3
            is_drawn = rng.random(len(sample)) < share
            is_drawn[number % len(sample)] = True
            kind = ExtraTreeRegressor if number % 2 else DecisionTreeRegressor
            # The second of two classes tells nothing new.
            steps = gradients[:, : 1 if classifies and n_outputs == 2 else None] / shared[:, None]
            # A few random mixes of many outputs choose nearly the same cuts as all of them do.
            if n_outputs > _MOST_FOLLOWED_OUTPUTS:
                steps = steps @ rng.normal(size=(n_outputs, _MOST_FOLLOWED_OUTPUTS))
            tree = grower.grow(kind, steps, weights * shared * is_drawn, self.depth, 3, rng)
            leaves = tree.apply(grower.ranks)
            gradient_sums, curvature_sums = (
                np.column_stack(
                    [np.bincount(leaves, weights * own, tree.node_count) for own in part.T]
                )
                for part in (gradients, curvatures)
            )
            change = self.rate * gradient_sums / (curvature_sums + _LEAF_PENALTY)
            sums += change[leaves]
            values.append(change * grower.scaling.spread)
        predictor, feature_weights = grower.finish(values, bias)
        return Chain([predictor, Softmax()]) if classifies else predictor, feature_weights


class _Grower:
    """Grows trees on the ranks of the features and of their categories' effects.

    A cut tries a ``share`` of those, and at most ``roots`` times the root of their number.
    """

    def __init__(self, sample: Sample, classifies: bool, share: float, roots: float) -> None:
        self.scaling = Scaling.standardising(sample.targets, sample.weights)
        if classifies:
            self.scaling = Scaling(np.zeros(sample.targets.shape[1]), np.ones(1))
        self.targets = self.scaling(sample.targets)
        self._extension = category_effects(Sample(sample.rows, self.targets, sample.weights))
        inputs = self._extension(sample.rows)
        self._levels, ranks = zip(
            *(np.unique(own, return_inverse=True) for own in inputs.T), strict=True
        )
        self.ranks = np.array(ranks, np.float32).T
        self._n_tried = math.ceil(min(share * len(ranks), roots * len(ranks) ** 0.5))
        self._trees: list[Any] = []

    def grow(
        self, kind: Any, targets: Array, weights: Array, depth: int, leaf_rows: int, rng: Any
    ) -> Any:
        n_tried = (
            self._n_tried
            if kind is ExtraTreeRegressor
            else min(self._n_tried, _MOST_SORTED_FEATURES)
        )
        options = {"max_depth": depth, "min_samples_leaf": leaf_rows, "max_features": n_tried}
        with config_context(skip_parameter_validation=True):
            grown = kind(random_state=rng, **options).fit(
                self.ranks, targets, weights, check_input=False
            )
        self._trees.append(grown.tree_)
        return grown.tree_

    def finish(self, values: list[Array], bias: Array) -> tuple[TreeSum, Array]:
        """The trees with these values of their nodes, and each feature's weight."""
        forest = Forest.of(self._trees, values)
        # The cuts go from ranks back to values.
        below = forest.thresholds.clip(0).astype(np.intp)
        starts = np.cumsum([0, *map(len, self._levels)])
        levels, places = np.concatenate([*self._levels, [0]]), starts[forest.features] + below
        low, high = levels[places], levels[places + 1]
        cuts = low + (forest.thresholds - below).clip(0.01, 0.99) * (high - low)
        forest.thresholds = np.where(cuts < high, cuts, low)
        gains = np.sum(
            [t.compute_feature_importances(normalize=False) for t in self._trees], axis=0
        )
        return TreeSum(self._extension, forest, bias), np.sqrt(fold_back(self._extension, gains))
