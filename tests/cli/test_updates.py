"""``kelm update`` and ``kelm score``."""

import json
import shutil
from contextlib import suppress
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from filelock import FileLock
from numpy.testing import assert_allclose
from sklearn import metrics as sk

from kelm_models import load_model, score_table, tune_table, update_run
from kelm_models.tuning.recipes import RECIPES
from tests.environment import ROOT

pytestmark = pytest.mark.filterwarnings("ignore::kelm_models.OutsideDataWarning")
QUICK = {"target": "y", "model": "kelm", "trials": 16, "jobs": 1}
FILES = ("model.skops", "metrics.json", "report.html", "test_predictions.csv", "rows.skops")


def made(n_rows, seed, shift=0.0, kinds=("Oak", "Elm")):
    rng = np.random.default_rng(seed)
    rows = pd.DataFrame({"a": rng.uniform(-2, 2, n_rows), "b": rng.uniform(-2, 2, n_rows)})
    rows["kind"] = rng.choice(kinds, n_rows)
    lift = rows["kind"].map({"Oak": 0, "Elm": 1, "Ash": 4})
    return rows.assign(
        y=np.sin(2 * rows["a"]) + rows["b"] + lift + shift + rng.normal(0, 0.2, n_rows)
    )


def graded(rows):
    return rows.assign(y=np.where(rows["y"] > 3, "Top", np.where(rows["y"] > 0.5, "Good", "Poor")))


def contents(run):
    return {name: (run / name).read_bytes() for name in FILES}


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    tune_table(made(300, 0), out=(out := tmp_path_factory.mktemp("original")), **QUICK)
    return out


@pytest.fixture
def run(original, tmp_path):
    return shutil.copytree(original, tmp_path / "run")


def test_a_score_equals_scikit_learns(run):
    rows = made(200, 1)
    found, results = score_table(run, rows), load_model(run).predict_frame(rows)
    assert found["rmse"] == pytest.approx(
        sk.root_mean_squared_error(rows["y"], results["prediction"])
    )
    assert found["bias"] == pytest.approx((results["prediction"] - rows["y"]).mean())
    assert found["coverage"] == rows["y"].between(results["lower_90"], results["upper_90"]).mean()
    tested = score_table(run, run / "test_predictions.csv")
    assert {key: tested[key] for key in found["test"]} == pytest.approx(found["test"])
    assert (tested["learned_rows"], score_table(run, made(300, 0))["learned_rows"]) == (0, 240)
    assert score_table(run / "model.skops", rows)["rmse"] == found["rmse"]


@pytest.mark.parametrize("n_rows", [5, 20, 2000])
def test_rows_of_the_same_process_are_not_called_stale(run, n_rows):
    assert sum(score_table(run, made(n_rows, seed))["stale"] for seed in range(1, 21)) <= 1


def test_a_drift_is_called_stale_in_plain_words(run, kelm, table):
    made(30, 1, shift=0.6).to_csv("drifted.csv", index=False)
    output = kelm(f"score {run} drifted.csv")
    assert (
        "has gone stale" in output and "too low on average" in output and "the run's test" in output
    )
    made(5, 1).assign(y=np.nan).to_csv("blank.csv", index=False)
    assert "no row with inputs and a measurement" in kelm(f"score {run} blank.csv", fails=True)


def test_classes_are_scored_however_they_are_spelt(tmp_path):
    tune_table(graded(made(300, 0)), out=tmp_path, **QUICK)
    rows = graded(made(100, 1))
    found = score_table(tmp_path, rows.assign(y=rows["y"].str.upper()))
    assert found["accuracy"] == sk.accuracy_score(rows["y"], load_model(tmp_path).predict(rows))
    assert not found["stale"] and score_table(tmp_path, graded(made(100, 1, shift=1.5)))["stale"]


def test_a_forecast_is_scored_at_its_target_times(tmp_path):
    rng = np.random.default_rng(0)
    rows = pd.DataFrame({"time": pd.date_range("2024-01-01", periods=300, freq="h")})
    rows["y"] = np.sin(np.arange(300) / 5) + rng.normal(0, 0.1, 300)
    tune_table(rows[:200], out=tmp_path, lags=3, horizon=2, **QUICK)
    errors = (
        load_model(tmp_path).predict_frame(rows[200:])["prediction"].shift(2) - rows["y"]
    ).dropna()
    found = score_table(tmp_path, rows[200:])
    assert (found["rows"], found["bias"]) == (len(errors), pytest.approx(errors.mean()))


