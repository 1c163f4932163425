"""The tables that papers print for a suite of problems."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import pandas as pd

from optuna_swarm.comparison import statistics
from optuna_swarm.comparison.paired_tests import PairedTests
from optuna_swarm.reporting.messages import Message
from optuna_swarm.reporting.tables import Best, told_apart

_OUTCOMES = {1: Message("win"), 0: Message("tie"), -1: Message("loss")}
_COUNTS = {1: Message("wins"), 0: Message("ties"), -1: Message("losses")}
_P_VALUES = {"p": "Wilcoxon p", "p_holm": Message("p, Holm-corrected")}
_FRIEDMAN_OF_ALL = Message("Friedman p, all samplers")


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
        first, shifted = next(iter(self.contests.values())), [*self.twins.values()]
        parts = [(Message("Over the problems"), self.ranks.drop(shifted))]
        if shifted:
            parts.append((Message("Over the shifted problems"), self.ranks.loc[shifted]))
        return [
            PairedTests(
                title,
                ranks,
                first.reference,
                higher_is_better=False,
                over_problems=True,
                baseline=first.baseline,
            )
            for title, ranks in parts
        ]

    def rows(self) -> list[list[Any]]:
        """Return the rows that a paper prints, with the best of each marked."""
        return self._problem_rows() + [row for tests in self.overall for row in self.totals(tests)]

    def _problem_rows(self) -> list[list[Any]]:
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
        return rows

    def totals(self, overall: PairedTests) -> list[list[Any]]:
        """Return the rows that sum up the problems of one of :attr:`overall`."""
        name = self._name_of(overall)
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
        label = (
            Message("Friedman p, without random") if overall.omits_baseline else _FRIEDMAN_OF_ALL
        )
        return [
            *rows,
            [name, Message("mean rank"), *_marked(overall.ranks, overall.ranks)],
            self._single(name, label, overall.friedman),
        ]

    def p_rows(self) -> list[list[Any]]:
        """Return each problem's Wilcoxon p-values against the reference, raw and corrected."""
        rows = []
        for name, paired in self.contests.items():
            tests = paired.tests.set_index("contender").reindex(self.ranks.columns)
            rows += [[name, label, *tests[column]] for column, label in _P_VALUES.items()]
        return rows

    def all_rows(self) -> list[list[Any]]:
        """Return the rows of :attr:`table`: those of the paper, and then all further p-values."""
        with_baseline = [
            self._single(self._name_of(tests), _FRIEDMAN_OF_ALL, tests.friedman_of_all)
            for tests in self.overall
            if tests.omits_baseline
        ]
        return self.rows() + with_baseline + self.p_rows()

    def _name_of(self, overall: PairedTests) -> Message:
        return Message("all") if overall is self.overall[0] else Message("all shifted")

    def _single(self, name: str, statistic: str, value: float | None) -> list[Any]:
        return [name, statistic, value, *[None] * (self.ranks.shape[1] - 1)]

    @property
    def table(self) -> pd.DataFrame:
        """A column for each sampler, and rows by problem and statistic, as in ``suite.csv``."""
        frame = pd.DataFrame(self.all_rows(), columns=["problem", "statistic", *self.ranks])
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
            found = map(statistics.wilcoxon, map(statistics.gains, moved, given, strict=True))
            effects = [effect for p, effect in found if p < statistics.LEVEL]
            ranks = (tests.ranks[label] for tests in self.overall)
            rows.append([label, *ranks, sum(e > 0 for e in effects), sum(e < 0 for e in effects)])
        return pd.DataFrame(rows, columns=["sampler", "rank", "shifted_rank", "worse", "better"])


def _marked(values: pd.Series, ranks: pd.Series) -> list[float]:
    pairs = zip(values, ranks, strict=True)
    return [*told_apart(Best(value) if rank == ranks.min() else value for value, rank in pairs)]
