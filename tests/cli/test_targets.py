"""Several targets in one run."""

import json
from pathlib import Path

import numpy as np
import optuna
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from playwright.sync_api import expect

from kelm_models import load_model, score_table, tune_table, update_run

QUICK = {"model": "kelm", "trials": 16, "jobs": 1}
TARGETS = ["strength", "wear"]


@pytest.fixture
def rows(table):
    return table.assign(wear=np.exp(table["angle"] / 2) + table["gap"])


def test_each_target_gets_the_model_of_a_run_of_its_own(rows, kelm, open_offline):
    rows.to_csv("both.csv", index=False)
    kelm("tune both.csv --target strength WEAR --out run --model kelm --trials 16")
    joint, model = json.loads(Path("run/metrics.json").read_text()), load_model("run")
    for place, name in enumerate(TARGETS):
        alone = tune_table("both.csv", target=name, drop=TARGETS[1 - place], out=name, **QUICK)
        own = joint["targets"][name]
        assert own.keys() == alone.keys()
        assert all(own[key] == alone[key] for key in ("test", "cv", "best_params", "features"))
        assert_array_equal(model.predict(rows)[:, place], load_model(name).predict(rows))
    assert "Wrote 300 predictions" in kelm("predict run data.csv --out p.csv --coverage 0.8")
    kelm("predict run data.csv --out p.csv")
    results = [
        f"{name}_{end}" for name in TARGETS for end in ("prediction", "lower_90", "upper_90")
    ]
    for file in ("p.csv", "run/test_predictions.csv"):
        assert list(pd.read_csv(file))[-7:] == [*results, "warning"]
    page = open_offline("run/report.html")
    expect(page.locator(".gtitle", has_text="Predicted against actual")).to_have_count(2)
    assert model.target == TARGETS and model.score(rows, rows[TARGETS]) > 0.9


def test_a_row_that_lacks_one_target_teaches_the_other_within_one_split(rows):
    rows.loc[:149, "wear"], rows.loc[280:, "strength"] = np.nan, np.nan
    each = tune_table(rows, target=TARGETS, out="run", **QUICK)["targets"]
    tested = pd.read_csv("run/test_predictions.csv")
    assert len(tested) == 60
    for name in TARGETS:
        n_test = tested[name].count()
        assert each[name]["rows"] == {"train": rows[name].count() - n_test, "test": n_test}
        errors = tested[f"{name}_prediction"] - tested[name]
        assert each[name]["test"]["mae"] == pytest.approx(errors.abs().mean())


@pytest.mark.parametrize("storage", [None, "studies.log"])
def test_a_run_of_several_resumes_and_is_updated_target_by_target(rows, storage):
    options = {"target": TARGETS, "out": "run", "storage": storage} | QUICK
    first, new = rows[:280], rows[280:]
    before = tune_table(first, **options)
    assert tune_table(first, **options) == before
    for other in (TARGETS[:1], TARGETS[::-1]):
        with pytest.raises(ValueError, match="other settings"):
            tune_table(first, **options | {"target": other})
    assert list(score_table("run", new.drop(columns="wear"))["targets"]) == ["strength"]
    update_run("run", new.drop(columns="wear"))
    each = update_run("run", new)["targets"]
    assert [[update["rows"] for update in each[name]["updates"]] for name in TARGETS] == [
        [20, 0],
        [0, 20],
    ]
    longer = tune_table(first, **options | {"trials": 24})["targets"]
    assert [(own["trials"], own["rows"]["train"]) for own in longer.values()] == [(24, 244)] * 2
    assert storage or optuna.get_all_study_names("sqlite:///run/study.db") == ["kelm", "kelm: wear"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"target": ["wear", "Wear"]}, "different columns"),
        ({"target": ["wear", "grade"]}, "'grade' is taken as classes"),
        ({"lags": 2}, "A forecast takes one target"),
        ({"metric": "accuracy"}, "must all be numbers"),
    ],
)
def test_what_several_targets_cannot_be(rows, options, message):
    with pytest.raises(ValueError, match=message):
        tune_table(rows.assign(grade=["a", "b"] * 150), out="run", **{"target": TARGETS} | options)


def test_a_target_is_found_without_its_unit_and_missed_aloud(rows):
    rows = rows.rename(columns={"strength": "strength (MPa)", "wear": "磨损/mm"})
    tune_table(rows[:280], target=["strength", "磨损"], out="run", **QUICK)
    typed = rows[280:].set_axis([*rows.columns[:3], "Strength(MPa)", "磨损"], axis=1)
    assert list(score_table("run", typed)["targets"]) == list(rows)[3:]
    other, lines = typed.rename(columns={"Strength(MPa)": "strength (psi)"}), []
    assert score_table("run", other)["absent"] == ["strength (MPa)"]
    each = update_run("run", other, log=lines.append)["targets"]
    assert [own["updates"][0]["rows"] for own in each.values()] == [0, 20]
    assert "no measurement of 'strength (MPa)'" in lines[0]
