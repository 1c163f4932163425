"""From a stored model and a table of new rows to a file of predictions."""

from __future__ import annotations

import os
from dataclasses import replace
from pathlib import Path
from typing import Any

import pandas as pd

from kelm_models.data.reading import Source, read_table
from kelm_models.data.writing import with_results
from kelm_models.options import FileOptions
from kelm_models.runs.files import RUN_FILES, check_not_overwritten
from kelm_models.runs.model_file import load_model
from optuna_swarm.output.files import replace_files


def predict_table(
    run: str | os.PathLike[str], data: Source, *, out: str | os.PathLike[str], **options: Any
) -> pd.DataFrame:
    """``kelm predict``: write the rows of ``data`` with their predictions, and return those."""
    run, out, given = Path(run), Path(out), FileOptions(**options)
    check_not_overwritten([data, run, *(run / name for name in RUN_FILES)], [out])
    if out.is_dir() or out.suffix.lower() in (".xls", ".ods"):
        raise ValueError(f"--out must name a .csv or .xlsx file, got {out}.")
    model = load_model(run)
    steps = model.preparation
    for columns in (steps.columns, steps.timeline.columns):
        columns[:] = [
            replace(
                c, missing=[*c.missing, *given.missing], date_order=given.date_order or c.date_order
            )
            for c in columns
        ]
    table = read_table(data, sheet=given.sheet, encoding=given.encoding, needs=model.features)
    results = model.predict_frame(table)
    content = with_results(table, results.to_dict("list"), out.suffix.lower())
    out.parent.mkdir(parents=True, exist_ok=True)
    replace_files({out: content})
    results.attrs["notes"] = table.notes
    return results
