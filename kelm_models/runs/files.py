"""The files of a run folder."""

import os
from collections.abc import Iterable
from pathlib import Path

FORMAT_VERSION = 7

STUDY = "study.db"
MODEL = "model.skops"
METRICS = "metrics.json"
TEST_PREDICTIONS = "test_predictions.csv"
REPORT = "report.html"
ROWS = "rows.skops"
RUN_FILES = (STUDY, MODEL, METRICS, TEST_PREDICTIONS, REPORT, ROWS)
LOCK = f"{STUDY}.lock"
PREVIOUS = "previous"


def check_not_overwritten(inputs: Iterable[object], outputs: Iterable[Path]) -> None:
    """Refuse outputs that are also inputs. Inputs that are not paths are ignored."""
    present = [path for path in outputs if path.exists()]
    for source in (Path(given) for given in inputs if isinstance(given, str | os.PathLike)):
        if source.exists() and any(map(source.samefile, present)):
            raise ValueError(f"--out would overwrite {source}. Choose another.")
