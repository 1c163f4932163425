"""``kelm update``: scoring a run's model on new rows, and then learning them."""

from collections.abc import Callable, Sequence
from itertools import compress
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from kelm_models.arrays import Labels, Mask, Rows
from kelm_models.io.columns import Values, is_missing
from kelm_models.io.reading import Source
from kelm_models.io.table import Table, in_lines
from kelm_models.options import FileOptions, PathLike, takes_options
from kelm_models.report.scoring import outcomes_of, scores_of, wild_rows
from kelm_models.report.summary import by_target
from kelm_models.runs import files, versions
from kelm_models.runs.fits import Fit, run_contents, run_metrics
from kelm_models.runs.model_file import read_model
from kelm_models.runs.refit import refitted
from kelm_models.runs.rows import RunRows, row_keys
from kelm_models.runs.series_model import SeriesModel
from kelm_models.runs.series_rows import continued
from kelm_models.runs.table_model import TableModel
from optuna_swarm.reporting.folders import read_json

# A refit is thorough once the rows have grown by this share since the last thorough one, or if
# this share of the new rows lie outside the data or were badly predicted.
_GROWTH, _SURPRISES = 0.1, 0.25
# A row was badly predicted if it is missed by so many times its margin, or its class had at most
# this probability.
_FAR_OFF, _UNLIKELY = 2, 0.02


@takes_options(FileOptions)
def update_run(
    run: PathLike,
    data: Source | None = None,
    *,
    undo: bool = False,
    log: Callable[[str], None] | None = None,
    **options: Any,
) -> dict[str, Any]:
    """Add measured rows to a run and fit its model again, as ``kelm update`` does.

    The model is first scored on the new rows, and keeps the parameters that its search found.
    Rows that the run already holds are passed over.

    Args:
        run: A run folder.
        data: A file's path or a DataFrame, with the run's inputs and any of its targets.
        undo: In place of ``data``, take back the last update and its rows.
        log: Called with each line of the account of what was done; ``print`` shows them.

    Returns:
        The content of the run's ``metrics.json``. Its ``updates`` has the scores of each update,
        as :func:`score_table` gives them.

    Raises:
        ValueError: If the rows lack a column or have no measurement.

    Example:
        >>> import sklearn.datasets, tempfile
        >>> from kelm_models import tune_table
        >>> table = sklearn.datasets.load_diabetes(as_frame=True).frame
        >>> with tempfile.TemporaryDirectory() as run:
        ...     _ = tune_table(table[:400], target="target", out=run, model="kelm", trials=8)
        ...     metrics = update_run(run, table)
        >>> metrics["rows"], metrics["updates"][0]["rows"]
        ({'train': 362, 'test': 80}, 42)
    """
    run, reading, say = Path(run), FileOptions(**options), log or (lambda line: None)
    if undo == (data is not None):
        raise ValueError("Give either a table of new rows, or --undo.")
    with versions.changing(run, "kelm update") as rows:
        if data is None:
            versions.undo(run, rows)
            say("Took back the {1:,} row(s) of {0}.".format(*rows.sources[-1]))
            return read_json(run / files.METRICS)
        model, metrics = read_model(run), read_json(run / files.METRICS)
        fits = [*map(Fit, model.models, by_target(metrics), rows.sections, strict=True)]
        table = model.read(data, reading)
        if rows.is_forecast:  # its rows without a target are history too
            rows, values, new = continued(rows, model.models[0], table, say)
            is_measured = np.ones(len(table), bool)
        else:
            values = rows.values_in(table, model.features)
            is_measured = rows.are_measured(values)
            new = _new_measurements(rows, table, values, say)
        for line in [*table.notes, *_account(table.source, len(new), is_measured)]:
            say(line)
        if varying := ", ".join(rows.now_varying(table)):
            say(f"The model ignores {varying}, which was constant. To use it, tune a new run.")
        if not len(new):
            return metrics
        if (untimed := new[np.isnan(rows.timeline.times(values)[new])]).size:
            lines = in_lines(table.lines[untimed].tolist())
            raise ValueError(f"The run is ordered in time, and {table.source} has none in {lines}.")
        n_earlier, added = rows.n_updates, {name: own[new] for name, own in values.items()}
        if n_repeats := 0 if rows.is_forecast else _n_repeats(rows, added):
            say(
                f"{n_repeats:,} row(s) have the inputs of an earlier row, and count as further "
                "measurements. If they correct the last update, --undo both and give them again."
            )
        rows = rows.including(added, table.take(new))
        surprises = [_score(rows, *own) for own in zip(fits, rows.updates, strict=True)]
        is_thorough = any(surprises) or len(rows) > (1 + _GROWTH) * rows.n_calibrated
        is_thorough |= rows.split == "time" and not n_earlier  # Its test rows are learned too.
        for fit, history in zip(fits, rows.updates, strict=True):
            for words in wild_rows(history[-1]):
                say(f"{fit.model.target}: {words} --undo takes this update back.")
        fits = refitted(rows, fits, thorough=is_thorough)
        versions.write_update(run, n_earlier, run_contents(rows, fits))
    return run_metrics(rows, fits)


