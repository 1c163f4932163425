import gc
import math
import pickle
import sqlite3
import subprocess
import sys
from contextlib import closing

import numpy as np
import optuna
import optuna_dashboard
import pytest
from optuna.testing.pytest_storages import StorageTestCase
from optuna.trial import TrialState

from optuna_swarm import BatchedSQLiteStorage
from optuna_swarm.storage import StorageError
from tests.environment import posix_only, wait_until
from tests.swarm.storages import contents, create, plain, stock


@pytest.fixture
def path(tmp_path):
    return tmp_path / "study.db"


def varied(trial):
    trial.suggest_float("log", 1e-3, 1, log=True)
    trial.suggest_int("int", 0, 10, step=2)
    trial.suggest_categorical("选择", ["a'; --", None, 2.5])
    trial.set_user_attr("nested", {"pair": (1, 2), 3: None})
    trial.set_constraint("limit", -1.0)
    for step, value in enumerate([0.5, math.inf, -math.inf]):
        trial.report(value, step)
    if trial.number == 1:
        raise optuna.TrialPruned
    return [0.25, 0, math.nan, math.inf, -math.inf, -0.0][trial.number]


def run_script(script, path):
    header = "import os, sys, optuna, optuna_swarm\npath = sys.argv[1]\n"
    command = [sys.executable, "-c", header + script, str(path)]
    return subprocess.run(command, capture_output=True, text=True, timeout=120)


class TestOptunaContract(StorageTestCase):
    @pytest.fixture
    def storage(self, path):
        with BatchedSQLiteStorage(path) as storage:
            yield storage
        on_file = optuna.storages.RDBStorage(f"sqlite:///{path}")
        names = [study.study_name for study in on_file.get_all_studies()]
        assert names == [study.study_name for study in storage.get_all_studies()]


def test_the_file_equals_one_written_by_stock_storage(path, tmp_path):
    with BatchedSQLiteStorage(path) as storage:
        for target in (storage, f"sqlite:///{tmp_path / 'stock.db'}"):
            study = create(target, direction="maximize")
            study.set_user_attr("owner", ["me"])
            study.optimize(varied, n_trials=6)
            study.enqueue_trial({"int": 4})
    written = optuna.load_study(study_name="s", storage=storage)
    expected = stock(tmp_path / "stock.db")
    with BatchedSQLiteStorage(path) as reopened:
        for study in (stock(path), written, create(reopened)):
            assert contents(study) == contents(expected)
            assert study.user_attrs == {"owner": ["me"]}
            assert study.best_trial.number == 3
    times = [
        [(trial.datetime_start, trial.datetime_complete) for trial in study.trials]
        for study in (stock(path), written)
    ]
    assert times[0] == times[1]


def test_the_timer_writes_while_the_storage_is_open(path):
    with BatchedSQLiteStorage(path) as storage:
        study = create(storage)
        storage.flush()
        study.optimize(plain, n_trials=3)
        wait_until(lambda: len(stock(path).trials) == 3, seconds=20)


def test_a_flush_stores_running_trials_only_to_keep_numbers_whole(path):
    with BatchedSQLiteStorage(path) as storage:
        study = create(storage)
        first, second, _ = (study.ask() for _ in range(3))
        study.tell(second, 2.0)
        storage.flush()
        reader = stock(path)
        assert [t.state for t in reader.trials] == [TrialState.RUNNING, TrialState.COMPLETE]
        study.tell(first, plain(first))
    assert [t.value for t in reader.trials] == [first.params["x"], 2.0, None]


def test_a_kill_leaves_no_running_trial_and_a_queued_one_waiting(path):
    script = """
storage = optuna_swarm.BatchedSQLiteStorage(path)
study = optuna.create_study(study_name="s", storage=storage)
study.enqueue_trial({"x": 0.5})
for _ in range(2):
    study.ask().suggest_float("x", 0, 1)
    storage.flush()
os._exit(9)
"""
    assert run_script(script, path).returncode == 9
    with BatchedSQLiteStorage(path) as storage:
        create(storage).optimize(plain, n_trials=1)
    assert [t.value for t in stock(path).trials] == [0.5]


def test_a_transaction_is_stored_whole_or_not_at_all(path):
    with BatchedSQLiteStorage(path) as storage:
        study = create(storage)
        study.tell(study.ask(), 5.0)
        with pytest.raises(KeyboardInterrupt), storage.transaction("s"):
            study.tell(study.ask(), 1.0)
            storage.flush()
            assert len(stock(path).trials) == 1
            raise KeyboardInterrupt
        assert study.best_value == 5.0
        with storage.transaction("s"):
            study.tell(study.ask(), 3.0)
    assert [(t.number, t.value) for t in stock(path).trials] == [(0, 5.0), (1, 3.0)]


