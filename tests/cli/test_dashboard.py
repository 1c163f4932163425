import re
import shutil
import socket
import subprocess
import sysconfig

import pandas as pd
import pytest
from playwright.sync_api import expect

from tests.cli.processes import TUNE, n_stored, running
from tests.environment import wait_until
from tests.models.tables import wavy


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


def is_listening(port):
    with socket.socket() as client:
        return client.connect_ex(("127.0.0.1", port)) == 0


@pytest.mark.slow
def test_the_dashboard_shows_a_running_study(table, tmp_path, browser):
    X, y = wavy(2000)  # slow enough that the page stays small
    pd.DataFrame(X).assign(strength=y).to_csv("data.csv", index=False)
    port = free_port()
    dashboard = shutil.which("optuna-dashboard", path=sysconfig.get_path("scripts"))
    with running(f"{TUNE} --out run --trials 5000 --jobs 1") as tuning:
        wait_until(lambda: n_stored("run") >= 16)
        command = [dashboard, "sqlite:///run/study.db", "--port", str(port), "--quiet"]
        with subprocess.Popen(command) as server:
            try:
                wait_until(lambda: is_listening(port))
                page = browser.new_page(viewport={"width": 1500, "height": 1000})
                page.goto(f"http://127.0.0.1:{port}")
                page.get_by_text("1. kelm").click()
                history = page.locator(".js-plotly-plot", has_text="Objective 0").first
                expect(history.locator(".scatterlayer .point").nth(15)).to_be_attached()
                live = page.locator(".js-plotly-plot", has_text="Best so far").first
                expect(live.locator(".scatterlayer .point").nth(3)).to_be_attached()
                n_drawn = live.locator(".scatterlayer .point").count()
                expect(live.locator(".scatterlayer .point").nth(n_drawn)).to_be_attached()
                page.screenshot(path=tmp_path / "history.png", full_page=True)
                page.get_by_role("link", name="Smart Selection").click()
                expect(
                    page.get_by_role("columnheader", name=re.compile("generation"))
                ).to_be_visible()
                expect(page.get_by_role("cell", name="Complete").nth(15)).to_be_attached()
                page.get_by_role("table").first.scroll_into_view_if_needed()
                page.screenshot(path=tmp_path / "table.png")
            finally:
                server.kill()
        assert tuning.poll() is None
