"""Tune a hybrid KELM in two ways: as an estimator, and in a study of your own."""

import optuna
from sklearn.datasets import load_diabetes
from sklearn.model_selection import train_test_split

from kelm_models import TunedRegressor, make_objective
from optuna_swarm import NGOSampler

optuna.logging.set_verbosity(optuna.logging.WARNING)
X, y = load_diabetes(return_X_y=True, as_frame=True)
X_train, X_test, y_train, y_test = train_test_split(X, y, random_state=0)

tuned = TunedRegressor("hkelm", sampler="dbo", n_trials=100).fit(X_train, y_train)
print(f"TunedRegressor: R2 = {tuned.score(X_test, y_test):.3f} with {tuned.best_params_}")

objective = make_objective("hkelm", X_train, y_train, cv=5)
study = optuna.create_study(sampler=NGOSampler(n_trials=100, seed=0))
study.optimize(objective, n_trials=100)
model = objective.estimator(study.best_params).fit(X_train, y_train)
print(f"Own study:      R2 = {model.score(X_test, y_test):.3f} with {study.best_params}")
