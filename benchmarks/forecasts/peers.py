"""The peers' forecasts, as a matrix with a row for each origin and a column for each step.

A peer learns from the targets up to the first test origin, and then forecasts from every origin.
"""

import numpy as np
import pandas as pd
from lightgbm import LGBMRegressor
from sklearn.impute import SimpleImputer
from sklearn.linear_model import RidgeCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from statsforecast.models import AutoETS

from benchmarks.forecasts.series import Series

STEPS = range(1, 13)
_LAGS, _ETS_WINDOW = 24, 1000


def by_series(frame: pd.DataFrame):
    return frame.groupby(frame.get("series", np.zeros(len(frame))), sort=False)


def actual(series: Series) -> np.ndarray:
    return np.column_stack([by_series(series.frame)["y"].shift(-step) for step in STEPS])


def seasonal_repeat(series: Series, cut) -> np.ndarray:
    known = by_series(series.frame.assign(y=by_series(series.frame)["y"].ffill()))["y"]
    return np.column_stack([known.shift(-step % series.season) for step in STEPS])


def auto_ets(series: Series, cut) -> np.ndarray:
    found = np.full((len(series.frame), len(STEPS)), np.nan)
    for _, own in by_series(series.frame):
        y, n_known = own["y"].ffill().bfill().to_numpy(), int((own["time"] <= cut).sum())
        # It takes no season of more than 24 steps.
        model = AutoETS(series.season if series.season <= 24 else 1)
        model.fit(y[:n_known][-5 * _ETS_WINDOW :])
        start = max(0, n_known - 5 * _ETS_WINDOW)
        for origin in range(n_known - 1, len(y)):
            found[own.index[origin]] = model.forward(y[start : origin + 1], len(STEPS))["mean"]
    return found


def _features(series: Series) -> pd.DataFrame:
    frame = series.frame
    inputs = frame.drop(columns=["time", "series"], errors="ignore")
    numbers = inputs.select_dtypes("number")
    past = by_series(frame)[list(numbers)]
    parts = [past.shift(lag) - numbers for lag in range(1, _LAGS)]
    parts.append(numbers.drop(columns="y"))
    if len(words := frame.select_dtypes(exclude=["number", "datetime"]).columns):
        parts.append(pd.get_dummies(frame[words]))
    if frame["time"].dtype.kind == "M":
        time = frame["time"].dt
        if series.season in (4, 12):
            parts.append(pd.get_dummies(time.month))
        else:
            for turns in (time.hour / 24 + time.minute / 1440, time.dayofweek / 7, time.month / 12):
                parts += [np.sin(2 * np.pi * turns), np.cos(2 * np.pi * turns)]
    return pd.concat(parts, axis=1).to_numpy(float)


def _for_each_step(series: Series, cut, make) -> np.ndarray:
    frame, X = series.frame, _features(series)
    y, found = frame["y"].to_numpy(), np.full((len(frame), len(STEPS)), np.nan)
    is_test = (frame["time"] >= cut).to_numpy()
    for step, changes in zip(STEPS, (actual(series) - y[:, None]).T, strict=True):
        is_learned = (by_series(frame)["time"].shift(-step) <= cut).to_numpy() & ~np.isnan(changes)
        model = make().fit(X[is_learned], changes[is_learned])
        found[is_test, step - 1] = y[is_test] + model.predict(X[is_test])
    return found


def ridge(series: Series, cut) -> np.ndarray:
    def make():
        return make_pipeline(SimpleImputer(), StandardScaler(), RidgeCV(np.logspace(-2, 5, 15)))

    return _for_each_step(series, cut, make)


def lightgbm(series: Series, cut) -> np.ndarray:
    return _for_each_step(series, cut, lambda: LGBMRegressor(n_jobs=1, verbose=-1))


PEERS = {"Seasonal": seasonal_repeat, "AutoETS": auto_ets, "Ridge": ridge, "LightGBM": lightgbm}
