"""Opening a run folder's study, and refusing a folder that holds something else."""

from __future__ import annotations

import json
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import optuna
from filelock import FileLock

from kelm_models.runs import files
from optuna_swarm import BatchedSQLiteStorage
from optuna_swarm.claims import claim, differences

_STUDY_NAME = "kelm"


@contextmanager
def own_study(
    out: Path, settings: dict[str, Any]
) -> Iterator[tuple[optuna.Study, BatchedSQLiteStorage]]:
    """The study in the folder itself. Its lock keeps a second run out until the block ends."""
    if not (out / files.STUDY).exists():
        _check_unused(out, f"no {files.STUDY} to resume")
    out.mkdir(parents=True, exist_ok=True)
    with BatchedSQLiteStorage(out / files.STUDY) as storage:
        if {study.study_name for study in storage.get_all_studies()} - {_STUDY_NAME}:
            raise ValueError(f"{out / files.STUDY} holds another study. Choose another --out.")
        study = optuna.create_study(storage=storage, study_name=_STUDY_NAME, load_if_exists=True)
        if study.user_attrs and not study.get_trials(deepcopy=False):
            # A run that failed before its first trial has no claim to the folder.
            optuna.delete_study(study_name=_STUDY_NAME, storage=storage)
            study = optuna.create_study(storage=storage, study_name=_STUDY_NAME)
        _check_same(claim(study, "run", settings), settings, out)
        storage.flush()  # so that the study can be opened even if no later write succeeds
        yield study, storage


@contextmanager
def shared_folder(out: Path, settings: dict[str, Any]) -> Iterator[None]:
    """A turn at a folder that the workers of a study in another storage may all write to."""
    metrics = out / files.METRICS
    if out.is_file() or (out / files.STUDY).exists():
        _check_unused(out, "--storage keeps the study elsewhere")
    out.mkdir(parents=True, exist_ok=True)
    with FileLock(out / f"{files.STUDY}.lock"):
        if metrics.exists():
            stored = json.loads(metrics.read_bytes())
            _check_same(stored.get("settings", {}), settings, out)
        yield


def _check_unused(out: Path, trouble: str) -> None:
    if out.is_file():
        raise ValueError(f"--out must be a folder, and {out} is a file.")
    if present := [name for name in files.RUN_FILES if (out / name).exists()]:
        raise ValueError(
            f"{out} has {', '.join(present)}, but {trouble}. "
            "Choose another --out, so that nothing is overwritten."
        )


def _check_same(stored: Mapping[str, Any], settings: dict[str, Any], out: Path) -> None:
    files.check_format(stored.get("format_version", 0), out)
    changed = [name for name in differences(stored, settings) if name != "format_version"]
    if {"target", "features", "split", "lags", "horizon"} & set(changed):
        changed = [name for name in changed if name not in ("data", "test rows")]
    if changed:
        details = "; ".join(
            "the data has changed"
            if name == "data"
            else f"{name}: {stored.get(name)} then, {settings.get(name)} now"
            for name in changed
        )
        raise ValueError(
            f"{out} holds a run with other settings ({details}). "
            "Repeat the earlier command to resume it, or choose another --out."
        )
