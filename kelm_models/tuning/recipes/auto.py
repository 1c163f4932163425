"""The search of ``auto``: gradient steps find good kernels, and the study searches around them.

Every parameter is a factor on what the gradient steps learned, so 1 leaves that as it is.
"""

from __future__ import annotations

import threading
from functools import partial
from typing import Any

import numpy as np
from optuna import Study

from kelm_models.arrays import Array
from kelm_models.checks import require_positive
from kelm_models.estimators.auto.members import Member
from kelm_models.estimators.auto.model import AutoKELMClassifier, AutoKELMRegressor
from kelm_models.estimators.auto.selection import MemberSelection
from kelm_models.estimators.kelm import SOLVER_SETTINGS
from kelm_models.linalg.threads import thread_map
from kelm_models.records import from_record, to_record
from kelm_models.tuning.recipes.base import Recipe, Settings
from kelm_models.tuning.spaces import SearchSpace, log_range
from optuna_swarm import setdefault_attr

_MEMBERS_KEY = "auto_members"
# The largest factor, either way, on a table with plenty of rows.
_LARGEST_FACTORS = {"C": 30, "gamma": 10, "roughness": 10, "transform": 5, "contrast": 1.5}
_LARGEST_WEIGHT_FACTOR = 2
_PLENTY_OF_ROWS = 1000
_MOST_SEARCHED_WEIGHTS = 12
# With fewer rows for each feature, kernels that have seen every target would give intervals that
# are too narrow, and probabilities that are too sure.
_ROWS_PER_FEATURE_FOR_CALIBRATION = 100


class AutoRecipe(Recipe):
    estimators = AutoKELMRegressor, AutoKELMClassifier
    standardises = False
    # Near a good start, accuracy moves in steps that are mostly noise.
    classification_metric = "brier"

    def prepare(self) -> None:
        self._selection = MemberSelection(self.sample, self.folds, self.task.classifies)
        self._learned: list[Member] = []
        self._lock = threading.Lock()
        # Many trials would overfit a small table, and take too long on a long one.
        n_rows = len(self._selection.distinct)
        self.n_trials = 8 * int(np.clip(min(n_rows / 50, 12_000 / n_rows), 3, 10))

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_lock": None}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, _lock=threading.Lock())

    def space(self) -> SearchSpace:
        largest = dict(_LARGEST_FACTORS)
        weights = [f"weight_{j}" for j in range(self.n_features)]
        if len(weights) <= _MOST_SEARCHED_WEIGHTS:
            largest |= dict.fromkeys(weights, _LARGEST_WEIGHT_FACTOR)
        # The ranges are narrow on a small table, where a wide search would only fit noise.
        trust = min(1, len(self._selection.distinct) / _PLENTY_OF_ROWS)
        factors = {name: round(1 + (most - 1) * trust**2, 3) for name, most in largest.items()}
        searched = {name: log_range(round(1 / f, 3), f) for name, f in factors.items()}
        return SearchSpace(searched, {name: 1.0 for name in weights if name not in searched})

    def start(self) -> dict[str, float]:
        return dict.fromkeys(self.space().searched, 1.0)

    def attach(self, study: Study) -> None:
        """The study keeps the members, since gradient steps end elsewhere on another machine."""
        stored = setdefault_attr(study, _MEMBERS_KEY, lambda: to_record(self._members()))
        self._learned = from_record(stored)

    def model(self, settings: Settings) -> Any:
        members = [self._adjusted(settings, member) for member in self._members()]
        own = {name: settings[name] for name in ("C", *SOLVER_SETTINGS) if name in settings}
        return super().model({"curves": self._selection.curves, "members": members} | own)

    def fold_outputs(self, settings: Settings) -> list[Array]:
        outputs = [
            np.concatenate(self._selection.fold_outputs(member, settings["C"])) * member.share
            for member in self.model(settings).members
        ]
        return np.split(np.sum(outputs, axis=0), np.cumsum([len(v) for _, v in self.folds])[:-1])

    def calibration_outputs(self, settings: Settings) -> list[Array]:
        if not self._selection.needs_nesting(_ROWS_PER_FEATURE_FOR_CALIBRATION):
            return self.fold_outputs(settings)
        adjust = partial(self._adjusted, settings)
        nested = partial(self._selection.nested_outputs, C=settings["C"], adjust=adjust)
        by_member = thread_map(nested, self._members())
        shares = [member.share for member in self._members()]
        return [np.tensordot(shares, outputs, axes=1) for outputs in zip(*by_member, strict=True)]

    def _adjusted(self, settings: Settings, member: Member) -> Member:
        require_positive(**{name: v for name, v in settings.items() if name != "solver"})
        weights = np.array([settings[f"weight_{j}"] for j in range(self.n_features)])
        factors = {name: settings[name] for name in _LARGEST_FACTORS if name != "C"}
        return member.adjusted(weights=weights, **factors)

    def _members(self) -> list[Member]:
        with self._lock:
            self._learned = self._learned or self._selection.select()
        return self._learned