@pytest.mark.parametrize("n_new", [6, 200])
def test_an_update_scores_the_old_model_and_then_equals_a_fit_with_its_parameters(
    run, n_new, tmp_path
):
    new, before = made(n_new, 1), json.loads((run / "metrics.json").read_text())
    old, test = score_table(run, new), pd.read_csv(run / "test_predictions.csv").iloc[:, :4]
    after = update_run(run, new)
    (update,) = after["updates"]
    assert {key: update[key] for key in ("rows", "rmse", "coverage")}.items() <= old.items()
    assert after["rows"] == {"train": 240 + n_new, "test": 60} and update["thorough"] == (
        n_new > 30
    )
    assert after["best_params"] == before["best_params"] and "Updates" in (
        run / "report.html"
    ).read_text("utf-8")
    rows = pd.concat([made(300, 0), new])
    rows = rows[~rows["a"].round(9).isin(test["a"].round(9))]
    anew = tune_table(
        rows, out=tmp_path / "anew", test_data=test, param=before["best_params"], **QUICK
    )
    assert after["test"] == pytest.approx(anew["test"], rel=1e-6)
    assert score_table(run, run / "test_predictions.csv")["rmse"] == pytest.approx(
        after["test"]["rmse"]
    )
    assert 0.85 < score_table(run, made(3000, 2))["coverage"] < 0.95


@pytest.mark.parametrize("classes", [False, True])
def test_a_quick_update_of_auto_learns_the_rows_and_loses_nothing(classes, tmp_path):
    first, new, fresh = (
        (graded if classes else pd.DataFrame)(made(n, s)) for n, s in ((300, 0), (20, 1), (2000, 2))
    )
    tune_table(first, target="y", out=tmp_path, trials=8)
    key = "log_loss" if classes else "rmse"
    before = [score_table(tmp_path, rows)[key] for rows in (new, fresh)]
    assert not update_run(tmp_path, new)["updates"][0]["thorough"]
    assert score_table(tmp_path, new)[key] < before[0]
    assert score_table(tmp_path, fresh)[key] < 1.04 * before[1]


@pytest.mark.parametrize("model", RECIPES)
def test_every_model_learns_a_new_category(model, tmp_path):
    tune_table(made(120, 0), out=tmp_path, **QUICK | {"model": model, "trials": 8})
    fresh = made(50, 2, kinds=["Ash"])
    before = score_table(tmp_path, fresh)
    update_run(tmp_path, made(40, 1, kinds=["Ash"]))
    after = score_table(tmp_path, fresh)
    assert (
        before["flagged_rows"] == 50 > 10 > after["flagged_rows"]
        and after["rmse"] < 0.6 * before["rmse"]
    )


def test_a_new_class_is_learned_as_it_is_spelt(tmp_path):
    tune_table(graded(made(200, 0, kinds=["Oak"])), out=tmp_path, drop="kind", **QUICK)
    update_run(tmp_path, graded(made(30, 1, shift=9)).assign(a=lambda rows: rows["a"] + 9))
    assert "Top" in load_model(tmp_path).classes_


def test_the_same_rows_twice_change_nothing(run, tmp_path):
    new = made(12, 1)
    update_run(run, new)
    before = contents(run)
    new[::-1].assign(note="again").rename(columns=str.upper).to_csv(
        tmp_path / "again.csv", sep=";", decimal=",", float_format="%.15g", index=False
    )
    for again in (new, tmp_path / "again.csv", pd.concat([made(300, 0), new]), made(300, 0)[:5]):
        update_run(run, again)
        assert contents(run) == before
    grown = pd.concat([made(300, 0), new, made(3, 2), new[:1].assign(y=0.5)])
    assert update_run(run, grown)["updates"][1]["rows"] == 4


def test_in_a_table_of_repeats_only_a_whole_table_is_passed_over(tmp_path):
    first, new = (
        graded(made(n, seed).round({"a": 0})).drop(columns="b") for n, seed in ((200, 0), (30, 1))
    )
    tune_table(first, out=tmp_path, **QUICK)
    for rows in (new, new, pd.concat([first, new])):
        assert [update["rows"] for update in update_run(tmp_path, rows)["updates"]] == [30]


def test_undo_gives_back_the_very_files(run, kelm):
    versions = [contents(run)]
    for seed in range(1, 8):
        update_run(run, made(3, seed))
        versions.append(contents(run))
    assert_allclose(
        load_model(run / "previous/6").predict(made(2, 9)),
        load_model(run).predict(made(2, 9)),
        atol=0.2,
    )
    for version in versions[-2:1:-1]:
        assert "Took back the 3 row(s)" in kelm(f"update {run} --undo")
        assert contents(run) == version
    assert "keeps the last 5" in kelm(f"update {run} --undo", fails=True)


@pytest.mark.parametrize("undoes", [False, True])
@pytest.mark.parametrize("n_steps", range(12))
def test_a_kill_between_any_two_files_loses_nothing(run, n_steps, undoes, monkeypatch):
    new, steps, states = made(8, 1), iter(range(n_steps, -1, -1)), [contents(run)]
    whole = shutil.copytree(run, run.with_name("whole"))
    expected = update_run(whole, new)
    states.append(contents(whole))
    run = whole if undoes else run

    def dying(move):
        def moved(*paths):
            if not next(steps, 0):
                raise KeyboardInterrupt
            return move(*paths)

        return moved

    with monkeypatch.context() as patch, suppress(KeyboardInterrupt):
        for name in ("replace", "rename"):
            patch.setattr(Path, name, dying(getattr(Path, name)))
        update_run(run, undo=True) if undoes else update_run(run, new)
    assert len(load_model(run).predict(new)) == 8
    assert update_run(run, new) == expected
    assert (
        update_run(run, undo=True) == json.loads(states[0]["metrics.json"])
        and contents(run) == states[0]
    )


