"""The search of ``auto``: which members to average, and with what weights.

Each fold fits a member from its own training rows alone, and only once. A trial then merely
averages the members' held-out outputs.
"""

import threading
from collections.abc import Iterable, Mapping
from itertools import islice
from typing import Any

import numpy as np
from optuna.distributions import FloatDistribution

from kelm_models.arrays import Array, Fold
from kelm_models.checks import require_positive
from kelm_models.estimators.auto.members import (
    default_weights,
    fit_member,
    kernel_of,
    member_names,
    shares_of,
)
from kelm_models.estimators.auto.model import AutoKELMClassifier, AutoKELMRegressor, map_members
from kelm_models.estimators.kelm import solver_of
from kelm_models.linalg.samples import Sample
from kelm_models.linalg.threads import reproducible_threads, thread_map
from kelm_models.metrics import METRICS
from kelm_models.predictors.calibration import Sharpening
from kelm_models.predictors.layers import Average, Member, Predictor
from kelm_models.tuning.recipes.base import Recipe, Settings
from kelm_models.tuning.spaces import SearchSpace

# Weights that are searched on few rows follow their noise, so they are shrunk towards a prior
# that counts as this many rows.
_PRIOR_ROWS = 500
# A member's prior weight is a power of its own loss. These are the loss and the power for numbers
# (False) and for classes (True).
_PRIORS = {False: ("mse", -4), True: ("log_loss", -8)}
# With a smaller share than this, the kernels alone would not do new rows justice.
_LEAST_KERNEL_SHARE = 0.25


