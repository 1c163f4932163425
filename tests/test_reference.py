"""Every public name is described well enough for the API reference."""

import inspect
import re

import pytest

import kelm_models
import optuna_swarm
from tests.environment import ROOT

PUBLIC = {
    f"{package.__name__}.{name}": value
    for package in (optuna_swarm, kelm_models)
    for name in package.__all__
    if callable(value := getattr(package, name))
}


def entries(docstring, heading):
    section = re.search(rf"^{heading}:\n((?:    .*\n?|\n)*)", docstring, re.MULTILINE)
    return set(re.findall(r"^    (\w+):", section[1], re.MULTILINE)) if section else set()


@pytest.mark.parametrize("name", PUBLIC)
def test_a_public_name_has_its_parameters_and_an_example(name):
    value = PUBLIC[name]
    docstring, parameters = inspect.getdoc(value), {}
    if not (inspect.isclass(value) and issubclass(value, Exception)):
        parameters = inspect.signature(value).parameters
    assert not any(p.kind == p.VAR_KEYWORD for p in parameters.values())
    assert set(parameters) <= entries(docstring, "Args") | entries(docstring, "Attributes")
    assert entries(docstring, "Args") <= set(parameters)
    assert ">>>" in docstring
    assert name in (ROOT / "docs/reference.rst").read_text().split()


def test_a_misspelt_keyword_is_named():
    with pytest.raises(TypeError, match=r"tune_table\(\) got .* 'trails'"):
        kelm_models.tune_table("data.csv", target="y", out="run", trails=8)
