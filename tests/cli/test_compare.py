import re
import signal
from itertools import product
from pathlib import Path

import optuna
import pandas as pd
import pytest
from playwright.sync_api import expect

from kelm_models import compare_table, tune_table
from kelm_models.tuning.recipes import RECIPES
from optuna_swarm import StaleError, Whales
from tests.cli.processes import running
from tests.environment import posix_only, wait_until

COMPARE = "compare data.csv --target strength --trials 16"


def results(out):
    return pd.read_csv(f"{out}/results.csv").drop(columns="seconds")


def test_a_run_of_a_comparison_is_a_run_of_tune(kelm, table, open_offline):
    output = kelm(
        f"{COMPARE} --out c --models kelm cbr --samplers dbo woa:published --seeds 3 --jobs 1"
    )
    assert "Too few seeds" in output
    runs = results("c").set_index(["model", "sampler", "variant", "seed"])
    assert len(runs) == 2 * 3 * 3
    alone = tune_table(
        "data.csv",
        target="strength",
        out="run",
        model="cbr",
        sampler="woa",
        variant="published",
        trials=16,
        seed=2,
    )
    own = runs.loc["cbr", "woa", "published", 2]
    assert [own["validation"], own["test_rmse"]] == pytest.approx(
        [alone["cv"]["rmse"], alone["test"]["rmse"]]
    )
    page = open_offline("c/report.html")
    expect(page.get_by_text("Nadeau-Bengio")).to_have_count(2)
    expect(page.locator(".gtitle", has_text="Critical difference")).to_have_count(2)
    assert "NaN" not in page.locator("body").inner_text()
    assert "test rmse" not in " ".join(page.locator(".lead").all_inner_texts())


@posix_only
@pytest.mark.slow
def test_a_killed_comparison_resumes_to_the_same_results(kelm, table):
    line = f"{COMPARE} --samplers ngo tpe --seeds 6"
    with running(f"{line} --out broken --jobs 2") as process:
        wait_until(lambda: len(list(Path("broken").glob("studies/*.db"))) > 4)
        process.send_signal(signal.SIGKILL)
        process.communicate()  # returns once the workers have let go of the pipes
    assert not Path("broken/results.csv").exists()
    finished = Path("broken/studies/hkelm-ngo-guided-0.db")
    before = finished.read_bytes()
    kelm(f"{line} --out broken --jobs 2")
    kelm(f"{line} --out unbroken --jobs 1 --storage studies.log")
    pd.testing.assert_frame_equal(results("broken"), results("unbroken"), check_exact=True)
    assert finished.read_bytes() == before
    assert "other settings (folds: 5 then, 3 now)" in kelm(
        f"{line} --out broken --folds 3", fails=True
    )


def test_an_ablation_has_untuned_models_and_every_test_metric(kelm, table):
    line = "--models kelm --untuned elm kelm cbr --samplers dbo --population 5 --seeds 2 --jobs 1"
    output = kelm(f"{COMPARE} --out c {line}")
    runs = results("c").set_index(["model", "sampler", "seed"]).sort_index()
    assert runs.groupby(level=[0, 1]).size().to_dict() == dict.fromkeys(
        [*product(["kelm"], ["dbo", "random"]), *product(["elm", "kelm", "cbr"], ["untuned"])], 2
    )
    fixed = {"C": 1, "gamma": 1 / 3}
    alone = tune_table("data.csv", target="strength", out="run", model="kelm", param=fixed, seed=1)
    own = runs.loc["kelm", "untuned", 1]
    assert [own["validation"], own["test_mae"]] == pytest.approx(
        [alone["cv"]["rmse"], alone["test"]["mae"]]
    )
    summary = pd.read_csv("c/summary.csv").set_index(["model", "sampler"])
    assert summary.index[summary["rank"].isna()].tolist() == [
        ("elm", "untuned"),
        ("cbr", "untuned"),
    ]
    for name in runs.filter(like="test_"):
        by_run = runs[name].groupby(level=[0, 1]).mean()
        assert summary[f"{name}_mean"].to_dict() == pytest.approx(by_run.to_dict())
        label = name.replace("_", " ", 1)
        assert label.replace("_", r"\_") in Path("c/summary.tex").read_text()
    assert "elm (untuned)" in Path("c/report.html").read_text("utf-8") and "±" in output
    study = optuna.load_study(study_name=None, storage="sqlite:///c/studies/kelm-dbo-guided-0.db")
    assert [trial.user_attrs["generation"] for trial in study.trials[8:]] == [1] * 5 + [2] * 3
    assert "population: 5 then, 6 now" in kelm(
        f"{COMPARE} --out c {line} --population 6".replace("--population 5 ", ""), fails=True
    )


