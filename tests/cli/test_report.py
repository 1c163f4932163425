import shlex
from pathlib import Path

import numpy as np
from playwright.sync_api import expect

from tests.cli.processes import TUNE, metrics

HOSTILE = '</script><script>alert(1)</script><a href="http://127.0.0.1:9/">x</a>'


def test_the_report_works_offline_and_reproduces_its_run(kelm, table, open_offline):
    table.rename(columns={"gap": HOSTILE}).to_csv("data.csv", index=False)
    kelm("tune data.csv --target strength --out run --trials 16 --seed 4 --param C=0.001:0.001")
    page = open_offline("run/report.html")
    expect(page.locator(".lead")).to_contain_text(f"Test RMSE: {metrics()['test']['rmse']:.4g}")
    expect(page.locator(".caution")).to_contain_text("extra_trees baseline beats the tuned model")
    titles = [
        "Predicted against actual",
        "Residuals",
        "Test rows in order",
        "Convergence",
        "Feature weights",
    ]
    expect(page.locator(".gtitle")).to_have_text(titles)
    expect(page.get_by_role("cell", name="at the lower bound").first).to_be_visible()
    expect(page.get_by_role("cell", name=HOSTILE)).to_have_count(2)
    expect(page.locator(".ytick", has_text=HOSTILE[:20])).to_have_count(1)
    expect(page.locator("a")).to_have_count(0)
    for form, start in (("SVG", b"<svg"), ("PNG", b"\x89PNG")):
        with page.expect_download() as download:
            page.get_by_text(f"Save as {form}").first.click()
        assert Path(download.value.path()).read_bytes().startswith(start)
    command = shlex.split(page.locator(".code").inner_text())
    kelm(" ".join([*command[1:-1], "again"]))
    assert metrics("again") == metrics()


def test_a_confusion_matrix_keeps_labels_as_text(kelm, table, open_offline):
    table.assign(strength=np.where(table["angle"] > 0, HOSTILE, "好")).to_csv(
        "data.csv", index=False
    )
    kelm(f"{TUNE} --out run --trials 8")
    page = open_offline("run/report.html")
    counts = page.locator(".heatmap-label").all_text_contents()
    assert sum(map(int, counts)) == metrics()["rows"]["test"]
    expect(page.locator(".xtick", has_text=HOSTILE[:20])).to_have_count(1)
    expect(page.locator("a")).to_have_count(0)
