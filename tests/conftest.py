import os
import shutil
from pathlib import Path

import optuna
import pytest
from hypothesis import settings
from playwright.sync_api import expect, sync_playwright

from tests.environment import SHARED_DATA, require

optuna.logging.set_verbosity(optuna.logging.ERROR)
settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


@pytest.fixture
def shared_data():
    require(SHARED_DATA.exists(), f"{SHARED_DATA} is absent")
    return SHARED_DATA


@pytest.fixture
def airfoil(shared_data):
    return shared_data / "airfoil.csv"


@pytest.fixture
def browser():
    chromium = os.environ.get("CHROMIUM") or shutil.which("chromium")
    require(chromium, "needs chromium on PATH, or its path in CHROMIUM")
    with sync_playwright() as playwright:
        expect.set_options(timeout=60_000)
        yield playwright.chromium.launch(executable_path=chromium)


@pytest.fixture
def open_offline(browser):
    """Opens a file with the network off. The test fails if the page errs or asks for anything."""
    troubles = []

    def open_page(path, width=1200):
        page = browser.new_page(offline=True, viewport={"width": width, "height": 900})
        page.on("pageerror", troubles.append)
        page.on("dialog", lambda dialog: (troubles.append(dialog.message), dialog.dismiss()))
        page.on("request", lambda r: r.url.startswith("http") and troubles.append(r.url))
        page.goto(Path(path).resolve().as_uri())
        expect(page.locator(".js-plotly-plot")).to_have_count(page.locator("figure").count())
        return page

    yield open_page
    assert not troubles
