"""Held-out predictions of a single-layer kernel model, from one matrix for all folds."""

from collections.abc import Iterable
from dataclasses import dataclass
from itertools import pairwise
from typing import Literal

import numpy as np

from kelm_models.arrays import Array, Fold, Rows
from kelm_models.linalg import residuals
from kelm_models.linalg.samples import Sample
from kelm_models.linalg.systems import build_system


class KernelFolds:
    """Cross-validates kernel ridge regression on fixed folds.

    Attributes:
        sample: The rows, reordered. Kernel matrices and targets must be given in this order.
    """

    def __init__(self, sample: Sample, folds: list[Fold]) -> None:
        self._order = FoldOrder.of(folds)
        self.sample = sample[self._order.order]

    def predictions(
        self,
        kernel_blocks: Iterable[tuple[slice, Array]],
        C: float,
        targets: Array,
        fit_intercept: bool = True,
    ) -> list[Array]:
        """Each fold's predictions for its held-out rows."""
        weights = self.sample.weights
        ridge = 1 / (C * weights)
        # Residuals are linear in the targets, so a column of ones accounts for any intercept.
        # The overall mean cancels out, and is removed only to keep the numbers small.
        overall = targets.mean(axis=0)
        centred = targets - overall
        columns = np.column_stack([centred, np.ones(len(targets))])
        system = build_system(kernel_blocks, ridge)
        by_fold = self._residuals(system, columns, ridge)
        predictions = []
        for rest, (train, held_out) in zip(by_fold, self._order.folds, strict=True):
            share = weights[train]
            intercept = share @ centred[train] / share.sum() if fit_intercept else -overall
            predictions.append(targets[held_out] - rest[:, :-1] + rest[:, -1:] * intercept)
        return predictions

    def _residuals(self, system: Array, targets: Array, ridge: Array) -> list[Array]:
        folds = self._order.folds
        if self._order.kind == "partition":
            return residuals.of_partition(system, targets, [len(rows) for _, rows in folds])
        if self._order.kind == "expanding":
            return residuals.of_expanding_windows(system, targets, folds)
        return residuals.of_separate_folds(system, targets, folds, ridge)


@dataclass(frozen=True)
class FoldOrder:
    """An order of the rows in which folds can share their work.

    Attributes:
        kind: In a ``"partition"``, each fold is a block of rows and trains on all the others. In
            ``"expanding"`` windows, each trains on the first rows and is tested on later ones.
            Anything else is ``"separate"``.
        order: The original number of each row.
        folds: The folds, with the rows' new numbers.
    """

    kind: Literal["partition", "expanding", "separate"]
    order: Rows
    folds: list[Fold]

    @classmethod
    def of(cls, folds: list[Fold]) -> FoldOrder:
        used = np.unique(np.concatenate([rows for fold in folds for rows in fold]))
        kind: Literal["partition", "expanding", "separate"] = "separate"
        order = used
        if _is_partition(folds, used):
            kind, order = "partition", np.concatenate([held_out for _, held_out in folds])
        elif _is_expanding(folds):
            uses = np.bincount(np.concatenate([t for t, _ in folds]), minlength=used[-1] + 1)
            kind, order = "expanding", used[np.argsort(-uses[used], kind="stable")]
        place = np.empty(used[-1] + 1, dtype=np.intp)
        place[order] = np.arange(len(order))
        return cls(kind, order, [(place[train], place[held_out]) for train, held_out in folds])


def _is_partition(folds: list[Fold], used: Rows) -> bool:
    def covers_once(*parts: Rows) -> bool:
        return np.array_equal(np.sort(np.concatenate(parts)), used)

    return covers_once(*(rows for _, rows in folds)) and all(covers_once(*fold) for fold in folds)


def _is_expanding(folds: list[Fold]) -> bool:
    windows = sorted((train for train, _ in folds), key=len)
    return all(np.isin(short, long).all() for short, long in pairwise(windows)) and all(
        np.diff(train).all() and not np.isin(held_out, train).any() for train, held_out in folds
    )
