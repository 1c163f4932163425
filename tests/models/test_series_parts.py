"""The parts of a forecast, against pandas' calendars, slow loops and cases worked by hand."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.linalg import toeplitz
from scipy.signal import lfilter
from sklearn.ensemble import HistGradientBoostingRegressor

from kelm_models.estimators.auto.forecaster import AutoForecaster
from kelm_models.features.series.clock import Clock
from kelm_models.features.series.history import Cases, Grid, History, Lag
from kelm_models.features.series.seasons import find_seasons
from kelm_models.features.series.smoother import Smoother
from kelm_models.io.dataset import Dataset
from kelm_models.io.time_spelling import with_written_times
from kelm_models.linalg.samples import Sample
from kelm_models.options import DataOptions

BERLIN = "Europe/Berlin"
HOURS = pd.date_range("2024-01-01", periods=24 * 40, freq="h")


def seconds(moments):
    return np.array([moment.timestamp() for moment in moments])


@pytest.mark.parametrize(
    ("moments", "cycles"),
    [
        (pd.date_range("2024-03-25", periods=200, freq="h", tz=BERLIN), [24, 168, 8766]),
        (pd.date_range("2024-02-20", periods=300, freq="D", tz=BERLIN), [7, 365]),
        (pd.date_range("2023-01-01", periods=60, freq="MS", tz=BERLIN), [12]),
        (pd.date_range("2023-01-31", periods=40, freq="QE"), [4]),
        (pd.date_range("1950-01-01", periods=60, freq="YS"), []),
        (pd.date_range("2023-01-02", periods=60, freq="28D"), [13]),
        (pd.bdate_range("2024-01-01", periods=90), [5]),
        (pd.bdate_range("2024-01-01", periods=90, freq="C", weekmask="Sun Mon Tue Wed Thu"), [5]),
        (HOURS[(HOURS.day_of_week < 5) & (HOURS.hour >= 9) & (HOURS.hour < 17)], [8, 40]),
    ],
)
def test_a_clock_continues_the_calendar_of_its_first_half(moments, cycles):
    times, one = seconds(moments), np.zeros(len(moments), int)
    half = len(times) // 2
    clock = Clock.of(times[:half], one[:half], True, moments.tz and BERLIN)
    assert clock.cycles() == cycles
    assert_array_equal(clock.steps(times, one), range(len(times)))
    for step in (1, 7):
        assert_array_equal(clock.ahead(times[:-step], one[:-step] + step), times[step:])


@pytest.mark.parametrize(
    ("pattern", "freq"),
    [
        ("%d.%m.%Y %H:%M", "h"),
        ("%m/%d/%y %I:%M %p", "h"),
        ("%-m/%-d/%Y %-H:%M", "h"),
        ("%Y-%m-%dT%H:%M:%SZ", "h"),
        ("%Y-%m-%d %H:%M:%S%z", "D"),
        ("%Y年%-m月%-d日", "D"),
        ("%a %d %b %Y", "D"),
        ("%Y%m%d", "D"),
        ("%B %Y", "MS"),
        ("%Y-%m", "MS"),
    ],
)
def test_times_are_written_as_the_table_writes_them(pattern, freq):
    zone = "UTC" if pattern.endswith("Z") else BERLIN if "%z" in pattern else None
    moments = pd.date_range("2023-12-20", periods=330, freq=freq, tz=zone)
    texts = moments.strftime(pattern)
    frame = pd.DataFrame({"date": texts[:300], "y": np.sin(range(300))})
    dataset = Dataset.read(frame, "y", DataOptions(horizon=1))
    asked = pd.DataFrame({"origin": seconds(moments), "target_time": seconds(moments)})
    known = dataset.timeline.times(dataset.values)
    found = with_written_times(asked, dataset.timeline, dataset.table, known)
    assert found["target_time"].tolist() == texts.tolist()


def test_each_series_has_its_own_repeated_hour():
    hours = pd.date_range("2023-10-27", periods=120, freq="h", tz=BERLIN).repeat(2)
    frame = pd.DataFrame(
        {"time": hours.tz_localize(None), "rig": [7, 9] * 120, "y": np.sin(range(240))}
    )
    dataset = Dataset.read(frame, "y", DataOptions(horizon=1, time_zone=BERLIN))
    assert dataset.timeline.series.name == "rig"
    assert_array_equal(dataset.timeline.times(dataset.values), seconds(hours))


def test_lags_worked_by_hand():
    steps = np.array([*range(20), 21, 22, *range(24, 30), *range(5)])
    series = np.repeat([0, 1], [28, 5])
    values = steps + 100.0 * series
    history = History(Grid(values, series, steps, 40), lambda source: values, known=[1], memory=30)

    def read(origin, step=2, source=0, **lag):
        row = np.flatnonzero(values == origin)
        return history.read(Lag(source, **lag), Cases(row, np.array([step])))[0]

    assert read(9, lag=2) == 7
    assert read(22, lag=2) == 21  # step 20 is missing; 19 must not pass for it
    assert read(22, count=4, is_relative=True) == pytest.approx((19 + 21 + 22) / 3 - 22)
    assert read(101, count=4) == 100.5  # nothing comes from the series before
    assert read(15, step=9, lag=4, stride=4, count=2, from_target=True) == (12 + 8) / 2
    assert read(15, from_target=True) == 15
    assert read(15, source=1, from_target=True) == 17


def test_the_smoother_is_the_conditional_mean():
    rng = np.random.default_rng(0)
    y = lfilter([1, -0.6], [1, -1], rng.normal(size=4000))
    windows = np.lib.stride_tricks.sliding_window_view(y, 30)[:, ::-1]
    smoother, _ = Smoother.fit(windows, np.zeros(len(windows), int), [], 3, None)
    # For this series, exponential smoothing at the rate 0.4 is the best forecast.
    level = pd.Series(y).ewm(alpha=0.4).mean().to_numpy()[29:]
    assert np.std(y[29:] + smoother(windows)[:, 0] - level) < 0.1
    short = np.append(windows[0, :8], [np.nan] * 22)
    covariance = toeplitz(smoother.covariances[:10])
    moves = covariance[:3, 3:] @ np.linalg.solve(covariance[3:, 3:], -np.diff(short[:8]))
    assert_allclose(smoother(short[None])[0], moves[::-1].cumsum())


@pytest.mark.parametrize(("season", "expected"), [(0, []), (17, [17]), (24, [24])])
def test_seasons_are_found_with_or_without_a_calendar(season, expected):
    rng = np.random.default_rng(0)
    y = rng.normal(size=2000).cumsum() + np.resize(rng.normal(size=season), 2000)
    assert find_seasons(np.diff(y), len(y), [24, 168]) == expected


def test_stored_trees_predict_as_scikit_learn_does(monkeypatch):
    rng, fitted, fit = np.random.default_rng(0), [], HistGradientBoostingRegressor.fit
    monkeypatch.setattr(
        HistGradientBoostingRegressor, "fit", lambda *given: fitted.append(given) or fit(*given)
    )
    rows = np.column_stack([np.ones((900, 2)), rng.normal(size=(900, 4))])
    y = np.sin(3 * rows[:, 3:4]) * rows[:, 4:5]
    member = AutoForecaster().member("boosted_trees", Sample(rows, y, np.ones(900)))
    model, scaled, _ = fitted[0]
    assert_allclose(member(rows)[:, 0], model.predict(scaled) * np.sqrt(np.mean(y**2)))
