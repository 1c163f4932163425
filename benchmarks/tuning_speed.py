"""One evaluation, a whole search and the storing of a trial, each beside its peer."""

import itertools
import tempfile
import tracemalloc
import warnings
from functools import partial
from pathlib import Path

import numpy as np
import optuna
import pandas as pd
from optuna.distributions import FloatDistribution
from optuna_integration import OptunaSearchCV
from sklearn.datasets import make_friedman1
from sklearn.kernel_ridge import KernelRidge
from sklearn.metrics import root_mean_squared_error
from sklearn.metrics.pairwise import euclidean_distances
from sklearn.model_selection import KFold, cross_val_score, train_test_split
from sklearn.preprocessing import StandardScaler, minmax_scale, scale
from threadpoolctl import threadpool_limits

from benchmarks.common import fastest_in_turns, markdown_table, run_chosen, seconds
from kelm_models import TunedRegressor, make_objective
from optuna_swarm import BatchedSQLiteStorage

FOLDS = KFold(5, shuffle=True, random_state=0)
RMSE = "neg_root_mean_squared_error"
PARAMS = {"C": 100.0, "gamma": 0.1, "mix": 0.7, "degree": 3}


def peer_evaluation(distances, products, y):
    """The peer too keeps its distances and inner products between evaluations."""
    base = products + 1
    kernel = 0.7 * np.exp(-0.1 * distances) + 0.3 * base * base * base
    ridge = KernelRidge(alpha=0.01, kernel="precomputed")
    return -cross_val_score(ridge, kernel, y - y.mean(), cv=FOLDS, scoring=RMSE).mean()


def evaluation(data):
    rows = []
    for n_rows in (300, 1000, 3000):
        X, y = make_friedman1(n_rows, 8, noise=1, random_state=0)
        Z = scale(X)
        with threadpool_limits(1):
            tracemalloc.start()
            objective = make_objective("hkelm", X, y, cv=FOLDS)
            ours = partial(objective, optuna.trial.FixedTrial(PARAMS))
            value = ours()
            matrices = tracemalloc.get_traced_memory()[1] / (8 * n_rows**2)
            tracemalloc.stop()
            peer = partial(peer_evaluation, euclidean_distances(Z, squared=True), Z @ Z.T / 8, y)
            assert np.isclose(value, peer(), rtol=1e-3)  # the peer centres once, not per fold
            slow, fast = fastest_in_turns([peer, ours], rounds=9)
        rows.append([n_rows, 1e3 * slow, 1e3 * fast, slow / fast, matrices])
    return markdown_table(["Rows", "Peer, ms", "Ours, ms", "Ratio", "Peak n-by-n matrices"], rows)


def search(data):
    table = pd.read_csv(data / "airfoil.csv").to_numpy()
    X, y = table[:, :-1], minmax_scale(table[:, -1])
    X, X_test, y, y_test = train_test_split(X, y, test_size=0.3, random_state=42)
    scaler = StandardScaler().fit(X)
    space = {
        "alpha": FloatDistribution(1e-6, 1e3, log=True),
        "gamma": FloatDistribution(1e-4, 1e2, log=True),
    }
    with tempfile.TemporaryDirectory() as folder:
        sampler = optuna.samplers.TPESampler(seed=0)
        url = f"sqlite:///{folder}/peer.db"
        study = optuna.create_study(storage=url, sampler=sampler, direction="maximize")
        peer = OptunaSearchCV(
            KernelRidge(kernel="rbf"), space, cv=FOLDS, n_trials=300, scoring=RMSE, study=study
        )
        slow = seconds(partial(peer.fit, scaler.transform(X), y - y.mean()))
        predicted = peer.predict(scaler.transform(X_test)) + y.mean()
        rows = [["OptunaSearchCV, TPE", slow, 1.0, root_mean_squared_error(y_test, predicted)]]
        for name in ("dbo", "ngo", "woa", "cwoa", "acode"):
            ours = TunedRegressor(
                "hkelm", sampler=name, n_trials=300, storage=f"{folder}/{name}.db"
            )
            fast = seconds(partial(ours.fit, X, y))
            error = root_mean_squared_error(y_test, ours.predict(X_test))
            rows.append([f"hkelm, {name}", fast, slow / fast, error])
    return markdown_table(["Search", "Seconds", "Ratio", "Test RMSE"], rows)


class NoSearch(optuna.samplers.RandomSampler):
    """Costs nothing, so that a trial's time is that of Optuna and the storage."""

    def sample_independent(self, study, trial, param_name, param_distribution):
        return 1 / (1 + trial.number)


def store_trials(storage, n_params, n_trials):
    """Seconds per trial, up to and including the last write."""
    study = optuna.create_study(storage=storage, sampler=NoSearch())

    def work():
        study.optimize(
            lambda t: sum(t.suggest_float(f"x{i}", 0, 1) for i in range(n_params)), n_trials
        )
        if isinstance(storage, BatchedSQLiteStorage):
            storage.close()

    return seconds(work) / n_trials


def storing(data):
    rows = []
    with tempfile.TemporaryDirectory() as folder:
        paths = (Path(folder, f"{index}.db") for index in itertools.count())
        for n_params in (5, 30):
            slow = min(store_trials(f"sqlite:///{next(paths)}", n_params, 100) for _ in range(3))
            fast = min(
                store_trials(BatchedSQLiteStorage(next(paths)), n_params, 100) for _ in range(3)
            )
            rows.append([n_params, 1e3 * slow, 1e3 * fast, slow / fast])
    return markdown_table(["Parameters", "Stock, ms", "Batched, ms", "Ratio"], rows)


if __name__ == "__main__":
    warnings.simplefilter("ignore", optuna.exceptions.ExperimentalWarning)
    warnings.filterwarnings("ignore", module="optuna.terminator")
    run_chosen({"evaluation": evaluation, "search": search, "storing": storing}, __doc__)
