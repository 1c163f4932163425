"""What the commands print."""

from __future__ import annotations

import os
import shlex
import subprocess
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

from rich import progress
from rich.console import Console
from rich.table import Column, Table

from kelm_models.cli.text import printable
from kelm_models.passwords import hide_passwords
from kelm_models.runs import files

if TYPE_CHECKING:
    from optuna import Study

    from kelm_models.data.problem import Problem

# Markup and emoji codes are off, since column names and paths are printed.
_console = Console(markup=False, emoji=False, highlight=False)


def say(text: str = "") -> None:
    encoded = printable(text).encode(_console.encoding, errors="backslashreplace")
    _console.print(encoded.decode(_console.encoding), soft_wrap=True)


@contextmanager
def progress_bar(problem: Problem, n_trials: int) -> Iterator[Callable[[Study], None]]:
    """A callback for the study. Nothing is printed until the search really starts."""
    from kelm_models.tuning.tuner import n_complete

    bar = progress.Progress(
        progress.BarColumn(bar_width=24),
        progress.MofNCompleteColumn(),
        progress.TextColumn("trials  best CV RMSE {task.fields[best]}  time left"),
        progress.TimeRemainingColumn(),
        console=_console,
    )
    with ExitStack() as shown:

        def update(study: Study) -> None:
            done = n_complete(study)
            best = _number(study.best_value if done else None)
            if not bar.tasks:
                _introduce(problem, done)
                shown.enter_context(bar).add_task(
                    "", total=max(n_trials, done), completed=done, best=best
                )
            bar.update(bar.task_ids[0], completed=done, best=best)

        yield update


def _introduce(problem: Problem, n_stored: int) -> None:
    say(
        f"Read {len(problem.table):,} rows from {problem.table.source}: "
        f"{len(problem.train):,} to train on, {len(problem.test):,} to test on."
    )
    say(f"Predicting {problem.target} from {', '.join(problem.features)}.")
    if n_stored:
        say(f"Resuming after {n_stored:,} trials.")


def show_summary(metrics: dict[str, Any], out: Path, storage: str | None) -> None:
    say()
    written = [files.MODEL, files.METRICS] if storage else [files.STUDY, files.MODEL, files.METRICS]
    if metrics["test"]:
        _show_test(metrics)
        written.append(files.TEST_PREDICTIONS)
    else:
        say("No rows were held out, so there is no test result.")
    params = ", ".join(f"{name}={_number(v)}" for name, v in metrics["best_params"].items())
    say()
    say(f"Best parameters: {params} (CV RMSE {_number(metrics['cv']['rmse'])})")
    say(f"Files in {out}: {', '.join(written)}")
    say(
        f"Predict:   {_command('kelm', 'predict', str(out), 'NEW.csv', '--out', 'predictions.csv')}"
    )
    location = hide_passwords(storage or f"sqlite:///{(out / files.STUDY).as_posix()}")
    say(f"Dashboard: {_command('optuna-dashboard', location)}")


def _show_test(metrics: dict[str, Any]) -> None:
    headings = {"rmse": "RMSE", "mae": "MAE", "r2": "R2"}
    columns = (Column(heading, justify="right") for heading in headings.values())
    table = Table(f"On {metrics['rows']['test']:,} test rows", *columns, box=None, pad_edge=False)
    results = {metrics["settings"]["model"]: metrics["test"]} | {
        f"baseline: {name}": scores for name, scores in metrics["baselines"].items()
    }
    for name, scores in results.items():
        table.add_row(name, *(_number(scores[key]) for key in headings))
    _console.print(table)
    winner, scores = min(metrics["baselines"].items(), key=lambda item: item[1]["rmse"])
    if scores["rmse"] < metrics["test"]["rmse"]:
        say(f"The {winner} baseline has a lower test RMSE than the tuned model.")
    if (count := metrics["test_scorings"]) > 1:
        say(f"{count} models of this run have been scored on these rows; the figure may flatter.")


def _number(value: float | None) -> str:
    return "-" if value is None else f"{value:.4g}"


def _command(*words: str) -> str:
    return subprocess.list2cmdline(words) if os.name == "nt" else shlex.join(words)
