"""Running ``kelm`` as a process of its own, and looking into its study meanwhile."""

import json
import sqlite3
import subprocess
import sys
from contextlib import closing, contextmanager
from pathlib import Path

import optuna

TUNE = "tune data.csv --target strength --model hkelm"


@contextmanager
def running(line, module="kelm_models", **options):
    command = [sys.executable, "-m", module, *line.split()]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen(command, **(pipes | options)) as process:
        try:
            yield process
        finally:
            process.kill()


def n_stored(run):
    if not Path(run, "study.db").exists():
        return 0
    with closing(sqlite3.connect(Path(run, "study.db"))) as connection:
        try:
            return connection.execute("SELECT count(*) FROM trials").fetchone()[0]
        except sqlite3.OperationalError:  # no tables yet
            return 0


def stored_trials(run):
    study = optuna.load_study(study_name=None, storage=f"sqlite:///{run}/study.db")
    return [(t.number, t.state, t.params, t.value, t.user_attrs) for t in study.trials]


def metrics(run="run"):
    return json.loads(Path(run, "metrics.json").read_text())
