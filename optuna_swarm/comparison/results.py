"""The results of a comparison as tables, findings and files."""

import math
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, ClassVar

import pandas as pd

from optuna_swarm.comparison import report, statistics
from optuna_swarm.comparison.paired_tests import PairedTests
from optuna_swarm.comparison.runs import RunResult
from optuna_swarm.comparison.samplers import NO_VARIANT, UNTUNED
from optuna_swarm.comparison.suite import Suite
from optuna_swarm.reporting.files import replace_files
from optuna_swarm.reporting.messages import Message, joined
from optuna_swarm.reporting.tables import shown_point

SETTINGS_FILE = "comparison.json"


@dataclass(frozen=True, repr=False)
class Comparison:
    """The results of :func:`compare`. Print it for the summary and the findings.

    Attributes:
        runs: One result for each row of :attr:`results`. Each has its ``run`` (a
            :class:`ComparisonRun`), its ``score``, its best ``params``, its ``test`` metrics, its
            ``seconds``, and a ``curve`` with the best score after each trial. With several
            objectives, the score is the hypervolume, ``params`` is empty, and ``front`` lists the
            trials on the run's Pareto front.
        reference: The label of the sampler that the others are tested against.
        higher_is_better: Whether a higher score, and a higher test metric, is better.
        score_name: What captions and axes call the score, if it has a name of its own.
        test_metric: The name of the test metric on which models are tested, if there is one.
        overlap: Test rows / training rows, if each seed drew its own split of one table.
        notes: Paragraphs for the report's section "Method".
        command: A command line that repeats the comparison, if there is one.
        reference_point: With several objectives, the values up to which hypervolumes are measured.
        ideal_point: The best value that any run found in each objective, if hypervolumes are
            shares of the box between this and a derived ``reference_point``.
        is_suite: Whether the models are problems, over which the samplers are ranked.
        twins: For each problem that was also run shifted, the name of that twin.
        language: The language of the printed text and of the files, apart from CSV headers.
        n_earlier_runs: How many rows of earlier calls the folder's ``results.csv`` has besides.

    Example:
        >>> from optuna_swarm import compare
        >>> def objective(trial):
        ...     return (trial.suggest_float("x", -5, 5) - 1) ** 2
        >>> comparison = compare(objective, ["de"], n_trials=10, seeds=3, n_jobs=1)
        >>> list(comparison.results.columns)
        ['model', 'sampler', 'variant', 'seed', 'validation', 'seconds']
        >>> comparison.runs[0].run.entrant.label, list(comparison.runs[0].params)
        ('de (unbiased)', ['x'])
    """

    #: The names of the files that a comparison writes into its folder, beside its runs.
    FILES: ClassVar[tuple[str, ...]] = (*report.FILES, SETTINGS_FILE)

    runs: list[RunResult]
    reference: str
    higher_is_better: bool
    score_name: str | None = None
    test_metric: str | None = None
    overlap: float | None = None
    notes: tuple[str, ...] = ()
    command: str | None = None
    reference_point: tuple[float, ...] | None = None
    ideal_point: tuple[float, ...] | None = None
    is_suite: bool = False
    twins: Mapping[str, str] = field(default_factory=dict)
    language: str = "en"
    n_earlier_runs: int = 0

    @property
    def has_fronts(self) -> bool:
        """Whether there are several objectives, so that the score is a hypervolume."""
        return self.runs[0].losses.size > 0

    @property
    def score_label(self) -> str:
        """:attr:`score_name`, or else what the score is."""
        plain = Message("hypervolume") if self.has_fronts else Message("objective value")
        return self.score_name or plain

    @property
    def _score_column(self) -> str:
        return "hypervolume" if self.has_fronts else "validation"

    @cached_property
    def results(self) -> pd.DataFrame:
        """A row for each run. It is ranked by the column ``validation``, or ``hypervolume``."""
        return pd.DataFrame(
            ({"problem": r.run.model} if self.is_suite else {})
            | {
                "model": r.run.model,
                "sampler": r.run.entrant.name,
                "variant": r.run.entrant.variant or NO_VARIANT,
            }
            | {"seed": r.run.seed, self._score_column: r.score}
            | {f"test_{name}": value for name, value in r.test.items()}
            | {"seconds": r.seconds}
            for r in self.runs
        )

    @cached_property
    def summary(self) -> pd.DataFrame:
        """A row for each model and sampler, with statistics over the seeds and the mean rank.

        If a sampler's result needs a word of warning, the table has the column ``note``.
        """
        score, results = self._score_column, self.results
        rivals = results.groupby(["model", "seed"])[score]
        # A model that only runs untuned has no rival, and a rank of 1 would read as the best.
        is_alone = (rivals.transform("size") == 1) & (results["variant"] == UNTUNED.variant)
        ranks = rivals.rank(ascending=not self.higher_is_better).mask(is_alone)
        best = "max" if self.higher_is_better else "min"
        moments = {"mean": statistics.mean, "std": statistics.std}
        columns: dict[str, tuple[str, Any]] = {name: (score, f) for name, f in moments.items()}
        columns |= {"median": (score, statistics.median), "best": (score, best)}
        columns |= {"rank": ("rank", "mean")}
        tests = results.filter(regex="^test_").astype(float).dropna(axis=1, how="all")
        columns |= {f"{name}_{how}": (name, f) for name in tests for how, f in moments.items()}
        keys = ["problem"] * self.is_suite + ["model", "sampler", "variant"]
        runs = results.assign(rank=ranks, **tests).groupby(keys, sort=False)
        summary = runs.agg(**columns, seconds=("seconds", "mean")).reset_index()
        if self.has_fronts:  # The CSV and LaTeX files have no caption to say so.
            summary.insert(len(keys), "score", score)
        if any(notes := [_note(runs) for runs in self._groups.values()]):
            summary["note"] = pd.Series(notes, dtype=object)
        return summary

    @cached_property
    def _groups(self) -> dict[tuple[str, str], list[RunResult]]:
        """The runs by model and sampler's label, in the order of :attr:`summary`."""
        groups: dict[tuple[str, str], list[RunResult]] = {}
        for result in self.runs:
            groups.setdefault((result.run.model, result.run.entrant.label), []).append(result)
        return groups

    @cached_property
    def sampler_contests(self) -> dict[str, PairedTests]:
        """The tests among the samplers, for each problem or tuned model."""
        found = {}
        for model in (model for model, label in self._groups if label == self.reference):
            title = Message("Samplers on {model}", model=model)
            if self.has_fronts:
                title = Message("{title}, by hypervolume", title=title)
            own = {label: runs for (name, label), runs in self._groups.items() if name == model}
            found[model] = self._contest(title, own, self.reference)
        return found

    @cached_property
    def model_contests(self) -> list[PairedTests]:
        """The tests among several models: on their scores, and on any test metric."""
        own = {
            Message("{model} (untuned)", model=model) if label == UNTUNED.label else model: runs
            for (model, label), runs in self._groups.items()
            if label in (self.reference, UNTUNED.label)
        }
        if self.is_suite or len(own) < 2:
            return []
        measures: dict[str | None, str] = {
            None: Message("hypervolume") if self.has_fronts else Message("validation")
        }
        if self.test_metric:
            measures[self.test_metric] = report.test_label(self.test_metric)
        return [
            self._contest(
                Message(
                    "Models tuned by {sampler}, on {words}", sampler=self.reference, words=words
                ),
                own,
                next(iter(own)),
                self.overlap,
                metric,
            )
            for metric, words in measures.items()
        ]

    def _contest(
        self,
        title: str,
        runs: Mapping[str, list[RunResult]],
        reference: str,
        overlap: float | None = None,
        metric: str | None = None,
    ) -> PairedTests:
        scores = {
            name: {r.run.seed: r.test[metric] if metric else r.score for r in own}
            for name, own in runs.items()
        }
        repeated = tuple(name for name, own in runs.items() if _are_repeats(own))
        table = pd.DataFrame(scores).rename_axis("seed")
        table.columns = pd.Index(list(runs), dtype=object)  # Only this dtype keeps a Message.
        # Whoever makes random search the reference has asked for it.
        added = (
            name
            for name, (first, *_) in runs.items()
            if first.run.entrant.is_added and first.run.entrant.label != self.reference
        )
        return PairedTests(
            title,
            table,
            reference,
            self.higher_is_better,
            overlap,
            repeated,
            baseline=next(added, None),
        )

    @cached_property
    def suite(self) -> Suite | None:
        """For a dict of problems, the ranks and tests over them.

        It has the DataFrames ``table``, ``ranks`` and ``shifts``, and the tests ``overall``.
        """
        return Suite(self.sampler_contests, self.twins) if self.is_suite else None

    @property
    def contests(self) -> list[PairedTests]:
        """The significance tests: among each model's samplers, then among models or over problems.

        Each has a ``title``, ``friedman`` (a p-value or ``None``), ``tests`` (a DataFrame of the
        tests against the reference) and ``findings()`` (a list of sentences).
        """
        overall = self.suite.overall if self.suite else self.model_contests
        return [*self.sampler_contests.values(), *overall]

    def recommendations(self) -> list[str]:
        """Say which sampler and which model did best, by the validation scores alone.

        Returns:
            A sentence for each model, and one more if there are several models. For a suite of
            several problems, a sentence on them all, and one on any shifted ones.
        """
        chosen = [*self.sampler_contests.values(), *self.model_contests[:1]]
        if self.suite and len(self.suite.overall[0].scores) > 1:
            chosen = self.suite.overall
        return [joined([tests.title, tests.recommendation()], ": ") for tests in chosen]

    def cautions(self) -> list[str]:
        """Say what a reader must know before trusting the tables.

        Returns:
            Sentences, if there is anything to say.
        """
        found: list[str] = []
        for entrant in {r.run.entrant.label: r.run.entrant for r in self.runs}.values():
            if shortfall := entrant.shortfall(self.n_trials):
                found.append(
                    Message(
                        "{label} is little more than random search here: its first {size} trials "
                        "are random, and two generations take {needed}. Raise the trials, or "
                        "lower the population.",
                        label=entrant.label,
                        size=shortfall.n_random,
                        needed=shortfall.n_needed,
                    )
                )
        n_infeasible, n_lost = _count_lost(self.runs)
        if n_infeasible:
            found.append(
                Message("{n} run(s) found no feasible point, and rank last.", n=n_infeasible)
            )
        if n_lost:
            found.append(Message("{n} run(s) found no finite value, and rank last.", n=n_lost))
        if n_old := sum(not result.is_current for result in self.runs):
            found.append(
                Message(
                    "{n:,} run(s) were stored by an earlier release, whose samplers may take other "
                    "steps. For today's samplers alone, use a new folder.",
                    n=n_old,
                )
            )
        if self.n_earlier_runs:
            found.append(
                Message(
                    "results.csv also keeps {n:,} run(s) of earlier calls. They were not checked "
                    "again, and are in no other table. Ask for all in one call to compare them.",
                    n=self.n_earlier_runs,
                )
            )
        return found

    @property
    def n_trials(self) -> int:
        """The length of the longest run."""
        return max(result.steps.length for result in self.runs)

    @property
    def caption(self) -> str:
        """A few sentences that explain :attr:`summary`."""
        score = self.score_label
        if self.runs[0].validation is None and not self.has_fronts:
            score = Message("best {score}", score=score)
        parts = [
            Message(
                "The {score} after {trials:,} trials, over {seeds} seed(s). {better} is better; "
                "rank is the mean over the seeds of the rank among the samplers.",
                score=score,
                trials=self.n_trials,
                seeds=self.results["seed"].nunique(),
                better=Message("Higher") if self.higher_is_better else Message("Lower"),
            )
        ]
        if self.reference_point:
            point = shown_point(self.reference_point)
            parts.append(Message("All runs share the reference point {point}.", point=point))
        if self.ideal_point:
            parts.append(
                Message(
                    "A hypervolume of 1 is the box from there to the best values of all runs, "
                    "{point}.",
                    point=shown_point(self.ideal_point),
                )
            )
        return joined(parts, " ")

    def tables(self) -> list[report.Table]:
        """Lay out :attr:`summary` for people to read, in the comparison's language.

        Returns:
            The names of the columns and the rows: of the scores, and of any test metrics.
        """
        return report.summary_tables(self)

    def __str__(self) -> str:
        return report.as_text(self)

    def save(self, out: str | os.PathLike[str]) -> None:
        """Write the results, the summaries and the report, in place of any earlier ones.

        Args:
            out: A folder, which is created if it is missing.
        """
        contents = report.file_contents(self)
        Path(out).mkdir(parents=True, exist_ok=True)
        replace_files({Path(out, name): content for name, content in contents.items()})


