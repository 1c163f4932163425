"""``kelm design``, against grids of predictions and problems whose answers are known."""

from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from playwright.sync_api import expect
from sklearn.gaussian_process.kernels import Matern

from kelm_models import design_table, load_model, tune_table
from kelm_models.design.expressions import Parser
from kelm_models.design.ignorance import Process

pytestmark = pytest.mark.filterwarnings("ignore::kelm_models.OutsideDataWarning")
INPUTS = ["cement (kg)", "water", "days", "kind"]
QUICK = {"model": "kelm", "trials": 48, "jobs": 1}


def truth(rows):
    cement, water = rows["cement (kg)"], rows["water"]
    bonus = rows["kind"].map({"Plain": 0, "Fly Ash": 4, "Slag": -3})
    strength = 0.1 * cement - 0.01 * (water - 170) ** 2 + 0.3 * rows["days"] + bonus + 20
    return rows.assign(strength=strength, slump=0.3 * (water - 140) - 0.01 * cement + 5)


@pytest.fixture(scope="module")
def mixes():
    rng = np.random.default_rng(0)
    columns = rng.uniform(200, 500, 200), rng.uniform(140, 220, 200), rng.integers(3, 29, 200)
    kinds = rng.choice(["Plain", "Fly Ash", "Slag"], 200)
    rows = truth(pd.DataFrame(dict(zip(INPUTS, [*columns, kinds], strict=True))))
    rows[["strength", "slump"]] += rng.normal(0, 0.3, (200, 2))
    return rows


@pytest.fixture(scope="module")
def run(mixes, tmp_path_factory):
    out = tmp_path_factory.mktemp("mixes")
    tune_table(mixes, target=["strength", "slump"], out=out, **QUICK)
    return out


@pytest.fixture(scope="module")
def grid(mixes, run):
    axes = [np.linspace(mixes[name].min(), mixes[name].max(), 41) for name in INPUTS[:2]]
    rows = pd.DataFrame(product(*axes, [3, 15, 28], mixes["kind"].unique()), columns=INPUTS)
    return pd.concat([rows, load_model(run).predict_frame(rows)], axis=1).query("warning == ''")


def tuned(rows, folder, **options):
    tune_table(rows, target=rows.columns[-1], out=folder, **QUICK | options)
    return folder


def test_the_best_design_is_no_worse_than_a_grid_and_the_others_are_distinct(run, grid, mixes):
    designs = design_table(run, maximize="strength")
    assert list(designs)[:5] == [*INPUTS, "strength_prediction"] and len(designs) == 10
    assert designs["strength_prediction"][0] >= grid["strength_prediction"].max() - 0.05
    assert designs["strength_prediction"].is_monotonic_decreasing
    predicted = load_model(run).predict_frame(designs)
    pd.testing.assert_frame_equal(designs[list(predicted)], predicted, check_dtype=False)
    assert designs["days"].dtype.kind == "i" and designs["kind"][0] == "Fly Ash"
    spans = np.ptp(mixes[INPUTS[:3]].to_numpy(), axis=0)
    gaps = np.abs((own := designs[INPUTS[:3]].to_numpy())[:, None] - own) / spans
    is_other = designs["kind"].to_numpy()[:, None] != designs["kind"].to_numpy()
    assert ((gaps.max(axis=2) > 0.1) | is_other).sum() == 10 * 9
    assert designs.equals(design_table(run, maximize="strength"))


def test_the_nearest_row_is_the_nearest(run, mixes):
    for _, design in design_table(run, minimize="strength", n=3).iterrows():
        steps = (mixes[INPUTS[:3]] - design[INPUTS[:3]].astype(float)) / np.ptp(
            mixes[INPUTS[:3]], axis=0
        )
        row = ((steps**2).sum(axis=1) + (mixes["kind"] != design["kind"])).argmin()
        assert design["nearest_row"] == f"line {row + 1} of The table"
        assert [design[f"nearest_{name}"] for name in mixes] == mixes.iloc[row].tolist()


def test_the_least_cement_for_a_strength_and_a_slump(run):
    limits = ["strength>=58", "slump >= 15"]
    sure, bare = (design_table(run, minimize="cement", where=limits, chance=c) for c in (0.9, 0))
    # Slump needs water >= 173.3 + cement / 30. With 28 days and fly ash, that gives 270.9 kg.
    assert bare["cement (kg)"][0] == pytest.approx(270.9, abs=6)
    assert bare["cement (kg)"][0] < sure["cement (kg)"][0] < 290 and bare["chance"][0] < 0.6
    assert (sure["chance"] >= 0.9).all() and (sure["warning"] == "").all()
    true = truth(sure[INPUTS])
    assert ((true["strength"] >= 58) & (true["slump"] >= 15)).mean() >= 0.9


