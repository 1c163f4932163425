"""The inputs that the cases share, and their timing."""

import itertools
import tempfile
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.signal import lfilter
from sklearn.datasets import make_friedman1

from benchmarks.common import fastest_in_turns, markdown_table, peak_mib, seconds
from kelm_models import tune_table

SCRATCH = tempfile.TemporaryDirectory()
FRESH_PATHS = (Path(SCRATCH.name, str(number)) for number in itertools.count())
# Work that takes longer than this is timed once, and its memory is not traced.
LONG_SECONDS = 2


def table(n_rows):
    X, y = make_friedman1(n_rows, 9, noise=1, random_state=n_rows)
    return (X - 0.5) * 12**0.5, y  # standardised alike at every size


def frame(n_rows):
    X, y = table(n_rows)
    return pd.DataFrame(X).add_prefix("x").assign(y=y).round(5)


def series(n_rows):
    """An hourly sensor with a daily cycle, which follows a load with a delay."""
    rng, hours = np.random.default_rng(n_rows), np.arange(n_rows)
    load, noise = lfilter([1], [1, -0.9], rng.normal(size=(2, n_rows)))
    y = 50 + 5 * np.sin(2 * np.pi * hours / 24) + np.roll(load, 3) + noise / 2
    time = pd.date_range("2020", periods=n_rows, freq="h")
    return pd.DataFrame({"time": time, "load": load.round(3), "y": y.round(3)})


def saved(rows):
    rows.to_csv(path := next(FRESH_PATHS).with_suffix(".csv"), index=False)
    return path


@cache
def table_run(n_rows):
    tune_table(frame(n_rows), target="y", out=(run := next(FRESH_PATHS)))
    return run


def measured(cases):
    """A case is a name, a peer's name, the small size, and a function from a size to both works."""
    rows = []
    for name, peer_name, small, case in cases:
        row = [name, peer_name, small]
        for size in (small, 10 * small):
            ours, peer = case(size)
            fast, slow = seconds(ours), seconds(peer)
            if fast + slow < LONG_SECONDS:
                rounds = int(np.clip(0.5 / (fast + slow), 3, 200))
                fast, slow = fastest_in_turns([ours, peer], rounds)
            row += [1e3 * fast, slow / fast]
        sides = (ours, fast), (peer, slow)
        rows.append([*row, *(peak_mib(w) if time < LONG_SECONDS else None for w, time in sides)])
    header = ["Work", "Peer", "Size", "ms", "Ratio", "ms at 10x", "Ratio", "MiB at 10x", "Peer's"]
    return markdown_table(header, rows)