def test_a_second_writer_is_refused_until_the_first_is_gone(path):
    first = BatchedSQLiteStorage(path)
    create(first).optimize(plain, n_trials=2)
    with pytest.raises(StorageError, match="in use by another run"):
        BatchedSQLiteStorage(path)
    assert "in use" in run_script("optuna_swarm.BatchedSQLiteStorage(path)", path).stderr
    del first
    gc.collect()
    with BatchedSQLiteStorage(path) as second:
        assert len(create(second).trials) == 2


def test_unclosed_storage_is_written_at_exit(path):
    script = """
study = optuna.create_study(study_name="s", storage=optuna_swarm.BatchedSQLiteStorage(path))
study.optimize(lambda trial: 1.0, n_trials=3)
"""
    assert run_script(script, path).returncode == 0
    assert len(stock(path).trials) == 3


def test_an_unpickled_study_goes_on_in_its_file(path):
    with BatchedSQLiteStorage(path) as storage:
        study = create(storage)
        study.optimize(plain, n_trials=2)
        saved = pickle.dumps(study)
    restored = pickle.loads(saved)
    restored.optimize(plain, n_trials=1)
    restored._storage.close()
    assert len(stock(path).trials) == 3
    with pytest.raises(StorageError, match="Another program changed"):
        pickle.loads(saved).ask()


def test_dashboard_notes_survive(path):
    with BatchedSQLiteStorage(path) as storage:
        study = create(storage)
        study.optimize(varied, n_trials=6)
        storage.flush()
        optuna_dashboard.save_note(stock(path), "remember this")
        study.set_user_attr("later", 1)
        study.optimize(plain, n_trials=2)
    assert optuna_dashboard.get_note(stock(path)) == "remember this"
    assert len(stock(path).trials) == 8


@pytest.mark.parametrize(
    "change",
    [
        "UPDATE trial_values SET value = 7",
        "INSERT INTO trials (number, study_id, state) VALUES (2, 1, 'WAITING')",
        "DELETE FROM trial_params",
        "UPDATE studies SET study_name = 'renamed'",
    ],
)
def test_outside_changes_stop_the_run(path, change):
    storage = BatchedSQLiteStorage(path)
    study = create(storage)
    study.optimize(plain, n_trials=2)
    storage.flush()
    with closing(sqlite3.connect(path)) as connection, connection:
        connection.execute(change)
    before = path.read_bytes()
    with pytest.raises(StorageError, match="Another program changed"):
        study.optimize(plain, timeout=30)
    with pytest.raises(StorageError):
        storage.close()
    assert path.read_bytes() == before


def test_foreign_files_are_refused_untouched(path):
    path.write_text("a,b\n" * 100)
    with pytest.raises(StorageError, match="not a database"):
        BatchedSQLiteStorage(path)
    assert path.read_text() == "a,b\n" * 100
    path.unlink()
    BatchedSQLiteStorage(path).close()
    with closing(sqlite3.connect(path)) as connection, connection:
        connection.execute("UPDATE alembic_version SET version_num = 'v9.0.0.a'")
    with pytest.raises(StorageError, match=r"schema version v9\.0\.0\.a"):
        BatchedSQLiteStorage(path)


def test_mistakes_raise_at_once_as_on_stock_storage(path):
    with BatchedSQLiteStorage(path) as storage:
        create(storage).optimize(plain, n_trials=1)
    with BatchedSQLiteStorage(path) as storage:
        trial = create(storage).ask()
        with pytest.raises(TypeError):
            trial.set_user_attr("array", np.zeros(2))
        with pytest.raises(ValueError, match="different distribution kind"):
            trial.suggest_int("x", 0, 1)


def test_a_path_is_not_read_as_a_url(tmp_path):
    path = tmp_path / "50% 数据 #1.db"
    for _ in range(2):
        with BatchedSQLiteStorage(path) as storage:
            study = create(storage)
            study.optimize(plain, n_trials=1)
    assert len(study.trials) == 2


@posix_only
def test_a_full_disk_stops_the_run_and_leaves_the_file_readable(path):
    script = """
import resource
storage = optuna_swarm.BatchedSQLiteStorage(path)
study = optuna.create_study(study_name="s", storage=storage, sampler=optuna_swarm.DESampler())
study.optimize(lambda trial: 1.0, n_trials=3)
storage.flush()
resource.setrlimit(resource.RLIMIT_FSIZE, (os.path.getsize(path),) * 2)
optuna.logging.set_verbosity(optuna.logging.ERROR)
study.optimize(lambda trial: trial.suggest_float("x", 0, 1), timeout=60)
"""
    assert "StorageError: Cannot write to" in run_script(script, path).stderr
    assert len(stock(path).trials) >= 3
