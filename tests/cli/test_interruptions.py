import signal
from pathlib import Path

import pandas as pd
import pytest

from tests.cli.processes import TUNE, n_stored, running, stored_trials
from tests.environment import posix_only, wait_until
from tests.models.tables import wavy


def results(run):
    texts = [Path(run, name).read_text() for name in ("metrics.json", "test_predictions.csv")]
    return stored_trials(run), texts


def hear_ctrl_c():
    """A test run that was started in the background would pass on its deafness to SIGINT."""
    signal.signal(signal.SIGINT, signal.SIG_DFL)


@posix_only
@pytest.mark.slow
def test_kills_and_interrupts_change_nothing(kelm, table):
    X, y = wavy(800)
    pd.DataFrame(X).assign(strength=y).to_csv("data.csv", index=False)
    line = f"{TUNE} --trials 1000"
    for stop in (signal.SIGKILL, signal.SIGINT):
        before = n_stored("broken")
        with running(f"{line} --out broken --jobs 1", preexec_fn=hear_ctrl_c) as process:
            wait_until(lambda before=before: n_stored("broken") > before)
            process.send_signal(stop)
            _, error = process.communicate()
        assert n_stored("broken") < 1000
    assert (process.returncode, error) == (130, "Stopped. Run the same command to go on.\n")
    kelm(f"{line} --out broken --jobs 3")
    kelm(f"{line} --out unbroken --jobs 2")
    assert results("broken") == results("unbroken")


def test_a_second_run_in_the_folder_is_refused(kelm, table):
    line = f"{TUNE} --out run --trials 1000000"
    with running(line) as first:
        wait_until(lambda: n_stored("run"))
        assert "in use by another run" in kelm(line, fails=True)
        assert first.poll() is None


@posix_only
@pytest.mark.parametrize("limit", [20_000, 250_000])
@pytest.mark.slow
def test_a_full_disk(kelm, table, limit):
    import resource

    def limit_file_size():
        resource.setrlimit(resource.RLIMIT_FSIZE, (limit, limit))

    line = f"{TUNE} --trials 400"
    with running(f"{line} --out full", preexec_fn=limit_file_size) as process:
        _, error = process.communicate()
    assert process.returncode == 1
    assert error.startswith("Error: Cannot") and len(error.splitlines()) == 1
    if limit > 200_000:  # room for the empty study
        assert len(stored_trials("full")) < 400
    kelm(f"{line} --out full")
    kelm(f"{line} --out roomy")
    assert results("full") == results("roomy")
