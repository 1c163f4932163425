"""Learning each row's interval from held-out errors."""

import numpy as np
from sklearn.linear_model import GammaRegressor
from sklearn.tree import ExtraTreeRegressor

from kelm_models.arrays import Array, Mask, Rows
from kelm_models.linalg.samples import Sample
from kelm_models.predictors.intervals import (
    ErrorTrend,
    RowInterval,
    error_terms,
    forest_inputs,
)
from kelm_models.predictors.layers import Layer, Scaling
from kelm_models.predictors.limits import Clamp
from kelm_models.predictors.trees import Forest

_N_TREES, _DEPTH, _LEAF_ROWS = 40, 8, 4
_MOST_TRIED_FEATURES = 30
# The trend is pulled towards a constant as strongly as this many rows would pull it.
_PRIOR_ROWS = 15
_POWERS, _USUAL_POWER, _POWER_DEVIATION = np.linspace(0, 2, 41), 0.8, 0.3


def learn_interval(held_out: Sample, outputs: Array, distances: Array, units: Rows) -> RowInterval:
    """Rows of one of the ``units`` have related errors, so none sets another's scale."""
    errors, deviation = held_out.targets - outputs, held_out.targets.std(axis=0)
    # A glitch must not set the scale of its neighbours, and an exact fit must not make it zero.
    sizes = np.minimum(np.abs(errors), 3 * np.quantile(np.abs(errors), 0.99, axis=0))
    sizes += 0.02 * sizes.mean(axis=0) + 1e-12 * deviation + 1e-100
    terms = error_terms(outputs, distances)
    trend = _learn_trend(terms, sizes, deviation)
    usual, inputs = trend(terms), forest_inputs(terms, held_out.rows)
    scaling = Scaling.standardising(inputs)
    inputs = scaling(inputs)
    forest, is_unseen = _learn_forest(inputs, terms.shape[1], sizes / usual, units)
    is_unseen[~is_unseen.any(axis=1)] = True
    shares = is_unseen / is_unseen.sum(axis=1, keepdims=True)
    factors = np.einsum("rt,rtk->rk", shares, forest.values[forest.leaves(inputs)])
    powers = np.array([*map(_learn_power, factors.T, (sizes / usual).T, strict=True)])
    ratios = errors / (usual * factors**powers)
    rising = np.sort(ratios, axis=0), np.sort(np.abs(ratios), axis=0)
    return RowInterval(trend, scaling, forest, powers, *rising, deviation)


def _learn_trend(terms: Array, sizes: Array, deviation: Array) -> ErrorTrend:
    low, high = terms.min(axis=0), terms.max(axis=0)
    margins = np.append(0.1 * deviation, 0.3 * terms[:, -1].mean())
    origin = np.minimum(low, 0) - np.where(margins > 0, margins, 1)
    weights, bias = np.zeros((terms.shape[1], sizes.shape[1])), np.zeros(sizes.shape[1])
    trend = ErrorTrend(Clamp(low, 2 * high - low), origin, Layer(weights, bias))
    logarithms = trend.logarithms(terms)
    for target, own in enumerate(sizes.T):
        used = logarithms[:, [target, -1]]
        scaling = Scaling.standardising(used)
        fitted = GammaRegressor(alpha=_PRIOR_ROWS / len(own)).fit(scaling(used), own / own.mean())
        # However the sample falls, an interval must not narrow away from the data.
        powers = np.maximum(fitted.coef_ / scaling.spread, [-np.inf, 0])
        weights[[target, -1], target] = powers
        bias[target] = np.log(own.mean()) + fitted.intercept_ - scaling.offset @ powers
    return trend


def _learn_power(factors: Array, sizes: Array) -> float:
    """The power under which the factors make the sizes most likely, if those are exponential."""
    scales = factors ** _POWERS[:, None]
    losses = np.log((sizes / scales).mean(axis=1)) + np.log(scales).mean(axis=1)
    prior = (_POWERS - _USUAL_POWER) ** 2 / (2 * _POWER_DEVIATION**2)
    return float(_POWERS[np.argmin(len(sizes) * losses + prior)])


def _learn_forest(inputs: Array, n_terms: int, factors: Array, units: Rows) -> tuple[Forest, Mask]:
    """The forest, and which of its trees have not seen each row's unit."""
    # The terms tell more than most features do, so they are offered to the trees more often.
    repeats = max(1, (inputs.shape[1] - n_terms) // (2 * n_terms))
    offered = np.append(np.tile(np.arange(n_terms), repeats - 1), np.arange(inputs.shape[1]))
    rows = np.asfortranarray(inputs[:, offered], np.float32)
    units, rng = np.unique(units, return_inverse=True)[1], np.random.RandomState(0)
    draws = rng.multinomial(
        units.max() + 1, np.full(units.max() + 1, 1 / (units.max() + 1)), _N_TREES
    )
    weights = draws[:, units].astype(float)
    options = {"max_depth": _DEPTH, "min_samples_leaf": _LEAF_ROWS, "random_state": rng}
    options["max_features"] = min(_MOST_TRIED_FEATURES, (len(offered) + 1) // 2)
    trees = [
        ExtraTreeRegressor(**options).fit(rows, factors, own, check_input=False).tree_
        for own in weights
    ]
    forest = Forest.of(trees, [tree.value[:, :, 0] for tree in trees])
    forest.features = offered[forest.features]
    return forest, weights.T == 0
