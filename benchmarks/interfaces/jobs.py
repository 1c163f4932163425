"""The functions behind the commands, with default settings, beside a script for the same job."""

import shutil
from functools import cache, partial

import numpy as np
import pandas as pd
from catboost import CatBoostRegressor
from lightgbm import LGBMRegressor
from scipy.optimize import differential_evolution
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.metrics import root_mean_squared_error
from sklearn.model_selection import cross_val_predict, train_test_split

import kelm_models as km
from benchmarks.interfaces.cases import (
    FRESH_PATHS,
    frame,
    measured,
    saved,
    series,
    table,
    table_run,
)

CATBOOST = partial(CatBoostRegressor, verbose=0, allow_writing_files=False)
STEPS, LAGS = range(1, 13), range(24)


def validated_catboost(X, y):
    """Five folds and a last fit, which a validation score and intervals need."""
    cross_val_predict(CATBOOST(), X, y)
    return CATBOOST().fit(X, y)


def tables(data):
    run = table_run(1000)
    # A Gaussian process is the nearest model that gives each row an interval.
    process = GaussianProcessRegressor(alpha=0.1).fit(*table(800))

    def tuning(n_rows):
        rows = frame(n_rows)
        learned, _ = train_test_split(rows.to_numpy(), test_size=0.2)
        peer = partial(validated_catboost, learned[:, :-1], learned[:, -1])
        return lambda: km.tune_table(rows, target="y", out=next(FRESH_PATHS)), peer

    def fitting(n_rows):
        X, y = table(n_rows)
        return partial(km.TunedRegressor().fit, X, y), partial(validated_catboost, X, y)

    def with_intervals(path):
        rows = pd.read_csv(path)
        mean, deviation = process.predict(rows.to_numpy()[:, :-1], return_std=True)
        return rows.assign(prediction=mean, lower=mean - deviation, upper=mean + deviation)

    def predicting(n_rows):
        path, out, other = saved(frame(n_rows)), *(next(FRESH_PATHS) for _ in range(2))
        return partial(km.predict_table, run, path, out=out), lambda: with_intervals(path).to_csv(
            other
        )

    def scoring(n_rows):
        def peer():
            return root_mean_squared_error(*with_intervals(path)[["y", "prediction"]].T.to_numpy())

        return partial(km.score_table, run, path := saved(frame(n_rows))), peer

    def updating(n_rows):
        own, new = table_run(n_rows), frame(n_rows // 50)

        def ours():
            km.update_run(shutil.copytree(own, next(FRESH_PATHS)), new)

        return ours, partial(CATBOOST().fit, *table(n_rows * 82 // 100))

    def designing(n_rows):
        model = km.load_model(own := table_run(n_rows))

        def loss(x):
            return -np.squeeze(model.predict(np.atleast_2d(x.T)))

        options = {"vectorized": True, "updating": "deferred", "seed": 0}
        peer = partial(differential_evolution, loss, [(-1.7, 1.7)] * 9, **options)
        return partial(km.design_table, own, maximize="y"), peer

    validated, gaussian = "CatBoost, 5 folds and a fit", "Gaussian process"
    return measured(
        [
            ("tune_table", validated, 300, tuning),
            ("TunedRegressor fit", validated, 300, fitting),
            ("predict_table", gaussian, 2000, predicting),
            ("score_table", gaussian, 2000, scoring),
            ("update_run, 2% more rows", "one CatBoost fit", 300, updating),
            ("design_table", "differential_evolution, vectorised", 300, designing),
        ]
    )


def lagged(rows):
    hours, columns = rows["time"].dt.hour, rows[["load", "y"]]
    return np.column_stack([hours, *(columns.shift(lag) for lag in LAGS)])


def lightgbm_by_step(rows):
    X, y = lagged(rows), rows["y"].to_numpy()
    return [LGBMRegressor(verbose=-1).fit(X[:-step], y[step:] - y[:-step]) for step in STEPS]


def forecasts(data):
    def tuned(rows):
        km.tune_table(rows, target="y", horizon="1:12", out=(run := next(FRESH_PATHS)))
        return run

    @cache
    def updated(n_rows):
        """The first update also learns the test period, so the second is the usual one."""
        km.update_run(run := tuned(series(n_rows)[:-48]), series(n_rows)[-48:-24])
        return run

    def tuning(n_rows):
        rows = series(n_rows)
        return partial(tuned, rows), partial(lightgbm_by_step, rows[: n_rows * 4 // 5])

    def predicting(n_rows):
        model, peers = km.load_model(updated(1000)), lightgbm_by_step(series(1000))
        rows = series(n_rows)

        def peer():
            X = lagged(rows)
            return [own.predict(X) for own in peers]

        return partial(model.predict_frame, rows), peer

    def updating(n_rows):
        run, rows = updated(n_rows), series(n_rows)

        def ours():
            km.update_run(shutil.copytree(run, next(FRESH_PATHS)), rows[-24:])

        return ours, partial(lightgbm_by_step, rows)

    peer = "LightGBM for each step"
    return measured(
        [
            ("tune_table, 12 steps", peer, 1000, tuning),
            ("predict_frame, 12 steps", peer, 500, predicting),
            ("update_run, a day", peer, 1000, updating),
        ]
    )
