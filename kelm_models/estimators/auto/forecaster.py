"""``auto`` for forecasts of numbers. Each member serves all steps, and is quick on many cases."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from sklearn.ensemble import HistGradientBoostingRegressor
from threadpoolctl import threadpool_limits

from kelm_models.arrays import Array, Rows
from kelm_models.estimators.auto.members import shares_of
from kelm_models.estimators.auto.model import AutoKELM
from kelm_models.estimators.base import Regressor, parameters
from kelm_models.linalg.samples import Sample
from kelm_models.linalg.threads import reproducible_threads, thread_map
from kelm_models.predictors.layers import Average, Layer, Member, Predictor, Scaling
from kelm_models.predictors.limits import Clamp
from kelm_models.predictors.steps import (
    SMOOTHED,
    STEP,
    UNIT,
    InUnits,
    StepReadout,
    StepScaled,
    bands_of,
    in_units,
)
from kelm_models.predictors.trees import Forest, TreeSum

MEMBERS = ("persistence", "smoother", "linear", "elm", "boosted_trees")
_MOST_BANDS, _HIDDEN_NODES, _STRETCHES = 24, 160, 5
_PENALTIES = np.logspace(-4, 1.5, 12)
_MOST_TREES, _TREE_RATES = 120, 12.0


@parameters
class AutoForecaster(Regressor, AutoKELM):
    """Forecasts the target's change from rows in the order of time, as a forecast lays them out.

    Args:
        n_changes: How many of the lags are changes of the target.
    """

    n_changes: int = 0

    def approximates(self, n_rows: int) -> bool:
        return False

    def solve(self, sample: Sample) -> Predictor:
        return self.refreshed(sample, self.members or dict.fromkeys(MEMBERS, 1.0), {})

    def refreshed(
        self, sample: Sample, weights: Mapping[str, float], kept: Mapping[str, Predictor]
    ) -> Predictor:
        """The average of members, of which those that are ``kept`` need no fit."""
        shares = shares_of(weights, MEMBERS)
        with reproducible_threads(None):
            parts = [*thread_map(lambda name: kept.get(name) or self.member(name, sample), shares)]
        return Average(parts, np.array([*shares.values()]))

    def member(self, name: str, sample: Sample) -> Member:
        n_features = sample.rows.shape[1]
        reliance = np.eye(n_features)[SMOOTHED]
        if name in ("persistence", "smoother"):
            return Member(
                name, Layer(reliance[:, None] * (name == "smoother"), np.zeros(1)), reliance
            )
        units = sample.rows[:, UNIT]
        # Errors count in the target's own units, so a large series matters more than a small one.
        # The square of its unit would leave little to learn from.
        weights = sample.weights * units / units.mean()
        weights *= np.linspace(0.4, 1.6, len(units))  # later cases are more like those to come
        own = Sample(
            in_units(sample.rows, self.n_changes), sample.targets / units[:, None], weights
        )
        if name == "boosted_trees":
            predictor, reliance = _boosted_trees(own)
        else:
            predictor, reliance = _readout(own, _HIDDEN_NODES * (name == "elm"), self.C)
        reliance = reliance + 1e-100
        return Member(name, InUnits(predictor, self.n_changes), reliance / reliance.sum())


def _band_starts(steps: Array) -> Rows:
    """Each step has a band of its own, unless they are many. Far steps are then pooled."""
    distinct = np.unique(steps).astype(np.intp)
    if len(distinct) <= _MOST_BANDS:
        return distinct
    return np.unique(
        distinct[(np.linspace(0, 1, _MOST_BANDS, False) ** 2 * len(distinct)).astype(int)]
    )


def _readout(sample: Sample, n_nodes: int, C: float) -> tuple[Predictor, Array]:
    """Ridge regressions on the features and on random nodes, which correct the smoother if any.

    All bands share the penalty that does best on stretches of time that were left out in turn.
    """
    rows, n_features, rng = sample.rows, sample.rows.shape[1], np.random.default_rng(0)
    scaling, starts = Scaling.standardising(rows), _band_starts(rows[:, STEP])
    mixes = rng.normal(size=(n_features, n_nodes)) * 0.7 / np.sqrt(n_features)
    weights = np.hstack([np.eye(n_features), mixes]) / scaling.spread[:, None]
    bias = (
        np.append(np.zeros(n_features), rng.normal(-0.4, 0.7, n_nodes)) - scaling.offset @ weights
    )
    bias[UNIT] += 1  # this feature is constant, and becomes the intercept
    model = StepReadout(Clamp.around(rows), Layer(weights, bias), starts, bias, float(n_nodes > 0))
    y, bands = sample.targets[:, 0] - model.smoothed * rows[:, SMOOTHED], bands_of(rows, starts)
    losses, totals = np.zeros(len(_PENALTIES)), []
    for band in range(len(starts)):
        own = np.flatnonzero(bands == band)
        products = []
        for part in np.array_split(own, _STRETCHES):
            terms = np.column_stack([model.nodes(rows[part]), y[part]])
            terms *= np.sqrt(sample.weights[part, None] / sample.weights[own].sum())
            products.append(terms.T @ terms)
        totals.append(total := np.stack(products).sum(axis=0))
        # A few bands suffice to choose, and each costs a decomposition for every stretch.
        for left_out in products if band % 3 == (len(starts) - 1) % 3 else ():
            fits = np.vstack([_ridge(total - left_out, _PENALTIES), -np.ones(len(_PENALTIES))])
            losses += np.sum(fits * (left_out @ fits), axis=0) / (total[-1, -1] + 1e-300)
    penalty = _PENALTIES[losses.argmin()] / C * np.eye(len(bias))
    model.weights = np.array([np.linalg.solve(t[:-1, :-1] + penalty, t[:-1, -1]) for t in totals])
    return model, np.abs(model.weights[:, :n_features]).mean(axis=0)


def _ridge(products: Array, penalties: Array) -> Array:
    """A column of weights for each penalty, from the products of the terms and then the target."""
    values, vectors = np.linalg.eigh(products[:-1, :-1])
    return vectors @ (
        (vectors.T @ products[:-1, -1])[:, None] / (np.abs(values[:, None]) + penalties)
    )


def _boosted_trees(sample: Sample) -> tuple[Predictor, Array]:
    """Boosted trees ignore the weights, with which scikit-learn bins five times as slowly."""
    rows, y = sample.rows, sample.targets[:, 0]
    starts, scaling = _band_starts(rows[:, STEP]), Scaling.standardising(rows)
    bands = bands_of(rows, starts)
    sizes = np.sqrt(np.bincount(bands, y**2) / np.bincount(bands)) + 1e-100
    n_trees = int(np.clip(np.sqrt(len(y)) / 2, 30, _MOST_TREES))
    model = HistGradientBoostingRegressor(
        max_iter=n_trees,
        learning_rate=min(_TREE_RATES / n_trees, 0.12),
        min_samples_leaf=max(min(40, 2 + len(y) // 20), len(y) // 1000),
        max_features=0.3,
        max_depth=8,
        max_bins=63,
        early_stopping=False,
        random_state=0,
    )
    with threadpool_limits(1, "openmp"):  # other members have the other cores
        model.fit(scaling(rows), y / sizes[bands])
    # scikit-learn has no public way to read these trees. A test compares the predictions.
    trees: list[Any] = [own.nodes for (own,) in model._predictors]
    nodes, lengths = np.concatenate(trees), [*map(len, trees)]
    roots = np.cumsum([0, *lengths[:-1]])
    children = np.column_stack([nodes["left"], nodes["right"]]) + roots.repeat(lengths)[:, None]
    children = np.where(nodes["is_leaf"][:, None], np.arange(len(nodes))[:, None], children)
    features = nodes["feature_idx"].astype(np.intp)
    cuts, values = nodes["num_threshold"].copy(), nodes["value"][:, None].copy()
    forest = Forest(roots, features, cuts, children.ravel(), values, int(nodes["depth"].max()))
    gains = np.bincount(features, np.where(nodes["is_leaf"], 0, nodes["gain"]), rows.shape[1])
    summed = TreeSum(scaling, forest, model._baseline_prediction[0])
    return StepScaled(summed, starts, sizes), np.sqrt(gains.clip(0))
