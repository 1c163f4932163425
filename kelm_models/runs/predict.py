"""From a stored model and a file of new rows to a file of predictions."""

from pathlib import Path

from kelm_models.data.reading import read_table
from kelm_models.data.writing import predictions_csv
from kelm_models.runs.files import RUN_FILES, is_same_file, replace_files
from kelm_models.runs.model_file import load_model


def predict_file(run: Path, data: Path, out: Path) -> int:
    """Write the rows of ``data`` with a ``prediction`` column, and return how many there are."""
    for needed in (data, run, *(run / name for name in RUN_FILES)):
        if is_same_file(out, needed):
            raise ValueError(f"--out would overwrite {needed}. Choose another file.")
    if out.is_dir() or out.suffix.lower() in (".xls", ".xlsx"):
        raise ValueError(f"--out must name a CSV file, got {out}.")
    model, table = load_model(run), read_table(data)
    if not len(table):
        raise ValueError(f"{table.source} has a header and no rows.")
    content = predictions_csv(table, model.predict(table))
    out.parent.mkdir(parents=True, exist_ok=True)
    replace_files({out: content})
    return len(table)
