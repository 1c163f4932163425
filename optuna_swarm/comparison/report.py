"""A comparison as text, as tables in files, and as one page."""

from collections.abc import Iterable, Iterator, Sequence
from typing import TYPE_CHECKING, Any

import pandas as pd

from optuna_swarm.comparison import plots
from optuna_swarm.comparison.paired_tests import PairedTests
from optuna_swarm.comparison.runs import RunResult
from optuna_swarm.comparison.statistics import LEVEL
from optuna_swarm.comparison.suite import Suite
from optuna_swarm.reporting.messages import Message, joined, translated
from optuna_swarm.reporting.page import Page
from optuna_swarm.reporting.tables import (
    as_csv,
    as_latex,
    as_markdown,
    latex_text,
    markdown_text,
    shown,
    told_apart,
)

if TYPE_CHECKING:
    from optuna_swarm.comparison.results import Comparison

type Table = tuple[list[str], list[list[Any]]]
# The text and the page are made of the same parts, each with its kind: "heading", "table",
# "figures", or the style of a paragraph on the page.
type _Parts = Iterator[tuple[str, Any]]

RESULTS_FILE = "results.csv"
FILES = (RESULTS_FILE, "summary.csv", "summary.md", "summary.tex", "report.html")
SUITE_FILES = ("suite.csv", "suite.tex")

_HEADERS = {
    "problem": Message("Problem"),
    "statistic": Message("Statistic"),
    "model": Message("Model"),
    "sampler": Message("Sampler"),
    "variant": Message("Variant"),
    "score": Message("Score"),
    "mean": Message("Mean"),
    "std": Message("Std. dev."),
    "median": Message("Median"),
    "best": Message("Best"),
    "rank": Message("Mean rank"),
    "seconds": Message("Seconds"),
    "note": Message("Note"),
    "contender": Message("Contender"),
    "p": "p",
    "p_holm": Message("p, Holm-corrected"),
    "effect": Message("Effect"),
    "shifted_rank": Message("Mean rank, shifted"),
    "worse": Message("Problems where the shift hurts"),
    "better": Message("Problems where it helps"),
}


def test_label(metric: str) -> Message:
    return Message("test {metric}", metric=metric)


def file_contents(comparison: Comparison) -> dict[str, bytes]:
    latex = "\n".join(as_latex(*table) for table in summary_tables(comparison))
    contents = [
        as_csv(*_cells(comparison.results)),
        as_csv(*_cells(comparison.summary)),
        as_text(comparison).encode(),
        latex.encode(),
        _page(comparison).to_bytes(),
    ]
    files = dict(zip(FILES, contents, strict=True))
    if suite := comparison.suite:
        table = as_csv(["problem", "statistic", *suite.ranks], suite.all_rows())
        files |= zip(SUITE_FILES, [table, _suite_latex(comparison, suite).encode()], strict=True)
    return files


def _suite_latex(comparison: Comparison, suite: Suite) -> str:
    blocks, language = [], comparison.language
    for kind, content in _problem_parts(comparison, suite):
        if kind == "table":
            blocks.append(as_latex(*_translated_table(content, language), kind="longtable"))
        elif kind == "aside":
            blocks.append(f"\\noindent {latex_text(translated(content, language))}\n")
    return "% This needs \\usepackage{longtable}.\n" + "\n".join(blocks)


def summary_tables(comparison: Comparison) -> list[Table]:
    """Return the table of the scores, and one of any test metrics, in the comparison's language."""
    summary = comparison.summary.drop(columns=["model"] * comparison.is_suite)
    # The summary holds its names as plain text, so their translations are found through the runs.
    runs = [result.run for result in comparison.runs]
    labels = (label for run in runs for label in (run.model, run.entrant.name, run.entrant.variant))
    summary = summary.replace(
        {m: translated(m, comparison.language) for m in labels if isinstance(m, Message)}
    )
    by_model = summary["mean"].groupby(comparison.summary["model"], sort=False)
    means = {
        at: cell for _, own in by_model for at, cell in zip(own.index, told_apart(own), strict=True)
    }
    summary["mean"] = pd.Series(means, dtype=object)  # Only this dtype keeps a number's digits.
    tests = summary.filter(regex="^test_")
    tables = [_headed(summary.drop(columns=list(tests)))]
    if len(tests.columns):
        names, rows = _headed(summary[["model", "sampler", "variant"]])
        names += [test_label(name[len("test_") : -len("_mean")]) for name in tests.columns[::2]]
        for row, values in zip(rows, tests.to_numpy().tolist(), strict=True):
            pairs = zip(values[::2], values[1::2], strict=True)
            row += [
                shown(mean) if pd.isna(std) else f"{shown(mean)} ± {shown(float(f'{std:.2g}'))}"
                for mean, std in pairs
            ]
        tables.append((names, rows))
    return [_translated_table(table, comparison.language) for table in tables]


