"""What earlier versions wrote still opens, predicts and resumes."""

import json
import re
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import optuna
import pandas as pd
import pytest
import skops.io
from numpy.testing import assert_allclose, assert_array_equal

from kelm_models import (
    OutsideDataWarning,
    compare_table,
    design_table,
    load_model,
    score_table,
    tune_table,
    update_run,
)
from kelm_models.records import SCHEMA
from kelm_models.runs.files import FORMAT_VERSION
from kelm_models.runs.model_file import model_bytes
from optuna_swarm import BatchedSQLiteStorage, DBOSampler, NGOSampler
from tests.stored import write

HERE = Path(__file__).parent
# The test predictions of a forecast lack their history, so its rows stand beside a copy of it.
# Those of format 7 lack the rows that their blanks repeat, and it has tests of its own.
MODELS = sorted(
    path
    for path in HERE.glob("format_*/**/*.skops")
    if path.stem != "rows" and not re.search("(forecast|format_6)/run|format_7", path.as_posix())
)


@pytest.fixture
def stored(tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(HERE, tmp_path / "stored"))


def trials(path):
    study = optuna.load_study(study_name=None, storage=f"sqlite:///{path}")
    return [(trial.params, trial.value) for trial in study.trials]


@pytest.mark.filterwarnings("ignore::kelm_models.OutsideDataWarning")
@pytest.mark.parametrize("path", MODELS, ids=lambda path: str(path.relative_to(HERE)))
def test_a_model_predicts_what_it_did(path, tmp_path):
    answers = (
        path.with_name("test_predictions.csv") if path.stem == "model" else path.with_suffix(".csv")
    )
    expected = pd.read_csv(answers, dtype=dict.fromkeys(["origin", "target_time", "warning"], str))
    saved_again = tmp_path / "model.skops"
    saved_again.write_bytes(model_bytes(load_model(path).stored))
    for found in (load_model(file).predict_frame(answers) for file in (path, saved_again)):
        reasons = found.pop("warning")
        assert reasons.tolist() == expected.get("warning", reasons).fillna("").tolist()
        pd.testing.assert_frame_equal(found, expected[found.columns], check_dtype=False, rtol=1e-6)


@pytest.mark.parametrize("name", ["auto_skewed", "cbr_numbers", "elm_numbers", "svm_classes"])
def test_an_earlier_model_gains_warnings(name):
    model = load_model(HERE / f"format_2/models/{name}.skops")
    rows = pd.read_csv(HERE / f"format_2/models/{name}.csv")[model.features]
    column = rows.select_dtypes("float").columns[0]
    rows.loc[0, column] = rows[column].max() + 20 * np.ptp(rows[column].dropna())
    with pytest.warns(OutsideDataWarning, match=f"^1 of .* {column} is .* training range"):
        model.predict(rows)


def test_the_stored_models_have_every_kind_of_record():
    texts = [skops.io.loads(model_bytes(load_model(path).stored))["description"] for path in MODELS]
    texts += [skops.io.load(path)["description"] for path in MODELS if "format_3" in path.parts]
    tags = set(re.findall(r'"tag": "(\w+)"', "".join(texts)))
    assert tags == set(SCHEMA)


def test_skops_finds_only_plain_data_in_a_model_file():
    old = HERE / "format_2/run/model.skops"
    new = model_bytes(load_model(old).stored)
    assert skops.io.get_untrusted_types(data=new) == []
    known = skops.io.load(old)["arrays"]
    for ours, theirs in zip(skops.io.loads(new)["arrays"][: len(known)], known, strict=True):
        assert_array_equal(ours, theirs)


@pytest.mark.parametrize(
    ("run", "data"),
    [
        ("format_4/run", "format_4/data.csv"),
        ("format_5/run", "format_5/data.csv"),
        ("format_6/run", "format_6/data.csv"),
    ],
)
def test_predicting_loads_no_heavy_library(tmp_path, run, data):
    heavy = {"sklearn", "skops", "optuna", "plotly", "scipy.spatial", "scipy.stats"}
    script = (
        "import sys; from kelm_models.cli import main\n"
        "try: main()\n"
        f"finally: print({heavy} & set(sys.modules))"
    )
    words = ["predict", HERE / run, HERE / data, "--out", tmp_path / "p.csv"]
    output = subprocess.check_output([sys.executable, "-c", script, *words], text=True)
    assert output.endswith("set()\n")


