"""The NGO-DHKELM study: a gas turbine's NOx, one step ahead, split 70/15/15 in time order."""

import argparse
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.metrics import r2_score, root_mean_squared_error
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from kelm_models import DHKELMRegressor, ELMRegressor, KELMRegressor, make_objective
from optuna_swarm import compare

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--data", type=Path, required=True, help="the folder with gas_turbine.csv")
parser.add_argument("--trials", type=int, default=20 + 40 * 30, help="20 members, 30 iterations")
parser.add_argument("--seeds", type=int, default=3)
parser.add_argument("--quick", action="store_true")
arguments = parser.parse_args()
n_trials, seeds, n_jobs = (12, 1, 1) if arguments.quick else (arguments.trials, arguments.seeds, -1)

table = pd.read_csv(arguments.data / "gas_turbine.csv", nrows=1000 if arguments.quick else None)
nox = table["nox_mg_m3"]
# Every column a step earlier, and the target's two steps before that.
X = np.column_stack([table.shift(1), nox.shift(2), nox.shift(3)])[3:]
y, previous = nox.to_numpy()[3:], nox.shift(1).to_numpy()[3:]
train, validation, test = np.split(np.arange(len(y)), [int(0.7 * len(y)), int(0.85 * len(y))])


def scored(name, predicted):
    errors = {
        "rmse": root_mean_squared_error(y[test], predicted),
        "r2": r2_score(y[test], predicted),
    }
    return {"model": name} | errors


def tested(name, model):
    return scored(name, model.fit(X[train], y[train]).predict(X[test]))


rows = [scored("persistence", previous[test])]
for name, model in {
    "ELM": ELMRegressor(),
    "KELM": KELMRegressor(),
    "DHKELM": DHKELMRegressor(),
}.items():
    rows.append(tested(f"{name}, untuned", make_pipeline(StandardScaler(), model)))

# The search sees a sample of the training and validation rows. The article stacks in-sample.
known = np.concatenate([train, validation])
params = {"C": (1e-3, 1e3), "poly_scale": 1.0, "stacking": "in_sample"}
objective = make_objective(
    "dhkelm", X[known], y[known], cv=[(train, validation)], params=params, search_rows=1000
)
outcome = compare(
    objective,
    ["ngo:published", "ngo"],
    n_trials=n_trials,
    seeds=seeds,
    name="dhkelm",
    n_jobs=n_jobs,
)
for result in outcome.runs:
    if result.run.entrant.name == "ngo":
        rows.append(
            tested(f"DHKELM, {result.run.entrant.label}", objective.estimator(result.params))
        )
print(outcome)
print(
    pd.DataFrame(rows).groupby("model", sort=False).agg(["mean", "min", "max"]).round(3).to_string()
)
