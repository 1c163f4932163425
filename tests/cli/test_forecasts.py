"""Ranges of steps, chosen lags, plans, several series and soft sensors, from tune to update."""

import shutil

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.signal import lfilter
from sklearn.metrics import root_mean_squared_error as rmse

from kelm_models import compare_table, load_model, score_table, tune_table, update_run
from tests.cli.processes import metrics

pytestmark = pytest.mark.filterwarnings("ignore::kelm_models.OutsideDataWarning")
RESULTS = ["prediction", "lower_90", "upper_90"]


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def plant(n=700, seed=0):
    """The level follows the day, the valve of nine hours before, and the plan for that hour."""
    rng = np.random.default_rng(seed)
    valve, plan, idle, noise = rng.normal(size=(4, n + 9))
    level = 20 + 3 * np.sin(np.arange(n) * np.pi / 12) + 2 * valve[:n] + 2 * plan[9:]
    columns = {"valve": valve[9:], "plan": plan[9:], "idle": idle[9:].cumsum()}
    times = pd.date_range("2024-03-01", periods=n, freq="h")
    return pd.DataFrame({"when": times, **columns, "y": level + noise[9:] / 5})


def pumps(n=240):
    rng, times = np.random.default_rng(0), pd.date_range("2024-03-01", periods=n, freq="h")
    wave = 10 + np.sin(np.arange(n) * np.pi / 12)
    return pd.concat(
        [
            pd.DataFrame(
                {"when": times, "pump": name, "y": size * (wave + rng.normal(size=n) / 20)}
            )
            for name, size in (("North", 1), ("South", 30), ("West", 1000))
        ],
        ignore_index=True,
    )


def tune(frame, out="run", **options):
    return tune_table(frame, target="y", out=out, **{"trials": 16} | options)


def held_out(run="run"):
    return pd.read_csv(f"{run}/test_predictions.csv", parse_dates=["origin", "target_time"])


def test_a_range_of_steps_finds_the_season_the_delay_and_the_plan():
    frame = plant()
    found, rows = tune(frame, horizon="1:6", known="plan"), held_out()
    assert found["features"] == ["when", "valve", "plan", "y"]
    assert found["columns"]["idle"] == "left out: does not help"
    assert list(found["by_step"]) == list("123456")
    assert (rows["target_time"] - rows["origin"] == pd.to_timedelta(rows["step"], "h")).all()
    assert (pd.to_datetime(rows["when"]) == rows["target_time"]).all()
    assert found["test"]["rmse"] == pytest.approx(rmse(rows["y"], rows["prediction"]))
    y = frame.set_index("when")["y"]
    for step, own in rows.groupby("step"):
        figures = found["by_step"][str(step)]
        assert figures["rmse"] == pytest.approx(rmse(own["y"], own["prediction"]))
        assert figures["rmse"] < 0.4  # the noise alone gives 0.2, and either input 2
        repeated = rmse(own["y"], y[own["origin"]])
        assert figures["baselines"]["persistence"]["rmse"] == pytest.approx(repeated)


def test_the_seasonal_repeat_and_metrics_by_series():
    frame = pumps()
    found, rows = tune(frame, horizon=(1, 30)), held_out()
    assert "Took pump as the column that tells the series apart." in found["notes"]
    days_back = pd.to_timedelta(np.where(rows["step"] > 24, 2, 1), "D")
    keys = pd.MultiIndex.from_arrays([rows["pump"], rows["target_time"] - days_back])
    repeated = frame.set_index(["pump", "when"])["y"][keys]
    assert found["baselines"]["seasonal"]["rmse"] == pytest.approx(rmse(rows["y"], repeated))
    for name, size in (("North", 1), ("South", 30), ("West", 1000)):
        own = rows[rows["pump"] == name]
        assert found["by_series"][name]["rmse"] == pytest.approx(rmse(own["y"], own["prediction"]))
        assert found["by_series"][name]["rmse"] < 0.08 * size
    new = frame[frame["pump"] == "North"].assign(pump="New", y=lambda own: own["y"] * 7)
    latest = load_model("run").predict_frame(pd.concat([frame, new], ignore_index=True))
    latest = latest[latest["step"] == 6].groupby("pump")["prediction"].last()
    expected = 10 + np.sin(245 * np.pi / 12)
    assert_allclose(latest[["North", "New", "West"]], expected * np.array([1, 7, 1000]), rtol=0.02)


def test_series_that_take_turns_get_a_question():
    frame = pumps()
    frame["when"] += pd.to_timedelta(20 * pd.factorize(frame["pump"])[0], "min")
    frame = frame.sort_values("when")
    with pytest.raises(ValueError, match=r"3 series that take turns.*--series-column pump"):
        tune(frame, lags=3)
    tune(frame, lags=3, series_column="pump")
    assert (held_out()["target_time"] - held_out()["origin"] == pd.Timedelta("1h")).all()


