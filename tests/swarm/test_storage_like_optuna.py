"""The batched storage gives the answers of Optuna's own ``RDBStorage``."""

import math
import pickle
import shutil
import sqlite3
import time
from contextlib import closing, suppress
from datetime import UTC, datetime, timedelta, timezone

import optuna
import pytest
from optuna.storages import RDBStorage
from optuna.trial import TrialState
from optuna_dashboard import get_note, save_note

from optuna_swarm import BatchedSQLiteStorage, open_storage
from tests.environment import posix_only
from tests.swarm.storages import contents, create, plain, stock


@pytest.fixture
def path(tmp_path):
    return tmp_path / "study.db"


@pytest.fixture
def reference(tmp_path):
    return RDBStorage(f"sqlite:///{tmp_path / 'reference.db'}")


@pytest.fixture(params=["CST-8", "EST5EDT,M3.2.0,M11.1.0"])
def zone(request):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("TZ", request.param)
        time.tzset()
        yield
    time.tzset()


def times(study):
    return [(trial.datetime_start, trial.datetime_complete) for trial in study.trials]


def stored_times(path):
    with closing(sqlite3.connect(path)) as connection:
        return connection.execute("SELECT datetime_start, datetime_complete FROM trials").fetchall()


def ids(storage):
    return {
        (study.study_name, study._study_id): [
            trial._trial_id for trial in storage.get_all_trials(study._study_id)
        ]
        for study in storage.get_all_studies()
    }


def noted(trial):
    save_note(trial, f"{trial.study.study_name} {trial.number}")
    return 0.0


def notes(study):
    return [get_note(optuna.Trial(study, trial._trial_id)) for trial in study.trials]


@posix_only
def test_times_are_stored_in_utc(path, reference, zone):
    moments = [
        datetime(2024, 1, 15, 12),
        datetime(2024, 7, 15, 12, 0, 0, 123456),
        datetime(2024, 11, 3, 1, 30, fold=1),
        datetime(2024, 11, 3, 6, 30, tzinfo=UTC),
        datetime(2024, 7, 15, 12, 0, 0, 999999, tzinfo=timezone(timedelta(hours=5.5))),
    ]
    with BatchedSQLiteStorage(path) as storage:
        for moment in moments:
            trial = optuna.create_trial(value=1.0)
            trial.datetime_start = trial.datetime_complete = moment
            for target in (storage, reference):
                create(target).add_trial(trial)
        assert times(create(storage)) == times(create(reference))
    assert stored_times(path) == stored_times(path.with_name("reference.db"))
    with BatchedSQLiteStorage(path) as storage:
        study = create(storage)
        assert times(study) == times(create(reference))
        study.optimize(plain, n_trials=1)
    assert times(stock(path)) == times(study)


@pytest.mark.parametrize("is_queued", [False, True])
def test_an_asked_trial_is_told_after_reopening(path, reference, is_queued):
    def ask(study):
        if is_queued:
            study.enqueue_trial({"x": 0.5}, user_attrs={"from": "queue"})
        trial = study.ask()
        plain(trial)
        trial.set_user_attr("sample", "A")

    def work(study):
        trial = optuna.Trial(study, study.trials[0]._trial_id)
        trial.suggest_int("k", 0, 9)
        trial.report(0.5, step=3)

    for step in (ask, work, lambda study: study.ask(), lambda study: study.tell(0, 2.0)):
        with BatchedSQLiteStorage(path) as storage:
            step(create(storage))
            storage.flush()
        step(create(reference))
        assert contents(stock(path)) == contents(create(reference))


@pytest.mark.parametrize(
    "change",
    [
        plain,
        lambda trial: trial.set_user_attr("a", 1),
        lambda trial: trial.set_constraint("limit", 1.0),
        lambda trial: trial.report(1.0, step=0),
    ],
)
def test_a_running_trial_changes_after_close(path, reference, change):
    with BatchedSQLiteStorage(path) as storage:
        trial = create(storage).ask()
    with storage:
        change(trial)
    change(create(reference).ask())
    assert contents(stock(path)) == contents(create(reference))


def test_a_study_that_was_pickled_with_a_running_trial_goes_on(path):
    with BatchedSQLiteStorage(path) as storage:
        study = create(storage)
        value = plain(study.ask())
        saved = pickle.dumps(study)
        assert not stock(path).trials
    assert [trial.state for trial in stock(path).trials] == [TrialState.RUNNING]
    restored = pickle.loads(saved)
    with restored._storage:
        restored.tell(0, value)
    assert contents(stock(path)) == contents(restored)


@pytest.mark.parametrize("inner_fails", [False, True])
@pytest.mark.parametrize("outer_fails", [False, True])
def test_nested_transactions(path, reference, inner_fails, outer_fails):
    with BatchedSQLiteStorage(path) as storage:
        study = create(storage)
        with suppress(KeyError), storage.transaction("s"):
            study.tell(study.ask(), 1.0)
            with suppress(KeyError), storage.transaction("s"):
                study.tell(study.ask(), 2.0)
                storage.flush()
                if inner_fails:
                    raise KeyError
            study.tell(study.ask(), 3.0)
            storage.flush()
            assert not stock(path).trials
            if outer_fails:
                raise KeyError
        study.tell(study.ask(), 4.0)
    expected = create(reference)
    for value in [4.0] if outer_fails else [1.0, 3.0, 4.0] if inner_fails else [1.0, 2.0, 3.0, 4.0]:
        expected.tell(expected.ask(), value)
    assert contents(study) == contents(stock(path)) == contents(expected)


