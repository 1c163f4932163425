"""Cells that were typed otherwise than meant: slips, dittos, stray remarks and stray labels."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from kelm_models import design_table, load_model, tune_table, update_run
from kelm_models.io.slips import are_slips

pytestmark = pytest.mark.filterwarnings("ignore::kelm_models.OutsideDataWarning")


@pytest.fixture
def rig(tmp_path, monkeypatch):
    """Twenty blocks of six pressures, each block at one flow."""
    monkeypatch.chdir(tmp_path)
    rng = np.random.default_rng(0)
    flow, pressure = rng.choice([200, 250, 300], 20).repeat(6), rng.uniform(1, 3, 120).round(2)
    rate = (flow * np.tanh(pressure / 2) / 5 + rng.normal(0, 0.5, 120)).round(2)
    return pd.DataFrame({"flow": flow, "pressure": pressure, "rate": rate})


def tune(frame, out="run", **options):
    frame.to_csv("data.csv", index=False)
    options = {"model": "kelm", "trials": 24} | options
    return tune_table("data.csv", target="rate", out=out, **options)


def test_slips_worked_by_hand():
    usual = np.linspace(40, 60, 50)
    for slip, is_one in ((450, True), (-450, True), (4.5, True), (110, False), (25, False)):
        assert are_slips(np.append(usual, [np.nan, slip])).tolist() == [False] * 51 + [is_one]


@pytest.mark.parametrize("n_rows", [30, 300])
def test_a_long_tail_is_no_slip(n_rows):
    samples = np.random.default_rng(0).lognormal(0, 2, (300, n_rows))
    assert sum(are_slips(sample).any() for sample in samples) <= 2


def test_a_slip_in_the_target_is_left_out_unless_it_is_real(rig):
    clean = tune(rig.drop(index=4), "clean")
    rig.loc[4, "rate"] = 450.5
    found = tune(rig)
    assert found["notes"][0].startswith("rate is 450.5 in line 6, and otherwise from")
    assert (found["test"], found["target_span"]) == (clean["test"], clean["target_span"])
    assert "updates" not in update_run("run", "data.csv")
    assert tune(rig, "real", not_missing="450.5")["target_span"][1] == 450.5


def test_a_slip_in_an_input_is_named_and_widens_no_range(rig):
    rig.loc[4, "pressure"] = 28.4
    notes = tune(rig, test_size=0)["notes"]
    assert notes == ["pressure is 28.4 in line 6, far from its other values. Check it for a slip."]
    new = pd.DataFrame({"flow": [250], "pressure": [25]})
    assert "far outside its training range" in load_model("run").predict_frame(new)["warning"][0]
    assert design_table("run", maximize="pressure", where="rate>=20", n=1)["pressure"][0] <= 3


@pytest.mark.parametrize("sizes", [[6] * 20, [2, 3, 4, 3] * 10])
def test_blanks_that_may_mean_the_same_as_above(rig, sizes):
    rig["flow"] = np.random.default_rng(0).choice([200, 250, 300], len(sizes)).repeat(sizes)
    whole, expected = tune(rig, "whole"), load_model("whole").predict("data.csv")
    rig["flow"] = rig["flow"].where(rig.index.isin(np.cumsum([0, *sizes])))
    with pytest.raises(ValueError, match=r"--fill-down flow\. .* --role flow=number"):
        tune(rig)
    assert tune(rig, fill_down="flow")["test"] == whole["test"]
    assert load_model("run").predict("data.csv").tolist() == expected.tolist()
    assert "updates" not in update_run("run", "data.csv")
    assert "missing" in tune(rig, "gaps", role="flow=number")["columns"]["flow"]


def test_stray_remarks_are_left_out(rig):
    rig.loc[[3, 50], "remark"] = ["damp", "again"]
    assert tune(rig)["columns"]["remark"] == "left out: nearly empty"
    assert load_model("run").features == ["flow", "pressure"]


def test_a_design_may_leave_a_mostly_blank_column_blank(rig):
    rig["state"] = np.where(np.random.default_rng(0).random(120) < 0.2, "fouled", "")
    tune(rig.assign(rate=rig["rate"] - 10 * (rig["state"] != "")))
    best = design_table("run", maximize="rate", n=1).iloc[0]
    assert best["state"] == "" and best["prediction"] > 50


def test_a_lone_label_is_named_and_so_is_a_useless_model(rig):
    rig["rate"] = np.random.default_rng(3).choice(["Yes", "No"], 120)
    rig.loc[7, "rate"] = "Y"
    assert any(note.startswith("Only one row has the class Y.") for note in tune(rig)["notes"])
    assert "no better than the classes" in Path("run/report.html").read_text("utf-8")


def test_all_odd_cells_of_a_column_are_named_at_once(rig):
    rig = rig.astype({"pressure": object})
    rig.loc[[5, 9, 11, 30], "pressure"] = ["1.9*", "n.d.", "n.d.", "<0.01"]
    with pytest.raises(ValueError, match=r"'1.9\*' is not a number, nor are 'n.d.', '<0.01'"):
        tune(rig)


def test_the_doubts_about_a_design_are_translated(rig):
    tune(rig, language="zh")
    with pytest.warns(UserWarning, match="nearest miss"):
        designs = design_table("run", where="rate>=90", fix="pressure=9", out="d.csv")
    assert "misses rate>=90 by" in designs["warning"][0]
    page = Path("d.html").read_text("utf-8")
    assert "与 rate&gt;=90 相差" in page and "远超出训练范围" in page and "data.csv 第" in page
