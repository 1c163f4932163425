"""The test rows must resemble the rows that the model will meet."""

import numpy as np
import pandas as pd
import pytest

from kelm_models import tune_table
from kelm_models.features.split_data import SplitData
from kelm_models.io.dataset import Dataset
from kelm_models.io.dates import as_moments
from kelm_models.options import DataOptions
from kelm_models.report.reading import notes
from tests.cli.processes import metrics

HOURS = pd.date_range("2021-12-29", periods=120, freq="h")


def split(frame, **options):
    return SplitData.of(Dataset.read(frame, "y", DataOptions(**options)), 0, False)


def noise(n=120, **columns):
    return pd.DataFrame(np.random.default_rng(0).normal(size=(n, 2)), columns=["x", "y"]).assign(
        **columns
    )


def subjects(n_features=4, jitter=0.02, n_each=6):
    rng = np.random.default_rng(0)
    who = rng.permutation(np.repeat(np.arange(60), n_each))
    X = rng.normal(size=(60, n_features))[who] + jitter * rng.normal(size=(len(who), n_features))
    return pd.DataFrame(X).add_prefix("f").assign(y=rng.normal(size=60)[who]).round(3), who


def assert_apart(data, who):
    assert data.split == "group"
    assert not set(who[data.rows[data.train]]) & set(who[data.rows[data.test]])


@pytest.mark.parametrize("name", ["patient_id", "Subject", "specimen", "患者编号", "cellID"])
@pytest.mark.parametrize("form", ["P{:03}".format, int])
def test_an_identifier_keeps_a_subject_on_one_side(name, form):
    frame, who = subjects(jitter=1)
    frame.insert(0, name, list(map(form, who)))
    assert_apart(split(frame), who)
    assert split(frame, split="random").split == "random"


@pytest.mark.parametrize(
    ("n_features", "jitter", "n_each"), [(4, 0.02, 6), (3, 0.01, 2), (8, 0.1, 4), (40, 0.2, 20)]
)
def test_near_identical_features_keep_a_subject_on_one_side(n_features, jitter, n_each):
    frame, who = subjects(n_features, jitter, n_each)
    assert_apart(split(frame.assign(visit=np.arange(len(who)) % 3)), who)


@pytest.mark.parametrize("n_features", [2, 3, 30])
@pytest.mark.parametrize("draw", ["normal", "lognormal", "exponential"])
def test_independent_rows_are_split_at_random(n_features, draw):
    for seed, n_rows in enumerate([30, 100, 2000]):
        X = getattr(np.random.default_rng(seed), draw)(size=(n_rows, n_features))
        assert split(pd.DataFrame(X).add_prefix("f").assign(y=X.sum(axis=1))).split == "random"


def test_doubts_about_subjects_are_questions():
    catalyst = np.arange(120) % 12
    with pytest.raises(ValueError, match=r"--group-column catalyst_id\..*--split random"):
        split(noise(catalyst_id=catalyst, y=catalyst * 1.5))
    with pytest.raises(ValueError, match=r"--group-column patient\..*--split time"):
        split(noise(patient=catalyst, time=HOURS))
    assert split(noise(station_id=catalyst, time=HOURS)).split == "time"
    assert split(noise(subject=["maths", "history", "art", "music"] * 30)).split == "random"


@pytest.mark.parametrize(
    "columns",
    [
        {"stamp": HOURS.strftime("%Y%m%d%H").astype(int)},
        {"YYYYMMDD": HOURS.strftime("%Y%m%d").astype(int), "HH": HOURS.hour},
        {"Date": HOURS.strftime("%d/%m/%Y"), "Time": HOURS.hour * 100},
        {"year": HOURS.year, "month": HOURS.month, "day": HOURS.day, "hour": HOURS.hour},
        {"年": HOURS.year, "月": HOURS.month, "日": HOURS.day, "时": HOURS.hour},
        {"Year": HOURS.year, "Month": HOURS.month_name(), "Day": HOURS.day, "Hour": HOURS.hour},
        {"yr": HOURS.year, "DOY": HOURS.day_of_year, "hr": HOURS.hour},
        {"1": HOURS.year, "2": HOURS.month, "3": HOURS.day, "4": HOURS.hour},
        {"timestamp": HOURS.as_unit("ms").astype("int64")},
        {"date": HOURS.strftime("%d%m%Y").astype(int), "hour": HOURS.hour},
        {"Datum": HOURS.strftime("%d.%m.%y"), "Stunde": HOURS.hour},
        {"file": HOURS.strftime("%Y-%m-%d_%H-%M-%S")},
        {"taken": HOURS.strftime("%Y:%m:%d %H:%M:%S:000")},
        {"日期": HOURS.strftime("%Y-%m-%d 星期三"), "时": HOURS.hour},
        {"时间": [f"{t:%Y/%m/%d} {'上下'[t.hour // 12]}午 {t:%I:%M:%S}" for t in HOURS]},
    ],
    ids=lambda columns: " ".join(columns),
)
@pytest.mark.parametrize("direction", [1, -1])
def test_a_time_axis_is_found_however_it_is_written(columns, direction):
    data = split(noise(**columns)[::direction])
    assert (as_moments(data.groups[data.test]) == HOURS[-24:]).all()
    assert [column.name for column in data.dataset.features] == ["x"]


