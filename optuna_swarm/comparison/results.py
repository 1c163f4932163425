"""The results of a comparison as tables, findings and files."""

from __future__ import annotations

import os
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, ClassVar

import pandas as pd

from optuna_swarm.comparison import plots
from optuna_swarm.comparison.paired_tests import PairedTests
from optuna_swarm.comparison.runs import RunResult
from optuna_swarm.comparison.samplers import NO_VARIANT
from optuna_swarm.reporting.files import replace_files
from optuna_swarm.reporting.page import Page
from optuna_swarm.reporting.tables import as_csv, as_latex, as_markdown, markdown_text, shown_point

SETTINGS_FILE = "comparison.json"
_RESULT_FILES = ("results.csv", "summary.csv", "summary.md", "summary.tex", "report.html")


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
        score_name: What captions and axes call the score.
        test_metric: The name of the test metric that is summarised, if there is one.
        overlap: Test rows / training rows, if each seed drew its own split of one table.
        notes: Paragraphs for the report's section "Method".
        command: A command line that repeats the comparison, if there is one.
        reference_point: With several objectives, the values up to which hypervolumes are measured.
        ideal_point: The best value that any run found in each objective, if hypervolumes are
            shares of the box between this and a derived ``reference_point``.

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

    #: The names of the files that a comparison writes into its folder, beside ``studies/``.
    FILES: ClassVar[tuple[str, ...]] = (*_RESULT_FILES, SETTINGS_FILE)

    runs: list[RunResult]
    reference: str
    higher_is_better: bool
    score_name: str = "objective value"
    test_metric: str | None = None
    overlap: float | None = None
    notes: tuple[str, ...] = ()
    command: str | None = None
    reference_point: tuple[float, ...] | None = None
    ideal_point: tuple[float, ...] | None = None

    @property
    def _has_fronts(self) -> bool:
        return self.reference_point is not None

    @property
    def _score_column(self) -> str:
        return "hypervolume" if self._has_fronts else "validation"

    @cached_property
    def results(self) -> pd.DataFrame:
        """A row for each run. It is ranked by the column ``validation``, or ``hypervolume``."""
        return pd.DataFrame(
            {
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
        """A row for each model and sampler, with statistics over the seeds and the mean rank."""
        score = self._score_column
        ranks = self.results.groupby(["model", "seed"])[score].rank(
            ascending=not self.higher_is_better
        )
        best = "max" if self.higher_is_better else "min"
        columns = {name: (score, name) for name in ("mean", "std", "median")}
        columns |= {"best": (score, best), "rank": ("rank", "mean")}
        if self.test_metric:
            name = f"test_{self.test_metric}"
            columns |= {f"{name}_mean": (name, "mean"), f"{name}_std": (name, "std")}
        runs = self.results.assign(rank=ranks).groupby(["model", "sampler", "variant"], sort=False)
        summary = runs.agg(**columns, seconds=("seconds", "mean")).reset_index()
        if self._has_fronts:  # The CSV and LaTeX files have no caption to say so.
            summary.insert(3, "score", score)
        return summary

    @cached_property
    def contests(self) -> list[PairedTests]:
        """The significance tests: among the samplers of each model, and then among the models.

        Each has a ``title``, ``friedman`` (a p-value or ``None``), ``tests`` (a DataFrame of the
        tests against the reference) and ``findings()`` (a list of sentences).
        """
        results = self.results.assign(label=[result.run.entrant.label for result in self.runs])
        higher, score = self.higher_is_better, self._score_column
        measured = ", by hypervolume" if self._has_fronts else ""

        def by(key: str, rows: pd.DataFrame, column: str = score) -> pd.DataFrame:
            return rows.pivot(index="seed", columns=key, values=column)[rows[key].unique()]

        models = dict(list(results.groupby("model", sort=False)))
        tests = [
            PairedTests(f"Samplers on {model}{measured}", by("label", rows), self.reference, higher)
            for model, rows in models.items()
        ]
        if len(models) > 1:
            rows, first = results[results["label"] == self.reference], next(iter(models))
            columns = {score: score}
            if self.test_metric:
                columns[f"test {self.test_metric}"] = f"test_{self.test_metric}"
            for words, column in columns.items():
                title = f"Models tuned by {self.reference}, on {words}"
                scores = by("model", rows, column)
                tests.append(PairedTests(title, scores, first, higher, self.overlap))
        return tests

    def recommendations(self) -> list[str]:
        """Say which sampler and which model did best, by the validation scores alone.

        Returns:
            A sentence for each model, and one more if there are several models.
        """
        n_models = self.results["model"].nunique()
        return [f"{p.title}: {p.recommendation()}" for p in self.contests[: n_models + 1]]

    def __str__(self) -> str:
        parts = [markdown_text(self.caption), as_markdown(*_cells(self.summary)).rstrip()]
        parts += map(markdown_text, self.recommendations())
        for paired in self.contests:
            parts += [
                f"## {markdown_text(paired.title)}",
                markdown_text(" ".join(paired.findings())),
            ]
            if len(paired.tests):
                parts += [as_markdown(*_cells(paired.tests)).rstrip(), markdown_text(paired.method)]
        return "\n\n".join(parts) + "\n"

    def save(self, out: str | os.PathLike[str]) -> None:
        """Write the results, the summaries and the report, in place of any earlier ones.

        Args:
            out: A folder, which is created if it is missing.
        """
        folder, summary = Path(out), _cells(self.summary)
        texts = str(self).encode(), as_latex(*summary).encode()
        contents = as_csv(*_cells(self.results)), as_csv(*summary), *texts, self._page().to_bytes()
        folder.mkdir(parents=True, exist_ok=True)
        replace_files(
            {folder / name: content for name, content in zip(_RESULT_FILES, contents, strict=True)}
        )

    @property
    def caption(self) -> str:
        """A few sentences that explain :attr:`summary`."""
        better = "Higher" if self.higher_is_better else "Lower"
        best = "best " if self.runs[0].validation is None and not self._has_fronts else ""
        caption = (
            f"The {best}{self.score_name} after {len(self.runs[0].curve):,} trials, over "
            f"{self.results['seed'].nunique()} seed(s). {better} "
            "is better; rank is the mean rank among a model's samplers."
        )
        if self.reference_point:
            caption += f" All runs share the reference point {shown_point(self.reference_point)}."
        if self.ideal_point:
            caption += (
                " A hypervolume of 1 is the box from there to the best values of all runs, "
                f"{shown_point(self.ideal_point)}."
            )
        return caption

    def _page(self) -> Page:
        page = Page("Comparison")
        for text in self.recommendations():
            page.paragraph(text, "lead")
        page.table(*_cells(self.summary))
        page.paragraph(self.caption, "aside")
        models = self.results["model"].unique()
        # A logarithmic axis would squeeze the high hypervolumes, which are those of interest.
        is_linear = self._has_fronts
        for place, paired in enumerate(self.contests):
            page.heading(paired.title)
            page.paragraph(" ".join(paired.findings()))
            if len(paired.tests):
                page.table(*_cells(paired.tests))
                page.paragraph(paired.method, "aside")
            is_test = place > len(models)
            name = f"test {self.test_metric}" if is_test else self.score_name
            boxes = plots.boxes(paired, name, is_linear=is_linear)
            if place >= len(models):
                page.figures(boxes)
                continue
            runs = [result for result in self.runs if result.run.model == models[place]]
            searched = self.score_name if runs[0].validation is None else "score in the search"
            y_title = searched if self._has_fronts else f"Best {searched}"
            page.figures(plots.convergence_bands(runs, y_title, is_linear=is_linear))
            page.figures(boxes, *([plots.rank_diagram(paired)] if len(paired.tests) else []))
        if self.notes or self.command:
            page.heading("Method")
        for text in self.notes:
            page.paragraph(text)
        if self.command:
            page.paragraph(self.command, "code")
        return page


def _cells(frame: pd.DataFrame) -> tuple[list[str], list[list[Any]]]:
    return list(frame.columns), frame.astype(object).to_numpy().tolist()
