import ast
import json
import re
import shlex
import string
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from playwright.sync_api import expect

from optuna_swarm.reporting.messages import catalogue
from tests.cli.processes import TUNE, metrics
from tests.environment import ROOT

HOSTILE = '</script><script>alert(1)</script><a href="http://127.0.0.1:9/">x</a>'
LONG_NAME = "聚羧酸系高性能减水剂占胶凝材料总质量的百分比"
# The texts of each figure that reach out of it
CLIPPED = """() => [...document.querySelectorAll("figure")].flatMap(frame => {
    const box = frame.firstChild.getBoundingClientRect();
    return [...frame.querySelectorAll("text")].filter(text => {
        const own = text.getBoundingClientRect();
        return own.width && (own.left < box.left - 1 || own.right > box.right + 1
            || own.top < box.top - 1 || own.bottom > box.bottom + 1);
    }).map(text => text.textContent);
})"""


def plots(page):
    found = [json.loads(frame.get_attribute("data-plot")) for frame in page.locator("figure").all()]
    return {plot["layout"]["title"]["text"]: plot for plot in found}


def test_the_report_works_offline_and_reproduces_its_run(kelm, table, open_offline):
    table.rename(columns={"gap": HOSTILE}).to_csv("data.csv", index=False)
    weak = "C=0.001 extra_trees=0 boosted_trees=0 neural_networks=0"
    kelm(f"tune data.csv --target strength --out run --trials 16 --seed 4 --param {weak}")
    page = open_offline("run/report.html")
    expect(page.locator(".lead")).to_contain_text(f"Test RMSE: {metrics()['test']['rmse']:.4g}")
    expect(page.locator(".lead")).to_contain_text(f"miss by {metrics()['test']['mae']:.3g}")
    expect(page.locator(".caution").first).to_contain_text("extra_trees baseline beats the tuned")
    drawn = plots(page)
    assert {"Importance", "Effect of angle", "The strongest pair", "Residuals"} < set(drawn)
    square = drawn["Predicted against actual"]["layout"]
    assert square["xaxis"]["range"] == square["yaxis"]["range"]
    assert drawn["Convergence"]["layout"]["xaxis"]["dtick"] == 1
    assert "bound." not in page.inner_text("body")  # a member without weight calls for no advice
    for name, share in metrics()["members"].items():
        expect(page.get_by_role("row", name=f"{name} {share:.0%}")).to_have_count(1)
    expect(page.get_by_role("cell", name=HOSTILE)).to_have_count(1)
    expect(page.locator(".ytick", has_text=HOSTILE[:20])).to_have_count(1)
    expect(page.locator("a")).to_have_count(0)
    for form, start in (("SVG", b"<svg"), ("PNG", b"\x89PNG")):
        with page.expect_download() as download:
            page.get_by_text(f"Save as {form}").first.click()
        assert Path(download.value.path()).read_bytes().startswith(start)
    command = shlex.split(page.locator(".code").inner_text())
    kelm(" ".join([*command[1:-1], "again"]))
    assert metrics("again") == metrics()


def test_a_parameter_at_its_bound_is_pointed_out(kelm, table):
    kelm(f"{TUNE} --out run --trials 24 --param degree=1:2")
    assert re.search("at the (upper|lower) bound", Path("run/report.html").read_text("utf-8"))


def test_classes_are_text_in_their_natural_order(kelm, table, open_offline):
    labels = np.array([HOSTILE, "fault_2", "fault_10", "好"])
    classes = labels[np.digitize(table["angle"], [-1, 0, 1])]
    table.assign(strength=classes).to_csv("data.csv", index=False)
    kelm(f"{TUNE} --out run --trials 8")
    page = open_offline("run/report.html")
    counts = page.locator("figure").first.locator(".heatmap-label").all_text_contents()
    assert sum(map(int, counts)) == metrics()["rows"]["test"]
    assert list(metrics()["per_class"]) == labels.tolist()
    drawn = plots(page)
    assert drawn["Confusion matrix"]["data"][0]["x"][1:] == labels[1:].tolist()
    assert {"ROC curve", "Precision against recall"} < set(drawn)
    expect(page.locator("a")).to_have_count(0)