def test_the_chance_is_that_of_the_interval(run, mixes):
    row = mixes[INPUTS][:1]
    _, lower, upper = load_model(run).predict_frame(row).iloc[0, :3]
    options = {"candidates": row, "chance": 0}
    for limit, chance in {f"strength>={lower}": 0.95, f"{lower}<=strength<={upper}": 0.9}.items():
        assert design_table(run, where=limit, **options)["chance"][0] == pytest.approx(chance)


def test_fixed_values_ranges_and_limits_on_inputs_hold(run):
    options = {"fix": {"DAYS": 7}, "range": {"cement": (250, 400)}}
    limits = ["water/cement<=0.42", "kind != fly ash", "2*water + cement < 720"]
    designs = design_table(run, maximize="strength", where=limits, **options)
    cement, water = designs["cement (kg)"], designs["water"]
    assert (designs["days"] == 7).all() and cement.between(250, 400).all()
    assert ((water / cement <= 0.42) & (2 * water + cement < 720)).all()
    assert designs["kind"][0] == "Plain" and "Fly Ash" not in set(designs["kind"])
    assert [cement[0], water[0]] == pytest.approx([400, 160], abs=2)
    assert design_table(run, maximize="strength", where="days<7")["days"][0] == 6


def test_a_target_can_be_asked_to_equal_a_value(run):
    designs = design_table(run, minimize="days", where="strength=50", n=3)
    assert_allclose(designs["strength_prediction"], 50, atol=0.25)
    assert designs["days"][0] == 3 and designs["chance"].isna().all()


def test_several_aims_give_the_front(run, grid):
    front = design_table(run, maximize="strength", minimize="cement", n=8)
    found = front[["strength_prediction", "cement (kg)"]].to_numpy()
    assert len(front) == 8 and (np.diff(found, axis=0) < 0).all()
    for strength, cement in found:
        assert strength >= grid["strength_prediction"][grid["cement (kg)"] <= cement].max() - 0.3
    assert found[0, 1] > 490 and found[-1, 1] < 205 and np.diff(found[:, 1]).min() > -90


def test_limits_that_cannot_be_met_get_the_nearest_miss(run, grid):
    with pytest.warns(UserWarning, match="cannot be met .* nearest miss"):
        miss = design_table(run, minimize="cement", where="strength>=200")
    assert (
        len(miss) == 1 and miss["chance"][0] == 0 and "misses strength>=200" in miss["warning"][0]
    )
    assert miss["strength_prediction"][0] >= grid["strength_prediction"].max() - 0.05
    with pytest.warns(UserWarning, match="limits on the inputs cannot be met"):
        assert design_table(run, maximize="slump", where="water>=300")["water"][0] > 219


def test_a_wider_range_is_searched_and_flagged(run, mixes):
    designs = design_table(run, maximize="strength", range="cement=200:560")
    is_beyond = designs["cement (kg)"] > mixes["cement (kg)"].max()
    assert is_beyond[0] and designs["warning"][is_beyond].str.contains("cement .* outside").all()


def test_designs_stay_where_there_are_data(tmp_path):
    rng = np.random.default_rng(1)
    angle, radius = rng.uniform(0, 2 * np.pi, 300), rng.uniform(0.9, 1.1, 300)
    ring = pd.DataFrame({"a": radius * np.cos(angle), "b": radius * np.sin(angle)})
    run = tuned(ring.assign(y=ring["a"] + ring["b"]), tmp_path)
    designs = design_table(run, maximize="y")
    assert np.hypot(designs["a"], designs["b"]).between(0.7, 1.3).all()
    assert (designs["warning"] == "").all() and designs["prediction"][0] > 1.5
    with pytest.warns(UserWarning, match="lies near the measured rows"):
        assert design_table(run, maximize="y", fix=["a=0", "b=0"])["warning"][0]


@pytest.mark.parametrize("digits", [0, 2, 12])
@pytest.mark.parametrize("where", [[], ["A+B+C+D=100"], ["A+B+C+D=100", "A/B=2"]])
def test_a_mixture_adds_up_whether_or_not_that_is_asked(digits, where, tmp_path):
    parts = (100 * np.random.default_rng(2).dirichlet([2] * 4, 150)).round(digits)
    parts[:, 3] = (100 - parts[:, :3].sum(axis=1)).round(digits)
    rows = pd.DataFrame(parts, columns=list("ABCD"))
    rows["y"] = -((rows - [40, 20, 25, 15]) ** 2).sum(axis=1) / 100
    designs = design_table(tuned(rows, tmp_path), maximize="y", where=where)
    assert_allclose(designs[list("ABCD")].sum(axis=1), 100, atol=1e-6)
    assert_allclose(designs.loc[0, list("ABCD")].astype(float), [40, 20, 25, 15], atol=2)
    assert (designs["A"].dtype.kind == "i") == (digits == 0) and len(designs) == 10
    assert len(where) < 2 or np.allclose(designs["A"], 2 * designs["B"])


