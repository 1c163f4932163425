"""Evaluations, whole searches, comparisons and the storing of a trial, each beside its peer."""

import itertools
import tempfile
import time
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
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.kernel_ridge import KernelRidge
from sklearn.metrics import root_mean_squared_error
from sklearn.metrics.pairwise import euclidean_distances
from sklearn.model_selection import KFold, cross_val_score, train_test_split
from sklearn.neighbors import KNeighborsRegressor
from sklearn.preprocessing import StandardScaler, minmax_scale, scale
from sklearn.svm import SVC
from threadpoolctl import threadpool_limits

from benchmarks.common import fastest_in_turns, markdown_table, run_chosen, run_python, seconds
from benchmarks.tables import load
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


def peer_search(folder):
    space = {
        "alpha": FloatDistribution(1e-6, 1e3, log=True),
        "gamma": FloatDistribution(1e-4, 1e2, log=True),
    }
    sampler = optuna.samplers.TPESampler(seed=0)
    url = f"sqlite:///{folder}/peer.db"
    study = optuna.create_study(storage=url, sampler=sampler, direction="maximize")
    ridge = KernelRidge(kernel="rbf")
    return OptunaSearchCV(ridge, space, cv=FOLDS, n_trials=300, scoring=RMSE, study=study)


def search(data):
    X, y = load("airfoil", data)
    X, X_test, y, y_test = train_test_split(X, minmax_scale(y), test_size=0.3, random_state=42)
    scaler = StandardScaler().fit(X)
    with tempfile.TemporaryDirectory() as folder:
        peer = peer_search(folder)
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


def seconds_to_reach(goal, X, y, storage):
    start, reached = time.perf_counter(), [np.inf]

    def note(study):
        if study.trials and study.best_value <= goal:
            reached.append(time.perf_counter() - start)

    TunedRegressor(cv=FOLDS, storage=storage).fit(X, y, progress=note)
    return min(reached)


def reaching(data):
    rows = []
    for name in ("airfoil", "concrete"):
        times = []
        for seed in range(3):
            X, _, y, _ = train_test_split(*load(name, data), test_size=0.3, random_state=seed)
            with tempfile.TemporaryDirectory() as folder:
                peer = peer_search(folder)
                slow = seconds(partial(peer.fit, scale(X), y - y.mean()))
                times.append([slow, seconds_to_reach(-peer.best_score_, X, y, f"{folder}/own.db")])
        slow, fast = np.mean(times, axis=0)
        rows.append([name, slow, fast, slow / fast])
    return markdown_table(
        ["Table", "OptunaSearchCV, s", "auto reaches its error, s", "Ratio"], rows
    )


def cbr(data):
    rows = []
    for name in ("slump", "qsar_aquatic", "concrete", "airfoil"):
        X, y = load(name, data)
        objective = make_objective("cbr", X, y, cv=FOLDS)
        weights = np.random.default_rng(0).random(X.shape[1])
        trial = optuna.trial.FixedTrial(dict(zip(objective.distributions, weights, strict=True)))
        points = minmax_scale(X) * np.sqrt(weights)
        peer = partial(cross_val_score, KNeighborsRegressor(3), points, y, cv=FOLDS, scoring=RMSE)
        with threadpool_limits(1):
            slow, fast = fastest_in_turns([peer, partial(objective, trial)], rounds=50)
        rows.append([name, len(y), 1e3 * slow, 1e3 * fast, slow / fast])
    return markdown_table(["Table", "Rows", "Peer, ms", "Ours, ms", "Ratio"], rows)


def svm(data):
    news = pd.read_csv(data / "news_zh.csv").groupby("label").head(200)
    X = TfidfVectorizer(analyzer="char", ngram_range=(1, 2), min_df=2).fit_transform(news["text"])
    params, y, start = {"C": 10.0, "gamma": 0.3}, news["label"].to_numpy(str), time.perf_counter()
    objective = make_objective("svm", X, y, cv=FOLDS)
    once = time.perf_counter() - start
    (fast,) = fastest_in_turns([partial(objective.evaluate, params)], rounds=3)
    start = time.perf_counter()
    accuracy = cross_val_score(SVC(**params), X, y, cv=FOLDS).mean()
    slow = time.perf_counter() - start
    assert np.isclose(1 - accuracy, objective.evaluate(params), atol=2e-3)
    return markdown_table(
        ["Peer, s", "Ours, s", "Ratio", "Our set-up, s"], [[slow, fast, slow / fast, once]]
    )


def comparing(data):
    """The evaluations alone are timed on every fifth trial's parameters, and scaled up."""
    with tempfile.TemporaryDirectory() as folder:
        command = ["-m", "kelm_models", "compare", data / "airfoil.csv", "--target", "last"]
        command += ["--samplers", "dbo", "ngo", "woa", "acode", "random"]
        one, two = (run_python(*command, "--jobs", n, "--out", f"{folder}/{n}")[0] for n in (1, 2))
        tables = (pd.read_csv(f"{folder}/{n}/results.csv").drop(columns="seconds") for n in (1, 2))
        assert next(tables).equals(next(tables))
        paths = Path(folder).glob("1/studies/*.db")
        studies = [optuna.load_study(study_name=None, storage=f"sqlite:///{p}") for p in paths]
        params = [trial.params for study in studies for trial in study.trials]
    X, _, y, _ = train_test_split(*load("airfoil", data), test_size=0.2, random_state=0)
    objective = make_objective("hkelm", X, y)
    with threadpool_limits(1):
        alone = 5 * seconds(lambda: list(map(objective.evaluate, params[::5])))
    header = ["One core, s", "Two cores, s", "Ratio", "Evaluations alone, s", "One core / those"]
    return markdown_table(header, [[one, two, one / two, alone, one / alone]])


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
    parts = evaluation, search, reaching, cbr, svm, comparing, storing
    run_chosen({part.__name__: part for part in parts}, __doc__)
