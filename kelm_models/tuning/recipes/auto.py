"""`auto`: gradient steps find good kernels, and the study searches around them.

Every parameter is a factor on what the gradient steps learned, so 1 leaves it as it is.
"""

from __future__ import annotations

import threading
from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from joblib import Parallel, delayed
from optuna import Study

from kelm_models.arrays import Array
from kelm_models.estimators.checks import require_positive
from kelm_models.estimators.kelm import SOLVER_SETTINGS
from kelm_models.estimators.samples import Sample
from kelm_models.estimators.systems import triangle
from kelm_models.estimators.weighted.kernel import Embedding, WeightedKernel
from kelm_models.estimators.weighted.members import Member, candidates
from kelm_models.estimators.weighted.model import WeightedKELMClassifier, WeightedKELMRegressor
from kelm_models.estimators.weighted.transforms import Curves, Root
from kelm_models.records import from_record, to_record
from kelm_models.tuning.cross_validation import KernelFolds
from kelm_models.tuning.recipes.base import Recipe, Settings
from kelm_models.tuning.spaces import SearchSpace, log_range

_MEMBERS_KEY = "auto_members"
# The largest factor, either way, on a table with plenty of rows.
_REACH = {"C": 30, "gamma": 10, "roughness": 10, "transform": 5, "contrast": 1.5}
_WEIGHT_REACH = 2
_PLENTY_OF_ROWS = 1000
_MOST_SEARCHED_WEIGHTS = 12
# A member's share goes with its mean squared error to this power.
_SHARPNESS = -4
_SMALLEST_SHARE = 0.05
_MOST_LEARNED_CELLS = 300_000
_FEWEST_LEARNED_ROWS = 400
# The gradient steps see every target, which flatters held-out errors. With fewer rows for each
# feature than these, it would bend the members' shares, or the intervals and probabilities.
_FAIR_SHARES, _FAIR_UNCERTAINTY = 40, 100
_MOST_RELEARNED_FOLDS = 10


def _on_threads(work: Callable[[Any], Any], items: Iterable[Any]) -> list[Any]:
    return Parallel(require="sharedmem")(map(delayed(work), items))