@pytest.mark.parametrize("name", ["elapsed_s", "Time (s)", "t", "cycle", "year", "Temps", "C1[ms]"])
@pytest.mark.parametrize("direction", [1, -1])
def test_a_count_of_time_is_an_axis(name, direction):
    data = split(noise(**{name: 1900 + np.arange(120)})[::direction])
    assert data.groups[data.test].tolist() == list(range(1996, 2020))


def test_quantities_that_are_only_called_time_are_no_axis():
    rng = np.random.default_rng(1)
    for columns in (
        {"time_min": np.sort(rng.uniform(0, 90, 120))},
        {"time_h": np.repeat([1, 2, 4, 8], 30)},
        {"T": np.arange(120) + 300},
        {"year": rng.integers(1950, 2020, 120)},
    ):
        assert split(noise(**columns)).split == "random"


def test_a_date_that_is_an_attribute_is_a_feature():
    dates = pd.Timestamp("1950-01-01") + pd.to_timedelta(
        np.random.default_rng(1).permutation(120) * 99, "D"
    )
    for name in ("birth_date", "DOB", "build_date", "出生日期"):
        data = split(noise(**{name: dates}))
        assert (data.split, data.dataset.features[1].name) == ("random", name)
    assert split(noise(birth_date=dates.sort_values())).split == "random"
    both = split(noise(start=dates, visit_date=HOURS))
    assert [column.name for column in both.dataset.timeline.columns] == ["visit_date"]
    with pytest.raises(ValueError, match=r"--time-column start\..*--split random"):
        split(noise(start=dates))


def test_dates_that_cannot_be_read_are_a_question():
    years = [f"{year}/{(year + 1) % 100:02}" for year in range(1900, 2020)]
    months = [float(f"{2000 + n // 12}.{n % 12 + 1}") for n in range(120)]
    for columns in ({"FY": years}, {"月份": months}):
        with pytest.raises(ValueError, match=r"cannot be read as a date.*--split time"):
            split(noise(**columns))
        assert split(noise(**columns), split="time").test.tolist() == list(range(96, 120))


def test_codes_in_blocks_may_be_subjects():
    codes = np.array([f"P{n // 4:02}" for n in range(120)])
    with pytest.raises(ValueError, match="--group-column name"):
        split(noise(name=codes))
    assert split(noise(name=np.random.default_rng(0).permutation(codes))).split == "random"


def test_a_few_kinds_of_row_are_all_tested():
    data = split(noise(x=np.arange(120) % 4))
    assert len(data.test) == 24
    assert len(np.unique(data.X[data.test])) == 4


@pytest.mark.parametrize(("n_levels", "n_each"), [(3, 10), (6, 6), (14, 5)])
def test_replicated_treatments_are_learned_and_scored(n_levels, n_each, tmp_path):
    levels = np.tile(np.arange(n_levels), n_each)
    frame = noise(len(levels), x=[f"feed {chr(65 + level)}" for level in levels])
    frame["y"] += 10 * levels
    found = tune_table(frame, target="y", out=tmp_path, model="kelm", trials=32)
    # A treatment that was held out whole would be wrong by 10 or more.
    assert max(found["cv"]["rmse"], found["test"]["rmse"]) < 3


def test_a_forecast_of_working_days_passes_over_weekends_and_holidays():
    days = pd.bdate_range("2024-01-01", "2024-06-14").delete([20, 50, 51])
    data = split(noise(len(days), date=days), lags=2)
    assert data.rows.tolist() == list(range(2, len(days)))
    assert (data.origins == data.rows - 1).all()
    assert (
        as_moments(data.preprocessor.forecast.clock.ahead(data.groups[-1:], data.steps[-1:]))
        == "2024-06-17"
    )


def test_a_calendar_that_repeats_is_no_overlap():
    assert not notes(split(noise(time=HOURS).drop(columns="x")))
    frame = noise(time=HOURS).drop(columns="x")
    assert not notes(split(frame[:90], test_data=frame[90:]))
    assert "5 test row(s) overlap" in notes(split(frame[:95], test_data=frame[90:]))[0]


def test_the_repeated_hour_of_a_clock_change():
    hours = pd.date_range("2023-10-27", periods=120, freq="h", tz="Europe/Berlin")
    frame = noise(time=hours.strftime("%Y-%m-%d %H:%M"))
    with pytest.raises(ValueError, match="--time-zone"):
        split(frame, lags=2)
    for rows in (frame, frame[::-1]):
        assert split(rows, lags=2, time_zone="Europe/Berlin").y.tolist() == frame["y"][2:].tolist()


def test_the_kind_of_split_is_recorded_and_honest(kelm, table):
    subjects()[0].to_csv("data.csv", index=False)
    line = "tune data.csv --target y --model kelm --trials 16 --out"
    assert "60 groups with near-identical features" in kelm(f"{line} run")
    kelm(f"{line} mixed --split random")
    assert (metrics()["split_kind"], metrics("mixed")["split_kind"]) == ("group", "random")
    assert metrics()["test"]["r2"] < 0.3 < 0.8 < metrics("mixed")["test"]["r2"]
