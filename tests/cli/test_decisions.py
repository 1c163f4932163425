"""What ``kelm`` says beside a prediction: warnings, limits, importance, and rare classes."""

import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.metrics import recall_score, roc_auc_score
from sklearn.metrics import root_mean_squared_error as rmse

from kelm_models import OutsideDataWarning, compare_table, load_model, tune_table
from kelm_models.features.split_data import SplitData
from kelm_models.io.dataset import Dataset
from kelm_models.options import DataOptions
from kelm_models.report.effects import Effects
from tests.cli.processes import metrics

QUICK = "tune data.csv --target y --model kelm --trials 16 --out run"
pytestmark = pytest.mark.usefixtures("table")


def inputs(n_rows=400, names="abc"):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.uniform(0, 1, (n_rows, len(names))), columns=[*names])
    return frame, rng.normal(size=n_rows)


def test_rows_outside_the_data_are_named_and_counted(kelm):
    frame, noise = inputs()
    frame["kind"] = ["east", "west"] * 200
    frame.assign(y=50 + 20 * frame["a"] + frame["b"] + 0.1 * noise).to_csv("data.csv", index=False)
    assert "never negative" in kelm(QUICK)
    rows = ["0.5,0.5,0.5,east", "50,0.5,0.5,east", "0.5,0.5,0.5,eats", ",0.5,0.5,east", ",,,"]
    lines = [f"{row},{case}" for case, row in enumerate(rows)]
    Path("new.csv").write_text("\n".join(["a,b,c,kind,case", *lines, ",,,,", lines[0]]))
    assert "5 row(s) lie outside" in kelm("predict run new.csv --coverage 0.8")
    found = pd.read_csv("predictions.csv").fillna({"warning": ""})
    starts = ["", "a is 50, far", "kind has the unseen", "the main inputs are missing: a"]
    starts += ["all inputs are missing"] * 2 + [""]
    assert [w[: len(s) or None] for w, s in zip(found["warning"], starts, strict=True)] == starts
    assert found["prediction"].isna().tolist() == [False] * 4 + [True, True, False]
    widths = found["upper_80"] - found["lower_80"]
    assert widths[0] == pytest.approx(2 * 1.28 * 0.1, rel=0.4)
    assert widths[[1, 3]].min() > 10
    with pytest.warns(OutsideDataWarning, match="5 of 7"):
        load_model("run").predict("new.csv")
    kelm("predict run new.csv")  # it replaces its own earlier file
    assert "is for classes" in kelm("predict run new.csv --threshold a=0.5", fails=True)
    assert "between 0 and 1" in kelm("predict run new.csv --coverage 90", fails=True)


def test_a_test_row_without_inputs_is_not_scored():
    frame, noise = inputs(200)
    frame["y"] = frame["a"] + 0.01 * noise
    test = frame[150:].copy()
    test.loc[150, ["a", "b", "c", "y"]] = None, None, None, 1000
    found = tune_table(frame[:150], test_data=test, target="y", out="run", model="kelm", trials=16)
    assert (found["scored_rows"], found["test"]["rmse"] < 0.05) == (49, True)
    assert_allclose(
        found["train"]["rmse"], rmse(frame["y"][:150], load_model("run").predict(frame[:150]))
    )


def test_the_target_range_sets_and_lifts_limits(kelm):
    frame, noise = inputs(200)
    frame.assign(y=(200 * frame["a"] - 50 + 5 * noise).clip(0, 100)).to_csv("data.csv", index=False)
    for flag, is_floored, is_capped in (
        ("0:100", True, True),
        (":", False, False),
        ("-1:", False, False),
    ):
        kelm(f"{QUICK} --target-range {flag}")
        found = pd.read_csv("run/test_predictions.csv")
        assert (found["lower_90"].min() == 0, found["upper_90"].max() == 100) == (
            is_floored,
            is_capped,
        )
    assert found["lower_90"].min() == -1
    assert "LOW:HIGH" in kelm(f"{QUICK} --target-range 100", fails=True)


@pytest.mark.filterwarnings("ignore::kelm_models.OutsideDataWarning")
def test_a_forecast_follows_a_drift_but_no_glitch():
    level = np.arange(300) + np.random.default_rng(0).normal(size=300)
    tune_table(pd.DataFrame({"y": level}), target="y", out="run", lags=2, model="kelm", trials=8)
    model = load_model("run")
    assert model.predict(pd.DataFrame({"y": [2000, 2001, 2002]}))[-1] == pytest.approx(2003, abs=5)
    glitch = model.predict_frame(pd.DataFrame({"y": [200, 201, 99_999]})).iloc[-1]
    assert glitch["prediction"] < 500
    assert glitch["warning"].startswith("y is 99999")


