"""Significance tests among samplers or models over paired seeds, and their findings in words."""

import math
from collections.abc import Container
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd

from optuna_swarm.algorithms.draws import Array
from optuna_swarm.comparison import statistics
from optuna_swarm.comparison.statistics import LEVEL
from optuna_swarm.reporting.messages import Message, joined
from optuna_swarm.reporting.tables import shown


@dataclass(frozen=True)
class PairedTests:
    """The tests among several contenders, which are either samplers or models.

    Attributes:
        title: Says what is compared.
        scores: A row for each seed, or each problem, and a column for each contender.
        reference: The contender that the others are tested against.
        higher_is_better: Whether a higher score is better.
        overlap: Test rows / training rows, if the seeds stand for overlapping splits.
        repeated: The contenders that did the same run with every seed, and so cannot be tested.
        over_problems: Whether the rows are problems.
        baseline: The random search among the contenders, if nobody asked for it.
    """

    title: str
    scores: pd.DataFrame
    reference: str
    higher_is_better: bool
    overlap: float | None = None
    repeated: tuple[str, ...] = ()
    over_problems: bool = False
    baseline: str | None = None

    @property
    def losses(self) -> Array:
        """The scores such that lower is better."""
        return self.scores.to_numpy(float) * (-1 if self.higher_is_better else 1)

    @cached_property
    def ranks(self) -> pd.Series:
        return pd.Series(statistics.mean_ranks(self.losses), self.scores.columns)

    @cached_property
    def friedman(self) -> float | None:
        """Friedman's p-value, or ``None`` if the test does not apply, as on overlapping splits.

        A baseline that always loses would make it significant alone, so that is left out if the
        other contenders are enough for the test.
        """
        return self._friedman_without(self.baseline if self.omits_baseline else None)

    @cached_property
    def friedman_of_all(self) -> float | None:
        """Friedman's p-value with the baseline."""
        return self._friedman_without(None)

    @cached_property
    def omits_baseline(self) -> bool:
        """Whether there is a baseline, and :attr:`friedman` does not cover it."""
        return self.baseline is not None and self._friedman_without(self.baseline) is not None

    def _friedman_without(self, name: str | None) -> float | None:
        tested = self.losses[:, ~self.scores.columns.isin([*self.repeated, name])]
        return statistics.friedman(tested) if self.overlap is None else None

    @cached_property
    def tests(self) -> pd.DataFrame:
        """Each contender against the reference. A positive effect means that it is better."""
        losses = pd.DataFrame(self.losses, columns=self.scores.columns)
        rows: list[tuple[str, float, float | None]] = []
        for name in losses.columns.drop(self.reference):
            gains = statistics.gains(losses[self.reference].to_numpy(), losses[name].to_numpy())
            if {name, self.reference} & set(self.repeated):
                rows.append((name, math.nan, None))
            elif self.overlap is None:
                rows.append((name, *statistics.wilcoxon(gains)))
            else:
                rows.append((name, *statistics.corrected_t(gains, self.overlap)))
        tests = pd.DataFrame(rows, columns=["contender", "p", "effect"])
        tests["contender"] = pd.Series([row[0] for row in rows], dtype=object)  # Keeps a Message.
        made = tests["p"].dropna()
        tests.insert(2, "p_holm", pd.Series(statistics.holm(made.to_numpy(float)), made.index))
        return tests

    @cached_property
    def outcomes(self) -> dict[str, int]:
        """By tested contender: 1 if significantly better than the reference, -1 if worse, or 0."""
        tests = self.tests.dropna(subset="p").set_index("contender")
        # Cohen's d is not defined if the difference never varies. The ranks then give its sign.
        lead = tests["effect"].astype(float).fillna(self.ranks[self.reference] - self.ranks)
        return (np.sign(lead) * (tests["p_holm"] < LEVEL)).astype(int).to_dict()

    @property
    def needed(self) -> int:
        """The fewest rows with which a contender could differ significantly from the reference."""
        return statistics.seeds_needed(max(len(self.outcomes), 1)) if self.overlap is None else 2

    @property
    def can_decide(self) -> bool:
        return bool(self.outcomes) and len(self.scores) >= self.needed

    @property
    def method(self) -> str:
        """Two sentences that describe the tests and the effect size."""
        test = Message("Wilcoxon signed-rank tests")
        effect = Message("the rank-biserial correlation, from -1 to 1")
        if self.overlap is not None:
            test = Message("Paired t-tests with the Nadeau-Bengio correction")
            effect = Message("Cohen's d")
        return Message(
            "{test} against {reference}, two-sided and Holm-corrected, at the {level:.0%} level. "
            "The effect is {effect}; above 0, the contender is the better.",
            test=test,
            reference=self.reference,
            level=LEVEL,
            effect=effect,
        )

    def findings(self) -> list[str]:
        """Return sentences that say which differences are significant."""
        reference = self.reference
        if self.scores.shape[1] == 1:
            return [
                Message("There is only {reference}, so nothing is tested.", reference=reference)
            ]
        if statistics.all_tie(self.losses):
            return [Message("All tie throughout, so nothing differs significantly.")]
        found: list[str] = [
            Message(
                "{name} did the same run with every seed, so it counts as one and is not tested.",
                name=name,
            )
            for name in self.repeated
        ]
        if not self.can_decide:
            return found + [self._too_few()] * bool(self.outcomes)
        better, worse = (
            self._listed([name for name, outcome in self.outcomes.items() if outcome == side])
            for side in (1, -1)
        )
        if self.friedman is not None:
            found.append(self._friedman_finding(self.friedman))
        if better:
            found.append(
                Message(
                    "Significantly better than {reference}: {names}.",
                    reference=reference,
                    names=better,
                )
            )
        if worse:
            found.append(
                Message(
                    "Significantly worse than {reference}: {names}.",
                    reference=reference,
                    names=worse,
                )
            )
        if not (better or worse):
            found.append(
                Message("Nothing differs significantly from {reference}.", reference=reference)
            )
        return found

    def _friedman_finding(self, p: float) -> Message:
        verdict = Message("some differ")
        if p >= LEVEL:
            verdict = Message("no significant difference among all of them together")
        values = {"p": shown(p), "verdict": verdict}
        if self.omits_baseline:
            return Message("Friedman test without random search: p = {p}, {verdict}.", **values)
        if self.baseline is None:
            return Message("Friedman test: p = {p}, {verdict}.", **values)
        return Message(
            "Friedman test with random search, which can decide it alone: p = {p}, {verdict}.",
            **values,
        )

    def recommendation(self) -> str:
        """Return a sentence that names a winner only if it is significantly ahead of all."""
        leader = self.ranks.idxmin()
        from_leader = replace(self, reference=leader)
        # The leader is picked after the fact, so a lead counts only if a Friedman test that covers
        # both contenders agrees.
        beaten = []
        for name, outcome in from_leader.outcomes.items():
            p = self.friedman_of_all if self.baseline in (leader, name) else self.friedman
            if outcome < 0 and (p or 0) < LEVEL:
                beaten.append(name)
        if not beaten:
            if from_leader.outcomes and not from_leader.can_decide:
                return joined([Message("No winner can be named."), from_leader._too_few()], " ")
            return Message("No winner can be named: none is shown to be ahead of the others.")
        if len(unbeaten := self.ranks.index[self.ranks < self.ranks[beaten].min()]) > 1:
            return Message(
                "No single winner among {unbeaten}. The best of them is significantly ahead of "
                "{beaten}.",
                unbeaten=self._listed(unbeaten),
                beaten=self._listed(beaten),
            )
        if len(rivals := self.scores.columns.drop([leader, *beaten])):
            return Message(
                "No clear winner: {leader} is significantly ahead of {beaten}, but not of "
                "{rivals}.",
                leader=leader,
                beaten=self._listed(beaten),
                rivals=self._listed(rivals),
            )
        return Message(
            "{leader} has the best mean rank, {rank}, and is significantly ahead of all others.",
            leader=leader,
            rank=shown(self.ranks.min()),
        )

    def _listed(self, names: Container[str]) -> Message:
        """Join the names of some contenders, such that those that are messages are translated."""
        return joined(name for name in self.scores.columns if name in names)

    def _too_few(self) -> Message:
        return Message(
            "Too few {rows}: with {count}, {test} could tell no pair apart. That takes at "
            "least {needed}.",
            test=Message("Wilcoxon's test") if self.overlap is None else Message("the t-test"),
            rows=Message("problems") if self.over_problems else Message("seeds"),
            count=len(self.scores),
            needed=self.needed,
        )
