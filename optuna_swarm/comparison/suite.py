"""The tables that papers print for a suite of problems."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import pandas as pd

from optuna_swarm.comparison import statistics
from optuna_swarm.comparison.paired_tests import PairedTests
from optuna_swarm.reporting.messages import Message
from optuna_swarm.reporting.tables import Best

_OUTCOMES = {1: Message("win"), 0: Message("tie"), -1: Message("loss")}
_COUNTS = {1: Message("wins"), 0: Message("ties"), -1: Message("losses")}


@dataclass(frozen=True)
class Suite:
    """The samplers over several problems.

    A shifted problem is no independent evidence beside its original, so the given problems and
    the shifted ones are ranked and tested apart.

    Attributes:
        contests: The tests among the samplers, by problem.
        twins: For each problem that was also run shifted, the name of that twin.
    """

    contests: Mapping[str, PairedTests]
    twins: Mapping[str, str]

    @cached_property
    def ranks(self) -> pd.DataFrame:
        """For each problem and sampler, the rank of its mean score. Equals share their ranks."""
        rows = {
            name: tests.scores.apply(statistics.mean).rank(ascending=not tests.higher_is_better)
            for name, tests in self.contests.items()
        }
        return pd.DataFrame(rows).T

    @cached_property
    def overall(self) -> list[PairedTests]:
        """The tests on those ranks: over the given problems, and over any shifted ones."""
        reference, shifted = next(iter(self.contests.values())).reference, [*self.twins.values()]
        parts = [(Message("Over the problems"), self.ranks.drop(shifted))]
        if shifted:
            parts.append((Message("Over the shifted problems"), self.ranks.loc[shifted]))
        return [
            PairedTests(title, ranks, reference, higher_is_better=False, over_problems=True)
            for title, ranks in parts
        ]

    def rows(self) -> list[list[Any]]:
        """Return the rows of :attr:`table`, with the best of each marked."""
        labels, rows = self.ranks.columns, list[list[Any]]()
        for name, tests in self.contests.items():
            ranks = self.ranks.loc[name]
            outcomes = (tests.outcomes.get(label) if tests.can_decide else None for label in labels)
            rows += [
                [name, Message("mean"), *_marked(tests.scores.apply(statistics.mean), ranks)],
                [name, Message("std"), *tests.scores.apply(statistics.std)],
                [name, Message("rank"), *ranks],
                [name, Message("test"), *(None if o is None else _OUTCOMES[o] for o in outcomes)],
            ]
        return rows + [row for tests in self.overall for row in self.totals(tests)]

    def totals(self, overall: PairedTests) -> list[list[Any]]:
        """Return the rows that sum up the problems of one of :attr:`overall`."""
        name = Message("all") if overall is self.overall[0] else Message("all shifted")
        contests = (self.contests[problem] for problem in overall.scores.index)
        found = pd.DataFrame([tests.outcomes for tests in contests if tests.can_decide])
        rows: list[list[Any]] = [
            [
                name,
                word,
                *(int((found[c] == side).sum()) if c in found else None for c in self.ranks),
            ]
            for side, word in _COUNTS.items()
        ]
        friedman = [overall.friedman, *[None] * (self.ranks.shape[1] - 1)]
        return [
            *rows,
            [name, Message("mean rank"), *_marked(overall.ranks, overall.ranks)],
            [name, Message("Friedman p, all samplers"), *friedman],
        ]

    @property
    def table(self) -> pd.DataFrame:
        """A column for each sampler, and rows by problem and statistic, with the totals last."""
        frame = pd.DataFrame(self.rows(), columns=["problem", "statistic", *self.ranks])
        return frame.set_index(["problem", "statistic"])

    @cached_property
    def shifts(self) -> pd.DataFrame:
        """For each sampler, on how many problems a shift makes it significantly worse or better."""
        rows = []
        for label in self.ranks.columns if self.twins else ():
            given, moved = (
                [self.contests[name].losses[:, self.ranks.columns.get_loc(label)] for name in names]
                for names in (self.twins, self.twins.values())
            )
            found = map(statistics.wilcoxon, map(statistics.gains, moved, given))
            effects = [effect for p, effect in found if p < statistics.LEVEL]
            ranks = (tests.ranks[label] for tests in self.overall)
            rows.append([label, *ranks, sum(e > 0 for e in effects), sum(e < 0 for e in effects)])
        return pd.DataFrame(rows, columns=["sampler", "rank", "shifted_rank", "worse", "better"])


def _marked(values: pd.Series, ranks: pd.Series) -> list[float]:
    return [Best(v) if rank == ranks.min() else v for v, rank in zip(values, ranks, strict=True)]
