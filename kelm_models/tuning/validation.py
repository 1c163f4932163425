"""Validation scores that no search has seen.

The best of many trials is partly the luckiest, so its score is too good. Here each fold is scored
with parameters that were chosen without it.
"""

import math
from collections.abc import Callable, Mapping
from functools import partial, reduce
from typing import Any

import numpy as np
from optuna import Study
from optuna.trial import TrialState

from kelm_models.arrays import Array, Rows
from kelm_models.features.folds import Folds
from kelm_models.features.splits import ForwardSplit
from kelm_models.linalg.threads import thread_map
from kelm_models.tuning.objective import Objective

# With this many rows for each searched parameter, a search gains under 1% by luck. That is less
# than the folds lose by training on part of the rows. Counts of right labels are far more erratic.
_ROWS_PER_PARAMETER, _ROWS_PER_PARAMETER_FOR_COUNTS = 250, 1000
_FEWEST_STEADY_ROWS = 400
_MOST_SEARCHED_FOLDS, _NESTED_FOLDS = 10, 4

Params = Mapping[str, Any]


def validation_scores(
    objective: Objective, study: Study, search: Callable[[Objective], Params]
) -> dict[str, float]:
    """Every metric's mean over the folds. ``search`` finds the best parameters of an objective."""
    trials = study.get_trials(deepcopy=False, states=(TrialState.COMPLETE,))
    metric, n_folds = objective.metric, len(objective.folds)
    counts = metric.classifies and metric.name not in ("brier", "log_loss")
    needed = _ROWS_PER_PARAMETER_FOR_COUNTS if counts else _ROWS_PER_PARAMETER
    if len(trials) == 1 or len(objective.rows) >= needed * len(objective.distributions):
        return objective.scores(study.best_params)
    # Many folds, such as single rows, share a search.
    parts = np.array_split(np.arange(n_folds), min(n_folds, _MOST_SEARCHED_FOLDS))
    usable = [trial.params for trial in trials if trial.value != math.inf]
    # Members are costly to fit again, and the few weights among them leave little to luck. So each
    # fold takes the trial that is best on the others, except where a few right labels decide.
    is_erratic = counts and len(objective.rows) < _FEWEST_STEADY_ROWS
    if objective.recipe.only_combines and n_folds > 1 and not is_erratic:
        outputs = (objective.fold_outputs(params, blind=True) for params in usable)
        losses = np.array(
            [[*map(metric.loss, objective.held_out, own, strict=True)] for own in outputs]
        )
        best = (usable[np.delete(losses, part, axis=1).sum(axis=1).argmin()] for part in parts)
        by_part = [objective.fold_outputs(params, blind=True) for params in best]
    else:
        by_part = list(thread_map(partial(_nested_outputs, objective, search, usable[0]), parts))
    chosen = [own[fold] for own, part in zip(by_part, parts, strict=True) for fold in part]
    return metric.fold_scores(objective.held_out, chosen)


def _nested_outputs(
    objective: Objective, search: Callable[[Objective], Params], first: Params, part: Rows
) -> list[Array]:
    """All folds' outputs, with parameters from a search on the training rows of those in ``part``.

    If those rows are too few for a search, the parameters of the ``first`` trial stand in.
    """
    train = np.unique(reduce(np.intersect1d, (objective.folds[fold][0] for fold in part)))
    recipe, sample = objective.recipe, objective.sample[train]
    groups, classifies = objective.units[train], objective.task.classifies
    n_folds = min(_NESTED_FOLDS, len(np.unique(groups)) - objective.is_series)
    try:
        cv = ForwardSplit(n_folds) if objective.is_series else n_folds
        labels = sample.targets.argmax(axis=1)
        folds = Folds.draw(cv, sample, labels, groups, classifies, len(sample), recipe.seed)
        own = type(recipe)(recipe.given, recipe.task, sample, folds, recipe.seed)
        chosen = search(Objective(own, folds, objective.metric, objective.params))
        return objective.fold_outputs(chosen, blind=True)
    except ValueError:  # which includes NumPy's error for an ill-conditioned matrix
        return objective.fold_outputs(first, blind=True)