def _are_repeats(runs: Sequence[RunResult]) -> bool:
    """Return whether one sampler's seeds made no difference to its points."""
    first = runs[0]
    # Points of a single trial are not recorded, and the splits of a table differ by seed.
    needs_score = first.steps.length == 1 or first.validation is not None
    return len(runs) > 1 and all(
        run.path == first.path and (run.score == first.score or not needs_score) for run in runs
    )


def _count_lost(runs: Sequence[RunResult]) -> tuple[int, int]:
    """Return how many runs found no feasible point, and how many others no finite value."""
    n_infeasible = sum(run.is_infeasible for run in runs)
    return n_infeasible, sum(not math.isfinite(run.score) for run in runs) - n_infeasible


def _note(runs: Sequence[RunResult]) -> str:
    n_trials = runs[0].steps.length
    if shortfall := runs[0].run.entrant.shortfall(n_trials):
        if n_trials <= shortfall.n_random:
            return Message("only its random first generation")
        return Message("under two generations")
    n_infeasible, n_lost = _count_lost(runs)
    losses = [Message("{n} run(s) found no feasible point", n=n_infeasible)] * bool(n_infeasible)
    losses += [Message("{n} run(s) found no finite value", n=n_lost)] * bool(n_lost)
    if losses:
        return joined(losses)
    return Message("the same run for every seed") if _are_repeats(runs) else ""
