"""The search of ``auto`` for a forecast: the weights of its members, on folds of all cases."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
from sklearn.base import clone

from kelm_models.arrays import Array, Fold
from kelm_models.estimators.auto.forecaster import MEMBERS
from kelm_models.estimators.auto.members import shares_of
from kelm_models.linalg.samples import Sample
from kelm_models.predictors.layers import Predictor
from kelm_models.predictors.steps import STEP
from kelm_models.tuning.recipes.auto import AutoRecipe
from kelm_models.tuning.recipes.base import Settings

_MOST_FOLD_CASES = 30_000
# The searched weights are shrunk towards a prior that counts as this many origins. A member's
# prior weight is this power of its own loss.
_PRIOR_ORIGINS, _PRIOR_POWER = 1000, -8
# Trust in the members grows from none to full between these leads on persistence: in standard
# errors, or as shares of its error.
_EVIDENCE, _GAINS = (1, 3), (0.15, 0.3)
_STRETCHES_PER_FOLD = 6


class ForecastRecipe(AutoRecipe):
    """``given`` is an :class:`AutoForecaster` that knows how the features are laid out."""

    takes_all_rows = True
    version = 3
    n_trials = 64

    @classmethod
    def has_solver(cls) -> bool:
        return False

    @classmethod
    def kept(cls, metrics: Mapping[str, Any], then: list[str], now: list[str]) -> dict[str, Any]:
        return metrics["best_params"] | dict.fromkeys(MEMBERS, 0.0) | metrics["members"]

    def prepare(self) -> None:
        super().prepare()
        self.working_bytes = 3 * self.sample.rows[:_MOST_FOLD_CASES].nbytes
        steps = np.unique(self.sample.rows[:, STEP])
        self._n_origins, self._last_step = len(self.sample) / len(steps), steps[-1]
        self._evidence: dict[Any, tuple[Array, float]] = {}

    def model(self, settings: Settings) -> Any:
        shares = self._shares(settings, [None])[0]
        return clone(self.given).set_params(members=shares, C=settings["C"])

    def refreshed(self, settings: Settings, earlier: Any, sample: Sample) -> Predictor:
        """The output weights are solved again, and the trees stay."""
        shares = {
            part.name: share for part, share in zip(earlier.parts, earlier.shares, strict=True)
        }
        trees = {part.name: part for part in earlier.parts if part.name == "boosted_trees"}
        return clone(self.given).set_params(C=settings["C"]).refreshed(sample, shares, trees)

    def _members(self) -> tuple[list[str], dict[str, float]]:
        return [*MEMBERS], dict.fromkeys(MEMBERS, 1.0) | {"persistence": 0.0}

    def _uses_given_weights(self, settings: Settings) -> bool:
        return not self._searched

    def _held_out(self, settings: Settings, name: str, fold: Fold) -> Array:
        train = np.sort(np.random.default_rng(0).permutation(fold[0])[:_MOST_FOLD_CASES])
        member = clone(self.given).set_params(C=settings["C"]).member(name, self.sample[train])
        return member(self.sample.rows[fold[1]])

    def _shares(self, settings: Settings, folds: Iterable[int | None]) -> list[dict[str, float]]:
        names = self._needed(settings)
        chosen = shares_of({name: settings[name] for name in names}, names)
        if self._uses_given_weights(settings):
            return [chosen for _ in folds]
        self.prepare_trials([settings])
        found = []
        for fold in folds:
            if (key := (*names, settings["C"], fold)) not in self._evidence:
                self._evidence[key] = self._priors_and_trust(names, settings["C"], fold)
            priors, trust = self._evidence[key]
            weights = self._n_origins * np.array([chosen.get(name, 0) for name in names])
            weights += _PRIOR_ORIGINS * priors
            weights *= trust / weights.sum()
            weights += (1 - trust) * np.equal(names, "persistence")
            found.append(shares_of(dict(zip(names, weights.tolist(), strict=True)), names))
        return found

    def _priors_and_trust(
        self, names: list[str], C: float, without: int | None
    ) -> tuple[Array, float]:
        """Shares by each member's own loss, and how sure it is that they beat persistence.

        In a random walk some member will seem to, and would then only add noise.
        """
        folds = [fold for fold in range(len(self.folds)) if fold != without] or [0]
        losses = np.sqrt([self._losses[name, C][folds] for name in names]).sum(axis=1) + 1e-100
        priors = (losses / losses.min()) ** _PRIOR_POWER
        priors /= priors.sum()
        if "persistence" not in self._searched:
            return priors, 1.0
        # Origins within a horizon of each other have correlated errors, so no stretch is shorter.
        n_stretches = self._n_origins / (len(self.folds) + 1) // self._last_step
        parts = []
        for fold in folds:
            actual = self.sample.targets[self.folds[fold][1], 0]
            errors = actual - priors @ [self._outputs[name, C][fold][:, 0] for name in names]
            n_parts = int(np.clip(n_stretches, 1, _STRETCHES_PER_FOLD))
            parts += np.array_split(np.column_stack([actual, errors]) ** 2, n_parts)
        theirs, ours = np.sqrt([part.mean(axis=0) for part in parts if len(part)]).T
        error = np.std(theirs - ours) / np.sqrt(max(len(ours) - 1, 1)) + 1e-100
        by_evidence = np.interp(np.mean(theirs - ours) / error, _EVIDENCE, [0, 1])
        by_gain = np.interp(1 - ours.sum() / (theirs.sum() + 1e-100), _GAINS, [0, 1])
        # On a long series, even members that have nothing to learn add little noise.
        by_length = self._n_origins**2 / (self._n_origins**2 + (2 * _PRIOR_ORIGINS) ** 2)
        return priors, float(max(by_evidence, by_gain, by_length))