@pytest.mark.parametrize(
    ("folder", "flags"),
    [
        ("format_1", {"model": "hkelm"}),
        ("format_1/constant", {"model": "hkelm"}),
        ("format_1/constant", {"model": "hkelm", "role": ["no=number", "rig=number"]}),
        ("format_3", {"model": "kelm"}),
        ("format_4", {}),
    ],
)
def test_a_run_resumes(stored, folder, flags):
    before, old = (
        trials(f"{folder}/run/study.db"),
        json.loads(Path(folder, "run/metrics.json").read_bytes()),
    )
    options = {"target": "strength", "out": f"{folder}/run", **flags}
    same = tune_table(f"{folder}/data.csv", trials=16, **options)
    assert same["best_params"] == old["best_params"]
    # The gradient steps of auto end a little elsewhere on another processor.
    assert same["test"]["rmse"] == pytest.approx(old["test"]["rmse"], rel=1e-6 if flags else 0.05)
    assert tune_table(f"{folder}/data.csv", trials=24, **options)["trials"] == 24
    assert trials(f"{folder}/run/study.db")[:16] == before


@pytest.mark.parametrize(("folder", "model"), [("format_2/misread", "kelm"), ("format_2", "auto")])
def test_a_run_with_a_replaced_reading_or_recipe_is_left_as_it_is(stored, folder, model):
    run = Path(folder, "run")
    before = {path: path.read_bytes() for path in run.iterdir()}
    with pytest.raises(ValueError, match="Its model still works, and a new search needs a new"):
        tune_table(f"{folder}/data.csv", target="strength", out=run, model=model)
    assert {path: path.read_bytes() for path in before} == before


def test_a_run_of_several_targets_designs_updates_and_resumes(stored):
    rows, options = pd.read_csv("format_5/data.csv"), {"target": ["strength", "wear"], "trials": 1}
    assert design_table("format_5/run", maximize="strength", n=1)["kind"][0] == "Steel"
    for step in (
        lambda: update_run("format_5/run", rows),
        lambda: tune_table(rows[:36], out="format_5/run", **options),
    ):
        own = step()["targets"]["strength"]
        assert [update["rows"] for update in own["updates"]] == [2, 2]
        assert own["rows"] == {"train": 32, "test": 8}


def test_a_forecast_updates_and_resumes(stored):
    rows, options = pd.read_csv("format_6/data.csv"), {"horizon": "1:2", "known": "plan"}
    before = trials("format_6/run/study.db")
    assert [own["rows"] for own in update_run("format_6/run", rows)["updates"]] == [4, 4]
    found = tune_table(rows[:-8], target="flow", out="format_6/run", trials=16, **options)
    assert (found["trials"], len(found["updates"])) == (16, 2)
    assert trials("format_6/run/study.db")[:8] == before


def assert_predicts(run, data, answers):
    found, expected = load_model(run).predict_frame(data), pd.read_csv(answers)
    columns = ["prediction", "lower_90", "upper_90"]
    assert_allclose(found[columns], expected[columns], rtol=1e-6)


def test_the_present_format_has_fixtures():
    metrics = json.loads((HERE / f"format_{FORMAT_VERSION}/run/metrics.json").read_bytes())
    assert metrics["format_version"] == FORMAT_VERSION


@pytest.mark.filterwarnings("ignore::kelm_models.OutsideDataWarning")
def test_an_updated_run_predicts_undoes_and_resumes(stored, monkeypatch):
    monkeypatch.chdir("format_7")
    before = trials("run/study.db")
    assert_predicts("run", "data.csv", "after_update.csv")
    assert design_table("run", maximize="strength", n=1)["oven"][0] > 200
    update_run("run", undo=True)
    assert_predicts("run", "data.csv", "before_update.csv")
    tune_table("first.csv", out="run", trials=16, **write.TABLE, **write.MEMBERS)
    assert (after := trials("run/study.db"))[:8] == before and len(after) == 16