@pytest.mark.parametrize(
    ("frame", "options"),
    [
        (plant(), {"horizon": "1:4", "known": "plan"}),
        (plant(), {"horizon": "2:3", "lags": 12, "model": "elm"}),
        (plant(300), {"horizon": 0, "model": "kelm"}),
        (pumps(), {"horizon": "1:3"}),
    ],
    ids=["chosen", "given", "soft sensor", "several series"],
)
def test_later_rows_change_no_earlier_forecast(frame, options):
    moment, changed = frame["when"].quantile(0.9, "lower"), frame.copy()
    inputs = [name for name in ("valve", "idle", "y") if name in frame]
    changed.loc[frame["when"] > moment, inputs] *= -3
    for run, rows in (("run", frame), ("other", changed)):
        tune(rows, run, **options)
    before, after = held_out(), held_out("other")
    is_early = before["origin"] <= moment
    assert 0.3 < is_early.mean() < 0.7
    assert_array_equal(before[RESULTS][is_early], after[RESULTS][is_early])
    assert (before["prediction"] != after["prediction"])[~is_early].mean() > 0.9

    start, end = (frame["when"].quantile(share, "lower") for share in (0.6, 0.75))
    tune(frame[frame["when"] <= start], "updated", **options)
    update_run("updated", frame[frame["when"] <= end])
    before, after = (load_model("updated").predict_frame(rows) for rows in (frame, changed))
    is_early = pd.to_datetime(before["origin"]) <= moment
    assert_array_equal(before[RESULTS][is_early], after[RESULTS][is_early])


def test_given_lags_are_all_that_is_read():
    frame = plant()
    tune(frame, horizon="1:3", lags=10)
    changed = frame.copy()
    changed.loc[: len(frame) - 11, ["valve", "plan", "y"]] += 1.5
    found = [load_model("run").predict_frame(own).tail(3) for own in (frame, changed, frame[-10:])]
    for other in found[1:]:
        assert_allclose(other[RESULTS], found[0][RESULTS], rtol=1e-9)


def test_predict_repeats_the_test_and_remembers_the_latest_rows(kelm):
    frame = plant()
    tune(frame, horizon="1:3")
    model, keys = load_model("run"), ["origin", "step"]
    whole = model.predict_frame(frame)
    both = pd.read_csv("run/test_predictions.csv").merge(whole, on=keys)
    assert len(both) == len(held_out())
    assert_allclose(both.filter(regex="_90_x|n_x"), both.filter(regex="_90_y|n_y"))
    last = model.predict_frame(frame[-1:])
    assert last.index.tolist() == [699] * 3
    assert_allclose(last[RESULTS], whole[RESULTS][-3:])
    # The same times with other values are another machine's, whose past is not the run's.
    with pytest.raises(ValueError, match="too few"):
        model.predict_frame(frame[-1:].assign(y=50))


def test_a_plan_is_read_from_the_rows_that_follow(kelm):
    frame = plant()
    frame[:650].to_csv("data.csv", index=False)
    kelm("tune data.csv --target y --horizon 1:4 --known plan --out run --trials 16")
    future = frame[650:653].assign(y=np.nan, valve=np.nan)
    pd.concat([frame[640:650], future]).to_csv("new.csv", index=False)
    assert "plan is not given" in kelm("predict run new.csv --out p.csv")
    latest = pd.read_csv("p.csv").tail(4)
    assert_allclose(latest["prediction"][:3], frame["y"][650:653], atol=0.9)
    assert np.isnan(latest["prediction"].iloc[3])
    assert latest["warning"].iloc[3] == "plan is not given for the time that is forecast"


def test_a_soft_sensor_learns_from_rare_measurements():
    frame = plant(1600)
    sparse = frame.assign(y=frame["y"].where(frame.index % 7 == 0))
    with pytest.raises(ValueError, match="--horizon 0"):
        tune(sparse, lags=3)
    found = tune(sparse[:1400], horizon=0, model="kelm", trials=40)
    assert set(found["baselines"]) == {"mean", "linear", "extra_trees"}
    assert "y" not in found["features"]
    estimates = load_model("run").predict_frame(frame[1400:].drop(columns="y"))
    assert rmse(frame["y"][1400:], estimates["prediction"]) < 0.6
    # The laboratory's results come later than the rows that they belong to.
    update_run("run", sparse[1400:].assign(y=np.nan))
    after = update_run("run", sparse[1400:].dropna()[["when", "y"]])
    assert after["updates"][-1]["rows"] == sparse["y"][1400:].count()
    assert after["updates"][-1]["rmse"] < 0.6
    assert after["rows"]["train"] == sparse["y"].count()


