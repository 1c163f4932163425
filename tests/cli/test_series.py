"""Time series: nothing from the future may reach a forecast."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.metrics import root_mean_squared_error

from kelm_models import load_model
from kelm_models.features.split_data import SplitData
from kelm_models.io.dataset import Dataset
from kelm_models.options import DataOptions
from tests.cli.processes import metrics

TUNE = "tune data.csv --target level --out run --model kelm --trials 24"


@pytest.fixture
def series(tmp_path, monkeypatch):
    """Hourly, with a gap of five hours. The level follows the valve of two hours before."""
    monkeypatch.chdir(tmp_path)
    rng = np.random.default_rng(0)
    valve = np.convolve(rng.normal(size=407), np.ones(8), "valid")
    level = np.roll(valve, 2) + np.sin(np.arange(400) * np.pi / 12) + rng.normal(size=400) / 20
    times = pd.date_range("2024-03-01", periods=400, freq="h")
    frame = pd.DataFrame({"when": times, "valve": valve, "level": level}).drop(range(100, 105))
    frame.to_csv("data.csv", index=False)
    return frame


def problem_of(data, target="level", **options):
    return SplitData.of(Dataset.read(data, target, DataOptions(**options)), 0, False)


def test_a_timestamp_splits_by_time_whatever_the_order(kelm, series):
    series.sample(frac=1, random_state=0).to_csv("data.csv", index=False)
    kelm(TUNE)
    tested = pd.read_csv("run/test_predictions.csv", parse_dates=["when"])
    assert tested["when"].tolist() == series["when"].tail(79).tolist()
    persistence = root_mean_squared_error(series["level"][-79:], series["level"][-80:-1])
    assert metrics()["baselines"]["persistence"]["rmse"] == pytest.approx(persistence)


def test_a_series_without_a_timestamp_is_never_shuffled_silently(kelm, series):
    series.drop(columns="when").to_csv("data.csv", index=False)
    assert "--split time" in kelm(TUNE, fails=True)
    assert "drawn at random" in kelm(f"{TUNE} --split random")
    for column in ("valve", "level"):
        assert problem_of(series.drop(columns="when").sort_values(column)).split == "random"


@pytest.mark.parametrize("name", ["airfoil", "concrete", "slump", "qsar_aquatic", "steel_faults"])
def test_experiments_are_not_taken_for_series(shared_data, name):
    assert problem_of(shared_data / f"{name}.csv", "last").split == "random"


def test_windows_worked_by_hand():
    hours = np.array([*range(20), 21, 22, *range(24, 60)])
    frame = pd.DataFrame({"hour": hours, "flow": 100.5 + hours, "level": hours + 0.5})
    problem = problem_of(frame, time_column="hour", lags=3, horizon=2, known="flow")
    names = problem.preprocessor.feature_names()
    planned = problem.X[:, names.index("flow lag 0 from the target")]
    assert_array_equal(planned, problem.y[problem.train] + 100)
    back = problem.X[:, [names.index(f"level lag {lag} relative") for lag in (1, 2)]]
    rows = dict(
        zip(problem.y - 0.5, back + problem.previous[problem.train, None] - 0.5, strict=False)
    )
    assert min(rows) == 4 and not {20, 22, 23, 25} & set(rows)
    assert rows[9].tolist() == [6, 5]
    assert rows[24].tolist() == [21, 21]  # hour 20 is missing; 19 must not pass for it
    assert problem.y[problem.train].max() <= problem.previous[problem.test].min()
    times = problem.groups[problem.train]
    assert all(
        times[a].max() + 2 < times[b].min() for a, b in problem.cv.split(times, groups=times)
    )


def test_changing_the_future_changes_no_earlier_forecast(kelm, series):
    line = f"{TUNE} --lags 3 --horizon 2"
    kelm(line)
    assert metrics()["test"]["rmse"] < 0.5 * metrics()["baselines"]["persistence"]["rmse"]
    changed = series.copy()
    changed.loc[370:, ["valve", "level"]] *= -50
    changed.to_csv("data.csv", index=False)
    kelm(line.replace("run", "other"))
    before, after = (pd.read_csv(f"{run}/test_predictions.csv") for run in ("run", "other"))
    is_early = pd.to_datetime(before["origin"]) < series["when"][370]
    assert 40 < is_early.sum() < len(before)
    columns = ["prediction", "lower_90", "upper_90"]
    assert_array_equal(before[columns][is_early], after[columns][is_early])
    assert (before["prediction"] != after["prediction"])[~is_early].all()


def test_predict_forecasts_from_recent_rows(kelm, series):
    kelm(f"{TUNE} --lags 3 --horizon 2")
    series.tail(5).to_csv("recent.csv", index=False)
    output = kelm("predict run recent.csv --out p.csv")
    assert "2 row(s) have too little known past" in output
    assert "2024-03-17 17:00" in output and "2024-03-17 16:00" not in output
    written = pd.read_csv("p.csv", parse_dates=["origin", "target_time"])
    assert written["origin"].iloc[-1] == series["when"].iloc[-1]
    assert written["target_time"].iloc[-1] == pd.Timestamp("2024-03-17 17:00")
    tested = pd.read_csv("run/test_predictions.csv")["prediction"].iloc[-1]
    assert_allclose([written["prediction"][2], load_model("run").predict(series)[-3]], tested)
    series.tail(2).to_csv("recent.csv", index=False)
    assert "needs the last 3 steps" in kelm("predict run recent.csv", fails=True)


def test_months_are_steps_and_a_repeated_time_is_named():
    frame = pd.DataFrame(
        {"month": pd.date_range("2019-01-31", periods=40, freq="ME"), "level": np.sin(range(40))}
    )
    problem = problem_of(frame, lags=2)
    assert len(problem.y) == 38
    ahead = problem.preprocessor.forecast.clock.ahead(problem.groups[:-1], problem.steps[:-1])
    assert_array_equal(ahead, problem.groups[1:])
    with pytest.raises(ValueError, match=r"line 41 has the time of .*line 8"):
        problem_of(pd.concat([frame, frame[7:8]]), lags=2)


def test_air_quality_as_it_is(shared_data):
    problem = problem_of(shared_data / "AirQualityUCI.csv", "C6H6(GT)", missing=-200, lags=2)
    assert problem.preprocessor.forecast.clock.step == 3600
    assert (problem.y[0], problem.previous[0], problem.y.min()) == (9.0, 9.4, 0.1)
    inputs = (problem.dataset.values[column.name] for column in problem.dataset.features)
    assert min(map(np.nanmin, inputs)) == -1.9  # the coldest hour, and no marker of a gap


@pytest.mark.parametrize("is_numeric", [False, True])
def test_a_time_column_is_needed_only_for_its_calendar(kelm, series, is_numeric):
    series.assign(when=series.index * 0.5 if is_numeric else series["when"]).to_csv(
        "data.csv", index=False
    )
    kelm(f"{TUNE} --time-column when")
    assert ("when" in metrics()["features"]) != is_numeric
    tested = pd.read_csv("run/test_predictions.csv")
    assert_allclose(load_model("run").predict(tested[metrics()["features"]]), tested["prediction"])