class AutoRecipe(Recipe):
    estimators = WeightedKELMRegressor, WeightedKELMClassifier
    standardises = False
    # Near a good start, accuracy moves in steps that are mostly noise.
    classification_metric = "brier"

    def prepare(self) -> None:
        self._distinct = self.sample.merged()
        self._curves = Curves.of(self._distinct.rows)
        self._shared = KernelFolds(self.sample, self.folds)
        self._values = self._curves(self._shared.sample.rows)
        self._learned: list[Member] = []
        self._of_folds: dict[tuple[str, int], Member] = {}
        self._lock = threading.Lock()
        self._is_short = self._must_relearn(_FAIR_SHARES)
        # A small table supports few choices, and on a long one each trial is dear.
        n_rows = len(self._distinct)
        self.n_trials = 8 * int(np.clip(min(n_rows / 50, 12_000 / n_rows), 3, 10))

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_lock": None}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, _lock=threading.Lock())

    def space(self) -> SearchSpace:
        reaches = dict(_REACH)
        weights = [f"weight_{j}" for j in range(self.n_features)]
        if len(weights) <= _MOST_SEARCHED_WEIGHTS:
            reaches |= dict.fromkeys(weights, _WEIGHT_REACH)
        # On a small table, a long way from the likelihood's choice leads only to noise.
        trust = min(1, len(self._distinct) / _PLENTY_OF_ROWS)
        factors = {name: round(1 + (reach - 1) * trust**2, 3) for name, reach in reaches.items()}
        searched = {name: log_range(round(1 / f, 3), f) for name, f in factors.items()}
        return SearchSpace(searched, {name: 1.0 for name in weights if name not in searched})

    def start(self) -> dict[str, float]:
        return dict.fromkeys(self.space().searched, 1.0)

    def join(self, study: Study) -> None:
        """Stored members spare a resumed run the steps, which differ between machines."""
        if (stored := study.user_attrs.get(_MEMBERS_KEY)) is None:
            study.set_user_attr(_MEMBERS_KEY, to_record(self._members()))
        else:
            self._learned = from_record(stored, [Member, WeightedKernel, Root])

    def model(self, settings: Settings) -> Any:
        members = [self._adjusted(member, settings) for member in self._members()]
        own = {name: settings[name] for name in ("C", *SOLVER_SETTINGS) if name in settings}
        return super().model({"curves": self._curves, "members": members} | own)

    def held_out(self, settings: Settings) -> list[Array]:
        members = self.model(settings).members
        outputs = [np.concatenate(self._predict(m, settings["C"])) * m.share for m in members]
        return np.split(np.sum(outputs, axis=0), np.cumsum([len(v) for _, v in self.folds])[:-1])

    def unflattered(self, settings: Settings) -> list[Array]:
        if not self._must_relearn(_FAIR_UNCERTAINTY):
            return self.held_out(settings)
        by_member = _on_threads(partial(self._relearned, settings=settings), self._members())
        shares = [member.share for member in self._members()]
        return [np.tensordot(shares, outputs, axes=1) for outputs in zip(*by_member, strict=True)]

    def _must_relearn(self, rows_per_feature: int) -> bool:
        is_flattered = len(self._distinct) < rows_per_feature * self.n_features
        return is_flattered and len(self.folds) <= _MOST_RELEARNED_FOLDS

    def _relearned(self, member: Member, settings: Settings) -> list[Array]:
        """Each fold learns the member afresh, without the targets that it then predicts."""
        outputs = []
        for fold, (train, held_out) in enumerate(self.folds):
            sample = self.sample[train].merged()
            if (key := (member.name, fold)) not in self._of_folds:
                self._of_folds[key] = self._learn(member.name, member.root, sample)
            own = self._adjusted(replace(self._of_folds[key], root=member.root), settings)
            model = super().model({"curves": self._curves, "members": [own], "C": settings["C"]})
            outputs.append(model.solve(sample)(self.sample.rows[held_out]))
        return outputs

    def _adjusted(self, member: Member, settings: Settings) -> Member:
        require_positive(**{name: v for name, v in settings.items() if name != "solver"})
        weights = np.array([settings[f"weight_{j}"] for j in range(self.n_features)])
        shape = {name: settings[name] for name in _REACH if name != "C"}
        return member.adjusted(weights=weights, **shape)

    def _predict(self, member: Member, C: float) -> list[Array]:
        rows = Embedding(self._curves, member.mixes).of_curves(self._values)
        targets = member.targets(self._shared.sample)
        outputs = self._shared.predictions(triangle(member.kernel, rows), C, targets)
        return list(map(member.root, outputs)) if member.root else outputs

    def _members(self) -> list[Member]:
        with self._lock:
            self._learned = self._learned or self._choose_members()
        return self._learned

    def _learn(self, name: str, root: Root | None, distinct: Sample) -> Member:
        size = max(_FEWEST_LEARNED_ROWS, _MOST_LEARNED_CELLS // self.n_features)
        chosen = np.sort(np.random.default_rng(0).permutation(len(distinct))[:size])
        return Member.learned(name, root, self._curves, distinct[chosen])

    def _choose_members(self) -> list[Member]:
        roots = candidates(self._distinct.targets, self.material.classifies, self._is_short)
        scored = _on_threads(lambda name: self._score(name, roots[name]), roots)
        members, errors = zip(*scored, strict=True)
        if not np.isfinite(min(errors)):
            raise ValueError("No kernel could be fitted. Check the data for extreme values.")
        shares = (np.array(errors) / min(errors)) ** _SHARPNESS
        shares[shares < _SMALLEST_SHARE * shares.sum()] = 0
        shares /= shares.sum()
        return [replace(m, share=float(s)) for m, s in zip(members, shares, strict=True) if s]

    def _score(self, name: str, root: Root | None) -> tuple[Member, float]:
        member = self._learn(name, root, self._distinct)
        try:
            as_learned = self.space().settings(self.start())
            folds = (
                self._relearned(member, as_learned) if self._is_short else self._predict(member, 1)
            )
            outputs = np.concatenate(folds)
        except np.linalg.LinAlgError:
            return member, np.inf
        actual = self.sample[np.concatenate([held_out for _, held_out in self.folds])]
        if root:  # transformed back, a mean is nearer the median
            total = float(actual.weights @ outputs[:, 0])
            lift = float(actual.weights @ actual.targets[:, 0]) / total if total > 0 else 1.0
            member.root, outputs = replace(root, lift=lift), outputs * lift
        error = actual.weights @ ((outputs - actual.targets) ** 2).sum(axis=1)
        return member, float(error) + 1e-100
