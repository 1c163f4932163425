"""The results of a comparison as tables, findings and files."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import pandas as pd

from optuna_swarm.comparison import plots
from optuna_swarm.comparison.contest import Contest
from optuna_swarm.comparison.runs import OUTPUTS, Result
from optuna_swarm.output.files import replace_files
from optuna_swarm.output.page import Page
from optuna_swarm.output.tables import as_csv, as_latex, as_markdown, markdown_text


@dataclass(frozen=True, repr=False)
class Comparison:
    """``print`` it for the summary and the findings.

    Attributes:
        runs: Each has its ``score``, best ``params`` and ``curve``, in the order of ``results``.
        results: A DataFrame with a row for each run.
        summary: One with a row for each model and sampler.
        contests: The samplers of each model, and then the models. Each has ``friedman`` (a
            p-value), ``tests`` (a DataFrame) and ``findings()``.
    """

    runs: list[Result]
    reference: str
    maximises: bool
    score_name: str = "objective value"
    test_metric: tuple[str, bool] | None = None  # its name, and whether higher is better
    overlap: float | None = None
    method: tuple[str, ...] = ()

    @cached_property
    def results(self) -> pd.DataFrame:
        return pd.DataFrame(
            {"model": r.run.model, "sampler": r.run.entrant.name, "variant": r.run.entrant.variant}
            | {"seed": r.run.seed, "validation": r.score}
            | {f"test_{name}": value for name, value in r.test.items()}
            | {"seconds": r.seconds}
            for r in self.runs
        )

    @cached_property
    def summary(self) -> pd.DataFrame:
        ranks = self.results.groupby(["model", "seed"])["validation"].rank(
            ascending=not self.maximises
        )
        best = "max" if self.maximises else "min"
        columns = {name: ("validation", name) for name in ("mean", "std", "median")}
        columns |= {"best": ("validation", best), "rank": ("rank", "mean")}
        if self.test_metric:
            name = f"test_{self.test_metric[0]}"
            columns |= {f"{name}_mean": (name, "mean"), f"{name}_std": (name, "std")}
        runs = self.results.assign(rank=ranks).groupby(["model", "sampler", "variant"], sort=False)
        return runs.agg(**columns, seconds=("seconds", "mean")).reset_index()

    @cached_property
    def contests(self) -> list[Contest]:
        results = self.results.assign(label=[result.run.entrant.label for result in self.runs])

        def by(key: str, rows: pd.DataFrame, column: str = "validation") -> pd.DataFrame:
            return rows.pivot(index="seed", columns=key, values=column)[rows[key].unique()]

        models = dict(list(results.groupby("model", sort=False)))
        contests = [
            Contest(f"Samplers on {model}", by("label", rows), self.reference, self.maximises)
            for model, rows in models.items()
        ]
        if len(models) > 1:
            rows, first = results[results["label"] == self.reference], next(iter(models))
            title = f"Models tuned by {self.reference}, on"
            scores = by("model", rows)
            contests.append(
                Contest(f"{title} validation", scores, first, self.maximises, self.overlap)
            )
            if self.test_metric:
                name, maximises = self.test_metric
                scores = by("model", rows, f"test_{name}")
                contests.append(
                    Contest(f"{title} test {name}", scores, first, maximises, self.overlap)
                )
        return contests

    def recommendations(self) -> list[str]:
        """From validation scores alone."""
        n_models = self.results["model"].nunique()
        return [f"{c.title}: {c.recommendation()}" for c in self.contests[: n_models + 1]]

    def __str__(self) -> str:
        parts = [markdown_text(self.caption), as_markdown(*_cells(self.summary)).rstrip()]
        parts += map(markdown_text, self.recommendations())
        for contest in self.contests:
            parts += [
                f"## {markdown_text(contest.title)}",
                markdown_text(" ".join(contest.findings())),
            ]
            if len(contest.tests):
                parts += [
                    as_markdown(*_cells(contest.tests)).rstrip(),
                    markdown_text(contest.method),
                ]
        return "\n\n".join(parts) + "\n"

    def save(self, out: Path) -> None:
        summary = _cells(self.summary)
        texts = str(self).encode(), as_latex(*summary).encode()
        contents = as_csv(*_cells(self.results)), as_csv(*summary), *texts, self._page().to_bytes()
        out.mkdir(parents=True, exist_ok=True)
        replace_files(
            {out / name: content for name, content in zip(OUTPUTS, contents, strict=True)}
        )

    @property
    def caption(self) -> str:
        return (
            f"The best {self.score_name} after {len(self.runs[0].curve):,} trials, over "
            f"{self.results['seed'].nunique()} seed(s). {'Higher' if self.maximises else 'Lower'} "
            "is better; rank is the mean rank among a model's samplers."
        )

    def _page(self) -> Page:
        page = Page("Comparison")
        for text in self.recommendations():
            page.paragraph(text, "lead")
        page.table(*_cells(self.summary))
        page.paragraph(self.caption, "aside")
        models = self.results["model"].unique()
        for place, contest in enumerate(self.contests):
            page.heading(contest.title)
            page.paragraph(" ".join(contest.findings()))
            if len(contest.tests):
                page.table(*_cells(contest.tests))
                page.paragraph(contest.method, "aside")
            is_test = place > len(models)
            boxes = plots.boxes(
                contest,
                f"test {self.test_metric[0]}" if self.test_metric and is_test else self.score_name,
            )
            if place >= len(models):
                page.figures(boxes)
                continue
            runs = [result for result in self.runs if result.run.model == models[place]]
            page.figures(plots.convergence_bands(runs, self.score_name))
            page.figures(boxes, *([plots.rank_diagram(contest)] if len(contest.tests) else []))
        if self.method:
            page.heading("Method")
        for text in self.method:
            page.paragraph(text, "code" if text.startswith("kelm ") else "")
        return page


def _cells(frame: pd.DataFrame) -> tuple[list[str], list[list[Any]]]:
    return list(frame.columns), frame.astype(object).to_numpy().tolist()
