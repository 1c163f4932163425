"""What earlier versions wrote still opens, predicts and resumes."""

import json
import shutil
from pathlib import Path

import optuna
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from kelm_models import compare_table, load_model, tune_table
from optuna_swarm import BatchedSQLiteStorage, DBOSampler

HERE = Path(__file__).parent
MODELS = sorted(HERE.glob("format_*/**/*.skops"))


@pytest.fixture
def stored(tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(HERE, tmp_path / "stored"))


def trials(path):
    study = optuna.load_study(study_name=None, storage=f"sqlite:///{path}")
    return [(trial.params, trial.value) for trial in study.trials]


@pytest.mark.parametrize("path", MODELS, ids=lambda path: str(path.relative_to(HERE)))
def test_a_model_predicts_what_it_did(path):
    answers = (
        path.with_name("test_predictions.csv") if path.stem == "model" else path.with_suffix(".csv")
    )
    expected = pd.read_csv(answers, dtype={"origin": str, "target_time": str})
    found = load_model(path).predict_frame(answers)
    pd.testing.assert_frame_equal(found, expected[found.columns], check_dtype=False, rtol=1e-6)


@pytest.mark.parametrize(("folder", "model"), [("format_1", "hkelm"), ("format_2", "auto")])
def test_a_run_resumes(stored, folder, model):
    before, old = (
        trials(f"{folder}/run/study.db"),
        json.loads(Path(folder, "run/metrics.json").read_bytes()),
    )
    options = {"target": "strength", "out": f"{folder}/run", "model": model}
    same = tune_table(f"{folder}/data.csv", trials=16, **options)
    assert_allclose(
        [same[part]["rmse"] for part in ("cv", "test")],
        [old[part]["rmse"] for part in ("cv", "test")],
        rtol=1e-6,
    )
    assert tune_table(f"{folder}/data.csv", trials=24, **options)["trials"] == 24
    assert trials(f"{folder}/run/study.db")[:16] == before


def test_a_study_resumes_with_its_seed_and_budget(stored):
    def objective(trial):
        return (trial.suggest_float("x", -5, 5) - 2) ** 2 + trial.suggest_int("k", 0, 9)

    with BatchedSQLiteStorage("format_1/sampler.db") as storage:
        study = optuna.load_study(study_name="s", storage=storage, sampler=DBOSampler())
        study.optimize(objective, 18)
    unbroken = optuna.create_study(sampler=DBOSampler(seed=1, n_trials=30))
    unbroken.optimize(objective, 30)
    assert [t.user_attrs for t in study.trials] == [t.user_attrs for t in unbroken.trials]
    assert study.trials[12].params == pytest.approx(unbroken.trials[12].params)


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
