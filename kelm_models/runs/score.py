"""``kelm score``: how a stored model does on rows whose target is known."""

from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from kelm_models.arrays import Labels
from kelm_models.io.columns import is_missing
from kelm_models.io.reading import Source
from kelm_models.io.table import Table
from kelm_models.linalg.threads import threads_to_predict
from kelm_models.options import FileOptions, PathLike, takes_options
from kelm_models.report.scoring import scores_of, verdict
from kelm_models.report.summary import by_target
from kelm_models.runs import files
from kelm_models.runs.model_file import read_model
from kelm_models.runs.rows import RunRows
from kelm_models.runs.series_model import SeriesModel
from kelm_models.runs.table_model import TableModel
from optuna_swarm.reporting.folders import read_json


@takes_options(FileOptions)
def score_table(run: PathLike, data: Source, **options: Any) -> dict[str, Any]:
    """Score a model on measured rows, as ``kelm score`` does. Nothing is changed.

    Args:
        run: A run folder, or its model file.
        data: A file's path or a DataFrame, with the run's inputs and its target.

    Returns:
        ``rows``; every metric by name; for numbers, ``bias`` (the mean of predicted less measured),
        ``coverage`` (of the 90% intervals) and ``wild_lines``, which are far off; ``flagged_rows``;
        ``learned_rows``, which the model was fitted on; ``test``, the same figures of the run's
        test; ``stale``; and a ``verdict`` in words. A forecast pools its steps, and has
        ``by_step``. With several targets, ``targets`` has these for each one that the table has,
        ``absent`` names the others, and ``stale`` is true if any is.

    Raises:
        ValueError: If the table lacks an input, or has no measurement of a target.

    Example:
        >>> import sklearn.datasets, tempfile
        >>> from kelm_models import tune_table
        >>> table = sklearn.datasets.load_diabetes(as_frame=True).frame
        >>> drifted = table[300:].assign(target=table["target"] + 150)
        >>> with tempfile.TemporaryDirectory() as run:
        ...     _ = tune_table(table[:300], target="target", out=run, model="kelm", trials=8)
        ...     [score_table(run, rows)["stale"] for rows in (table[300:], drifted)]
        [False, True]
    """
    run, model = Path(run), read_model(run)
    table, n_models = model.read(data, FileOptions(**options)), len(model.models)
    has_metrics, has_rows = ((run / name).is_file() for name in (files.METRICS, files.ROWS))
    references = by_target(read_json(run / files.METRICS)) if has_metrics else [{}] * n_models
    rows, found = RunRows.read(run / files.ROWS) if has_rows else None, {}
    for own, reference in zip(model.models, references, strict=True):
        if (actual := own.measured(table)) is None:
            continue
        with threads_to_predict(len(table)):
            scores = scores_of(*_with_predictions(own, table, actual), reference)
        scores |= {"learned_rows": _n_learned(rows, own, table), "test": _test_figures(reference)}
        if scores["rows"]:
            found[own.target] = scores | {"verdict": verdict(scores)}
    if not found:
        names = " or ".join(repr(own.target) for own in model.models)
        raise ValueError(f"{table.source} has no row with inputs and a measurement of {names}.")
    if n_models == 1:
        return found[model.models[0].target]
    absent = [own.target for own in model.models if own.target not in found]
    return {
        "stale": any(own["stale"] for own in found.values()),
        "targets": found,
        "absent": absent,
    }


def _with_predictions(
    model: TableModel, table: Table, actual: Labels
) -> tuple[Labels, pd.DataFrame | None]:
    """The measurements that can be predicted, and their results."""
    rows = np.flatnonzero(~is_missing(actual))
    if isinstance(model, SeriesModel):
        values, grid = model.laid_out(table)
        cases, rows = model.cases_for(values, grid, rows)
        results = model.forecasts(values, cases) if len(rows) else None
    else:
        results = model.results(model.preprocessor.read(table), rows) if len(rows) else None
    return actual[rows], None if results is None else results.set_axis(table.lines[rows])


def _n_learned(rows: RunRows | None, model: TableModel, table: Table) -> int:
    """How many of a table's measurements the run holds outside its test rows."""
    if rows is None:
        return 0
    values, target = rows.values_in(table, model.features), model.target
    if not rows.options.refit_all and not (rows.split == "time" and rows.n_updates):
        rows = rows.without_measurements(rows.test_rows, target)
    is_measured = ~is_missing(values[target])
    return int((is_measured & ~rows.are_new(values, target, model.features)).sum())


def _test_figures(metrics: dict[str, Any]) -> dict[str, Any]:
    if not metrics.get("test"):
        return {}
    keys = {"rows": "scored_rows", "bias": "bias", "coverage": "interval_coverage"}
    own = {name: metrics[key] for name, key in keys.items() if key in metrics}
    return {"rows": metrics["rows"]["test"]} | metrics["test"] | own
