"""The DBO-DHKELM study: airfoil noise by an ELM, a KELM and a tuned hybrid KELM."""

import argparse
from pathlib import Path

import pandas as pd
from sklearn.metrics import mean_absolute_error, r2_score, root_mean_squared_error
from sklearn.model_selection import train_test_split
from sklearn.preprocessing import minmax_scale

from kelm_models import ELMRegressor, KELMRegressor, make_objective
from optuna_swarm import compare

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--data", type=Path, required=True, help="the folder with airfoil.csv")
parser.add_argument("--out", type=Path, help="a folder for the report, in which the run resumes")
parser.add_argument("--trials", type=int, default=30 * 51, help="30 members, 50 iterations")
parser.add_argument("--quick", action="store_true")
arguments = parser.parse_args()
n_trials, seeds, n_jobs = (12, 2, 1) if arguments.quick else (arguments.trials, 10, -1)

# The article scales the whole table before it splits it.
table = minmax_scale(pd.read_csv(arguments.data / "airfoil.csv"))
X, X_test, y, y_test = train_test_split(table[:, :-1], table[:, -1], test_size=0.3, random_state=42)


def tested(name, model):
    predicted = model.fit(X, y).predict(X_test)
    measures = {"rmse": root_mean_squared_error, "mae": mean_absolute_error, "r2": r2_score}
    return {"model": name} | {key: measure(y_test, predicted) for key, measure in measures.items()}


ranges = {"C": (1e-3, 1e3), "gamma": (1e-3, 1e3), "poly_scale": "gamma"}
objective = make_objective("hkelm", X, y, params=ranges)
samplers = ["dbo:published", "pso:published", "gwo:published", "dbo"]
outcome = compare(
    objective,
    samplers,
    n_trials=n_trials,
    seeds=seeds,
    name="hkelm",
    out=arguments.out,
    n_jobs=n_jobs,
)
print(outcome)

rows = [
    tested("ELM, 50 nodes", ELMRegressor(width=50, C=None, random_state=s)) for s in range(seeds)
]
rows += [tested("KELM, C=100, gamma=1", KELMRegressor(C=100, gamma=1))] * seeds
rows += [
    tested(f"hybrid, {r.run.entrant.label}", objective.estimator(r.params)) for r in outcome.runs
]
print(pd.DataFrame(rows).groupby("model", sort=False).agg(["mean", "std"]).round(4).to_string())
