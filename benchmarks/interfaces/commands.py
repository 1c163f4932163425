"""Each command as a process, beside the imports that a script for the same job would need."""

import shutil

from benchmarks.common import markdown_table, run_python
from benchmarks.interfaces.cases import FRESH_PATHS, frame, saved, series, table_run
from kelm_models import tune_table

TO_PREDICT, TO_FIT = "import pandas, scipy.linalg", "import pandas, sklearn.ensemble, optuna"


def commands(data):
    run, forecast, new = table_run(300), next(FRESH_PATHS), saved(frame(5))
    tune_table(series(2000)[:-24], target="y", horizon="1:12", out=forecast)
    day, out = saved(series(2000)[-24:]), next(FRESH_PATHS).with_suffix(".csv")

    def kelm(*words):
        return lambda: ["-m", "kelm_models", *(w() if callable(w) else w for w in words)]

    def copy():
        return shutil.copytree(run, next(FRESH_PATHS))

    def fresh():
        return next(FRESH_PATHS).with_suffix(".csv")

    sampler = "from optuna_swarm import DBOSampler"
    cases = [
        (sampler, "import optuna", 9, lambda: ["-c", sampler]),
        ("kelm --help", "import numpy, optuna", 9, kelm("--help")),
        ("kelm predict, 5 rows", TO_PREDICT, 7, kelm("predict", run, new, "--out", out)),
        (
            "kelm predict, forecasts",
            TO_PREDICT,
            5,
            kelm("predict", forecast, day, "--out", out),
        ),
        ("kelm score, 5 rows", TO_PREDICT, 3, kelm("score", run, new)),
        ("kelm design", TO_FIT, 2, kelm("design", run, "--maximize", "y", "--out", fresh)),
        ("kelm update, 5 rows", TO_FIT, 2, kelm("update", copy, new)),
        ("kelm demo", TO_FIT, 1, kelm("demo", "--out", fresh)),
    ]
    rows = []
    for name, peer, rounds, arguments in cases:
        turns = [(run_python(*arguments()), run_python("-c", peer)) for _ in range(rounds)]
        (ours, our_peak), (theirs, their_peak) = (min(side) for side in zip(*turns, strict=True))
        rows.append([name, peer, ours, theirs / ours, our_peak, their_peak])
    return markdown_table(["Command", "Peer", "Seconds", "Ratio", "MiB", "Peer's"], rows)
