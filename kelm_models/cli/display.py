"""What the commands print."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING, Any

from rich import progress
from rich.console import Console
from rich.table import Column, Table

from kelm_models.cli.text import printable
from kelm_models.data.description import by_role, column_roles, notes, split_in_words
from kelm_models.report import verdicts
from kelm_models.runs import files
from kelm_models.runs.command_lines import quoted
from optuna_swarm.output.tables import shown
from optuna_swarm.storage.passwords import hide_passwords

if TYPE_CHECKING:
    import pandas as pd
    from optuna import Study

    from kelm_models.data.problem import Problem
    from kelm_models.tuning.tuner import Search
    from optuna_swarm.comparison.outcome import Comparison

_MOST_NAMES = 40
_MOST_PARAMETERS = 20
# Markup and emoji codes are off, since column names and paths are printed.
_console = Console(markup=False, emoji=False, highlight=False)


def _safe(text: str) -> str:
    return printable(text).encode(_console.encoding, "backslashreplace").decode(_console.encoding)


def _say(*lines: str) -> None:
    for line in lines:
        _console.print(_safe(line), soft_wrap=True)


def _table(names: Sequence[str], rows: Iterable[Sequence[Any]]) -> None:
    columns = (
        Column(_safe(n), justify="right" if j else "left", overflow="fold")
        for j, n in enumerate(names)
    )
    table = Table(*columns, box=None, pad_edge=False)
    for row in rows:
        table.add_row(*(_safe(shown(cell)) for cell in row))
    _console.print(table)


def _some(items: Sequence[str], most: int) -> str:
    return ", ".join(items[:most]) + (
        f" and {len(items) - most:,} more" if len(items) > most else ""
    )


class ProgressBar(ExitStack):
    """Appears at its first update."""

    _bar: progress.Progress | None = None

    def of_trials(self, search: Search, study: Study) -> None:
        metric, done = search.objective.metric, search.n_complete(study)
        if done and self._bar is None:
            _say(f"Resuming after {done:,} trials.")
        best = shown(metric.flipped(study.best_value) if done else None)
        self._show(done, max(search.n_trials, done), f"trials  best CV {metric.label} {best}")

    def of_runs(self, done: int, total: int) -> None:
        self._show(done, total, "runs")

    def _show(self, done: int, total: int, text: str) -> None:
        if self._bar is None:
            columns = progress.BarColumn(bar_width=24), progress.MofNCompleteColumn()
            rest = (
                progress.TextColumn("{task.description}  time left"),
                progress.TimeRemainingColumn(),
            )
            self._bar = self.enter_context(progress.Progress(*columns, *rest, console=_console))
            self._bar.add_task("", total=total, completed=done)
        self._bar.update(self._bar.task_ids[0], completed=done, description=_safe(text))


def show_reading(problem: Problem) -> None:
    table = problem.dataset.table
    _say(
        f"Read {len(table):,} rows from {table.source}: "
        f"{len(problem.train):,} to train on, {len(problem.test):,} to test on."
    )
    roles = by_role(column_roles(problem))
    _say(*(f"  {role}: {_some(names, _MOST_NAMES)}" for role, names in roles.items()))
    _say(*notes(problem), split_in_words(problem))


def show_summary(metrics: dict[str, Any], out: Path, storage: str | None) -> None:
    _say("")
    if metrics["test"]:
        _table(*verdicts.score_table(metrics))
    _say(verdicts.headline(metrics), *verdicts.cautions(metrics), *verdicts.remarks(metrics), "")
    params = _some(
        [f"{name}={shown(v)}" for name, v in metrics["best_params"].items()], _MOST_PARAMETERS
    )
    location = hide_passwords(storage or f"sqlite:///{(out / files.STUDY).as_posix()}")
    _say(
        f"Best parameters: {params or 'all fixed'} ({verdicts.validation_score(metrics)})",
        f"Report:    {out / files.REPORT}",
        f"Predict:   kelm predict {quoted([str(out)])} NEW.csv --out predictions.csv",
        f"Dashboard: {quoted(['optuna-dashboard', location])}",
    )


def show_predictions(results: pd.DataFrame, out: Path) -> None:
    n_predicted = results["prediction"].count()
    _say(*results.attrs["notes"], f"Wrote {n_predicted:,} predictions to {out}")
    if n_predicted < len(results):
        _say(
            f"{len(results) - n_predicted:,} row(s) have too little known past, and are left blank."
        )


def show_comparison(comparison: Comparison, out: Path) -> None:
    summary = comparison.summary[
        ["model", "sampler", "variant", "mean", "std", "median", "best", "rank"]
    ]
    _say("", comparison.caption)
    _table(list(summary), summary.to_numpy())
    for contest in comparison.contests:
        _say("", f"{contest.title}: {' '.join(contest.findings())}")
    _say("", *comparison.recommendations(), f"Report and tables: {out / files.REPORT}")
