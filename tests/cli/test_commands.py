import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import skops.io
from numpy.testing import assert_allclose
from sklearn.linear_model import LinearRegression
from sklearn.metrics import r2_score, root_mean_squared_error
from sklearn.model_selection import train_test_split

from kelm_models import TunedRegressor, load_model
from tests.cli.processes import TUNE, metrics, stored_trials

QUICK = f"{TUNE} --out run --trials 24"


def snapshot(folder="run"):
    return {path.name: path.read_bytes() for path in Path(folder).iterdir()}


def test_demo(kelm, table):
    output = kelm("demo --out run --trials 40")
    for expected in ("40/40", "RMSE", "Members", "optuna-dashboard sqlite:///run/study.db"):
        assert expected in output
    assert metrics()["test"]["rmse"] < metrics()["baselines"]["mean"]["rmse"]


def test_the_figures_are_those_of_the_python_steps(kelm, table):
    kelm(f"{QUICK} --seed 3 --test-size 0.3")
    train, test = (
        rows.sort_index() for rows in train_test_split(table, test_size=0.3, random_state=3)
    )
    actual, y = test.pop("strength"), train.pop("strength")
    predicted = TunedRegressor("hkelm", n_trials=24, random_state=3).fit(train, y).predict(test)
    assert_allclose(pd.read_csv("run/test_predictions.csv")["prediction"], predicted)
    assert_allclose(load_model("run").predict(test[["gap", "load", "angle"]]), predicted)
    stored = metrics()
    assert stored["rows"] == {"train": 210, "test": 90}
    assert stored["features"] == ["angle", "load", "gap"]
    assert stored["test"]["rmse"] == pytest.approx(root_mean_squared_error(actual, predicted))
    assert stored["test"]["r2"] == pytest.approx(r2_score(actual, predicted))
    linear = LinearRegression().fit(train, y).score(test, actual)
    assert stored["baselines"]["linear"]["r2"] == pytest.approx(linear)


def test_copies_of_a_row_stay_on_one_side_of_the_split(kelm, table):
    pd.concat([table, table]).to_csv("data.csv", index=False)
    kelm(QUICK)
    assert set(pd.read_csv("run/test_predictions.csv")["angle"].value_counts()) == {2}


def test_predict_matches_columns_by_name_and_keeps_text_as_text(kelm, table):
    kelm(f"{QUICK} --test-size 0")
    assert metrics()["test"] == {}
    new = table[["gap", "angle", "load"]].head(3).rename(columns={"gap": " GAP "})
    new.assign(备注=["=1+1", "007", "-2"], prediction=1).to_csv("new.csv", index=False, sep=";")
    kelm("predict run new.csv --out out/p.csv")
    written = pd.read_csv("out/p.csv", dtype={"备注": str})
    added = ["prediction", "lower_90", "upper_90", "warning"]
    assert list(written) == ["GAP", "angle", "load", "备注", "prediction (input)", *added]
    assert list(written["备注"]) == ["'=1+1", "007", "-2"]
    assert_allclose(written["prediction"], load_model("run").predict(table.head(3)))