def _new_measurements(
    rows: RunRows, table: Table, values: dict[str, Labels], say: Callable[[str], None]
) -> Rows:
    """Blank the measurements that the run has, and return the rows with any other."""
    absent = [repr(c.name) for c in rows.targets if is_missing(values[c.name]).all()]
    if len(absent) == len(rows.targets):
        raise ValueError(
            f"{table.source} has no measurement of {' or '.join(absent)}. Write them into a "
            "column of that name."
        )
    for name in absent:
        say(f"{table.source} has no measurement of {name}.")
    given = [
        c.name for c in (*rows.features, *rows.timeline.columns) if table.has(c.name_in(table))
    ]
    for column in rows.targets:
        is_old = ~rows.are_new(values, column.name, given)
        blank: Any = "" if column.holds_words else np.nan
        values[column.name] = np.where(is_old, blank, values[column.name])
    return np.flatnonzero(rows.are_measured(values))


def _n_repeats(rows: RunRows, new: Values) -> int:
    """How many new measurements have the inputs of an earlier one, whatever their dates."""
    names = [column.name for column in rows.features if column.role != "date"]
    if not names:
        return 0
    old_keys, new_keys = row_keys(rows.values, names), row_keys(new, names)
    is_repeat = np.zeros(len(new_keys), bool)
    for target in (column.name for column in rows.targets):
        known = set(compress(old_keys, ~is_missing(rows.values[target])))
        is_repeat |= np.array([key in known for key in new_keys]) & ~is_missing(new[target])
    return int(is_repeat.sum())


def _account(source: str, n_new: int, is_measured: Mask) -> Sequence[str]:
    lines = [f"Adding {n_new:,} row(s) of {source}." if n_new else "Nothing has changed."]
    if n_old := is_measured.sum() - n_new:
        lines.insert(0, f"The run already has {n_old:,} of the rows.")
    if n_blank := (~is_measured).sum():
        lines.insert(0, f"Left out {n_blank:,} row(s) without a target.")
    return lines


def _score(rows: RunRows, fit: Fit, history: list[dict[str, Any]]) -> bool:
    """Add the model's scores on the latest rows to its history, and say if they were a surprise."""
    model, y = fit.model, rows.values[fit.model.target]
    latest = np.flatnonzero((rows.batches == rows.n_updates) & ~is_missing(y))
    if model.task.classifies:
        y = pd.Series(y, dtype=object).map(rows.spellings).to_numpy(object)
    results, scored = None, latest
    if isinstance(model, SeriesModel):
        grid = model.preprocessor.history(rows.values, rows.place_of).grid
        cases, scored = model.cases_for(rows.values, grid, latest)
        if len(scored):  # they are scored with the intervals that a user had, before those adapt
            results = model.forecasts(rows.values, cases)
            fit.model = model.tested(rows.values, cases, y[scored])[0]
    elif len(latest):
        results = model.results(rows.values, latest)
    actual, results = y[scored], None if results is None else results.set_axis(rows.lines[scored])
    scores = scores_of(actual, results, fit.metrics)
    history.append({"source": rows.sources[-1][0], **scores})
    if results is None:
        return False
    if rows.is_forecast:  # its errors come in runs, and its intervals adapt by themselves
        return bool(scores["stale"] or _has_new_words(rows, latest, model))
    if model.task.classifies:
        outcomes = outcomes_of(actual, results.fillna(0))
        is_off = (outcomes.targets * np.asarray(outcomes.probabilities)).sum(axis=1) <= _UNLIKELY
    else:
        margins = (results["upper_90"] - results["lower_90"]) / 2
        is_off = np.abs(actual - results["prediction"]) > _FAR_OFF * margins
    is_surprise = is_off | (results["warning"] != "")
    is_news = scores["stale"] or scores.get("wild_lines") or _has_new_words(rows, latest, model)
    return bool(is_news or is_surprise.mean() >= _SURPRISES)


def _has_new_words(rows: RunRows, latest: Rows, model: TableModel) -> bool:
    """Whether the rows bring a class or a category, for which the model has no place yet."""
    is_learned = rows.batches < rows.n_updates
    is_learned[rows.test_rows] &= rows.options.refit_all or rows.is_forecast
    inputs = [c for c in rows.features if c.name in model.features or not rows.is_forecast]
    words = (rows.values[c.name] for c in (*rows.targets, *inputs) if c.role == "category")
    return any(not set(own[latest]) <= set(own[is_learned]) for own in words)