def as_text(comparison: Comparison) -> str:
    """Return all but the figures and the command, as Markdown."""
    blocks = []
    for kind, content in _parts(comparison):
        if kind == "table":
            blocks.append(as_markdown(*_translated_table(content, comparison.language)).rstrip())
        elif kind not in ("figures", "code"):
            text = markdown_text(translated(content, comparison.language))
            blocks.append(f"## {text}" if kind == "heading" else text)
    return "\n\n".join(blocks) + "\n"


def _page(comparison: Comparison) -> Page:
    page = Page(Message("Comparison"), comparison.language)
    for kind, content in _parts(comparison):
        if kind == "table":
            page.table(*content)
        elif kind == "figures":
            page.figures(*content)
        elif kind == "heading":
            page.heading(content)
        else:
            page.paragraph(content, kind)
    return page


def _parts(comparison: Comparison) -> _Parts:
    """Yield the report from top to bottom. Figures come as iterators, so text draws none."""
    yield from (("lead", text) for text in comparison.recommendations())
    yield from (("caution", text) for text in comparison.cautions())
    if comparison.suite:
        yield from _suite_parts(comparison, comparison.suite)
    else:
        scores, *tests = comparison.tables()
        yield from [("table", scores), ("aside", comparison.caption)]
        for table in tests:
            words = Message("Test metrics: the mean and the standard deviation over the seeds.")
            yield from [("table", table), ("aside", words)]
    for model, paired in comparison.sampler_contests.items():
        yield from _findings(paired, in_full=not comparison.is_suite)
        yield "figures", _sampler_figures(comparison, model, paired)
    for place, paired in enumerate(comparison.model_contests):
        name = test_label(comparison.test_metric or "") if place else comparison.score_label
        yield from _findings(paired, in_full=True)
        yield "figures", _boxes(comparison, paired, name)
    notes = [*comparison.notes, *_population_notes(comparison.runs)]
    if notes or comparison.command:
        yield "heading", Message("Method")
    yield from (("", text) for text in notes)
    if comparison.command:
        yield "code", comparison.command


def _population_notes(runs: Iterable[RunResult]) -> Iterator[Message]:
    """Yield a sentence on the population sizes, or one for each model where they differ."""
    sizes: dict[str, dict[int, dict[str, None]]] = {}
    for result in runs:
        if result.population_size:
            labels = sizes.setdefault(result.run.model, {}).setdefault(result.population_size, {})
            labels[result.run.entrant.label] = None
    listed = {
        model: joined(
            (Message("{size} for {names}", size=n, names=joined(own[n])) for n in own), "; "
        )
        for model, own in sizes.items()
    }
    if len(set(listed.values())) == 1:
        yield Message("Population size: {sizes}.", sizes=next(iter(listed.values())))
        return
    for model, own_sizes in listed.items():
        yield Message("Population size on {model}: {sizes}.", model=model, sizes=own_sizes)


def _suite_parts(comparison: Comparison, suite: Suite) -> _Parts:
    yield "table", _suite_table(suite, [row for t in suite.overall for row in suite.totals(t)])
    yield "aside", _meaning_of_a_win(suite)
    for paired in suite.overall if len(suite.overall[0].scores) > 1 else ():
        yield from _findings(paired, in_full=True)
        yield "figures", _rank_diagram(paired, comparison.language)
    if suite.twins:
        yield from [("heading", Message("Centred and shifted")), ("table", _headed(suite.shifts))]
        yield (
            "aside",
            Message(
                "Each problem was run again with its centre moved by 10 to 20% of each range. A "
                "sampler that this hurts much more often than it helps is drawn towards the origin "
                "or the centre. The counts are of Wilcoxon tests at the {level:.0%} level.",
                level=LEVEL,
            ),
        )
    yield from _problem_parts(comparison, suite)


