"""The batched storage in processes that fork, or that end without closing it."""

import multiprocessing
import subprocess
import sys
import threading
import time

import optuna
import pytest

from optuna_swarm import BatchedSQLiteStorage
from optuna_swarm.storage import StorageError
from optuna_swarm.storage.database import Database
from tests.environment import posix_only
from tests.swarm.storages import contents, create, plain, stock

CHILD = """
import multiprocessing, sys, threading, optuna
method, path, when = sys.argv[1:]
studies = []

def open_study():
    from optuna_swarm import BatchedSQLiteStorage
    storage, sampler = BatchedSQLiteStorage(path), optuna.samplers.RandomSampler(seed=0)
    studies.append(optuna.create_study(study_name="s", storage=storage, sampler=sampler))

def work():
    if not studies:
        open_study()
    studies[0].optimize(lambda trial: trial.suggest_float("x", 0, 1), n_trials=3)
    studies[0].ask()

def work_late():
    threading.main_thread().join()
    work()

def start_thread():
    open_study()
    threading.Thread(target=work_late).start()

if __name__ == "__main__":
    if when == "preloaded":
        from optuna_swarm import BatchedSQLiteStorage
    context = multiprocessing.get_context(method)
    context.Process(target=start_thread if when == "thread" else work).start()
elif when == "import" and multiprocessing.current_process().name != "MainProcess":
    open_study()
"""


def expected(path, n_trials=3):
    study = create(f"sqlite:///{path.with_name('reference.db')}")
    study.optimize(plain, n_trials=n_trials)
    return study


def fork(target):
    child = multiprocessing.get_context("fork").Process(target=target)
    child.start()
    child.join(10)
    child.kill()
    return child.exitcode


@pytest.fixture
def path(tmp_path):
    return tmp_path / "study.db"


@pytest.mark.parametrize(
    ("method", "when"),
    [
        ("spawn", "run"),
        pytest.param("fork", "run", marks=posix_only),
        pytest.param("fork", "preloaded", marks=posix_only),
        pytest.param("fork", "thread", marks=posix_only),
        pytest.param("forkserver", "run", marks=posix_only),
        pytest.param("forkserver", "import", marks=posix_only),
    ],
)
def test_a_process_that_ends_without_close_keeps_its_trials(path, method, when):
    script = path.with_name("script.py")
    script.write_text(CHILD)
    command = [sys.executable, script, method, path, when]
    result = subprocess.run(command, capture_output=True, text=True, timeout=120)
    assert "Traceback" not in result.stderr
    reference = expected(path)
    reference.ask()
    assert contents(stock(path)) == contents(reference)


@posix_only
def test_a_forked_child_goes_on_in_a_closed_storage(path):
    with BatchedSQLiteStorage(path) as storage:
        study = create(storage)
        study.optimize(plain, n_trials=1)
    assert fork(lambda: study.optimize(plain, n_trials=2)) == 0
    assert contents(stock(path)) == contents(expected(path))


@posix_only
def test_a_forked_child_leaves_an_open_storage_to_its_parent(path):
    def child():
        for change in (
            study.ask,
            lambda: optuna.delete_study(study_name="s", storage=storage),
            lambda: create(storage, "other"),
            lambda: trial.set_user_attr("lost", True),
            lambda: BatchedSQLiteStorage(path),
        ):
            with pytest.raises(StorageError, match="one writer"):
                change()
        storage.close()

    with BatchedSQLiteStorage(path) as storage:
        study = create(storage)
        study.optimize(plain, n_trials=2)
        trial = study.ask()
        assert fork(child) == 0
        with pytest.raises(StorageError, match="in use"):
            BatchedSQLiteStorage(path)
        study.tell(trial, plain(trial))
    assert contents(stock(path)) == contents(expected(path))


@posix_only
def test_a_fork_waits_for_a_write(path, monkeypatch):
    writing, write_trials = threading.Event(), Database._write_trials

    def write_slowly(*arguments):
        write_trials(*arguments)
        writing.set()
        time.sleep(0.5)

    with BatchedSQLiteStorage(path) as storage:
        study = create(storage)
        monkeypatch.setattr(Database, "_write_trials", write_slowly)
        study.optimize(plain, n_trials=3)
        assert writing.wait(20)
        assert fork(storage.close) == 0
    assert contents(stock(path)) == contents(expected(path))
