"""The ACODE study: three test functions, and an SVM for Chinese news."""

import argparse
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.feature_extraction.text import TfidfVectorizer

from kelm_models import make_objective
from optuna_swarm import ACODESampler, DESampler, Problem, compare

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--data", type=Path, required=True, help="the folder with news_zh.csv")
parser.add_argument("--iterations", type=int, default=1000, help="of 100 members, on the functions")
parser.add_argument("--seeds", type=int, default=20, help="on the functions")
parser.add_argument("--svm-trials", type=int, default=20 * 101, help="20 members, 100 iterations")
parser.add_argument("--quick", action="store_true")
arguments = parser.parse_args()
sizes = 100 * (arguments.iterations + 1), arguments.seeds, arguments.svm_trials, 200, -1
n_trials, seeds, svm_trials, per_class, n_jobs = (20, 2, 6, 20, 1) if arguments.quick else sizes

FUNCTIONS = {
    "Sphere": (100, lambda x: (x**2).sum(1)),
    "Rastrigin": (5.12, lambda x: (x**2 + 10 - 10 * np.cos(2 * np.pi * x)).sum(1)),
    "Rosenbrock": (
        30,
        lambda x: (100 * (x[:, 1:] - x[:, :-1] ** 2) ** 2 + (1 - x[:, :-1]) ** 2).sum(1),
    ),
}


def published(size):
    options = {"variant": "published", "population_size": size}
    return [ACODESampler(**options), DESampler(mutation_factor=0.8, crossover_rate=0.8, **options)]


problems = {
    name: Problem(f, [(-bound, bound)] * 10, vectorized=True)
    for name, (bound, f) in FUNCTIONS.items()
}
options = {"n_trials": n_trials, "seeds": seeds, "n_jobs": n_jobs}
outcome = compare(problems, published(100), shifted=True, **options)
print(outcome.summary.drop(columns="model").to_string(index=False))
for tests in outcome.sampler_contests.values():
    print(f"{tests.title}:", *tests.findings())

by_label = pd.read_csv(arguments.data / "news_zh.csv").groupby("label")
train, test = by_label.head(per_class), by_label.tail(20)
terms = TfidfVectorizer(analyzer="char", ngram_range=(1, 2), min_df=2, sublinear_tf=True)
X, X_test = terms.fit_transform(train["text"]), terms.transform(test["text"])
objective = make_objective("svm", X, train["label"])
outcome = compare(objective, [*published(20), "acode"], n_trials=svm_trials, seeds=1, n_jobs=n_jobs)
# Untuned are libsvm's own defaults, and scikit-learn's gamma, which is near 1 for these rows.
chosen = {"untuned, gamma = 1 / features": {"C": 1, "gamma": 1 / X.shape[1]}}
chosen |= {"untuned, gamma = 1": {"C": 1, "gamma": 1}}
for label, params in (chosen | {r.run.entrant.label: r.params for r in outcome.runs}).items():
    accuracy = objective.estimator(params).fit(X, train["label"]).score(X_test, test["label"])
    print(f"SVM, {label}: validation {1 - objective.evaluate(params):.3f}, test {accuracy:.3f}")
