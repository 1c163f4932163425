"""The examples and the Python snippets of the manual run as they are written."""

import re
import subprocess
import sys

import pytest

from tests.environment import ROOT

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


def snippets(page):
    return re.findall(r"^```python\n(.*?)^```", page.read_text("utf-8"), re.DOTALL | re.MULTILINE)


def run(script, folder, *arguments):
    command = [sys.executable, script, *arguments]
    result = subprocess.run(command, cwd=folder, capture_output=True, encoding="utf-8")
    assert result.returncode == 0, result.stderr
    return result.stdout


@pytest.mark.parametrize("script", sorted(ROOT.glob("examples/*.py")), ids=lambda path: path.name)
@pytest.mark.slow
def test_example(script, tmp_path, request):
    if "--quick" not in script.read_text("utf-8"):
        assert run(script, tmp_path)
        return
    output = run(script, tmp_path, "--quick", "--data", request.getfixturevalue("shared_data"))
    assert "published" in output and "NaN" not in output


@pytest.mark.parametrize("page", list(filter(snippets, PAGES)), ids=lambda path: path.name)
@pytest.mark.slow
def test_page(page, tmp_path):
    script = tmp_path / "page.py"
    script.write_text("\n".join(snippets(page)), "utf-8")
    run(script, tmp_path)