def test_a_random_walk_gets_persistence_and_intervals_that_grow_with_the_root():
    y = np.random.default_rng(0).normal(size=3000).cumsum()
    found = tune(pd.DataFrame({"y": y}), horizon="1:9")
    assert found["test"]["rmse"] / found["baselines"]["persistence"]["rmse"] == pytest.approx(
        1, abs=0.02
    )
    widths = [own["interval_width"] for own in found["by_step"].values()]
    assert_allclose(widths, 2 * 1.645 * np.sqrt(range(1, 10)), rtol=0.15)
    assert (np.diff(widths) > 0).all()


def test_intervals_follow_errors_that_no_feature_foretells():
    noise = np.random.default_rng(0).normal(size=2400) * np.repeat([1, 4], [1000, 1400])
    frame = pd.DataFrame({"t": range(2400), "y": lfilter([1], [1, -0.5], noise)})
    tune(frame[:1000], lags=1, time_column="t")
    assert score_table("run", frame[1000:])["stale"]
    held = [
        update_run("run", frame[at - 1 : at + 200])["updates"][-1]["coverage"]
        for at in range(1000, 2400, 200)
    ]
    assert held[0] < 0.6
    assert np.mean(held[2:]) == pytest.approx(0.9, abs=0.04)


def test_updates_pass_over_known_rows_and_can_be_undone(kelm):
    frame = plant()
    first = tune(frame[:600], horizon="1:3", known="plan")
    scores = score_table("run", frame[600:624])
    assert (scores["rows"], scores["stale"], list(scores["by_step"])) == (24, False, list("123"))
    after = update_run("run", frame[:624])
    assert after["updates"][0]["rmse"] == pytest.approx(scores["rmse"])
    assert after["rows"]["train"] == first["rows"]["train"] + first["rows"]["test"] + 24
    assert update_run("run", frame[610:624]) == after
    quick = update_run("run", frame[624:630].drop(columns="idle"))
    assert [own["thorough"] for own in quick["updates"]] == [True, False]
    assert len(load_model("run").predict_frame(frame[630:631])) == 3
    assert update_run("run", undo=True) == after
    assert "does not take a forecast" in kelm("design run --maximize y", fails=True)


def test_a_table_without_times_follows_on():
    frame = plant(400).drop(columns="when")
    first = tune(frame[:300], lags=2)["rows"]
    for rows in (frame[290:350], frame[:400], frame[380:]):
        after = update_run("run", rows)
    assert [own["rows"] for own in after["updates"]] == [50, 50]
    assert after["rows"]["train"] == sum(first.values()) + 100
    one = plant(1, seed=1).drop(columns="when")
    assert update_run("run", one) == update_run("run", one)
    with pytest.raises(ValueError, match="line 101 differs from the run"):
        update_run("run", frame.drop(index=100).reset_index(drop=True))


def test_updates_would_have_gained_after_a_change():
    frame = plant(1000)
    frame.loc[790:, "y"] -= 4 * frame["plan"][790:]
    found = tune(frame, horizon="1:2", known="plan")
    assert found["with_updates"]["rmse"] < 0.92 * found["test"]["rmse"]


def test_classes_and_comparisons():
    frame = plant(400)
    states = frame.assign(y=np.where(frame["valve"].shift(3) > 0, "Open", "Shut"))
    found = tune(states, horizon="1:4", model="kelm")
    accuracies = [own["accuracy"] for own in found["by_step"].values()]
    assert min(accuracies[:3]) > 0.7 > accuracies[3]
    assert update_run("run", plant(420)[400:].assign(y="open"))["updates"][0]["rows"] == 20
    options = {"models": ["auto"], "samplers": ["random"], "seeds": 1, "trials": 4, "jobs": 1}
    assert len(compare_table(frame, target="y", out="other", horizon="1:2", **options).results) == 1


