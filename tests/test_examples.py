"""The examples and the Python snippets of the manual run as they are written."""

import pytest

from tests.environment import ROOT
from tests.walk_throughs import follow_code, follow_the_table, run, snippets

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


@pytest.mark.parametrize("script", sorted(ROOT.glob("examples/*.py")), ids=lambda path: path.name)
@pytest.mark.slow
def test_example(script, tmp_path, request):
    if "--quick" not in script.read_text("utf-8"):
        assert run(tmp_path, script)
        return
    output = run(tmp_path, script, "--quick", "--data", request.getfixturevalue("shared_data"))
    assert "published" in output and "NaN" not in output


@pytest.mark.parametrize("page", list(filter(snippets, PAGES)), ids=lambda path: path.name)
@pytest.mark.slow
def test_page(page, tmp_path):
    follow_code(page, tmp_path)


@pytest.mark.slow
def test_the_walk_through_on_a_table(tmp_path, shared_data):
    output = follow_the_table(shared_data, tmp_path)
    assert snippets(ROOT / "docs/first-table.md", "text")[0] in output
    assert "water is 1750, far outside its training range 121.75 to 247" in output
    assert "Wrote 10 design(s)" in output and "Adding 3 row(s) of measured.csv" in output
