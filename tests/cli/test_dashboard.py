import re
import shutil
import socket
import subprocess
import sysconfig
from contextlib import contextmanager

import optuna
import pandas as pd
import pytest
from playwright.sync_api import expect

from optuna_swarm import DashboardPlot, DBOSampler
from tests.cli.processes import TUNE, n_stored, running
from tests.environment import wait_until
from tests.models.tables import wavy


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


def is_listening(port):
    with socket.socket() as client:
        return client.connect_ex(("127.0.0.1", port)) == 0


@contextmanager
def dashboard_page(browser, storage):
    port = free_port()
    dashboard = shutil.which("optuna-dashboard", path=sysconfig.get_path("scripts"))
    with subprocess.Popen([dashboard, storage, "--port", str(port), "--quiet"]) as server:
        try:
            wait_until(lambda: is_listening(port))
            page = browser.new_page(viewport={"width": 1500, "height": 1000})
            page.goto(f"http://127.0.0.1:{port}")
            yield page
        finally:
            server.kill()


@pytest.mark.slow
def test_the_dashboard_shows_a_running_study(table, tmp_path, browser):
    X, y = wavy(2000)  # slow enough that the page stays small
    pd.DataFrame(X).assign(strength=y).to_csv("data.csv", index=False)
    with running(f"{TUNE} --out run --trials 5000 --jobs 1") as tuning:
        wait_until(lambda: n_stored("run") >= 16)
        with dashboard_page(browser, "sqlite:///run/study.db") as page:
            page.get_by_text("1. kelm").click()
            history = page.locator(".js-plotly-plot", has_text="Objective 0").first
            expect(history.locator(".scatterlayer .point").nth(15)).to_be_attached()
            live = page.locator(".js-plotly-plot", has_text="Best so far").first
            expect(live.locator(".scatterlayer .point").nth(3)).to_be_attached()
            n_drawn = live.locator(".scatterlayer .point").count()
            expect(live.locator(".scatterlayer .point").nth(n_drawn)).to_be_attached()
            page.screenshot(path=tmp_path / "history.png", full_page=True)
            page.get_by_role("link", name="Smart Selection").click()
            expect(page.get_by_role("columnheader", name=re.compile("generation"))).to_be_visible()
            expect(page.get_by_role("cell", name="Complete").nth(15)).to_be_attached()
            page.get_by_role("table").first.scroll_into_view_if_needed()
            page.screenshot(path=tmp_path / "table.png")
        assert tuning.poll() is None


@pytest.mark.slow
def test_the_dashboard_shows_the_pareto_front_and_the_hypervolume(tmp_path, browser):
    def objective(trial):
        x, y = trial.suggest_float("x", 0, 1), trial.suggest_float("y", 0, 1)
        return 1000 * x, x**0.5 - y

    storage, plot = f"sqlite:///{tmp_path}/study.db", DashboardPlot()
    study = optuna.create_study(
        storage=storage,
        study_name="trade-off",
        directions=["minimize", "maximize"],
        sampler=DBOSampler(population_size=10, seed=0),
    )
    study.optimize(objective, 60, callbacks=[plot])
    plot.update(study)
    with dashboard_page(browser, storage) as page:
        page.get_by_text("1. trade-off").click()
        ours = page.locator(".js-plotly-plot", has_text="Hypervolume so far").first
        expect(ours.locator(".scatterlayer .point")).to_have_count(2 * 6)
        expect(ours).to_contain_text("Reference point")
        front = page.locator("#graph-pareto-front")
        expect(front.locator(".scatterlayer .point")).to_have_count(60)
        traces = front.evaluate("plot => plot.data.map(t => t.x.map((x, i) => [x, t.y[i]]))")
        assert sorted(trial.values for trial in study.best_trials) in map(sorted, traces)
        page.screenshot(path=tmp_path / "front.png", full_page=True)
