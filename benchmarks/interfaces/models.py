"""The estimators and the objectives."""

from functools import partial

import numpy as np
import optuna
from scipy.special import expit
from sklearn.base import clone
from sklearn.ensemble import StackingRegressor
from sklearn.kernel_ridge import KernelRidge
from sklearn.linear_model import Ridge
from sklearn.model_selection import cross_val_score
from sklearn.neighbors import KNeighborsClassifier, KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, MinMaxScaler, scale
from sklearn.svm import SVR
from threadpoolctl import threadpool_limits

import kelm_models as km
from benchmarks.interfaces.cases import measured, table


def random_layer(X):
    return expit(X @ np.random.default_rng(0).uniform(-1, 1, (X.shape[1], 100)))


RIDGE = KernelRidge(kernel="rbf")
PEERS = {
    "ELM": ("sigmoid layer, Ridge", make_pipeline(FunctionTransformer(random_layer), Ridge())),
    "KELM": ("KernelRidge", RIDGE),
    "DHKELM": ("StackingRegressor", StackingRegressor([("first", RIDGE)], RIDGE)),
    "CBR": ("KNeighbors", make_pipeline(MinMaxScaler(), KNeighborsRegressor(3))),
}


def estimators(data):
    def case(name, kind, step, n_rows):
        X, y = table(n_rows)
        ours, peer, peer_y = getattr(km, name + kind)(), clone(PEERS[name][1]), y
        if kind == "Classifier":  # a peer that has no classifier fits the two classes as numbers
            y = peer_y = (y > np.median(y)).astype(int)
            if name == "CBR":
                peer = make_pipeline(MinMaxScaler(), KNeighborsClassifier(3))
        if step == "fit":
            return partial(ours.fit, X, y), partial(peer.fit, X, peer_y)
        new = X[:1] if step == "predict 1 row" else X + 0.1
        return partial(ours.fit(X, y).predict, new), partial(peer.fit(X, peer_y).predict, new)

    def tuned(n_rows):
        X, y = table(n_rows)
        model = km.TunedRegressor(n_trials=1).fit(X, y)
        return partial(model.predict, X[:1]), partial(clone(RIDGE).fit(X, y).predict, X[:1])

    steps = [("Regressor", step) for step in ("fit", "predict", "predict 1 row")]
    steps += [("Classifier", "fit"), ("Classifier", "predict")]
    cases = [
        (f"{name}{kind} {step}", PEERS[name][0], 300, partial(case, name, kind, step))
        for name in PEERS
        for kind, step in steps
    ]
    return measured([*cases, ("TunedRegressor (auto) predict 1 row", "KernelRidge", 300, tuned)])


def objectives(data):
    peers = {"elm": PEERS["ELM"], "kelm": PEERS["KELM"]}
    peers |= {"hkelm": PEERS["KELM"], "dhkelm": PEERS["DHKELM"], "dhkelm-ae": PEERS["KELM"]}
    peers |= {"cbr": PEERS["CBR"], "svm": ("SVR", SVR(gamma=0.1))}
    usual = {"gamma": 0.1, "mix": 0.7, "degree": 2, "depth": 2, "width": 100, "epsilon": 0.1}
    usual |= {"width_1": 20, "width_2": 20}

    def case(model, n_rows):
        X, y = table(n_rows)
        objective = km.make_objective(model, X, y)
        params = {name: usual.get(name, 1.0) for name in objective.distributions}
        ours = partial(objective, optuna.trial.FixedTrial(params))
        return ours, partial(cross_val_score, peers[model][1], X, scale(y), cv=objective.folds)

    with threadpool_limits(1):
        return measured([(model, peers[model][0], 200, partial(case, model)) for model in peers])