def _problem_parts(comparison: Comparison, suite: Suite) -> _Parts:
    """Yield the tables with rows for each problem, and their captions."""
    yield from [("heading", Message("Every problem")), ("table", _suite_table(suite, suite.rows()))]
    yield (
        "aside",
        Message(
            "The {score} after {trials:,} trials. {better} is better; the best mean is in bold.",
            score=comparison.score_label,
            trials=comparison.n_trials,
            better=Message("Higher") if comparison.higher_is_better else Message("Lower"),
        ),
    )
    if comparison.reference_point:
        yield "aside", comparison.caption
    yield "aside", _meaning_of_a_win(suite)
    if suite.ranks.shape[1] > 1:
        yield "heading", Message("Wilcoxon p-values")
        yield "table", _suite_table(suite, suite.p_rows())
        yield (
            "aside",
            Message(
                "Two-sided signed-rank tests against {reference}, paired by seed. Holm's "
                "correction is over the samplers of each problem.",
                reference=comparison.reference,
            ),
        )


def _meaning_of_a_win(suite: Suite) -> Message:
    first = next(iter(suite.contests.values()))
    return Message(
        "A win is a problem on which the column's sampler is significantly better than "
        "{reference}, and a loss one on which it is significantly worse, by Wilcoxon's "
        "signed-rank test over {seeds} seed(s), Holm-corrected at the {level:.0%} level. "
        "Ranks go by each problem's mean score.",
        reference=first.reference,
        seeds=len(first.scores),
        level=LEVEL,
    )


def _findings(paired: PairedTests, *, in_full: bool) -> _Parts:
    yield from [("heading", paired.title), ("", joined(paired.findings(), " "))]
    if in_full and paired.can_decide:
        yield from [("table", _headed(paired.tests)), ("aside", paired.method)]


def _sampler_figures(comparison: Comparison, model: str, paired: PairedTests) -> Iterator[Any]:
    runs = [result for result in comparison.runs if result.run.model == model]
    name = comparison.score_label if runs[0].validation is None else Message("score in the search")
    title = name if comparison.has_fronts else Message("Best {score}", score=name)
    # A logarithmic axis would squeeze the high hypervolumes, which are those of interest.
    yield plots.convergence(runs, title, comparison.language, is_linear=comparison.has_fronts)
    yield from _boxes(comparison, paired, comparison.score_label)
    if not comparison.is_suite:
        yield from _rank_diagram(paired, comparison.language)


def _boxes(comparison: Comparison, paired: PairedTests, name: str) -> Iterator[Any]:
    yield plots.boxes(paired, name, comparison.language, is_linear=comparison.has_fronts)


def _rank_diagram(paired: PairedTests, language: str) -> Iterator[Any]:
    if len(paired.tests) and not paired.repeated:
        yield plots.rank_diagram(paired, language)


def _suite_table(suite: Suite, rows: Sequence[list[Any]]) -> Table:
    """Name each problem only in the first of its rows."""
    is_first = (place == 0 or row[0] != rows[place - 1][0] for place, row in enumerate(rows))
    body = [[row[0] if first else "", *row[1:]] for row, first in zip(rows, is_first, strict=True)]
    return [_HEADERS["problem"], _HEADERS["statistic"], *suite.ranks], body


def _cells(frame: pd.DataFrame) -> Table:
    return list(frame.columns), frame.astype(object).to_numpy().tolist()


def _headed(frame: pd.DataFrame) -> Table:
    names, rows = _cells(frame)
    return [_HEADERS[name] for name in names], rows


def _translated_table(table: Table, language: str) -> Table:
    def line(cells: Iterable[Any]) -> list[Any]:
        return [translated(cell, language) for cell in cells]

    return line(table[0]), list(map(line, table[1]))
