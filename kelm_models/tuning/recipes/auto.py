"""The search of ``auto``: which members to average, and with what weights.

Each fold fits a member from its own training rows alone, and only once. A trial then merely
averages the members' held-out outputs.
"""

from __future__ import annotations

import threading
from collections.abc import Iterable
from itertools import product
from typing import Any

import numpy as np
from optuna.distributions import FloatDistribution

from kelm_models.arrays import Array
from kelm_models.checks import require_positive
from kelm_models.estimators.auto.members import (
    default_weights,
    fit_member,
    member_names,
    shares_of,
)
from kelm_models.estimators.auto.model import AutoKELMClassifier, AutoKELMRegressor
from kelm_models.linalg.threads import reproducible_threads, thread_map
from kelm_models.predictors.calibration import Sharpening
from kelm_models.tuning.recipes.base import Recipe, Settings
from kelm_models.tuning.spaces import SearchSpace


class AutoRecipe(Recipe):
    estimators = AutoKELMRegressor, AutoKELMClassifier
    standardises = False
    extrapolates = False
    classification_metric = "log_loss"
    calibrator = Sharpening
    only_combines = True
    version = 2
    n_trials = 96

    def prepare(self) -> None:
        self._defaults = default_weights(self.training.with_weight().merged(), self.task.classifies)
        self._outputs: dict[tuple[str, float, int], Array] = {}
        self._lock = threading.Lock()

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_lock": None}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, _lock=threading.Lock())

    def space(self) -> SearchSpace:
        unsuited = (n for n in member_names(self.task.classifies) if n not in self._defaults)
        searched = dict.fromkeys(self._defaults, FloatDistribution(0, 1))
        return SearchSpace(searched, dict.fromkeys(unsuited, 0.0) | {"C": 1.0})

    def check(self, fixed: Settings) -> None:
        require_positive(C=fixed.get("C", 1))
        names = member_names(self.task.classifies)
        if not self._shares(dict.fromkeys(names, 1) | dict(fixed)):
            raise ValueError(f"One of the members needs a weight above 0: {', '.join(names)}.")

    def start(self) -> dict[str, float]:
        return self._defaults

    def model(self, settings: Settings) -> Any:
        own = dict(settings)
        members = {name: own.pop(name) for name in member_names(self.task.classifies)}
        return super().model(own | {"members": members})

    def prepare_trials(self, trials: Iterable[Settings]) -> None:
        models = {(name, s["C"]): s for s in trials for name in self._shares(s)}
        with self._lock:
            jobs = [(*key, fold) for key, fold in product(models, range(len(self.folds)))]
            jobs = [job for job in jobs if job not in self._outputs]
            if not jobs:
                return
            with reproducible_threads(None):
                found = thread_map(lambda job: self._held_out(models[job[:2]], *job[::2]), jobs)
                self._outputs.update(zip(jobs, found, strict=True))

    def fold_outputs(self, settings: Settings) -> list[Array]:
        self.prepare_trials([settings])
        if not (shares := self._shares(settings)):
            raise np.linalg.LinAlgError("No member has any weight.")
        return [
            np.sum([s * self._outputs[n, settings["C"], fold] for n, s in shares.items()], axis=0)
            for fold in range(len(self.folds))
        ]

    def _shares(self, settings: Settings) -> dict[str, float]:
        classifies = self.task.classifies
        return shares_of({name: settings[name] for name in member_names(classifies)}, classifies)

    def _held_out(self, settings: Settings, name: str, fold: int) -> Array:
        require_positive(C=settings["C"])
        (train, held_out), solver = self.folds[fold], self.model(settings).make_solver()
        distinct = self.sample[train].merged()
        member = fit_member(name, distinct, self.task.classifies, solver, settings["C"])
        return member(self.sample.rows[held_out])