class AutoRecipe(Recipe):
    estimators = AutoKELMRegressor, AutoKELMClassifier
    standardises = False
    extrapolates = False
    classification_metric = "log_loss"
    calibrator = Sharpening
    only_combines = True
    version = 2
    n_trials = 96

    @classmethod
    def kept(cls, metrics: Mapping[str, Any], then: list[str], now: list[str]) -> dict[str, Any]:
        """The shares as they came out, so that the members without one need not be fitted."""
        unused = dict.fromkeys(member_names(metrics["task"] == "classification"), 0.0)
        return metrics["best_params"] | unused | metrics["members"]

    def prepare(self) -> None:
        self._names, self._defaults = self._members()
        self._searched = list(self._defaults)
        # Both are keyed by a member's name and C, and have an entry for each fold.
        self._outputs: dict[tuple[str, float], list[Array]] = {}
        self._losses: dict[tuple[str, float], Array] = {}
        self._lock = threading.Lock()

    def _members(self) -> tuple[list[str], dict[str, float]]:
        """All names, and the first weights of those that suit the target."""
        distinct, classifies = self.training.with_weight().merged(), self.task.classifies
        return member_names(classifies), default_weights(distinct, classifies)

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_lock": None}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, _lock=threading.Lock())

    def space(self) -> SearchSpace:
        unsuited = (name for name in self._names if name not in self._defaults)
        searched = dict.fromkeys(self._defaults, FloatDistribution(0, 1))
        return SearchSpace(searched, dict.fromkeys(unsuited, 0.0) | {"C": 1.0})

    def adopt(self, space: SearchSpace) -> None:
        self._searched = [name for name in self._names if name in space.searched]
        require_positive(C=space.fixed.get("C", 1))
        weights = {name: space.fixed.get(name, 1) for name in self._names}
        if not shares_of(weights, self._names):
            raise ValueError(f"One of the members needs a weight above 0: {', '.join(weights)}.")

    def start(self) -> dict[str, float]:
        return self._defaults

    def model(self, settings: Settings) -> Any:
        own = {name: value for name, value in settings.items() if name not in self._names}
        return super().model(own | {"members": self._shares(settings, [None])[0]})

    def prepare_trials(self, trials: Iterable[Settings]) -> None:
        wanted = {(name, s["C"]): s for s in trials for name in self._needed(s)}
        with self._lock:
            if not (missing := [key for key in wanted if key not in self._outputs]):
                return
            jobs = [(wanted[key], key[0], fold) for key in missing for fold in self.folds]
            with reproducible_threads(None):
                found = iter([*thread_map(lambda job: self._held_out(*job), jobs)])
                for key in missing:
                    outputs = list(islice(found, len(self.folds)))
                    self._losses[key], self._outputs[key] = self._fold_losses(outputs), outputs

    def fold_outputs(self, settings: Settings) -> list[Array]:
        return self._averages(settings, self._shares(settings, [None]) * len(self.folds))

    def blind_outputs(self, settings: Settings) -> list[Array]:
        return self._averages(settings, self._shares(settings, range(len(self.folds))))

    def refreshed(self, settings: Settings, earlier: Any, sample: Sample) -> Predictor | None:
        """The kernels are solved again as they were learned, and the other members stay."""
        distinct, solver = sample.with_weight().merged(), solver_of(settings)

        def renewed(member: Member) -> Predictor:
            if not kernel_of(member):
                return member
            return fit_member(
                member.name, distinct, self.task.classifies, solver, settings["C"], member
            )

        if earlier.shares @ [bool(kernel_of(part)) for part in earlier.parts] < _LEAST_KERNEL_SHARE:
            return None
        return Average(map_members(renewed, earlier.parts, len(distinct)), earlier.shares)

    def _averages(self, settings: Settings, by_fold: list[dict[str, float]]) -> list[Array]:
        self.prepare_trials([settings])
        return [
            np.einsum(
                "m,mrk->rk",
                [*shares.values()],
                [self._outputs[name, settings["C"]][fold] for name in shares],
            )
            for fold, shares in enumerate(by_fold)
        ]

    def _uses_given_weights(self, settings: Settings) -> bool:
        """Whether no weight was chosen by a search: all are the user's, or the first trial's."""
        is_start = all(settings[name] == self._defaults.get(name) for name in self._searched)
        return is_start and any(settings[name] for name in self._names)

    def _needed(self, settings: Settings) -> list[str]:
        pooled = [] if self._uses_given_weights(settings) else self._searched
        return [name for name in self._names if settings[name] or name in pooled]

    def _shares(self, settings: Settings, folds: Iterable[int | None]) -> list[dict[str, float]]:
        """For each fold, the members' shares without its own errors. ``None`` uses all folds."""
        names, classifies = self._needed(settings), self.task.classifies
        shares = shares_of({name: settings[name] for name in names}, names)
        if self._uses_given_weights(settings):
            return [shares for _ in folds]
        self.prepare_trials([settings])
        by_fold = np.array([self._losses[name, settings["C"]] for name in names])
        chosen, found = [len(self.sample) * shares.get(name, 0) for name in names], []
        for fold in folds:
            losses = by_fold[:, np.arange(len(self.folds)) != fold].sum(axis=1) + 1e-200
            priors = (losses / losses.min()) ** _PRIORS[classifies][1]
            weights = chosen + priors * _PRIOR_ROWS / priors.sum()
            found.append(shares_of(dict(zip(names, weights.tolist(), strict=True)), names))
        return found

    def _held_out(self, settings: Settings, name: str, fold: Fold) -> Array:
        require_positive(C=settings["C"])
        distinct = self.sample[fold[0]].merged()
        member = fit_member(
            name, distinct, self.task.classifies, solver_of(settings), settings["C"]
        )
        return member(self.sample.rows[fold[1]])

    def _fold_losses(self, outputs: list[Array]) -> Array:
        """A member's loss in each fold, summed over the rows."""
        metric = METRICS[_PRIORS[self.task.classifies][0]]
        if self.task.classifies:
            every = self.sample[np.concatenate([held_out for _, held_out in self.folds])]
            fit = Sharpening.fit(np.concatenate(outputs), every.targets, every.weights, len(every))
            outputs = list(map(fit, outputs))
        parts = zip((self.sample[held_out] for _, held_out in self.folds), outputs, strict=True)
        return np.array([part.weights.sum() * metric.loss(part, own) for part, own in parts])
