"""What the commands print."""

from collections.abc import Iterable, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING, Any

from rich.console import Console
from rich.table import Column, Table

from kelm_models.features.series.checks import NOT_PLANNED
from kelm_models.io.table import first_few
from kelm_models.messages import joined, translated
from kelm_models.options import shell_line
from kelm_models.report import scoring, summary
from kelm_models.runs import files
from optuna_swarm.reporting.passwords import hide_passwords
from optuna_swarm.reporting.tables import printable, shown

if TYPE_CHECKING:
    import pandas as pd
    from rich import progress

    from optuna_swarm import Comparison

_MOST_PARAMETERS = _MOST_CLASSES = 20
_MOST_STEPS, _MOST_FORECASTS = 12, 24
_MOST_DESIGNS = _MOST_UPDATES = 5
# Markup and emoji codes are off, since column names and paths are printed.
_console = Console(markup=False, emoji=False, highlight=False)


def _safe(text: str) -> str:
    return printable(text).encode(_console.encoding, "backslashreplace").decode(_console.encoding)


def say(*lines: str) -> None:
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


class ProgressBar(ExitStack):
    """A progress bar that appears when it is first called."""

    _bar: progress.Progress | None = None

    def __call__(self, done: int, total: int, text: str) -> None:
        from rich import progress

        if self._bar is None:
            columns = progress.BarColumn(bar_width=24), progress.MofNCompleteColumn()
            rest = (
                progress.TextColumn("{task.description}  time left"),
                progress.TimeRemainingColumn(),
            )
            self._bar = self.enter_context(progress.Progress(*columns, *rest, console=_console))
            self._bar.add_task("", total=total, completed=done)
        self._bar.update(self._bar.task_ids[0], completed=done, description=_safe(text))


def show_summary(metrics: dict[str, Any], out: Path, storage: str | None) -> None:
    for own in summary.by_target(metrics):
        say("", *[f"== {own['settings']['target']} =="] * ("targets" in metrics))
        _show_target(own)
    path = (out / files.STUDY).as_posix().replace("%", "%25").replace("?", "%3F")
    location = hide_passwords(storage or f"sqlite:///{path}")
    say(
        f"Report:    {out / files.REPORT}",
        f"Predict:   kelm predict {shell_line([str(out)])} NEW.csv --out predictions.csv",
        f"Dashboard: {shell_line(['optuna-dashboard', location])}",
    )


def _show_target(metrics: dict[str, Any]) -> None:
    if metrics["test"]:
        _table(*summary.score_table(metrics))
    for part in ("by_step", "by_series"):
        if len(metrics.get(part, ())) > 1:
            say("")
            _table(*summary.breakdown_table(metrics, part, _MOST_STEPS))
    if 0 < len(metrics.get("per_class", ())) <= _MOST_CLASSES:
        say("")
        _table(*summary.class_table(metrics))
    say("", *summary.findings(metrics), *summary.cautions(metrics), *summary.remarks(metrics), "")
    shares = sorted((metrics["members"] or {}).items(), key=lambda item: -item[1])
    chosen = [f"{name} {share:.0%}" for name, share in shares] or [
        f"{name}={shown(value)}" for name, value in metrics["best_params"].items()
    ]
    params = first_few(chosen, _MOST_PARAMETERS) or "all fixed"
    title = "Members" if shares else "Best parameters"
    say(f"{title}: {params} ({summary.validation_score(metrics)})")


def show_designs(designs: pd.DataFrame, out: Path) -> None:
    own = designs.iloc[:_MOST_DESIGNS, : designs.columns.get_loc("nearest_row")].drop(
        columns="warning"
    )
    own = own if designs.attrs["has_chance"] else own.drop(columns="chance")
    # The designs stand side by side, since a terminal has more room for inputs downwards.
    numbers = [str(number) for number in range(1, len(own) + 1)]
    _table(["Design", *numbers], ([name, *column.tolist()] for name, column in own.items()))
    warnings = zip(numbers, designs["warning"], strict=False)
    say("", *(f"Design {number}: {warning}." for number, warning in warnings if warning))
    say(
        *designs.attrs["notes"],
        f"Wrote {len(designs):,} design(s) to {out} and {out.with_suffix('.html')}",
    )


def show_updates(metrics: dict[str, Any], run: Path) -> None:
    for own in summary.by_target(metrics):
        if updates := own.get("updates"):
            names, rows = scoring.history_table(own)
            say("", f"{own['settings']['target']}, as the model predicted it before each update:")
            _table(names, rows[-_MOST_UPDATES:])
            if updates[-1]["stale"]:
                say("The model had gone stale on the latest rows. It has now learned them.")
            say(*summary.standing_cautions(own))
        say(f"The model of {own['settings']['target']} has learned {own['rows']['train']:,} rows.")
    say(f"Report: {run / files.REPORT}")


def show_scores(scores: dict[str, Any], data: Path) -> None:
    for target, own in scores.get("targets", {"": scores}).items():
        named = {data.name: own} | ({"the run's test": own["test"]} if own["test"] else {})
        say(*filter(None, [target]))
        _table(*scoring.figure_table(named, ""))
        say(own["verdict"], "")
    say(*(f"{data.name} has no measurement of {name!r}." for name in scores.get("absent", ())))


def show_predictions(results: pd.DataFrame, out: Path) -> None:
    is_blank = results.filter(regex="(^|_)prediction$").iloc[:, 0].isna()
    say(*results.attrs["notes"], f"Wrote {(~is_blank).sum():,} predictions to {out}")
    if "step" in results:
        _show_newest(results[~is_blank])
    is_unplanned = is_blank & results["warning"].str.endswith(NOT_PLANNED)
    if is_unplanned.any():
        say(
            f"{is_unplanned.sum():,} forecast(s) are left blank: "
            f"{results['warning'][is_unplanned].iloc[0]}. "
            "Add rows for those times, with an empty target."
        )
    if n_blank := (is_blank & ~is_unplanned).sum():
        reason = "have no inputs or are totals"
        if "origin" in results:
            reason = "have too little known past"
        say(f"{n_blank:,} row(s) {reason}, and are left blank.")
    is_flagged = (results["warning"] != "") & ~(is_blank & ("origin" in results))
    if len(reasons := results["warning"][is_flagged]):
        reasons = reasons[~reasons.index.duplicated()]
        say(f"{len(reasons):,} row(s) lie outside the training data; see the warning column.")
        say(*(f"  row {row + 1:,}: {reason}" for row, reason in reasons.iloc[:3].items()))


def _show_newest(forecasts: pd.DataFrame) -> None:
    """The file has a forecast from every row, and most users want the one from the last."""
    if len(forecasts):
        newest = forecasts[forecasts["origin"] == forecasts["origin"].iloc[-1]][:_MOST_FORECASTS]
        newest = newest.drop(columns=["origin", "warning"])
        say(f"From the file's last origin, {forecasts['origin'].iloc[-1]}:")
        _table([*newest], newest.to_numpy(object).tolist())


def show_comparison(comparison: Comparison, out: Path) -> None:
    def tell(*lines: str) -> None:
        say(*(translated(line, comparison.language) for line in lines))

    tell("", comparison.caption)
    (names, rows), *tests = comparison.tables()
    # A terminal has no room for the seconds and the notes, which follow as sentences.
    for table in [(names[:8], [row[:8] for row in rows]), *tests]:
        _table(*table)
        say("")
    for test in comparison.contests:
        tell(joined([test.title, joined(test.findings(), " ")], ": "), "")
    tell(*comparison.recommendations(), *comparison.cautions())
    say(f"Report and tables: {out / files.REPORT}")
