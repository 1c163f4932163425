"""The cultural WOA study: feature weights for case-based reasoning on four UCI tables."""

import argparse
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.metrics import mean_absolute_percentage_error, root_mean_squared_error
from sklearn.model_selection import RepeatedKFold

from kelm_models import CBRRegressor, make_objective
from optuna_swarm import Problem, compare

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--data", type=Path, required=True, help="the folder with the four tables")
parser.add_argument("--trials", type=int, default=100 * 31, help="100 members, 30 iterations")
parser.add_argument("--repeats", type=int, default=10)
parser.add_argument("--quick", action="store_true")
arguments = parser.parse_args()
n_trials, repeats, n_jobs = (
    (8, 1, 1) if arguments.quick else (arguments.trials, arguments.repeats, -1)
)

SAMPLERS = ["cwoa", "ga", "de", "woa"]


def as_problem(objective):
    """The weights as a point in a box, so that the search needs no study."""
    names = list(objective.distributions)
    return Problem(
        lambda weights: objective.evaluate(dict(zip(names, weights, strict=True))),
        [(0, 1)] * len(names),
    )


def retaining(model, queries):
    """Each query joins the cases with its predicted outcome, as in the paper."""
    predicted = []
    for query in queries[:, None]:
        predicted.append(model.predict(query)[0])
        model.retain(query)
    return np.array(predicted)


rows = []
for name in ("airfoil", "slump", "concrete", "qsar_aquatic"):
    table = pd.read_csv(arguments.data / f"{name}.csv", nrows=100 if arguments.quick else None)
    table = table.drop(columns=["slump_cm", "flow_cm"], errors="ignore").to_numpy()
    X, y = table[:, :-1], table[:, -1]
    for seed, (train, test) in enumerate(RepeatedKFold(n_repeats=repeats, random_state=0).split(X)):
        objective = make_objective("cbr", X[train], y[train], cv=10)
        options = {"variant": "published", "population_size": 100, "n_jobs": n_jobs}
        outcome = compare(
            as_problem(objective), SAMPLERS, n_trials=n_trials, seeds=[seed], **options
        )
        models = {
            result.run.entrant.label: objective.estimator(
                dict(zip(objective.distributions, result.params.values(), strict=True))
            )
            for result in outcome.runs
        }
        for label, model in (models | {"equal weights": CBRRegressor()}).items():
            model.fit(X[train], y[train])
            for retains, predicted in enumerate(
                (model.predict(X[test]), retaining(model, X[test]))
            ):
                rmse = root_mean_squared_error(y[test], predicted)
                mape = 100 * mean_absolute_percentage_error(y[test], predicted)
                rows.append([name, bool(retains), label, rmse, mape])

results = pd.DataFrame(rows, columns=["table", "retains", "weights", "rmse", "mape"])
summary = results.groupby(["table", "weights", "retains"], sort=False).agg(["mean", "std"])
print(summary.round(3).to_string())
