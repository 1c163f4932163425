"""The examples and the Python snippets of the manual run as they are written."""

import re
import subprocess
import sys

import pytest

from tests.environment import ROOT

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


def snippets(page):
    return re.findall(r"^```python\n(.*?)^```", page.read_text("utf-8"), re.DOTALL | re.MULTILINE)


def run(script, folder):
    result = subprocess.run([sys.executable, script], cwd=folder, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    return result.stdout


@pytest.mark.parametrize("script", sorted(ROOT.glob("examples/*.py")), ids=lambda path: path.name)
def test_example(script, tmp_path):
    assert run(script, tmp_path)


@pytest.mark.parametrize("page", list(filter(snippets, PAGES)), ids=lambda path: path.name)
def test_page(page, tmp_path):
    script = tmp_path / "page.py"
    script.write_text("\n".join(snippets(page)), "utf-8")
    run(script, tmp_path)
