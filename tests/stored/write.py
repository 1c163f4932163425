"""Write the fixtures of the present run format: ``python -m tests.stored.write``.

Run it once, after raising the format's version. Fixtures of a released format never change.
"""

from contextlib import chdir
from pathlib import Path

import numpy as np
import optuna
import pandas as pd

from kelm_models import compare_table, predict_table, tune_table, update_run
from kelm_models.runs.files import FORMAT_VERSION
from optuna_swarm import BatchedSQLiteStorage, NGOSampler

TABLE = {"target": "strength", "fill_down": "oven", "folds": 2}
MEMBERS = {"param": {"extra_trees": 0, "boosted_trees": 0, "neural_networks": 0}}
FORECAST = {"target": "flow", "horizon": "1:2", "series_column": "pump", "param": {"elm": 0}}
COMPARISON = TABLE | {"models": "kelm", "samplers": "dbo", "trials": 16, "jobs": 1}


def beam(trial):
    width, depth = trial.suggest_float("width", 1, 5), trial.suggest_int("depth", 1, 9)
    trial.set_constraint("slender", depth - 4 * width)
    return width * depth, -width * depth**3


def write_table_run(rng):
    oven, time = rng.choice([150, 180, 210], 12).repeat(4), rng.uniform(10, 60, 48).round(1)
    strength = (oven / 10 + 5 * np.log(time) + rng.normal(0, 0.3, 48)).round(2)
    ditto = np.where(np.arange(48) % 4, "", oven.astype(str))
    rows = pd.DataFrame({"oven": ditto, "minutes": time, "strength": strength})
    rows[:40].to_csv("first.csv", index=False)
    rows.to_csv("data.csv", index=False)
    tune_table("first.csv", out="run", trials=8, **TABLE, **MEMBERS)
    predict_table("run", "data.csv", out="before_update.csv")
    update_run("run", "data.csv")
    predict_table("run", "data.csv", out="after_update.csv")
    compare_table("data.csv", out="comparison", seeds=1, **COMPARISON)


def write_forecast(rng):
    months = pd.date_range("2020", periods=48, freq="MS").repeat(2)
    flow = np.tile([10, 300], 48) * (1 + np.sin(months.month / 2) / 4 + rng.normal(0, 0.02, 96))
    rows = pd.DataFrame({"month": months, "pump": ["A", "B"] * 48, "flow": flow.round(2)})
    rows[:-4].to_csv("series.csv", index=False)
    rows[-4:].to_csv("later.csv", index=False)
    tune_table("series.csv", out="forecast", trials=8, **FORECAST)
    predict_table("forecast", "later.csv", out="forecasts.csv")


def write_study():
    with BatchedSQLiteStorage("sampler.db") as storage:
        sampler = NGOSampler(seed=1, n_trials=30, population_size=4, variant="unbiased")
        options = {"study_name": "s", "directions": ["minimize"] * 2}
        optuna.create_study(storage=storage, sampler=sampler, **options).optimize(beam, 14)


if __name__ == "__main__":
    (folder := Path(__file__).with_name(f"format_{FORMAT_VERSION}")).mkdir()
    with chdir(folder):
        write_table_run(np.random.default_rng(0))
        write_forecast(np.random.default_rng(0))
        write_study()
    # Each page holds a copy of Plotly, and is written anew by any command.
    for path in (*folder.rglob("*.html"), *folder.rglob("*.lock")):
        path.unlink()
