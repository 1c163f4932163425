"""Several processes on one study, with one of them killed in the middle of a trial."""

import json
import os
import socket
import subprocess
import sys
import uuid
from contextlib import ExitStack
from pathlib import Path

import optuna
import pandas as pd
import pytest
import sqlalchemy
from optuna.trial import TrialState

from kelm_models.tuning.tuner import BATCH_SIZE
from optuna_swarm import open_storage
from tests.cli.processes import TUNE, running
from tests.environment import ROOT, require, wait_until
from tests.models.tables import wavy
from tests.swarm.studies import points, sphere, typical_best

WORKER = """
import sys, time, optuna, optuna_swarm
from tests.swarm.studies import sphere

location, role, heartbeat = sys.argv[1:]
opening = optuna_swarm.open_storage(location, shared=True)
storage = opening.__enter__()
if heartbeat == "True":
    storage = optuna.storages.RDBStorage(
        location, heartbeat_interval=1, grace_period=4,
        heartbeat_stale_trial_callback=optuna.storages.RetryHeartbeatStaleTrialCallback(),
    )
study = optuna.load_study(study_name="s", storage=storage, sampler=optuna_swarm.WOASampler(seed=0))

def objective(trial):
    value = sphere(trial)
    if role == "victim":
        trial.set_user_attr("victim", True)
        time.sleep(600)
    time.sleep(0.1 if heartbeat == "True" else 0.01)
    print(trial.number, repr(value))
    return value

study.optimize(objective, n_trials=70)
"""


def shared_storage(location):
    with open_storage(location, shared=True) as storage:  # a shared storage needs no closing
        return storage


@pytest.fixture
def postgres():
    """The URL of an empty database."""
    server = os.environ.get("TEST_POSTGRES_URL")
    require(server, "needs a PostgreSQL server's URL in TEST_POSTGRES_URL")
    name = f"test_{uuid.uuid4().hex}"
    engine = sqlalchemy.create_engine(server, isolation_level="AUTOCOMMIT")
    with engine.connect() as connection:
        connection.exec_driver_sql(f"CREATE DATABASE {name}")
        yield engine.url.set(database=name).render_as_string(hide_password=False)
        connection.exec_driver_sql(f"DROP DATABASE {name} WITH (FORCE)")
    engine.dispose()


@pytest.fixture
def location(request, tmp_path):
    is_journal = request.param == "journal"
    return str(tmp_path / "study.log") if is_journal else request.getfixturevalue("postgres")


@pytest.mark.parametrize(
    ("location", "heartbeat"),
    [("journal", False), ("postgres", False), ("postgres", True)],
    indirect=["location"],
)
@pytest.mark.slow
def test_four_samplers_with_one_seed(location, heartbeat):
    study = optuna.create_study(study_name="s", storage=shared_storage(location))
    with ExitStack() as stack:
        workers = []
        for role in ("victim", "worker", "worker", "worker"):
            command = [sys.executable, "-c", WORKER, location, role, str(heartbeat)]
            worker = subprocess.Popen(command, cwd=ROOT, stdout=subprocess.PIPE, text=True)
            stack.callback(stack.enter_context(worker).kill)
            workers.append(worker)
        wait_until(lambda: any("victim" in t.user_attrs for t in study.get_trials(False)))
        workers[0].kill()
        lines = [line for w in workers[1:] for line in w.communicate(timeout=200)[0].splitlines()]
    complete = study.get_trials(states=[TrialState.COMPLETE])
    assert sorted(f"{trial.number} {trial.value!r}" for trial in complete) == sorted(lines)
    assert len({tuple(trial.params.values()) for trial in complete}) == 210
    (lost,) = (trial for trial in study.trials if trial.state != TrialState.COMPLETE)
    assert lost.state == (TrialState.FAIL if heartbeat else TrialState.RUNNING)
    assert len(set(points(study))) == 211 - heartbeat  # a retry repeats the lost point
    assert study.best_value < typical_best("random", sphere, 210)


@pytest.mark.parametrize(
    ("location", "sampler"),
    [("journal", "random"), ("postgres", "dbo")],
    indirect=["location"],
)
@pytest.mark.slow
def test_four_commands_share_one_budget(location, sampler, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    X, y = wavy(1200)
    pd.DataFrame(X).assign(strength=y).to_csv("data.csv", index=False)
    line = f"{TUNE} --out run --trials 200 --jobs 1 --sampler {sampler} --storage {location}"
    with ExitStack() as stack:
        victim, *others = (stack.enter_context(running(line)) for _ in range(4))
        assert victim.stdout.readline().startswith("Read")
        storage = shared_storage(location)
        wait_until(storage.get_all_studies)
        study = optuna.load_study(study_name=None, storage=storage)
        wait_until(lambda: len(study.get_trials(False, [TrialState.COMPLETE])) > 40)
        before = study.get_trials(states=[TrialState.COMPLETE])
        victim.kill()
        printed = "".join(text for worker in others for text in worker.communicate(timeout=300))
        assert [worker.returncode for worker in others] == [0, 0, 0], printed
    complete = study.get_trials(states=[TrialState.COMPLETE])
    assert all(trial in complete for trial in before)
    assert 200 <= len(complete) <= len(study.trials) < 200 + 4 * BATCH_SIZE
    assert len({tuple(trial.params.values()) for trial in complete}) == len(complete)
    assert json.loads(Path("run/metrics.json").read_text())["best_params"] == study.best_params
    if "://" in location:
        password = sqlalchemy.make_url(location).password
        assert password not in printed
        assert not any(password.encode() in path.read_bytes() for path in Path("run").iterdir())


@pytest.mark.parametrize(
    "option",
    [
        "--storage postgresql://me:s3c@ret7@127.0.0.1:{port}/db",
        "--storage postgresql://127.0.0.1:{port}/db?user=me&password=s3c@ret7",
        "--storage nosuchdb://me:s3cret7@127.0.0.1/db",
        "--storag=postgresql://me:s3cret7@127.0.0.1/db",
    ],
)
def test_errors_do_not_show_the_password(option):
    with socket.socket() as closed:  # bound and not listening, so it refuses every connection
        closed.bind(("127.0.0.1", 0))
        option = option.format(port=closed.getsockname()[1])
        with running(f"demo {option}") as process:
            output, error = process.communicate()
    assert process.returncode == 1
    assert len(error.splitlines()) == 1
    assert "s3c" not in output + error and "ret7" not in output + error