def test_a_rollback_leaves_no_trace_in_earlier_trials_or_distributions(path, reference):
    with BatchedSQLiteStorage(path) as storage:
        study, expected = create(storage), create(reference)
        for each in (expected, study):
            trial = each.ask()
            each.enqueue_trial({"x": 0.5})
        with suppress(KeyError), storage.transaction("s"):
            trial.suggest_int("x", 0, 9)
            trial.set_user_attr("undone", True)
            study.tell(trial, 1.0)
            study.ask().set_user_attr("undone", True)
            study.ask()
            raise KeyError
        for each in (expected, study):
            each.optimize(plain, n_trials=1)
    assert contents(study) == contents(stock(path)) == contents(expected)


def test_a_transaction_outlasts_a_close(path):
    with BatchedSQLiteStorage(path) as storage:
        study = create(storage)
        with storage.transaction("s"):
            study.optimize(plain, n_trials=2)
            storage.close()
            assert not stock(path).trials
    assert len(stock(path).trials) == 2


def test_a_copy_from_within_a_transaction_writes_its_trials(path):
    with BatchedSQLiteStorage(path) as storage:
        study = create(storage)
        with suppress(KeyError), storage.transaction("s"):
            restored = pickle.loads(pickle.dumps(study))
            raise KeyError
    with restored._storage:
        restored.optimize(plain, n_trials=2)
    assert contents(stock(path)) == contents(restored)


def test_ids_are_those_of_the_file(path):
    url = f"sqlite:///{path}"
    for name in ("deleted by Optuna", "a"):
        create(url, name).optimize(noted, n_trials=2)
    optuna.delete_study(study_name="deleted by Optuna", storage=url)
    for round_ in range(2):
        with BatchedSQLiteStorage(path) as storage:
            create(url, f"added meanwhile {round_}")
            studies = [create(storage, name) for name in ("b", "deleted", "a")]
            create(url, f"added later {round_}")
            for study in studies * 2:
                study.optimize(noted, n_trials=1)
                with suppress(KeyError), storage.transaction(study.study_name):
                    save_note(study.ask(), "rolled back")
                    storage.flush()
                    raise KeyError
            optuna.delete_study(study_name="deleted", storage=storage)
        assert ids(storage).items() <= ids(RDBStorage(url)).items()
    for name, n_trials in (("a", 6), ("b", 4)):
        study = create(url, name)
        assert notes(study) == [f"{name} {number}" for number in range(n_trials)]
        assert "rolled back" not in study._storage.get_study_system_attrs(study._study_id).values()


def test_the_note_of_a_lost_trial_does_not_pass_to_the_next(path):
    killed = path.with_name("killed.db")
    with BatchedSQLiteStorage(path) as storage:
        study = create(storage)
        study.optimize(noted, n_trials=1)
        noted(study.ask())
        storage.flush()
        shutil.copy(path, killed)
    assert notes(stock(path)) == ["s 0", "s 1"]
    stock(killed).optimize(plain, n_trials=1)
    assert notes(stock(killed)) == ["s 0", ""]


@pytest.mark.parametrize("opener", [BatchedSQLiteStorage, open_storage])
@pytest.mark.parametrize(
    "name",
    [
        "my%20study.db",
        "100%2525 %E6%95%B0+#.db",
        "v{SCHEMA_VERSION}.db",
        pytest.param("why%3F.db", marks=posix_only),
        pytest.param("link/../study.db", marks=posix_only),
    ],
)
def test_a_url_names_the_file_that_optuna_opens(tmp_path, monkeypatch, opener, name):
    monkeypatch.chdir(tmp_path)
    if name.startswith("link"):
        (tmp_path / "far/away").mkdir(parents=True)
        (tmp_path / "link").symlink_to("far/away")
    with opener(f"sqlite:///{name}") as storage:
        create(storage).optimize(plain, n_trials=2)
    assert isinstance(storage, BatchedSQLiteStorage)
    assert len(stock(name).trials) == 2


@pytest.mark.parametrize(
    "url", ["sqlite:///", "sqlite:///:memory:", "sqlite:///a.db?timeout=5", "db://me:s3cret@/x"]
)
def test_other_urls_are_refused(tmp_path, monkeypatch, url):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(ValueError, match="plain sqlite:/// URL") as caught:
        BatchedSQLiteStorage(url)
    assert "s3cret" not in str(caught.value)
    assert not list(tmp_path.iterdir())


def test_several_objectives(path, reference):
    def objective(trial):
        x = plain(trial)
        trial.set_constraint("limit", [x - 0.6, math.inf, -math.inf][trial.number % 3])
        return [(x, -x, 0), (math.inf, -math.inf, x), (-math.inf, x, x), (x, math.nan, x)][
            trial.number % 4
        ]

    def summary(study):
        best = [trial.number for trial in study.best_trials]
        return study.directions, study.metric_names, best, contents(study)

    for _ in range(2):
        with BatchedSQLiteStorage(path) as storage:
            for target in (reference, storage):
                study = create(target, directions=["maximize", "minimize", "maximize"])
                study.set_metric_names(["yield", "cost", "纯度"])
                study.optimize(objective, n_trials=5)
        assert summary(study) == summary(stock(path)) == summary(create(reference))