def test_more_trials_add_to_the_run(kelm, table):
    kelm(QUICK)
    before = stored_trials("run")
    assert "Resuming after 24" in kelm(QUICK)
    assert metrics()["test_scorings"] == 1
    kelm(f"{TUNE} --out run --trials 200")
    after = stored_trials("run")
    assert after[:24] == before
    assert len(after) == 200
    assert metrics()["test_scorings"] == 2


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ("--seed 1", "seed: 0 then, 1 now"),
        ("--sampler woa", "sampler: dbo then, woa now"),
        ("--param degree=2", "parameters: None then"),
        ("--metric mae", "metric: None then, mae now"),
        ("--split time", "split: None then, time now"),
        ("--variant published", "then, published now"),
        ("--folds 3", "folds: 5 then, 3 now"),
        ("--test-size 0.1", "test rows: 60 then, 30 now"),
        ("--drop gap", "features"),
        ("", "the data has changed"),
    ],
)
def test_a_changed_run_is_refused_and_left_as_it_was(kelm, table, change, message):
    kelm(QUICK)
    before = snapshot()
    if not change:
        table.assign(strength=np.roll(table["strength"], 1)).to_csv("data.csv", index=False)
    assert message in kelm(f"{QUICK} {change}", fails=True)
    assert snapshot() == before


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("tune absent.csv --target strength --out run", "no file absent.csv"),
        ("tune data.csv --target strenght --out run", "Did you mean 'strength'?"),
        (f"{QUICK} --drop laod", "Did you mean 'load'?"),
        (f"{QUICK} --drop angle load gap", "no column left"),
        ("tune few.csv --target last --out run", "Too few rows"),
        (f"{QUICK} --folds 400", "Too few rows"),
        (f"{QUICK} --test-size 20", "--test-size must be"),
        ("tune few.csv --target last --out run --lags 9", "Too few rows"),
        (f"{QUICK} --param C=9:1", "the lower first"),
        (f"{QUICK} --sampler bees", "Unknown sampler"),
        (f"{TUNE} --out few.csv", "is a file"),
        ("predict run data.csv", "no model at run"),
        ("predict run data.csv --out ./data.csv", "would overwrite"),
    ],
)
def test_bad_input_gets_one_line_and_writes_nothing(kelm, table, line, message):
    table.head(4).to_csv("few.csv", index=False)
    before = snapshot(".")
    (error,) = kelm(line, fails=True).splitlines()
    assert message in error
    assert snapshot(".") == before


def test_a_run_that_never_began_does_not_hold_its_folder(kelm, table):
    assert "C must be a positive number" in kelm(f"{QUICK} --param C=-1", fails=True)
    kelm(f"{QUICK} --param C=1 gamma=0.1:1")
    assert 0.1 <= metrics()["best_params"]["gamma"] <= 1 and "C" not in metrics()["best_params"]


@pytest.mark.parametrize("model", ["auto", "kelm"])
def test_an_approximate_model_says_so(kelm, table, model):
    line = f"tune data.csv --target strength --out run --trials 8 --model {model}"
    output = kelm(f"{line} --param memory_budget=0.1 --search-rows 100")
    assert "approximate (Nyström)" in output and "100 of the 240 training rows" in output
    tested = pd.read_csv("run/test_predictions.csv")
    assert_allclose(load_model("run").predict(tested), tested["prediction"])


def test_other_files_are_never_overwritten(kelm, table):
    Path("run").mkdir()
    Path("run/metrics.json").write_text("mine")
    assert "nothing is overwritten" in kelm(QUICK, fails=True)
    assert snapshot() == {"metrics.json": b"mine"}


def test_a_failed_write_keeps_every_earlier_file(kelm, table, monkeypatch):
    kelm(QUICK)
    before, synced = snapshot(), []

    def fsync(descriptor):
        synced.append(descriptor)
        if len(synced) == 2:
            raise OSError(28, "No space left on device")

    monkeypatch.setattr("os.fsync", fsync)
    assert "No space left" in kelm(f"{TUNE} --out run --trials 100", fails=True)
    assert snapshot() | {"study.db": None} == before | {"study.db": None}


class Trap:
    def __reduce__(self):
        return Path.touch, (Path("sprung"),)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (pickle.dumps(Trap()), "damaged"),
        (skops.io.dumps({"format_version": 1}), "damaged"),
        (skops.io.dumps({"format_version": 99}), "newer"),
    ],
    ids=["pickle", "incomplete", "newer"],
)
def test_foreign_model_files(kelm, table, content, message):
    Path("model.skops").write_bytes(content)
    assert message in kelm("predict model.skops data.csv", fails=True)
    assert not Path("sprung").exists()


def test_column_names_cannot_style_the_terminal(kelm, table):
    table.rename(columns={"gap": "[red]\x1b[2J"}).to_csv("data.csv", index=False)
    assert r"[red]\x1b[2J" in kelm(QUICK)


def test_a_folder_keeps_to_one_run_whatever_the_storage(kelm, table):
    kelm(f"{QUICK} --storage study.log")
    assert "Resuming after 24" in kelm(f"{QUICK} --storage study.log")
    before = snapshot()
    assert "seed: 0 then, 1 now" in kelm(f"{QUICK} --storage study.log --seed 1", fails=True)
    assert "no study.db to resume" in kelm(QUICK, fails=True)
    assert snapshot() == before
