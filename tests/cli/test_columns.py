"""Columns of every role, from the file to the predictions."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.decomposition import PCA
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.metrics import accuracy_score, f1_score
from sklearn.preprocessing import StandardScaler

from kelm_models import OutsideDataWarning, load_model, predict_table, tune_table
from kelm_models.features.text import TermWeights, terms
from kelm_models.tuning.recipes import RECIPES
from tests.cli.processes import metrics

QUICK = "tune data.csv --target strength --out run --model kelm --trials 16"


@pytest.fixture
def mixed(table):
    rng = np.random.default_rng(0)
    alloy = rng.choice(["Steel", "Brass", "铝"], len(table))
    frame = table.assign(
        no=np.arange(len(table)) + 1,
        part=[f"P-{k * 7}" for k in range(len(table))],
        plant="North",
        alloy=alloy,
        strength=(table["strength"] + 5 * (alloy == "Brass")).round(6),
    )
    frame.loc[::10, "load"] = np.nan
    frame.loc[[3, 4], "strength"] = np.nan
    frame.to_csv("data.csv", index=False)
    return frame


def test_roles_are_told_and_used(kelm, mixed):
    output = kelm(QUICK)
    for line in (
        "identifier: no, part",
        "constant: plant",
        "3 values: alloy",
        "30 missing: load",
        "2 row(s) without a target",
    ):
        assert line in output
    assert metrics()["features"] == ["angle", "load", "gap", "alloy"]
    assert sum(metrics()["rows"].values()) == 298
    assert metrics()["test"]["r2"] > 0.7


def test_a_messy_copy_gives_the_same_result(kelm, mixed):
    kelm(QUICK)
    messy = mixed.rename(columns=str.upper).assign(
        ALLOY=mixed["alloy"].where(mixed.index % 2 == 0, mixed["alloy"].str.upper() + " ")
    )
    text = messy.to_csv(index=False, sep=";", decimal=",", na_rep="-999", lineterminator="\r\n")
    Path("messy.txt").write_bytes(f"试验记录\r\n\r\n{text};;;\r\n".encode("gbk"))
    kelm(QUICK.replace("data.csv", "messy.txt").replace("run", "messy") + " --missing -999")
    assert metrics("messy")["test"] == metrics()["test"]
    assert (
        tune_table(mixed, target="strength", out="frame", model="kelm", trials=16)["test"]
        == metrics()["test"]
    )


def test_a_gap_is_filled_from_training_rows_and_unseen_categories_pass(kelm, mixed):
    kelm(QUICK)
    tested = pd.read_csv("run/test_predictions.csv")["no"]
    median = mixed[~mixed["no"].isin(tested)].dropna(subset="strength")["load"].median()
    new = pd.DataFrame({"Alloy": "Wood", "gap": -3, "load": [np.nan, median], "angle": 0})
    first, second = load_model("run").predict(new)
    assert first == pytest.approx(second, abs=1e-9)
    new.drop(columns="gap").to_csv("new.csv", index=False)
    assert "no column 'gap'" in kelm("predict run new.csv", fails=True)


def test_a_stray_word_is_named_and_can_be_overruled(kelm, table):
    table.astype({"load": object}).assign(
        load=lambda t: t["load"].mask(t.index == 7, "jam")
    ).to_csv("data.csv", index=False)
    assert "line 9, column 'load': 'jam' is not a number" in kelm(QUICK, fails=True)
    assert "1 missing: load" in kelm(f"{QUICK} --missing jam")


def test_a_near_copy_of_the_target_is_pointed_out(kelm, table):
    assert "nearly copies" not in kelm(QUICK)
    table.assign(psi=(table["strength"] * 145).round()).to_csv("data.csv", index=False)
    assert "psi nearly copies the target" in kelm(QUICK.replace("run", "other"))


@pytest.mark.parametrize("model", RECIPES)
def test_every_model_classifies_and_is_stored_whole(kelm, table, model):
    labels = np.where(table["strength"] > 100.5, "=good", "坏")
    table.assign(strength=labels).head(120).to_csv("data.csv", index=False)
    kelm(QUICK.replace("kelm", model).replace("16", "4"))
    tested = pd.read_csv("run/test_predictions.csv")
    assert metrics()["test"]["accuracy"] == accuracy_score(tested["strength"], tested["prediction"])
    assert metrics()["test"]["f1_macro"] == pytest.approx(
        f1_score(tested["strength"], tested["prediction"], average="macro")
    )
    again = predict_table("run", tested[["angle", "load", "gap"]], out="p.xlsx")
    assert_allclose(again.filter(like="probability"), tested.filter(like="probability"))
    assert set(pd.read_excel("p.xlsx", engine="calamine")["prediction"]) <= {"=good", "坏"}


def test_numbered_classes_and_the_task_flag(kelm, table):
    table.assign(strength=np.digitize(table["strength"], [100, 101])).to_csv(
        "data.csv", index=False
    )
    assert "classification, 3 classes" in kelm(QUICK)
    assert set(load_model("run").predict(table)) == {0, 1, 2}
    assert "(regression)" in kelm(QUICK.replace("run", "other") + " --task regression")
    table.to_csv("data.csv", index=False)
    assert "limit of 200 classes" in kelm(f"{QUICK} --task classification", fails=True)
    table.head(50).to_csv("data.csv", index=False)
    assert "50 classes in 50 rows" in kelm(f"{QUICK} --task classification", fails=True)


def test_groups_stay_on_one_side(kelm, table):
    table.assign(batch=[f"b{k % 15}" for k in range(300)]).to_csv("data.csv", index=False)
    kelm(f"{QUICK} --group-column batch")
    assert pd.read_csv("run/test_predictions.csv")["batch"].value_counts().tolist() == [20] * 3
    assert "batch" not in metrics()["features"]


def test_a_test_file_is_obeyed_and_its_overlap_reported(kelm, table):
    table.head(250).to_csv("data.csv", index=False)
    table.tail(60).iloc[:, ::-1].to_csv("test.csv", index=False, sep=";", decimal=",")
    assert "10 test row(s) overlap" in kelm(f"{QUICK} --test-data test.csv")
    assert metrics()["rows"] == {"train": 250, "test": 60}


def test_refitting_changes_the_model_but_not_the_test(kelm, table):
    kelm(QUICK)
    before, predicted = metrics()["test"], load_model("run").predict(table)
    kelm(f"{QUICK} --refit-all")
    assert metrics()["test"] == before
    errors = [
        np.abs(p - table["strength"]).mean() for p in (load_model("run").predict(table), predicted)
    ]
    assert errors[0] < errors[1]


def test_the_correlation_filter_and_principal_components(kelm, table):
    table.assign(twin=-2 * table["angle"]).to_csv("data.csv", index=False)
    assert "correlated: twin" in kelm(f"{QUICK} --max-correlation 0.95 --pca 2 --test-size 0")
    rows = table[metrics()["features"]].to_numpy()
    assert_allclose(load_model("run").predict(rows), load_model("run").predict("data.csv"))
    expected = PCA(2).fit_transform(StandardScaler().fit_transform(rows))
    assert_allclose(
        np.abs(load_model("run").stored.preprocessor.components(rows)), np.abs(expected), atol=1e-8
    )


def test_term_weights_equal_scikit_learns():
    texts = np.array(
        ["轴承过热 pump hot hot", "轴承磨损, pump", "valve 过热", "valve leak"], dtype=object
    )
    assert terms("a轴承 b") == ["a", "b", "轴", "承", "轴承"]
    oracle = TfidfVectorizer(analyzer=terms, min_df=2, sublinear_tf=True).fit_transform(texts)
    assert_allclose(TermWeights.of(texts, stays_sparse=True)(texts).toarray(), oracle.toarray())


@pytest.mark.parametrize(
    ("model", "others"), [("svm", []), ("auto", []), ("cbr", []), ("auto", ["load"])]
)
def test_free_text_needs_no_flag(kelm, table, model, others):
    rng = np.random.default_rng(0)
    labels = rng.choice(["heat", "leak"], len(table))
    clues = {"heat": ["轴承过热", "motor runs hot"], "leak": ["管道漏油", "oil on floor"]}
    filler = ["今天检查", "发现问题", "night shift", "again", "line two", "已经上报", "see log"]
    notes = [" ".join([*rng.choice(filler, 3), rng.choice(clues[label])]) for label in labels]
    table[others].assign(note=notes, strength=labels).to_csv("data.csv", index=False)
    assert "free text: note" in kelm(QUICK.replace("kelm", model))
    assert metrics()["test"]["accuracy"] > 0.9
    new = pd.DataFrame(
        {"note": ["昨天轴承过热了", "Night shift: OIL on floor, again!"], "load": 1000}
    )
    assert load_model("run").predict(new).tolist() == ["heat", "leak"]


@pytest.mark.parametrize("model", ["kelm", "elm"])  # One keeps text sparse, and one takes topics.
def test_a_text_without_a_known_word_gets_a_warning(tmp_path, model):
    rng = np.random.default_rng(0)
    words = np.array(
        [["leak", "drip", "wet", "seal", "valve"], ["hum", "buzz", "loud", "fan", "hot"]]
    )
    kinds = rng.integers(2, size=80)
    notes = [" ".join(rng.choice(words[kind], 6)) for kind in kinds]
    frame = pd.DataFrame({"note": notes, "fault": np.array(["pipe", "motor"])[kinds]})
    tune_table(frame, target="fault", out=tmp_path, model=model, trials=8)
    new = pd.DataFrame({"note": ["the seal is wet", "la pompe fuit encore"]})
    with pytest.warns(OutsideDataWarning, match="^1 of 2"):
        found = load_model(tmp_path).predict_frame(new)
    assert found["warning"].tolist() == ["", "note has no word that the model knows"]
