"""Finding the parameters on which a loss does not depend, so that the surrogate ignores them."""

import numpy as np
from numpy.typing import NDArray

from optuna_swarm.algorithms.draws import Array
from optuna_swarm.guide.covariance import InputScaling, Layout
from optuna_swarm.guide.gaussian_process import GaussianProcess
from optuna_swarm.guide.hyperparameters import Hyperparameters, Prior, fit_hyperparameters, warped

_RESULTS_PER_PARAMETER = 3
_PROBES = 12
# A parameter is suspect if it spreads over this share of its range among the better half of the
# results, and has less than this share of the strongest effect.
_WIDE, _WEAK = 0.08, 0.15
# Leaving the suspects out must raise the log likelihood by this much.
_EVIDENCE = 1.0


def fit_relevant(points: Array, values: Array, layout: Layout, prior: Prior) -> Hyperparameters:
    """Fit the surrogate of a loss, and again without the parameters that seem idle."""

    def fit(is_idle: NDArray[np.bool_] | bool) -> tuple[Hyperparameters, float]:
        scaling = InputScaling.around(points, layout, is_idle)
        return fit_hyperparameters(scaling, points, values, layout.owners, prior)

    whole, cost = fit(False)
    if not (is_suspect := _suspects(whole, points, values, layout)).any():
        return whole
    reduced, reduced_cost = fit(is_suspect[layout.owners])
    return reduced if reduced_cost < cost - _EVIDENCE else whole


def _suspects(
    hyper: Hyperparameters, points: Array, values: Array, layout: Layout
) -> NDArray[np.bool_]:
    """Return which parameters vary widely among the good points, and yet have a weak effect.

    A parameter's effect is how far the predictions at good points move when that parameter alone
    takes its values from other points.
    """
    n_params, ranked = layout.owners[-1] + 1, points[values.argsort(kind="stable")]
    good = ranked[: len(ranked) // 2]
    spreads = np.bincount(layout.owners, (good / layout.box.width).std(axis=0))
    is_wide = (spreads > _WIDE) & (len(points) >= _RESULTS_PER_PARAMETER * n_params)
    if not is_wide.any():
        return is_wide
    probes, others = (own[np.arange(_PROBES) * len(own) // _PROBES] for own in (good, ranked[::-1]))
    is_swapped = np.arange(n_params + 1)[:, None, None] == layout.owners
    swapped = np.where(is_swapped, others, probes).reshape(-1, points.shape[1])
    process = GaussianProcess(hyper, points, warped(values, hyper.warp)[0])
    predictions = process.predict(swapped)[0].reshape(-1, _PROBES)
    effects = np.abs(predictions[:-1] - predictions[-1]).mean(axis=1)
    return is_wide & (effects < _WEAK * effects.max())