@pytest.mark.parametrize("target", ["strength", "grade"])
def test_every_model_can_run_untuned(kelm, table, target):
    table.assign(grade=table["strength"] > table["strength"].median()).to_csv("t.csv", index=False)
    dropped = "grade" if target == "strength" else "strength"
    models = f"--models elm --untuned {' '.join(RECIPES)} --samplers random --trials 1"
    kelm(f"compare t.csv --target {target} --drop {dropped} --out c {models} --seeds 1 --jobs 1")
    assert results("c")["validation"].notna().sum() == len(RECIPES) + 1


def test_a_comparison_in_chinese_has_no_english(kelm, table, open_offline):
    table.set_axis(["角度", "载荷", "间隙", "强度"], axis=1).to_csv("数据", index=False)
    line = "--models kelm --untuned elm --samplers ga:published --trials 4 --seeds 7 --jobs 1"
    assert "平均秩" in kelm(f"compare 数据 --target 强度 --out c {line} --language zh")
    page = open_offline("c/report.html")
    page.locator(".code").evaluate_all("all => all.forEach(one => one.remove())")
    names = {"kelm", "elm", "published", "random", "stock", "untuned", "defaults"}
    names |= {
        "rmse",
        "mse",
        "mae",
        "mape",
        "max_error",
        "Wilcoxon",
        "Holm",
        "Nadeau",
        "Bengio",
        "Cohen",
    }
    for text in (
        page.inner_text("body"),
        Path("c/summary.md").read_text("utf-8").replace("\\", ""),
    ):
        assert set(re.findall(r"[a-z_]{3,}|[A-Z][a-z]{2,}", text)) <= names


def test_other_groups_are_not_served_the_old_numbers(kelm, table):
    line = f"{COMPARE} --models kelm --samplers de --seeds 1 --jobs 1 --test-size 0"
    line += " --group-column batch"
    table.assign(batch=table.index % 10).to_csv("data.csv", index=False)
    kelm(f"{line} --out c --storage studies.log")
    before = results("c")
    table.assign(batch=table.index * 10 // len(table)).to_csv("data.csv", index=False)
    assert "made with other folds" in kelm(f"{line} --out c --storage studies.log", fails=True)
    kelm(f"{line} --out shared --storage studies.log")
    kelm(f"{line} --out alone")
    assert results("shared").equals(results("alone")) and not results("alone").equals(before)
    assert "target range" in kelm(f"{line} --out alone --target-range 0:9", fails=True)


class OwnWhales(Whales):
    reach = 2

    @property
    def convergence_factor(self):
        return self.reach / 2 * super().convergence_factor


def test_a_sampler_in_any_form_equals_its_name_and_an_edited_rule_is_refused(table, monkeypatch):
    samplers = {"WOA": "woa", "own": OwnWhales, "a": "nsga2", "b": optuna.samplers.NSGAIISampler()}
    options = {"target": "strength", "out": "c", "models": "kelm", "untuned": "kelm", "jobs": 1}
    options |= {"variant": "published", "population": 4, "trials": 12, "seeds": 1}
    compare_table(table, samplers=samplers, **options)
    runs = results("c").set_index("sampler").drop(columns="variant")
    assert runs.loc["own"].equals(runs.loc["WOA"]) and runs.loc["a"].equals(runs.loc["b"])
    assert runs.index.tolist() == [*samplers, "random", "untuned"]
    assert "kelm compare" not in Path("c/report.html").read_text("utf-8")
    monkeypatch.setattr(OwnWhales, "reach", 1)
    with pytest.raises(StaleError, match="stored run of own"):
        compare_table(table, samplers=samplers, **options)
