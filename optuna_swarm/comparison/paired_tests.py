"""Significance tests among samplers or models over paired seeds, and their findings in words."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from optuna_swarm.algorithms.base import Array
from optuna_swarm.comparison import statistics
from optuna_swarm.comparison.statistics import LEVEL
from optuna_swarm.reporting.tables import shown


@dataclass(frozen=True)
class PairedTests:
    """The tests among several contenders, which are either samplers or models.

    Attributes:
        title: Says what is compared.
        scores: A row for each seed and a column for each contender.
        reference: The contender that the others are tested against.
        higher_is_better: Whether a higher score is better.
        overlap: Test rows / training rows, if the seeds stand for overlapping splits.
    """

    title: str
    scores: pd.DataFrame
    reference: str
    higher_is_better: bool
    overlap: float | None = None

    @property
    def losses(self) -> Array:
        return self.scores.to_numpy(float) * (-1 if self.higher_is_better else 1)

    @cached_property
    def ranks(self) -> pd.Series:
        return pd.Series(statistics.mean_ranks(self.losses), self.scores.columns)

    @cached_property
    def friedman(self) -> float | None:
        """Friedman's p-value, or ``None`` if the test does not apply, as on overlapping splits."""
        return statistics.friedman(self.losses) if self.overlap is None else None

    @cached_property
    def tests(self) -> pd.DataFrame:
        """Each contender against the reference. A positive effect means that it is better."""
        losses = pd.DataFrame(self.losses, columns=self.scores.columns)
        rows: list[tuple[str, float, float | None]] = []
        for name in losses.columns.drop(self.reference):
            gains = (losses[self.reference] - losses[name]).to_numpy()
            if self.overlap is None:
                rows.append((name, *statistics.wilcoxon(gains)))
            else:
                rows.append((name, *statistics.corrected_t(gains, self.overlap)))
        tests = pd.DataFrame(rows, columns=["contender", "p", "effect"])
        tests.insert(2, "p_holm", statistics.holm(tests["p"].to_numpy(float)))
        return tests

    @property
    def method(self) -> str:
        """Two sentences that describe the tests and the effect size."""
        test, effect = "Wilcoxon signed-rank tests", "the rank-biserial correlation, from -1 to 1"
        if self.overlap is not None:
            test, effect = "Paired t-tests with the Nadeau-Bengio correction", "Cohen's d"
        return (
            f"{test} against {self.reference}, two-sided and Holm-corrected, at the {LEVEL:.0%} "
            f"level. The effect is {effect}; above 0, the contender is the better."
        )

    def findings(self) -> list[str]:
        """Return sentences that say which differences are significant."""
        n_seeds, n_contenders = self.scores.shape
        if n_contenders == 1:
            return [f"There is only {self.reference}, so nothing is tested."]
        if not np.ptp(self.losses, axis=1).any():
            return ["All tie on every seed, so nothing differs significantly."]
        found = []
        if self.friedman is not None:
            verdict = "some differ" if self.friedman < LEVEL else "no significant difference"
            found.append(f"Friedman test: p = {shown(self.friedman)}, {verdict}.")
        elif n_contenders == 2 and self.overlap is None:
            found.append("With only two contenders, Friedman's test does not apply.")
        needed = statistics.seeds_needed(n_contenders - 1) if self.overlap is None else 2
        differing = self.tests[self.tests["p_holm"] < LEVEL]
        # Cohen's d is not defined if the difference never varies. The ranks then give its sign.
        lead = self.ranks[self.reference] - differing["contender"].map(self.ranks).astype(float)
        is_better = differing["effect"].astype(float).fillna(lead) > 0
        for word, side in (("better", is_better), ("worse", ~is_better)):
            if names := ", ".join(differing["contender"][side]):
                found.append(f"Significantly {word} than {self.reference}: {names}.")
        if differing.empty:
            found.append(f"Nothing differs significantly from {self.reference}.")
            if n_seeds < needed:
                found.append(
                    f"Too few seeds: with {n_seeds}, no difference could be significant. "
                    f"That takes at least {needed}."
                )
        return found

    def recommendation(self) -> str:
        """Return a sentence that names the best mean rank, and says if its lead is significant."""
        leaders = self.ranks.index[self.ranks == self.ranks.min()]
        if len(leaders) > 1:
            return f"{' and '.join(leaders)} share the best mean rank, {shown(self.ranks.min())}."
        as_reference = PairedTests(
            "", self.scores, leaders[0], self.higher_is_better, self.overlap
        ).tests
        rivals = ", ".join(as_reference["contender"][as_reference["p_holm"] >= LEVEL])
        lead = f"{leaders[0]} has the best mean rank, {shown(self.ranks.min())}"
        return f"{lead}, but is not significantly ahead of {rivals}." if rivals else f"{lead}."