@pytest.mark.filterwarnings("ignore::kelm_models.OutsideDataWarning")
def test_a_forecast_of_several_series_predicts_updates_and_resumes(stored, monkeypatch):
    monkeypatch.chdir("format_7")
    assert_predicts("forecast", "later.csv", "forecasts.csv")
    assert update_run("forecast", "later.csv")["updates"][0]["rows"] == 4
    assert tune_table("series.csv", out="forecast", trials=16, **write.FORECAST)["trials"] == 16


def test_a_study_of_two_objectives_goes_on_as_an_unbroken_one(stored):
    sampler = NGOSampler(seed=1, n_trials=30, population_size=4, variant="unbiased")
    unbroken = optuna.create_study(sampler=sampler, directions=["minimize"] * 2)
    unbroken.optimize(write.beam, 30)
    with BatchedSQLiteStorage("format_7/sampler.db") as storage:
        sampler = NGOSampler(variant="unbiased")
        study = optuna.load_study(study_name="s", storage=storage, sampler=sampler)
        study.optimize(write.beam, 16)
    assert_allclose([t.values for t in study.trials], [t.values for t in unbroken.trials])


def test_a_comparison_of_format_2_resumes(stored, monkeypatch):
    monkeypatch.chdir("format_7")
    before = pd.read_csv("comparison/results.csv")
    comparison = compare_table("data.csv", out="comparison", seeds=2, **write.COMPARISON)
    after = comparison.results
    assert "earlier release" not in str(comparison)
    assert_allclose(after[after["seed"] == 0]["seconds"], before["seconds"])
    assert len(after) == 4


def test_an_earlier_forecast_scores_and_is_left_as_it_is(stored):
    run, data = Path("format_5/forecast/run"), "format_5/forecast/data.csv"
    before = {path: path.read_bytes() for path in run.iterdir()}
    assert score_table(run, data)["rows"] == 57
    for step in (
        lambda: update_run(run, data),
        lambda: tune_table(data, target="flow", out=run, model="kelm", lags=2, horizon=2),
    ):
        with pytest.raises(ValueError, match="Its model still works, and a new search needs a new"):
            step()
    assert {path: path.read_bytes() for path in before} == before


def test_a_study_resumes_with_its_seed_and_budget(stored):
    def objective(trial):
        return (trial.suggest_float("x", -5, 5) - 2) ** 2 + trial.suggest_int("k", 0, 9)

    with BatchedSQLiteStorage("format_1/sampler.db") as storage:
        study = optuna.load_study(study_name="s", storage=storage, sampler=DBOSampler())
        told = optuna.create_study(sampler=DBOSampler(seed=1, n_trials=30, population_size=4))
        for trial in study.trials:
            told.enqueue_trial(trial.params)
        told.optimize(objective, 30)
        study.optimize(objective, 18)
    assert [t.user_attrs for t in study.trials] == [t.user_attrs for t in told.trials]
    assert study.trials[12].params == pytest.approx(told.trials[12].params)


def test_a_comparison_resumes(stored):
    options = {
        "target": "strength",
        "out": "format_2/comparison",
        "samplers": ["random"],
        "trials": 8,
        "jobs": 1,
    }
    before = pd.read_csv("format_2/comparison/results.csv")
    after = compare_table("format_2/data.csv", seeds=2, **options).results
    assert_allclose(after["seconds"][0], before["seconds"][0])
    assert len(after) == 2


def test_newer_formats_get_a_clear_message(stored):
    url = "sqlite:///format_2/run/study.db"
    study = optuna.load_study(study_name=None, storage=url)
    study.set_user_attr("run", study.user_attrs["run"] | {"format_version": 99})
    Path("format_2/comparison/comparison.json").write_text('{"format_version": 99}')
    for command, out in ((tune_table, "run"), (compare_table, "comparison")):
        with pytest.raises(ValueError, match="newer optuna-swarm"):
            command("format_2/data.csv", target="strength", out=f"format_2/{out}")
