"""The files of a run folder, and how they are replaced."""

import os
from collections.abc import Mapping
from pathlib import Path

FORMAT_VERSION = 1

STUDY = "study.db"
MODEL = "model.skops"
METRICS = "metrics.json"
TEST_PREDICTIONS = "test_predictions.csv"
RUN_FILES = (STUDY, MODEL, METRICS, TEST_PREDICTIONS)


def check_format(version: int, source: Path) -> None:
    if version > FORMAT_VERSION:
        raise ValueError(f"{source} was written by a newer optuna-swarm. Upgrade to open it.")


def is_same_file(a: Path, b: Path) -> bool:
    return a.exists() and b.exists() and a.samefile(b)


def replace_files(contents: Mapping[Path, bytes]) -> None:
    """No file is touched until all are on the disk, and none is ever seen half written."""
    drafts = {path: path.with_name(f".{path.name}.partial") for path in contents}
    try:
        for path, content in contents.items():
            with drafts[path].open("wb") as file:
                file.write(content)
                file.flush()
                os.fsync(file.fileno())
        for path, draft in drafts.items():
            draft.replace(path)
    except OSError as error:
        raise OSError(f"Cannot write {path}: {error.strerror}.") from error
    finally:
        for draft in drafts.values():
            draft.unlink(missing_ok=True)
