"""Replacing a run's files such that a kill loses nothing, and keeping the versions before updates.

The file of rows counts the updates, and is the last to be replaced. Before update n + 1, the run is
copied to ``previous/n``. So if that folder exists while the count is n, a change was cut short, and
the copy is put back.
"""

import shutil
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock, Timeout

from kelm_models.runs import files
from kelm_models.runs.rows import RunRows
from optuna_swarm.reporting.files import replace_files

MOST_KEPT = 5
_VERSIONED = (files.MODEL, files.METRICS, files.TEST_PREDICTIONS, files.REPORT, files.ROWS)


def write_run(run: Path, contents: Mapping[str, bytes]) -> None:
    replace_files({run / name: contents[name] for name in _VERSIONED if name in contents})


def read_rows(run: Path, purpose: str) -> RunRows:
    """The rows of a run. ``purpose`` names the command that needs them."""
    if not (run / files.ROWS).is_file():
        if not (run / files.MODEL).is_file():
            raise ValueError(
                f"{purpose} needs the folder of a run that has ended, and {run} is none."
            )
        raise ValueError(
            f"{run} is from an earlier release, which did not keep its rows for {purpose}. Repeat "
            "its 'kelm tune' command once. That keeps the trials, and adds the rows."
        )
    if (rows := RunRows.read(run / files.ROWS)).is_forecast and "known" not in rows.reading:
        raise ValueError(
            f"{run} is a forecast of an earlier release, which {purpose} does not take. Its model "
            "still works, and a new search needs a new folder."
        )
    return rows


@contextmanager
def changing(run: Path, purpose: str) -> Iterator[RunRows]:
    """Keep other commands out of a run, and yield its rows."""
    if not (run / files.ROWS).is_file():
        read_rows(run, purpose)  # This says what is missing.
    lock = FileLock(run / files.LOCK, timeout=0)
    try:
        lock.acquire()
    except Timeout:
        raise ValueError(f"Another command is at work on {run}. Wait until it has ended.") from None
    try:
        yield _settled(run, read_rows(run, purpose))
    finally:
        lock.release()


def settled_rows(run: Path) -> RunRows | None:
    """The rows of a locked run that has been updated. A change that was cut short is mended."""
    if not (run / files.PREVIOUS).is_dir() or not (run / files.ROWS).is_file():
        return None
    return _settled(run, RunRows.read(run / files.ROWS))


def write_update(run: Path, n_earlier: int, contents: Mapping[str, bytes]) -> None:
    """Keep the run as it is after ``n_earlier`` updates, and then replace its files."""
    draft = _draft(run)
    draft.mkdir(parents=True)
    write_run(draft, _contents(run))
    draft.rename(_version(run, n_earlier))
    write_run(run, contents)
    shutil.rmtree(_version(run, n_earlier - MOST_KEPT), ignore_errors=True)


def undo(run: Path, rows: RunRows) -> None:
    if not rows.n_updates:
        raise ValueError(f"{run} has no update to undo.")
    if not (version := _version(run, rows.n_updates - 1)).is_dir():
        raise ValueError(f"{run} keeps the last {MOST_KEPT} versions, and has no earlier one.")
    replace_files({run / files.ROWS: (version / files.ROWS).read_bytes()})
    _put_back(run, version)


def _settled(run: Path, rows: RunRows) -> RunRows:
    if (version := _version(run, rows.n_updates)).is_dir():
        _put_back(run, version)
    return rows


def _put_back(run: Path, version: Path) -> None:
    write_run(run, _contents(version))
    shutil.rmtree(version.rename(_draft(run)))


def _contents(folder: Path) -> dict[str, bytes]:
    return {name: (folder / name).read_bytes() for name in _VERSIONED if (folder / name).exists()}


def _version(run: Path, n_updates: int) -> Path:
    return run / files.PREVIOUS / str(n_updates)


def _draft(run: Path) -> Path:
    """A free name, under which a version is built or removed so that none is seen in part."""
    shutil.rmtree(draft := run / files.PREVIOUS / ".partial", ignore_errors=True)
    return draft