def test_repeating_tune_keeps_the_added_rows(run):
    new = made(40, 1, kinds=["Ash"])
    updated = update_run(run, new)
    predicted = load_model(run).predict(new)
    again = tune_table(made(300, 0), out=run, **QUICK)
    assert (again["rows"], again["updates"]) == (updated["rows"], updated["updates"])
    assert_allclose(load_model(run).predict(new), predicted)
    longer = tune_table(made(300, 0), out=run, **QUICK | {"trials": 24})
    assert (longer["trials"], longer["rows"]["train"]) == (24, 280)
    with pytest.raises(ValueError, match="use 'kelm update'"):
        tune_table(
            pd.concat([made(300, 0), new])[:301].assign(
                kind=lambda r: r["kind"].replace("Ash", "Oak")
            ),
            out=run,
            **QUICK,
        )
    assert update_run(run, undo=True)["rows"]["train"] == 240


@pytest.mark.parametrize("cause", ["time", "group", "refit_all"])
def test_test_rows_that_are_no_longer_new_are_not_scored_again(cause, tmp_path):
    rows = made(220, 0)
    options = {"refit_all": True}
    if cause == "time":
        rows["day"], options = pd.date_range("2024-01-01", periods=220), {}
    elif cause == "group":
        rows["batch"], options = np.arange(220) % 20, {"group_column": "batch"}
    before = tune_table(rows[:200], out=tmp_path, **QUICK | options)
    if cause == "time":
        with pytest.raises(ValueError, match="has none in line 1"):
            update_run(tmp_path, rows[200:].assign(day=rows["day"][201:]))
    after = update_run(tmp_path, rows[200:])
    assert after["updates"][0]["thorough"] == (cause == "time")
    assert after["test"] == before["test"] and after["test_is_earlier"]
    assert after["rows"]["train"] == (180 if cause == "group" else 220)
    assert "So are the test figures" in (tmp_path / "report.html").read_text("utf-8")


def test_bad_updates_leave_the_run_as_it_is(run):
    before, new = contents(run), made(5, 1)
    for rows, message in (
        (new.drop(columns="b"), "no column 'b'"),
        (new.drop(columns="y"), "no measurement of 'y'"),
        (new.assign(y=np.nan), "no measurement of 'y'"),
        (new.assign(a="much"), "is not a number"),
        (None, "either a table of new rows, or --undo"),
    ):
        with pytest.raises(ValueError, match=message):
            update_run(run, rows)
    with pytest.raises(ValueError, match="no update to undo"):
        update_run(run, undo=True)
    with FileLock(run / "study.db.lock"), pytest.raises(ValueError, match="at work"):
        update_run(run, new)
    assert contents(run) == before


def test_a_run_of_an_earlier_release_gains_its_rows_by_resuming(tmp_path):
    folder = shutil.copytree(ROOT / "tests/stored/format_3", tmp_path / "old")
    rows = pd.read_csv(folder / "data.csv")
    new = rows[:5].assign(strength=rows["strength"] + 0.1)
    assert score_table(folder / "run", new)["rows"] == 5
    with pytest.raises(ValueError, match="Repeat its 'kelm tune' command once"):
        update_run(folder / "run", new)
    tune_table(folder / "data.csv", target="strength", out=folder / "run", model="kelm", trials=16)
    assert update_run(folder / "run", new)["updates"][0]["rows"] == 5


def test_a_constant_column_that_starts_to_vary_is_pointed_out(tmp_path):
    tune_table(made(50, 0).assign(heat=20), out=tmp_path, **QUICK)
    for seed, heat in enumerate((20.0, 35), 1):
        lines = []
        update_run(tmp_path, made(2, seed).assign(heat=heat), log=lines.append)
        assert ("ignores heat" in lines[-1]) == (heat == 35)


def test_slips_corrections_and_rounded_rows_are_noticed(run):
    new, lines = made(3, 1).round({"y": 3}), []
    slipped = new.assign(y=new["y"] + [0, 50, 0])
    assert "line 2 is very far from its prediction" in score_table(run, slipped)["verdict"]
    assert update_run(run, slipped, log=lines.append)["updates"][0]["thorough"]
    assert "line 2 is very far" in lines[-1] and "very far" in (run / "report.html").read_text(
        "utf-8"
    )
    update_run(run, new, log=lines.append)
    assert "1 row(s) have the inputs of an earlier row" in lines[-1]
    assert len(update_run(run, new.round({"a": 2, "b": 1}))["updates"]) == 2
    assert len(update_run(run, new.assign(a=new["a"] + 0.01))["updates"]) == 3


def test_a_long_table_saved_with_fifteen_digits_is_the_same_table(tmp_path):
    tune_table(rows := made(4000, 0), out=tmp_path / "run", **QUICK | {"model": "elm", "trials": 1})
    rows.to_csv(tmp_path / "saved.csv", float_format="%.15g", index=False)
    assert "updates" not in update_run(tmp_path / "run", tmp_path / "saved.csv")
