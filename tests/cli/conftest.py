import sys

import pandas as pd
import pytest

from kelm_models.cli import main
from tests.models.tables import wavy


@pytest.fixture
def table(tmp_path, monkeypatch):
    """300 rows, saved as data.csv in a fresh working directory."""
    monkeypatch.chdir(tmp_path)
    X, y = wavy(300)
    frame = pd.DataFrame(X, columns=["angle", "load", "gap"]).assign(strength=y).round(6)
    frame.to_csv("data.csv", index=False)
    return frame


@pytest.fixture
def kelm(monkeypatch, capsys):
    """Runs a command line in this process. Returns what it printed, or its error message."""

    def run(line, fails=False):
        monkeypatch.setattr(sys, "argv", ["kelm", *line.split()])
        with pytest.raises(SystemExit) as stop:
            main()
        output, error = capsys.readouterr()
        assert bool(stop.value.code) == fails, error
        return error if fails else output

    return run
