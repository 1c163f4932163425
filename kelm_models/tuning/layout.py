"""The order of rows in which folds can share their work."""

from __future__ import annotations

from dataclasses import dataclass
from itertools import pairwise
from typing import Literal

import numpy as np

from kelm_models.arrays import Fold, Rows


@dataclass(frozen=True)
class Layout:
    """Folds over reordered rows.

    Attributes:
        kind: In a ``"partition"``, each fold is a block of rows and trains on all the others. In
            ``"expanding"`` windows, each trains on the first rows and is tested on later ones.
            Anything else is ``"separate"``.
        order: The original number of each row.
        folds: In the new numbering.
    """

    kind: Literal["partition", "expanding", "separate"]
    order: Rows
    folds: list[Fold]

    @classmethod
    def of(cls, folds: list[Fold]) -> Layout:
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