def test_a_classs_probability_is_an_aim_or_a_limit(tmp_path):
    rng = np.random.default_rng(3)
    rows = pd.DataFrame({"heat": rng.uniform(0, 10, 300), "speed": rng.uniform(0, 10, 300)})
    is_cracked = rows["speed"] - 0.3 * rows["heat"] + rng.normal(0, 0.7, 300) > 4
    run = tuned(rows.assign(weld=np.where(is_cracked, "Crack", "OK")), tmp_path, metric="log_loss")
    fastest = design_table(run, maximize="speed", where="probability_crack<=0.1")
    assert (fastest["probability_Crack"] <= 0.1).all() and 5 < fastest["speed"][0] < 7
    assert_allclose(fastest["chance"], fastest["probability_OK"], atol=1e-3)
    assert (
        design_table(run, maximize="P(ok)", explore=True, n=2)["prediction"].tolist() == ["OK"] * 2
    )
    with pytest.raises(ValueError, match="Add the sign %"):
        design_table(run, where="probability_OK>=80")
    with pytest.raises(ValueError, match=r"it holds classes\. Use probability_Crack"):
        design_table(run, maximize="weld")


def test_candidates_keep_their_columns_and_are_flagged_but_never_removed(run, mixes, tmp_path):
    listed = (
        mixes[INPUTS][:30].assign(code=[f"=00{k}" for k in range(30)]).set_axis(range(100, 130))
    )
    listed.loc[105, INPUTS] = [800, 170, 28, "Fly Ash"]
    designs = design_table(
        run, maximize="strength", candidates=listed, n=30, out=tmp_path / "d.csv"
    )
    predicted = load_model(run).predict_frame(listed)["strength_prediction"]
    assert designs.index.tolist() == predicted.sort_values(ascending=False).index.tolist()
    assert designs[list(listed)].equals(listed.loc[designs.index])
    assert "far outside" in designs["warning"][105] and "'=005" in (tmp_path / "d.csv").read_text()
    options = {"maximize": "strength", "candidates": listed, "n": 30}
    chosen = design_table(run, where="water<=180", fix="kind=slag", **options)
    assert set(chosen.index) == set(listed.query("water <= 180 and kind == 'Slag'").index)


def test_exploring_spreads_a_batch_and_tries_what_is_unknown(tmp_path):
    x = np.concatenate([np.linspace(0, 3, 25), np.linspace(8, 10, 15)])
    run = tuned(
        pd.DataFrame({"x": x, "y": np.sin(2 * x)}), tmp_path, split="random", model="auto", trials=1
    )
    listed = pd.DataFrame({"x": np.linspace(0, 10, 201)})
    greedy, batch = (
        design_table(run, maximize="y", candidates=listed, explore=e, n=4) for e in (False, True)
    )
    assert np.diff(np.sort(greedy["x"])).min() < 0.06 and batch["x"].between(3.5, 7.5).any()
    unknown = design_table(run, explore=True, candidates=listed, n=3)["x"]
    assert unknown.between(3.3, 7.7).all() and np.diff(np.sort(unknown)).min() > 0.5
    assert design_table(run, maximize="y", explore=True, n=5)["x"].nunique() == 5
    whole = pd.concat([listed[::20] + 0.01, pd.DataFrame({"x": x})], ignore_index=True)
    assert not np.isin(
        design_table(run, maximize="y", explore=True, candidates=whole)["x"], x
    ).any()


def test_the_ignorance_equals_a_gaussian_processs_posterior():
    rng = np.random.default_rng(4)
    X, new = rng.random((30, 2)), rng.random((9, 2))
    process = Process(X, y := np.sin(5 * X[:, 0]) + X[:, 1] + rng.normal(0, 0.1, 30))
    (term,), kernel = process.kernel.terms, process.kernel

    def deviations(known):
        a, b = (term.view(kernel.basis(rows)) for rows in (known, new))
        own, cross = (
            term.amplitude * Matern(nu=1.5)(a, other) + kernel.constant for other in (a, b)
        )
        explained = (cross * np.linalg.solve(own + process.noise * np.eye(len(a)), cross)).sum(0)
        return y.std() * np.sqrt(term.amplitude + kernel.constant - explained)

    ignorance = process.at(new)
    assert_allclose(ignorance.deviations, deviations(X), rtol=1e-5)
    for chosen in (2, 5):
        ignorance.expect(chosen)
    assert_allclose(ignorance.deviations, deviations(np.vstack([X, new[[2, 5]]])), rtol=1e-5)


NAMES = {"a": 2.0, "a b": 3.0, "w/c": 5.0, "T": 7.0, "t": 11.0, "强度（MPa）": 13.0, "<5 mm": 17.0}  # noqa: RUF001