def test_a_series_is_drawn_to_its_end_with_its_gaps(kelm, table, open_offline):
    hours = pd.date_range("2024-01-01", periods=7000, freq="h")
    series = pd.DataFrame({"time": hours, "y": np.sin(np.arange(7000) / 4)})
    series.drop(range(6900, 6950)).to_csv("data.csv", index=False)
    kelm("tune data.csv --target y --out run --model elm --trials 4 --lags 2 --test-size 0.8")
    drawn = plots(open_offline("run/report.html"))["Test rows in order"]
    assert not {"range", "rangeslider"} & set(drawn["layout"]["xaxis"])
    assert [trace["name"] for trace in drawn["data"]][1:] == ["Persistence", "Actual", "Predicted"]
    times = drawn["data"][-1]["x"]
    assert times[-1] == str(hours[-1])
    assert (times.count(None), times[times.index(None) - 1]) == (1, str(hours[6899]))


@pytest.mark.parametrize("language", ["en", "zh"])
def test_the_report_fits_a_phone_and_paper(kelm, table, open_offline, language):
    names = {"angle": LONG_NAME, "load": "maximum_of_luminosity_over_the_whole_plate"}
    table.rename(columns=names).to_csv("data.csv", index=False)
    kelm(f"{TUNE} --out run --trials 8 --language {language}")
    overflows = (
        "[...document.querySelectorAll('html, .wide')].some(e => e.scrollWidth > e.clientWidth)"
    )
    page = open_offline("run/report.html", width=390)
    assert (page.evaluate(overflows), page.evaluate(CLIPPED)) == (False, [])
    assert page.evaluate("plots.every(plot => plot.layout.dragmode === false)")
    page = open_offline("run/report.html", width=800)
    page.evaluate("dispatchEvent(new Event('beforeprint'))")
    page.emulate_media(media="print")
    page.set_viewport_size({"width": 680, "height": 900})  # A4 within its margins
    assert (page.evaluate(overflows), page.evaluate(CLIPPED)) == (False, [])
    assert page.evaluate("plots.every(plot => plot.layout.width <= 680)")


@pytest.mark.parametrize("target", ["强度", "等级"])
def test_a_chinese_report_has_no_english(kelm, table, open_offline, target):
    frame = table.set_axis(["角度", "载荷", "间隙", "强度"], axis=1)
    frame = frame.assign(等级=np.where(frame["角度"] > 1, "优", "良"), 常量=1)
    frame.loc[5] = None
    frame.to_csv("数据", index=False)
    kelm(f"tune 数据 --target {target} --out run --model kelm --trials 8 --language zh")
    page = open_offline("run/report.html")
    page.locator(".code, .code ~ .aside").evaluate_all("all => all.forEach(one => one.remove())")
    words = set(
        re.findall(r"(?<![-\w])[a-z]{3,}|[A-Z][a-z]{2,}", page.inner_text("body"), re.ASCII)
    )
    assert words <= {"kelm", "dbo", "guided", "gamma", "warning", "test", "csv"}
    assert "已跳过 1 个空行" in page.inner_text("body")


@pytest.mark.parametrize("package", ["kelm_models", "optuna_swarm"])
def test_the_catalogue_has_every_message_with_its_fields(package):
    def fields(template):
        return {part[1:] for part in string.Formatter().parse(template) if part[1]}

    trees = (ast.parse(path.read_bytes()) for path in (ROOT / package).rglob("*.py"))
    calls = (node for tree in trees for node in ast.walk(tree) if isinstance(node, ast.Call))
    firsts = (call.args[0] for call in calls if getattr(call.func, "id", "") == "Message")
    assert {first.value for first in firsts if isinstance(first, ast.Constant)} == set(
        catalogue(package, "zh")
    )
    for english, chinese in catalogue(package, "zh").items():
        assert fields(english) == fields(chinese), english