@pytest.mark.parametrize("options", [{}, {"pca": 4}])
def test_importance_has_the_true_order(options):
    frame, noise = inputs(500, ["strong", "middle", "wiggly", "idle"])
    y = 10 * frame["strong"] + 6 * frame["middle"] + np.sin(9 * frame["wiggly"]) + 0.05 * noise
    frame = frame.assign(copy=2 * frame["strong"] + 0.001 * noise[::-1], y=y)
    found = tune_table(frame, target="y", out="run", model="kelm", trials=40, **options)
    variances = {"strong": 50 / 12, "copy": 50 / 12, "middle": 36 / 12, "wiggly": 0.47, "idle": 0}
    shares = {name: variance / sum(variances.values()) for name, variance in variances.items()}
    assert list(found["importance"]) == list(shares)
    assert found["importance"] == pytest.approx(shares, abs=0.04)
    assert found["lead"]["low"] > 0
    assert re.search(
        r"most: strong = copy \([67]\d%\), middle", Path("run/report.html").read_text("utf-8")
    )


def test_effect_curves_and_the_pair_of_a_known_function():
    frame, _ = inputs(2000, "abcd")
    data = SplitData.of(
        Dataset.read(frame.assign(kind=["p", "q"] * 1000, y=frame["a"]), "y", DataOptions()),
        0,
        False,
    )

    def function(X, levels):
        a, b, c, _, is_p = X.T
        return (10 * a**2 + 20 * (b - 0.5) * (c - 0.5) + 3 * is_p)[:, None]

    effects = Effects(data, function, 0)
    curves = {curve.name: curve for curve in effects.curves()}
    assert set(curves) == {"a", "b", "c", "kind"}
    expected = 10 * np.array(curves["a"].values) ** 2 + 1.5
    assert_allclose(curves["a"].predictions[:, 0], expected, atol=0.3)
    assert np.ptp(curves["kind"].predictions) == pytest.approx(3)
    surface = effects.strongest_pair(0)
    assert set(surface.names) == {"b", "c"}
    assert_allclose(
        surface.predictions, 20 * np.outer(*(v - 0.5 for v in surface.values[::-1])) + 4.8, atol=0.8
    )


def test_a_lead_on_noise_is_no_more_than_chance(kelm):
    frame, noise = inputs(200)
    frame.assign(y=noise).to_csv("data.csv", index=False)
    output = kelm(QUICK)
    assert "could be chance" in output
    assert "explains little" in output


@pytest.fixture
def faults():
    frame, noise = inputs(1000)
    frame["y"] = np.where(frame["a"] + frame["b"] + 0.3 * noise > 1.7, "Crack", "fine")
    frame.to_csv("data.csv", index=False)
    return frame


def test_a_rare_class_is_reported_and_can_be_favoured(kelm, faults):
    output = kelm(QUICK)
    plain, written = metrics(), pd.read_csv("run/test_predictions.csv")
    assert "The hardest class is Crack" in output
    assert "Test Balanced accuracy" in output
    recall = recall_score(written["y"], written["prediction"], pos_label="Crack")
    assert plain["per_class"]["Crack"]["recall"] == recall < 0.6
    assert_allclose(
        plain["test"]["roc_auc"],
        roc_auc_score(written["y"] == "Crack", written["probability_Crack"]),
    )
    for threshold in (0.1, 0.6):
        kelm(f"predict run data.csv --threshold crack={threshold}")
        found = pd.read_csv("predictions.csv")
        assert ((found["prediction"] == "Crack") == (found["probability_Crack"] >= threshold)).all()
    assert "There are Crack, fine" in kelm("predict run data.csv --threshold x=0.1", fails=True)
    assert "class_weight" in kelm(f"{QUICK} --class-weight balanced", fails=True)
    kelm(f"{QUICK}2 --class-weight balanced")
    assert metrics("run2")["per_class"]["Crack"]["recall"] > 0.75


def test_classes_that_are_numbers_can_be_balanced():
    frame, _ = inputs(200)
    frame["y"] = (frame["a"] > 0.8).astype(int)
    options = {"model": "kelm", "trials": 16, "class_weight": "balanced"}
    found = tune_table(frame, target="y", out="run", **options)
    assert found["baselines"]["extra_trees"]["balanced_accuracy"] > 0.8


def test_one_test_row_of_a_class_proves_nothing(kelm):
    frame, _ = inputs(200)
    frame.assign(y=["rare"] * 6 + ["usual"] * 194).to_csv("data.csv", index=False)
    output = kelm(f"{QUICK} --metric roc_auc --folds 3")
    assert "too few to tell" in output
    assert "1 class(es) have so few" in output


def test_a_comparison_by_probabilities(faults):
    options = {"samplers": ["random"], "models": ["kelm"], "seeds": 1, "trials": 4, "jobs": 1}
    results = compare_table(faults, target="y", out="c", metric="roc_auc", **options).results
    assert 0.8 < results.filter(like="roc_auc").iloc[0, 0] < 1