def test_a_frozen_sensor_is_pointed_out():
    frame = plant(400)
    frame.loc[100:129, "valve"] = 0.25
    frame["plan"] = frame["plan"].clip(lower=0).where(frame.index // 50 != 3, 0)  # it only rests
    notes = [note for note in tune(frame, model="kelm")["notes"] if "frozen" in note]
    assert len(notes) == 1
    assert notes[0].startswith("valve stays at 0.25 for 30 rows")


@pytest.mark.parametrize(("column", "horizon"), [("y", "1:2"), ("valve", 0)])
def test_a_sensor_that_freezes_later_gets_a_warning(column, horizon):
    frame = plant(430)
    tune(frame[:400], horizon=horizon, trials=1)
    assert not load_model("run").predict_frame(frame[400:])["warning"].str.contains("froz").any()
    frame.loc[405:, column] = value = frame[column].mean().round() + 0.5
    warnings = load_model("run").predict_frame(frame[400:])["warning"]
    is_frozen = warnings == f"{column} stays at {value:g}, as a frozen sensor does"
    assert warnings.index[is_frozen].unique().tolist() == [*range(424, 430)]


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        ("--horizon 3:1", "FIRST:LAST"),
        ("--horizon soon", "FIRST:LAST"),
        ("--horizon 1:99999", "up to 2016"),
        ("--horizon 0:3", "starts at 1"),
        ("--horizon 1:900", "Too few rows"),
        ("--known plan", "Add --horizon"),
        ("--horizon 1 --known y", "The target cannot"),
        ("--horizon 1 --known plam", "Did you mean 'plan'"),
    ],
)
def test_wrong_flags_are_named(kelm, flags, words):
    plant(200).to_csv("data.csv", index=False)
    assert words in kelm(f"tune data.csv --target y --out run {flags}", fails=True)


@pytest.mark.parametrize(
    ("name", "flags", "check"),
    [
        ("weekdays", "--target close --lags 3", lambda m: sum(m["rows"].values()) == 92),
        ("holidays", "--target y --lags 2 --known holiday", lambda m: m["test"]["rmse"] < 2.6),
    ],
)
def test_reported_files(kelm, shared_data, name, flags, check):
    kelm(f"tune {shared_data.parent}/faults/{name}.csv {flags} --out run")
    assert check(metrics())


def test_a_thin_history_gets_a_warning_and_no_narrower_interval():
    frame = pumps(400).assign(
        y=lambda own: own["y"] - own.groupby("pump")["y"].transform("min") - 1
    )
    tune(frame, horizon="1:3")
    model, later = load_model("run"), frame.assign(when=frame["when"] + pd.Timedelta("90D"))
    full, thin = (model.predict_frame(own).groupby("pump").last() for own in (later, later[::7]))
    assert (full["warning"] == "").all()
    assert thin["warning"].str.contains("of the last 32 steps have data").all()
    assert (thin["upper_90"] - thin["lower_90"] > full["upper_90"] - full["lower_90"]).all()
    short = pd.concat([frame, frame[:1].assign(pump="Tiny")], ignore_index=True)
    last = model.predict_frame(short).iloc[-1]
    assert (last["pump"], last["warning"]) == ("Tiny", "this series has too little known past")


def test_a_daily_file_may_hold_only_plans_and_revise_them():
    frame = plant()
    tune(frame[:650], horizon="1:3", known="plan")
    plans = frame[650:653].assign(y=np.nan, valve=np.nan)
    alone, led = (
        load_model("run").predict_frame(own) for own in (plans, pd.concat([frame[:650], plans]))
    )
    assert alone.index.tolist() == [650, 651, 652]
    assert_allclose(alone[RESULTS], led[RESULTS][-3:])
    update_run("run", frame[:651])
    shutil.copytree("run", "direct")
    update_run("run", plans[1:].assign(plan=1.0))
    found = [update_run(run, frame[651:660])["updates"][-1]["rmse"] for run in ("run", "direct")]
    assert found[0] == pytest.approx(found[1])
    assert_allclose(*(load_model(run).predict(frame[655:670]) for run in ("run", "direct")))

    said = []
    update_run("run", frame[660:661].assign(when=pd.Timestamp("2042-03-28 12:00")), log=said.append)
    assert "very far from the run's" in said[0]
    assert len(load_model("run").predict(frame[660:661])) == 3


def test_a_short_spell_of_large_errors_is_stale():
    frame = plant()
    tune(frame[:650], horizon="1:7", known="plan")
    assert not score_table("run", frame[650:685])["stale"]
    assert score_table("run", frame[650:685].assign(y=frame["y"] * 1.5))["stale"]


def test_stacked_series_get_a_question():
    frame = pumps(40).assign(age=np.tile(np.arange(40) * 2, 3)).drop(columns="when")
    with pytest.raises(ValueError, match="--series-column pump --time-column age"):
        tune(frame, horizon=1)


def test_times_follow_a_clock_change_after_tuning():
    times = pd.date_range("2024-03-20", periods=400, freq="h", tz="Europe/Berlin").astype(str)
    frame = plant(400).assign(when=times)
    tune(frame[:200], lags=2)
    assert (
        load_model("run").predict_frame(frame[200:-1])["target_time"][1:].tolist()
        == times[202:].tolist()
    )
