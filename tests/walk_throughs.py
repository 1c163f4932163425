"""Following the manual's pages. As a script, it takes the manual's pictures of their output."""

import re
import shlex
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import pandas as pd

from tests.environment import ROOT

COLUMNS = ["cement", "slag", "fly_ash", "water", "superplasticizer", "coarse", "fine", "age"]
# Each picture's page, the part of it to start from, and its height
PICTURES = {
    "study": ("convergence.html", "body", 420),
    "report": ("first_report.html", "h1", 940),
    "designs": ("designs.html", ".figures", 440),
    "paper": ("suite/report.html", "h2:has-text('Sphere (shifted)') ~ .figures", 420),
}


def snippets(page, language="python"):
    text = page.read_text("utf-8")
    return re.findall(rf"^```{language}\n(.*?)^```", text, re.DOTALL | re.MULTILINE)


def run(folder, *arguments):
    command = [sys.executable, *arguments]
    result = subprocess.run(command, cwd=folder, capture_output=True, encoding="utf-8")
    assert result.returncode == 0, result.stderr
    return result.stdout


def follow_code(page, folder):
    (folder / "page.py").write_text("\n".join(snippets(page)), "utf-8")
    run(folder, "page.py")


def follow_the_table(data, folder):
    """Run the commands of the walk-through on a table, and return all that they print."""
    page, output = ROOT / "docs/first-table.md", ""
    mixes = pd.read_csv(data / "concrete.csv").set_axis([*COLUMNS, "strength"], axis=1)
    mixes.to_csv(folder / "concrete.csv", index=False)
    (folder / "new.csv").write_text(snippets(page, "text")[1])
    for line in "".join(snippets(page, "sh")).splitlines():
        if "score" in line:
            designs = pd.read_csv(folder / "designs.csv")
            designs["strength"] = designs["prediction"][:3].round()
            designs.to_csv(folder / "measured.csv", index=False)
            shutil.copy(folder / "run/report.html", folder / "first_report.html")
        output += run(folder, "-m", "kelm_models", *shlex.split(line)[1:])
    return output


def take_pictures(folder):
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        for name, (file, start, height) in PICTURES.items():
            page = browser.new_page(viewport={"width": 1000, "height": height + 20})
            page.goto((folder / file).as_uri())
            page.locator(start).first.evaluate("part => part.scrollIntoView()")
            page.wait_for_timeout(3000)
            page.screenshot(path=ROOT / f"docs/pictures/{name}.png")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        for walk in ("first-study", "first-paper"):
            follow_code(ROOT / f"docs/{walk}.md", Path(scratch))
        follow_the_table(ROOT.parent / "shared/data", Path(scratch))
        take_pictures(Path(scratch))
