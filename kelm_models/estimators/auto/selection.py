"""Learning the members of ``auto``, and weighing them by cross-validation."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from kelm_models.arrays import Array, Fold
from kelm_models.estimators.auto.members import Member, candidates, fit_members
from kelm_models.linalg.cross_validation import KernelFolds
from kelm_models.linalg.samples import Sample
from kelm_models.linalg.solvers import Solver
from kelm_models.linalg.systems import triangle
from kelm_models.linalg.threads import thread_map
from kelm_models.predictors.weighted import BoxCox, Embedding, MonotoneCurves

# A member's share is proportional to its mean squared error to this power.
_SHARPNESS = -4
_SMALLEST_SHARE = 0.05
# A kernel is learned from every target, so its cross-validated error is too low. With fewer rows
# for each feature than this, that would bend the members' shares.
_ROWS_PER_FEATURE_FOR_SHARES = 40
_MOST_NESTED_FOLDS = 10


class MemberSelection:
    """Learns and cross-validates members on one set of rows and folds.

    Attributes:
        distinct: The rows, with identical ones merged.
        curves: The feature transforms that all members mix.
    """

    def __init__(self, sample: Sample, folds: list[Fold], classifies: bool) -> None:
        self._sample, self._folds, self._classifies = sample, folds, classifies
        self.distinct = sample.merged()
        self.curves = MonotoneCurves.of(self.distinct.rows)
        self._shared = KernelFolds(sample, folds)
        self._values = self.curves(self._shared.sample.rows)
        self._by_fold: dict[tuple[str, int], Member] = {}
        self._is_small = self.needs_nesting(_ROWS_PER_FEATURE_FOR_SHARES)

    def select(self) -> list[Member]:
        """Learn every candidate, and keep those that earn a share."""
        transforms = candidates(self.distinct.targets, self._classifies, self._is_small)
        scored = thread_map(lambda name: self._learn_and_score(name, transforms[name]), transforms)
        members, errors = zip(*scored, strict=True)
        if not np.isfinite(min(errors)):
            raise ValueError("No kernel could be fitted. Check the data for extreme values.")
        shares = (np.array(errors) / min(errors)) ** _SHARPNESS
        shares[shares < _SMALLEST_SHARE * shares.sum()] = 0
        shares /= shares.sum()
        return [replace(m, share=float(s)) for m, s in zip(members, shares, strict=True) if s]

    def needs_nesting(self, rows_per_feature: int) -> bool:
        """Whether the table has fewer rows for each feature, and few enough folds to relearn in."""
        is_small = len(self.distinct) < rows_per_feature * self.distinct.rows.shape[1]
        return is_small and len(self._folds) <= _MOST_NESTED_FOLDS

    def fold_outputs(self, member: Member, C: float) -> list[Array]:
        """Each fold's held-out predictions, with the kernel that was learned from all rows."""
        rows = Embedding(self.curves, member.mixes).of_curves(self._values)
        targets = member.targets(self._shared.sample)
        outputs = self._shared.predictions(triangle(member.kernel, rows), C, targets)
        return list(map(member.box_cox, outputs)) if member.box_cox else outputs

    def nested_outputs(
        self, member: Member, C: float, adjust: Callable[[Member], Member] = Member.adjusted
    ) -> list[Array]:
        """Each fold's held-out predictions, with a kernel learned from its training rows alone."""
        outputs = []
        for fold, (train, held_out) in enumerate(self._folds):
            sample = self._sample[train].merged()
            if (key := (member.name, fold)) not in self._by_fold:
                self._by_fold[key] = Member.learn(member.name, member.box_cox, self.curves, sample)
            own = adjust(replace(self._by_fold[key], box_cox=member.box_cox))
            predictor = fit_members([own], self.curves, C, Solver(), sample)
            outputs.append(predictor(self._sample.rows[held_out]))
        return outputs

    def _learn_and_score(self, name: str, box_cox: BoxCox | None) -> tuple[Member, float]:
        member = Member.learn(name, box_cox, self.curves, self.distinct)
        validate = self.nested_outputs if self._is_small else self.fold_outputs
        try:
            outputs = np.concatenate(validate(member, 1.0))
        except np.linalg.LinAlgError:
            return member, np.inf
        actual = self._sample[np.concatenate([held_out for _, held_out in self._folds])]
        if box_cox:  # a mean that is transformed back falls short, so it is lifted to the true one
            total = float(actual.weights @ outputs[:, 0])
            lift = float(actual.weights @ actual.targets[:, 0]) / total if total > 0 else 1.0
            member.box_cox, outputs = replace(box_cox, lift=lift), outputs * lift
        error = actual.weights @ ((outputs - actual.targets) ** 2).sum(axis=1)
        return member, float(error) + 1e-100