@pytest.mark.parametrize(
    ("text", "slack"),
    [
        ("a b + A >= 1", 4),
        ("w/c/a ≤ 3", 0.5),
        ("T-t>=-10", 6),
        ("强度＞＝１０", 3),  # noqa: RUF001
        ("<5 mm<=2e1", 3),
        ("-(a + 1)*2 => 50%", -56),
        ("a <= 50% * T", 1.5),
        ("a/t < 50%", 0.5 - 2 / 11),
    ],
)
def test_limits_worked_by_hand(text, slack):
    (limit,) = Parser({name: name for name in NAMES}, {}).limits(text)
    assert limit.slack(NAMES) == slack


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"maximize": []}, "Say what to look for"),
        ({"maximize": "strenght"}, "Did you mean 'strength'"),
        ({"maximize": "strength>1"}, "Cannot read"),
        ({"maximize": "kind"}, "it is no number"),
        ({"where": "strength"}, "A limit needs"),
        ({"where": "1<2"}, "names no input"),
        ({"where": "water<=1,5"}, "a point before decimals"),
        ({"where": "water**2<=1"}, "Cannot read"),
        ({"where": "open('made', 'w')<=water"}, "'open' .* is no input"),
        ({"where": "(" * 900 + "water" + ")" * 900 + "<1"}, "Cannot read"),
        ({"fix": "kind=clay"}, "No row has kind=clay. There are .*Fly Ash"),
        ({"fix": "water=much"}, "'much' is no value of 'water'"),
        ({"fix": "strength=40"}, "is a target. Limit it with --where"),
        ({"range": "water=200:150"}, "higher end first"),
        ({"range": "kind=a:b"}, "a column of numbers"),
        ({"n": 0}, "--n must be at least 1"),
        ({"chance": 90}, "--chance must be"),
    ],
)
def test_bad_requests_are_named(run, options, message, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(ValueError, match=message):
        design_table(run, out="d.csv", **{"maximize": "strength"} | options)
    assert not list(tmp_path.iterdir())


def test_percentages_dates_and_text_are_written_so_that_they_read_back(tmp_path):
    rng = np.random.default_rng(5)
    damp = rng.integers(20, 80, 80)
    rows = pd.DataFrame({"damp": [f"{d}%" for d in damp], "x": rng.random(80)})
    rows["cast"] = pd.Timestamp("2024-01-01") + pd.to_timedelta(rng.permutation(80), "D")
    run = tuned(
        rows.assign(y=damp + rows["x"]), tmp_path / "run", split="random", role={"cast": "date"}
    )
    designs = design_table(run, maximize="y", where="damp<=60%", out=tmp_path / "d.xlsx")
    assert designs["damp"][0] == pytest.approx(0.6, abs=0.01) and designs["cast"].nunique() == 1
    assert_allclose(load_model(run).predict(tmp_path / "d.xlsx"), designs["prediction"])
    with pytest.raises(ValueError, match="Add the sign %"):
        design_table(run, maximize="y", where="damp<=60")


def test_the_command_its_page_and_the_files_that_it_spares(run, mixes, kelm, table, open_offline):
    line = f"design {run} --maximize strength --minimize cement --where slump>=10 --out d.csv"
    assert "Wrote 10 design(s) to d.csv and d.html" in kelm(line)
    page = open_offline("d.html")
    expect(page.locator(".gtitle", has_text="strength against cement")).to_have_count(1)
    assert "NaN" not in page.inner_text("body")
    kelm(f"{line} --language zh")
    assert "最近的实测行" in Path("d.html").read_text("utf-8")
    pd.read_csv("d.csv").assign(measured=50).to_csv("d.csv", index=False)
    for out in ("d.csv", "data.csv", f"{run}/report.csv", f"{run}/test_predictions.csv"):
        assert "would overwrite" in kelm(line.replace("d.csv", out), fails=True)


@pytest.mark.slow
def test_a_search_beats_every_measured_row_that_meets_the_limits(shared_data, tmp_path):
    """Concrete mixes lie in clusters, so the sure designs are islands."""
    mixes = pd.read_csv(shared_data / "concrete.csv").rename(columns={"age_days": "age"})
    cement, strength = mixes.columns[[0, -1]]
    tune_table(mixes, target=strength, out=tmp_path, model="hkelm", trials=24)
    asked = {"minimize": cement, "where": f"{strength}>=45", "fix": "age=28", "n": 1}
    listed = design_table(tmp_path, candidates=mixes.assign(age=28), **asked)
    assert listed["chance"].iloc[0] >= 0.9
    for seed in range(3):
        assert design_table(tmp_path, seed=seed, **asked)[cement][0] < listed[cement].iloc[0]
