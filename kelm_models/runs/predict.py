"""``kelm predict``: from a stored model and a table of new rows to a file of predictions."""

import re
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import pandas as pd

from kelm_models.features.domain import warn_outside
from kelm_models.io.reading import Source, read_table
from kelm_models.io.table import Table
from kelm_models.io.writing import with_results
from kelm_models.linalg.threads import threads_to_predict
from kelm_models.options import FileOptions, PathLike, PredictOptions, takes_options
from kelm_models.report.summary import limits_in_words
from kelm_models.runs.files import RUN_FILES, check_not_overwritten
from kelm_models.runs.model_file import read_model
from kelm_models.runs.table_model import RunModel
from optuna_swarm.reporting.files import replace_files

_UNWRITTEN = (".xls", ".ods", ".mat", ".parquet", ".zip", ".gz", ".html")


@takes_options(FileOptions, PredictOptions)
def predict_table(run: PathLike, data: Source, *, out: PathLike, **options: Any) -> pd.DataFrame:
    """Write the rows of a table with their predictions, as ``kelm predict`` does.

    Args:
        run: A run folder, or its model file.
        data: A file's path or a DataFrame, with the run's feature columns in any order.
        out: The ``.csv`` or ``.xlsx`` file to write.

    Returns:
        The columns that were added, as from :meth:`LoadedModel.predict_frame`.

    Example:
        >>> import sklearn.datasets, tempfile
        >>> from kelm_models import tune_table
        >>> table = sklearn.datasets.load_diabetes(as_frame=True).frame
        >>> with tempfile.TemporaryDirectory() as run:
        ...     _ = tune_table(table, target="target", out=run, model="kelm", trials=8)
        ...     list(predict_table(run, table.head(), out=f"{run}/new.xlsx"))
        ['prediction', 'lower_90', 'upper_90', 'warning']
    """
    run, out = Path(run), Path(out)
    given, asked = FileOptions.taken_from(options), PredictOptions(**options)
    check_table_output(out, run, [data])
    model = read_model(run)
    _check_not_training_data(out, model)
    table = model.read(data, given)
    with threads_to_predict(len(table)):
        results = model.predict_frame(table, asked)
    series = model.models[0].preprocessor.timeline.series  # the table has this column already
    added, numeric = results.iloc[:, 1 if series else 0 :], numeric_names(model, table)
    whole, rows = table.whole or table, results.index.to_numpy()
    content = with_results(whole, added, out.suffix.lower(), numeric, rows=rows)
    out.parent.mkdir(parents=True, exist_ok=True)
    replace_files({out: content})
    limits = (str(words) for own in model.models for words in limits_in_words(*own.target_range))
    results.attrs["notes"] = [*table.notes, *dict.fromkeys(limits)]
    warn_outside(results["warning"].to_numpy())
    return results


def check_table_output(out: Path, run: Path, inputs: Iterable[object]) -> None:
    check_not_overwritten([*inputs, run, *(run / name for name in RUN_FILES)], [out])
    if out.is_dir() or out.suffix.lower() in _UNWRITTEN:
        raise ValueError(f"--out must name a .csv or .xlsx file, got {out}.")


def numeric_names(model: RunModel, table: Table) -> list[str]:
    """What a table calls the model's inputs that are numbers."""
    columns = (c for own in model.models for c in own.preprocessor.needed_columns())
    return [table.names[table.find(c.name_in(table))] for c in columns if c.role == "number"]


def _check_not_training_data(out: Path, model: RunModel) -> None:
    """Replace earlier predictions, but never a table of measurements such as the training file."""
    if not out.is_file():
        return
    with out.open("rb") as file:
        top = file.readline(2**20)
    if not top.strip() or re.search(rb"(^|,)prediction(,(lower_|probability_|warning)|\s*$)", top):
        return
    try:
        first = model.models[0]
        table = read_table(out, needs=[first.target], usual_encoding=first.encoding)
        is_measured = table.has(first.target) and not any(map(_is_result, table.names))
    except ValueError:  # a file that cannot be read without options is none that we wrote
        is_measured = True
    if is_measured:
        raise ValueError(
            f"--out would overwrite {out}, which is not a file of predictions and may be the "
            "training data. Choose another."
        )


def _is_result(name: str) -> bool:
    return bool(re.fullmatch(r"(.+_)?lower_[\d.]+|probability_.*", name))
