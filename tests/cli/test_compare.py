import signal
from pathlib import Path

import pandas as pd
import pytest
from playwright.sync_api import expect

from kelm_models import tune_table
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
    assert "test" not in " ".join(page.locator(".lead").all_inner_texts())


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
